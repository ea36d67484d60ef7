"""PyTorch's registered memory pools and symmetric memory."""

import subprocess
from pathlib import Path

import torch
import torch.distributed as dist
import torch.distributed._symmetric_memory as symmetric_memory
from jobs import Rank
from torch_team import DEVICE, LARGE, Team, world, zeros


def own_allocator(rank: Rank) -> torch.cuda.CUDAPluggableAllocator:
    """Does what ProcessGroupNCCL.mem_allocator does, which PyTorch refuses on a GPU without multicast."""
    here, library = Path(__file__).resolve().parent, rank.folder / f"allocator{rank.number}.so"
    flags = "-shared", "-fPIC", "-DTUTTI_WITHOUT_CUDA", f"-I{here.parents[1] / 'include'}"
    subprocess.run(["cc", *flags, here / "pool_allocator.c", "-o", library], check=True)
    return torch.cuda.CUDAPluggableAllocator(str(library), "allocate", "release")


def use_pool(team: Team, pool: torch.cuda.MemPool, is_symmetric: bool) -> None:
    backend = team.group._get_backend(DEVICE)
    with torch.cuda.use_mem_pool(pool):
        part = zeros(LARGE)
    backend.register_mem_pool(pool, symm=is_symmetric)
    with torch.cuda.use_mem_pool(pool):
        whole = zeros(8 * LARGE)[: team.size * LARGE]  # a new segment, which the allocator's hook registers
    team.rank.expect("the number of segments", len(pool.snapshot()) == 2)
    for _ in range(2):
        inputs, mine = team.draw(LARGE)
        dist.all_gather_into_tensor(whole, part.copy_(mine))
        team.expect("all_gather_into_tensor", whole, inputs)
        dist.all_reduce(part)
        team.expect("all_reduce", part, inputs.sum(0))
        dist.reduce_scatter_tensor(part, whole)
        team.expect("reduce_scatter_tensor", part, team.size * inputs[team.me])
    backend.deregister_mem_pool(pool)


def pools(rank: Rank) -> None:
    with world(rank) as team:
        backend = team.group._get_backend(DEVICE)
        is_offered = backend.supports_tensor_alloc(DEVICE)
        allocator = backend.mem_allocator if is_offered else own_allocator(rank).allocator()
        for is_symmetric, kind in (False, "buffers"), (True, "windows"):
            with rank.case(f"{kind} from {'mem_allocator' if is_offered else 'a pluggable allocator'}"):
                use_pool(team, torch.cuda.MemPool(allocator), is_symmetric)
                torch.cuda.empty_cache()


def refill(team: Team, shared: torch.Tensor) -> torch.Tensor:
    """Returns all members' new inputs, once each has them in place."""
    inputs, mine = team.draw(len(shared))
    dist.barrier()
    shared.copy_(mine)
    dist.barrier()
    return inputs


def symmetric(rank: Rank) -> None:
    """Needs 2 ranks."""
    symmetric_memory.set_backend("NCCL")
    operators = torch.ops.symm_mem
    with world(rank) as team:
        shared = symmetric_memory.empty(1 << 14, device=DEVICE)
        with rank.case("rendezvous and a peer's buffer"):
            handle = symmetric_memory.rendezvous(shared, team.group)
            inputs = refill(team, shared)
            team.expect("it", handle.get_buffer(team.after, shared.shape, shared.dtype).clone(), inputs[team.after])
        with rank.case("all_reduce"):
            inputs = refill(team, shared)
            dist.all_reduce(shared)
            team.expect("the sum", shared, inputs.sum(0))
        with rank.case("one_shot_all_reduce"):
            inputs = refill(team, shared)
            team.expect("the sum", operators.one_shot_all_reduce(shared, "sum", team.group.group_name), inputs.sum(0))
        for name, source in ("nccl_put", 0), ("nccl_get", 1):
            with rank.case(name):
                inputs = refill(team, shared)
                if team.me == 0:
                    getattr(operators, name)(shared, 1)
                dist.barrier()
                team.expect("the buffer", shared, inputs[source])
        # This comes last, since it leaves a value in the signal pad.
        with rank.case("nccl_put_with_signal"):
            inputs = refill(team, shared)
            if team.me == 0:
                operators.nccl_put_with_signal(shared, 5, 1)
            else:
                operators.nccl_wait_for_signal(shared, 5)
            team.expect("the buffer", shared, inputs[0])
