"""Three processes sum their numbers. One dies, and the others go on without it.

    tutti run -- python3 survive.py

It starts its own processes, since torchrun would end them all at the first death.
"""

import multiprocessing
import os
import re
import signal
import sys
import tempfile

import torch
import torch.distributed as dist

RANKS = 3


def join(members: list[int], me: int, directory: str) -> None:
    store = f"file://{directory}/of-{len(members)}"
    dist.init_process_group("nccl", init_method=store, rank=members.index(me), world_size=len(members))


def run(me: int, directory: str) -> None:
    # Waiting for a call then raises its error, and PyTorch's watchdog leaves the process alone.
    os.environ.update(TORCH_NCCL_BLOCKING_WAIT="1", TORCH_NCCL_ASYNC_ERROR_HANDLING="0")
    torch.cuda.set_device(me % torch.cuda.device_count())
    members, step = list(range(RANKS)), 0
    join(members, me, directory)
    while step < 4:
        if step == 2 and me == RANKS - 1:
            os.kill(os.getpid(), signal.SIGKILL)
        total = torch.full((1,), 1.0 + me, device="cuda")
        try:
            dist.all_reduce(total, async_op=True).wait()
        except dist.DistBackendError as error:
            dead = re.search(r"rank (\d+) \(process .* was killed", str(error))
            if dead is None:
                raise
            print(f"rank {me}: {dead[0]}", flush=True)
            del members[int(dead[1])]
            dist.destroy_process_group()
            join(members, me, directory)
            continue
        print(f"rank {me}, step {step}: the sum is {total.item():.0f}", flush=True)
        step += 1
    dist.destroy_process_group()


def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        ranks = [multiprocessing.get_context("spawn").Process(target=run, args=(me, directory)) for me in range(RANKS)]
        for rank in ranks:
            rank.start()
        for rank in ranks:
            rank.join()
    sys.exit(any(rank.exitcode != 0 for rank in ranks[:-1]))


if __name__ == "__main__":
    main()
