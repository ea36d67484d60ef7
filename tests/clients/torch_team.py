"""A PyTorch process group whose members all know each other's inputs, and so can work out any result alone."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
import torch.distributed as dist
from jobs import Rank

BACKEND, DEVICE = "nccl", torch.device("cuda", 0)
SMALL, LARGE = 1027, (1 << 20) + 3


class Team:
    def __init__(self, rank: Rank, group: dist.ProcessGroup) -> None:
        self.rank, self.group = rank, group
        self.me: int = group.rank()
        self.size: int = group.size()
        self.after, self.before = (self.me + 1) % self.size, (self.me - 1) % self.size
        self.generator = torch.Generator().manual_seed(sum(1 << member for member in self.members()))

    def members(self) -> list[int]:
        return list(dist.get_process_group_ranks(self.group))

    def draw(self, *shape: int, dtype: torch.dtype = torch.float32) -> tuple[torch.Tensor, torch.Tensor]:
        """Returns new inputs of all members on the CPU, and this one's on the GPU. Sums and products are exact."""
        inputs = torch.randint(1, 4, (self.size, *shape), generator=self.generator, dtype=torch.float32)
        return inputs, inputs[self.me].to(dtype).to(DEVICE, copy=True)

    def expect(self, what: str, got: torch.Tensor | Sequence[torch.Tensor], want: torch.Tensor) -> None:
        flat = got if isinstance(got, torch.Tensor) else torch.cat([part.flatten() for part in got])
        self.rank.expect(what, torch.equal(flat.cpu().double().flatten(), want.double().flatten()))


def zeros(*shape: int) -> torch.Tensor:
    return torch.zeros(shape, device=DEVICE)


def join(rank: Rank, is_eager: bool = True) -> Team:
    torch.cuda.set_device(DEVICE)
    store = dist.FileStore(str(rank.folder / "store"))
    device = DEVICE if is_eager else None
    dist.init_process_group(BACKEND, store=store, rank=rank.number, world_size=rank.ranks, device_id=device)
    return Team(rank, dist.group.WORLD)


@contextmanager
def world(rank: Rank, is_eager: bool = True) -> Iterator[Team]:
    yield join(rank, is_eager)
    dist.destroy_process_group()
