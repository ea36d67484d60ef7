"""Checks cupy.cuda.nccl and cupyx.distributed against NumPy. Preload Tutti."""

from jobs import Job, Rank, main


def cupy_nccl(rank: Rank) -> None:
    import cupy_calls

    cupy_calls.use_nccl(rank)


def cupyx_distributed(rank: Rank) -> None:
    import cupy_calls

    cupy_calls.use_distributed(rank)


if __name__ == "__main__":
    # cupyx.distributed imports mpi4py where there is one, which would start MPI. So only the ranks import it.
    no_mpi = {"MPI4PY_RC_INITIALIZE": "0"}
    main(Job(cupy_nccl, 1, no_mpi), Job(cupyx_distributed, 3, no_mpi))
