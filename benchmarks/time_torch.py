"""Times torch.distributed's NCCL back end, whichever library serves it.

    torchrun --nproc-per-node 2 benchmarks/time_torch.py all_reduce turns decode ddp fsdp2

A time is that of the median batch, each batch taken from its slowest rank.
"""

import argparse
import os
import time
from collections.abc import Callable
from functools import partial

import torch
import torch.distributed as dist
import torch.testing._internal.distributed.fake_pg  # Registers the back end "fake".
from torch import nn
from torch.distributed.algorithms.ddp_comm_hooks.debugging_hooks import noop_hook
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.fsdp import fully_shard
from torch.nn.parallel import DistributedDataParallel

WARM_UPS = 2
WIDTH = 768


def in_turn(runs: list[Callable[[], object]], times: int, batches: int) -> list[float]:
    """Returns each run's microseconds. Their batches alternate, so that a drift of the machine affects all alike."""
    # A sum gathers the times, since some libraries offer nothing else.
    seconds = torch.zeros(dist.get_world_size(), WARM_UPS + batches, len(runs))
    for batch in seconds[dist.get_rank()]:
        for i, run in enumerate(runs):
            dist.all_reduce(torch.zeros(1024, device="cuda"))
            torch.cuda.synchronize()
            start = time.perf_counter()
            for _ in range(times):
                run()
            torch.cuda.synchronize()
            batch[i] = time.perf_counter() - start
    seconds = seconds.cuda()
    dist.all_reduce(seconds)
    return [median / times * 1e6 for median in seconds.amax(0)[WARM_UPS:].median(0).values.tolist()]


def microseconds(run: Callable[[], object], times: int) -> float:
    return in_turn([run], times, 5)[0]


def in_graph(run: Callable[[], object], times: int) -> float:
    run()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(times):
            run()
    return microseconds(graph.replay, 1) / times


def say(text: str) -> None:
    if dist.get_rank() == 0:
        print(text, flush=True)


def time_all_reduce() -> None:
    for size in (1 << 10, 1 << 20, 64 << 20):
        call = partial(dist.all_reduce, torch.zeros(size // 4, device="cuda"))
        say(f"all_reduce of {size} bytes: eager {microseconds(call, 50):.1f} us, graph {in_graph(call, 50):.1f} us")


def time_turns() -> None:
    """Each rank runs a kernel of its own between calls."""

    def turn(data: torch.Tensor) -> None:
        dist.all_reduce(data.mul_(0.5))

    for size in (1 << 10, 16 << 10, 256 << 10, 1 << 20, 4 << 20):
        say(f"turns at {size} bytes: {microseconds(partial(turn, torch.ones(size // 4, device='cuda')), 5):.0f} us")


def time_decode() -> None:
    """A graph of 32 tensor-parallel blocks, for 8 tokens of width 4096."""
    hidden = torch.zeros(8, 4096, device="cuda", dtype=torch.bfloat16)
    up, down = torch.zeros(4096, 512).to(hidden), torch.zeros(512, 4096).to(hidden)

    def block(communicates: bool) -> None:
        torch.mm(hidden @ up, down, out=hidden)
        if communicates:
            dist.all_reduce(hidden)

    alone, together = (in_graph(partial(block, communicates), 32) for communicates in (False, True))
    say(f"decode: {together:.2f} us a block, {alone:.2f} without communication, which adds {together - alone:.2f}")


def make_model() -> nn.Sequential:
    """A transformer of 85M parameters."""
    with torch.device("cuda"):
        return nn.Sequential(*(nn.TransformerEncoderLayer(WIDTH, 12, 4 * WIDTH, batch_first=True) for _ in range(12)))


def make_step(model: nn.Module, sequences: int) -> Callable[[], None]:
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-4)
    batch = torch.randn(sequences, 256, WIDTH, device="cuda")

    def step() -> None:
        with torch.autocast("cuda", torch.bfloat16):
            model(batch).square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


def time_training(name: str, wrap: Callable[[nn.Sequential, dist.ProcessGroup], nn.Module]) -> None:
    """Times steps in turn on the real group and on one that sends nothing. The CPU bounds those of a small batch."""
    models = [wrap(make_model(), group) for group in (dist.new_group(backend="fake"), dist.group.WORLD)]
    for sequences in (16, 128):
        alone, together = (t / 1e3 for t in in_turn([make_step(model, sequences) for model in models], 1, 11))
        say(f"{name}, batch of {sequences}: {together:.1f} ms, of which communication adds {together - alone:.1f}")


def replicate(model: nn.Sequential, group: dist.ProcessGroup) -> nn.Module:
    replica = DistributedDataParallel(model, process_group=group, init_sync=False)
    if dist.get_backend(group) == "fake":
        replica.register_comm_hook(None, noop_hook)
    return replica


def shard(model: nn.Sequential, group: dist.ProcessGroup) -> nn.Module:
    mesh = DeviceMesh.from_group(group, "cuda")
    for part in [*model, model]:
        fully_shard(part, mesh=mesh)
    return model


def main() -> None:
    works: dict[str, Callable[[], None]] = {
        "all_reduce": time_all_reduce,
        "turns": time_turns,
        "decode": time_decode,
        "ddp": partial(time_training, "ddp", replicate),
        "fsdp2": partial(time_training, "fsdp2", shard),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", nargs="+", choices=works)
    names = parser.parse_args().work
    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
    dist.init_process_group("nccl")
    for name in names:
        works[name]()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
