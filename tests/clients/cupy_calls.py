"""CuPy's calls. Arrays are made and compared in NumPy, so that CuPy compiles no kernel."""

from collections.abc import Iterator
from contextlib import contextmanager

import cupy
import cupyx.distributed
import numpy as np
from cupy.cuda import nccl
from jobs import Rank

COUNT = 100_003
RANDOM = np.random.default_rng(1)


def draw(*shape: int, dtype: str = "float32") -> np.ndarray:
    return RANDOM.integers(1, 5, shape).astype(dtype)


def zeros(*shape: int) -> cupy.ndarray:
    return cupy.asarray(np.zeros(shape, np.float32))


def expect(rank: Rank, what: str, got: cupy.ndarray, want: np.ndarray) -> None:
    rank.expect(what, np.array_equal(got.get().ravel(), want.ravel()))


@contextmanager
def group() -> Iterator[None]:
    cupy.cuda.Device().synchronize()
    nccl.groupStart()
    yield
    nccl.groupEnd()
    cupy.cuda.Device().synchronize()


def use_nccl(rank: Rank) -> None:
    """One thread drives two ranks."""
    comms = nccl.NcclCommunicator.initAll([0, 0])
    streams = [cupy.cuda.Stream(non_blocking=True) for _ in comms]
    inputs, float32 = draw(2, 2 * COUNT), nccl.NCCL_FLOAT32
    total = inputs.sum(0)
    # The arguments between the buffers and the stream, and the result of each rank.
    calls = {
        "allReduce": ((2 * COUNT, float32, nccl.NCCL_SUM), [total, total]),
        "reduce": ((2 * COUNT, float32, nccl.NCCL_MAX, 1), [0 * total, inputs.max(0)]),
        "broadcast": ((2 * COUNT, float32, 1), [inputs[1], inputs[1]]),
        "reduceScatter": ((COUNT, float32, nccl.NCCL_SUM), [total[:COUNT], total[COUNT:]]),
        "allGather": ((2 * COUNT, float32), [inputs, inputs]),
    }
    sources = [cupy.asarray(row) for row in inputs]
    for name, (arguments, wanted) in calls.items():
        with rank.case(name):
            results = [zeros(want.size) for want in wanted]
            with group():
                for comm, source, result, stream in zip(comms, sources, results, streams, strict=True):
                    getattr(comm, name)(source.data.ptr, result.data.ptr, *arguments, stream.ptr)
            for result, want in zip(results, wanted, strict=True):
                expect(rank, "the result", result, want)
    with rank.case("bcast"):
        with group():
            for comm, source, stream in zip(comms, sources, streams, strict=True):
                comm.bcast(source.data.ptr, 2 * COUNT, float32, 0, stream.ptr)
        expect(rank, "the result", sources[1], inputs[0])
    with rank.case("queries, abort and destroy"):
        for number, comm in enumerate(comms):
            comm.check_async_error()
            rank.expect("a query", (comm.rank_id(), comm.size(), comm.device_id()) == (number, 2, 0))
        comms[0].abort()
        comms[1].destroy()


def use_distributed(rank: Rank) -> None:
    comm = cupyx.distributed.init_process_group(rank.ranks, rank.number, host="127.0.0.1", port=rank.port)
    with rank.case("all_reduce"):
        for dtype in "int8", "uint8", "int32", "uint32", "int64", "uint64", "float16", "float32", "float64":
            for op in "sum", "prod", "max", "min":
                inputs = draw(rank.ranks, COUNT, dtype=dtype)
                mine = cupy.asarray(inputs[rank.number])
                comm.all_reduce(mine, mine, op)
                expect(rank, f"{op} of {dtype}", mine, getattr(inputs, op)(0))
    with rank.case("the other collectives"):
        use_collectives(rank, comm)
    with rank.case("send, recv and send_recv"):
        inputs, result = draw(rank.ranks, COUNT), zeros(COUNT)
        mine = cupy.asarray(inputs[rank.number])
        if rank.number == 0:
            comm.send(mine, 1)
        elif rank.number == 1:
            comm.recv(result, 0)
            expect(rank, "recv", result, inputs[0])
        peer = rank.ranks - 1 - rank.number
        comm.send_recv(mine, result, peer)
        expect(rank, "send_recv", result, inputs[peer])
    with rank.case("commSplit with splitShare"):
        use_split(rank, comm._comm)
    comm.barrier()
    if rank.number == 0:
        comm._store.stop()


def use_collectives(rank: Rank, comm: cupyx.distributed.NCCLBackend) -> None:
    me, root, inputs = rank.number, 1, draw(rank.ranks, rank.ranks, COUNT)
    mine, part, whole = cupy.asarray(inputs[me]), zeros(COUNT), zeros(rank.ranks, COUNT)
    comm.reduce_scatter(mine, part, COUNT)
    expect(rank, "reduce_scatter", part, inputs.sum(0)[me])
    comm.all_gather(part, whole, COUNT)
    expect(rank, "all_gather", whole, inputs.sum(0))
    comm.all_to_all(mine, whole)
    expect(rank, "all_to_all", whole, inputs[:, me])
    comm.scatter(mine, part, root)
    expect(rank, "scatter", part, inputs[root, me])
    comm.gather(part, whole, root)
    expect(rank, "gather", whole, inputs[root] if me == root else inputs[:, me])
    comm.reduce(mine, mine, root)
    comm.broadcast(mine, root)
    expect(rank, "reduce and broadcast", mine, inputs.sum(0))


def use_split(rank: Rank, parent: nccl.NcclCommunicator) -> None:
    """Rank 0 stays out, and the others change their order."""
    inputs = draw(rank.ranks, COUNT)
    child = parent.commSplit(0 if rank.number else -1, -rank.number, nccl.NcclConfig(split_share=1))
    rank.expect("whether there is a child", (child is None) == (rank.number == 0))
    if child is not None:
        mine, whole = cupy.asarray(inputs[rank.number]), zeros(child.size(), COUNT)
        child.allGather(mine.data.ptr, whole.data.ptr, COUNT, nccl.NCCL_FLOAT32, cupy.cuda.get_current_stream().ptr)
        expect(rank, "allGather", whole, inputs[:0:-1])
