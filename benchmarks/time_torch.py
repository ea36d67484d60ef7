"""Times torch.distributed's NCCL back end, whichever library serves it.

    torchrun --nproc-per-node 2 benchmarks/time_torch.py all_reduce turns decode ddp fsdp2

A time is that of the median batch, each batch taken from its slowest rank.
"""

import argparse
import os
import statistics
import time
from collections.abc import Callable
from functools import partial

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.fsdp import fully_shard
from torch.nn.parallel import DistributedDataParallel

BATCHES = 5
WIDTH = 768


def microseconds(run: Callable[[], object], times: int) -> float:
    seconds = []
    for _ in range(1 + BATCHES):
        dist.all_reduce(torch.zeros(1024, device="cuda"))
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(times):
            run()
        torch.cuda.synchronize()
        seconds.append(time.perf_counter() - start)
    # A sum gathers the times, since some libraries offer nothing else.
    ranks = torch.zeros(dist.get_world_size(), 32, device="cuda")
    ranks[dist.get_rank(), :BATCHES] = torch.tensor(seconds[1:])
    dist.all_reduce(ranks)
    return float(statistics.median(ranks.amax(0)[:BATCHES].tolist())) / times * 1e6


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


def step_milliseconds(model: nn.Module) -> float:
    optimizer, batch = torch.optim.SGD(model.parameters(), lr=1e-4), torch.randn(16, 256, WIDTH, device="cuda")

    def step() -> None:
        with torch.autocast("cuda", torch.bfloat16):
            model(batch).square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()

    return microseconds(step, 2) / 1e3


def time_training(name: str, wrap: Callable[[nn.Sequential], nn.Module]) -> None:
    alone, together = step_milliseconds(make_model()), step_milliseconds(wrap(make_model()))
    say(f"{name}: {together:.1f} ms a step, {alone:.1f} for the bare model, so {together - alone:.1f} more")


def shard(model: nn.Sequential) -> nn.Module:
    for part in [*model, model]:
        fully_shard(part)
    return model


def main() -> None:
    works: dict[str, Callable[[], None]] = {
        "all_reduce": time_all_reduce,
        "turns": time_turns,
        "decode": time_decode,
        "ddp": partial(time_training, "ddp", DistributedDataParallel),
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
