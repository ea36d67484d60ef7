"""Prints the microseconds of torch.distributed's all-reduce, eager and in a graph. Run it under torchrun."""

import os
import statistics
import time
from collections.abc import Callable
from functools import partial

import torch
import torch.distributed as dist

SIZES = (1 << 10, 1 << 20, 64 << 20)
CALLS = 50
BATCHES = 5


def microseconds(run_batch: Callable[[], None]) -> float:
    """Returns a call's time in the median batch, each batch taken from its slowest rank."""
    run_batch()
    seconds = []
    for _ in range(BATCHES):
        dist.barrier()
        torch.cuda.synchronize()
        start = time.perf_counter()
        run_batch()
        torch.cuda.synchronize()
        seconds.append(time.perf_counter() - start)
    slowest = torch.tensor(seconds, device="cuda")
    dist.all_reduce(slowest, dist.ReduceOp.MAX)
    return float(statistics.median(slowest.tolist())) / CALLS * 1e6


def all_reduce_batch(data: torch.Tensor) -> None:
    for _ in range(CALLS):
        dist.all_reduce(data)


def time_size(size: int) -> None:
    data = torch.zeros(size // 4, device="cuda")
    eager = microseconds(partial(all_reduce_batch, data))
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        all_reduce_batch(data)
    replayed = microseconds(graph.replay)
    if dist.get_rank() == 0:
        print(f"{size} bytes: eager {eager:.1f}, graph {replayed:.1f}", flush=True)


def main() -> None:
    device = torch.device("cuda", int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
    torch.cuda.set_device(device)
    dist.init_process_group("nccl", device_id=device)
    for size in SIZES:
        time_size(size)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
