"""Checks PyTorch's NCCL back end against what one process works out. Preload Tutti."""

import os
import signal

import torch
import torch._dynamo  # the optimizers import it, which is too slow to repeat in each rank
import torch.distributed as dist
from jobs import Job, Rank, main
from torch_calls import CALLS, all_reduce, pass_on
from torch_memory import pools, symmetric
from torch_team import LARGE, SMALL, Team, join, world, zeros
from torch_training import data_parallel, mesh_2x2


def make_all_calls(team: Team) -> None:
    for call in CALLS:
        with team.rank.case(call.__name__):
            call(team)


def lazy_calls(rank: Rank) -> None:
    """Without device_id, PyTorch makes communicators at first use, and one for each pair that transfers."""
    with world(rank, is_eager=False) as team:
        make_all_calls(team)


def split_groups(rank: Rank) -> None:
    with world(rank) as team:
        make_all_calls(Team(rank, dist.split_group(split_ranks=[[0, 2], [1, 3]])))
        with rank.case("a group that leaves ranks out"):
            group = dist.new_group([1, 2])
            if rank.number in (1, 2):
                all_reduce(Team(rank, group))
        with rank.case("the parent"):
            all_reduce(team)


def non_blocking(rank: Rank) -> None:
    os.environ["TORCH_NCCL_USE_COMM_NONBLOCKING"] = "1"
    with world(rank) as team:
        make_all_calls(team)
        with rank.case("split_group"):
            all_reduce(Team(rank, dist.split_group(split_ranks=[[0, 1], [2, 3]])))


def replay(team: Team, count: int) -> None:
    source = zeros(team.size, count)
    reduced, copied, swapped, passed = (torch.zeros_like(source) for _ in range(4))
    gathered, scattered = zeros(team.size * source.numel()), zeros(count)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        work = dist.all_reduce(reduced.copy_(source), async_op=True)
        dist.broadcast(copied.copy_(source), 1)
        dist.all_gather_into_tensor(gathered, source.flatten())
        dist.reduce_scatter_tensor(scattered, source.flatten())
        dist.all_to_all_single(swapped, source)
        pass_on(team, source, passed)
        work.wait()
    for _ in range(3):
        inputs, mine = team.draw(team.size, count)
        source.copy_(mine)
        graph.replay()
        dist.all_reduce(mine, dist.ReduceOp.MAX)
        team.expect("the eager call", mine, inputs.amax(0))
        team.expect("all_reduce", reduced, inputs.sum(0))
        team.expect("broadcast", copied, inputs[1])
        team.expect("all_gather_into_tensor", gathered, inputs)
        team.expect("reduce_scatter_tensor", scattered, inputs.sum(0)[team.me])
        team.expect("all_to_all_single", swapped, inputs[:, team.me])
        team.expect("batch_isend_irecv", passed, inputs[team.before])


def graphs(rank: Rank) -> None:
    with world(rank) as team:
        for count in SMALL, LARGE // 4:
            with rank.case(f"replays of {count} elements among eager calls"):
                replay(team, count)


def shrink(rank: Rank) -> None:
    """The last rank leaves, twice."""
    with world(rank) as team:
        for flag in "SHRINK_DEFAULT", "SHRINK_ABORT":
            with rank.case(flag):
                dist.barrier()
                if team.me == team.size - 1:
                    break
                flags = getattr(dist.distributed_c10d, flag)
                group = dist.distributed_c10d.shrink_group([team.size - 1], shrink_flags=flags)
                rank.expect("the size", group.size() == team.size - 1)
                team = Team(rank, group)
                inputs, mine = team.draw(LARGE)
                dist.all_reduce(mine)
                team.expect("the sum", mine, inputs.sum(0))


def sum_after_barrier(count: int, is_killed: bool) -> None:
    data = zeros(count)
    dist.barrier()
    if is_killed:
        os.kill(os.getpid(), signal.SIGKILL)
    dist.all_reduce(data)
    print("the call has given", data.cpu())
    os._exit(0)


def mismatched_size(rank: Rank) -> None:
    join(rank)
    sum_after_barrier(1000 + rank.number, is_killed=False)


def killed_rank(rank: Rank) -> None:
    join(rank)
    sum_after_barrier(1000, is_killed=rank.number == 1)


# By default the watchdog sleeps for a minute between seeing an error and raising it.
PROMPT = {"TORCH_NCCL_WAIT_TIMEOUT_DUMP_MILSEC": "100"}
RAISED = r"Last error:\n.*"

if __name__ == "__main__":
    torch.set_num_threads(1)
    main(
        Job(lazy_calls, 4),
        Job(split_groups, 4),
        Job(non_blocking, 4),
        Job(data_parallel, 3),
        Job(mesh_2x2, 4),
        Job(graphs, 3),
        Job(pools, 2),
        Job(symmetric, 2),
        Job(shrink, 4),
        Job(mismatched_size, 2, PROMPT, RAISED + r"ranks disagree on the count .*count 100[01].*count 100[01]"),
        Job(killed_rank, 3, PROMPT, RAISED + r"rank 1 .*has exited or was killed"),
    )
