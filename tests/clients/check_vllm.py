"""Checks vLLM's ctypes wrapper of NCCL, eager and in a graph. Preload Tutti."""

import torch
import torch.distributed as dist
from jobs import Job, Rank, main
from torch_team import DEVICE, LARGE, SMALL, Team, zeros
from vllm.distributed.device_communicators.pynccl import PyNcclCommunicator


class Calls:
    """Each call of the wrapper, from one source into buffers of its own."""

    def __init__(self, team: Team, nccl: PyNcclCommunicator, count: int) -> None:
        self.team, self.nccl = team, nccl
        self.source = zeros(team.size * count)
        self.sizes = [count - 1, *[count] * (team.size - 2), count + 1]
        self.reduced, self.copied, self.passed, self.joined = (torch.zeros_like(self.source) for _ in range(4))
        self.gathered = zeros(team.size * len(self.source))
        self.scattered, self.share = zeros(count), zeros(self.sizes[team.me])

    def issue(self) -> None:
        nccl, team, stream = self.nccl, self.team, torch.cuda.current_stream()
        nccl.all_reduce(self.source, self.reduced, stream=stream)
        nccl.all_gather(self.gathered, self.source, stream=stream)
        nccl.reduce_scatter(self.scattered, self.source, stream=stream)
        nccl.broadcast(self.copied.copy_(self.source), 1, stream=stream)
        nccl.reduce_scatterv(self.share, self.source, self.sizes, stream=stream)
        nccl.all_gatherv(self.joined, self.share, self.sizes, stream=stream)
        nccl.group_start()
        nccl.send(self.source, team.after, stream=stream)
        nccl.recv(self.passed, team.before, stream=stream)
        nccl.group_end()

    def check(self, graph: torch.cuda.CUDAGraph | None) -> None:
        team = self.team
        inputs, mine = team.draw(len(self.source))
        self.source.copy_(mine)
        if graph is None:
            self.issue()
        else:
            graph.replay()
        team.expect("all_reduce", self.reduced, inputs.sum(0))
        team.expect("all_gather", self.gathered, inputs)
        team.expect("reduce_scatter", self.scattered, inputs.sum(0).chunk(team.size)[team.me])
        team.expect("broadcast", self.copied, inputs[1])
        team.expect("reduce_scatterv", self.share, inputs.sum(0).split(self.sizes)[team.me])
        team.expect("all_gatherv", self.joined, inputs.sum(0))
        team.expect("send and recv", self.passed, inputs[team.before])


def vllm_wrapper(rank: Rank) -> None:
    torch.cuda.set_device(DEVICE)
    dist.init_process_group("gloo", f"file://{rank.folder}/store", rank=rank.number, world_size=rank.ranks)
    team, nccl = Team(rank, dist.group.WORLD), PyNcclCommunicator(dist.group.WORLD, DEVICE)
    for count in SMALL, LARGE // 4:
        calls = Calls(team, nccl, count)
        with rank.case(f"eager, {count} elements"):
            calls.check(None)
        with rank.case(f"in a graph, {count} elements"):
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph):
                calls.issue()
            for way in graph, graph, None, graph:
                calls.check(way)
    dist.barrier()
    # vLLM ends with ncclCommAbort while its graphs live, or in older releases with nothing.
    if hasattr(nccl, "destroy"):
        nccl.destroy()
    dist.destroy_process_group()


if __name__ == "__main__":
    torch.set_num_threads(1)
    main(Job(vllm_wrapper, 3, {"GLOO_SOCKET_IFNAME": "lo"}))
