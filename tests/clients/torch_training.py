"""Trains a small model in each parallel way, and compares its weights with those that one process arrives at."""

from collections.abc import Callable

import torch
from jobs import Rank
from torch import nn
from torch.distributed.device_mesh import DeviceMesh, init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.pipelining import PipelineStage, Schedule1F1B
from torch.distributed.tensor import DTensor
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.nn.parallel import DistributedDataParallel
from torch_team import DEVICE, world

WIDTH, BATCH, STEPS, MICROBATCHES = 256, 24, 3, 4

# Leaves the gradients of the mean loss over a global batch of inputs and targets.
Step = Callable[[torch.Tensor, torch.Tensor], None]


def make_model() -> nn.Sequential:
    """Has two blocks. In float64, the order of a sum hardly matters."""
    torch.manual_seed(1)
    blocks = (nn.Sequential(nn.Linear(WIDTH, 2 * WIDTH), nn.Tanh(), nn.Linear(2 * WIDTH, WIDTH)) for _ in range(2))
    return nn.Sequential(*blocks).to(DEVICE, torch.float64)


def on_part(model: nn.Module, part: int, parts: int) -> Step:
    def step(inputs: torch.Tensor, targets: torch.Tensor) -> None:
        nn.functional.mse_loss(model(inputs[part::parts]), targets[part::parts]).backward()

    return step


def train(model: nn.Module, step: Step) -> None:
    optimizer = torch.optim.SGD(model.parameters(), lr=1, foreach=False)
    batches = torch.randn(STEPS, 2, BATCH, WIDTH, dtype=torch.float64, generator=torch.Generator().manual_seed(2))
    for inputs, targets in batches.to(DEVICE):
        optimizer.zero_grad()
        step(inputs, targets)
        optimizer.step()


def compare(rank: Rank, model: nn.Module, step: Step, block: str = "") -> None:
    """The model is the whole one, or the named block."""
    train(model, step)
    alone = make_model()
    train(alone, on_part(alone, 0, 1))
    for (name, want), got in zip(alone.get_submodule(block).named_parameters(), model.parameters(), strict=True):
        whole = got.full_tensor() if isinstance(got, DTensor) else got
        rank.expect(f"weight {name}", torch.allclose(whole, want, rtol=0, atol=1e-10))


def shard(model: nn.Sequential, mesh: DeviceMesh) -> nn.Sequential:
    for module in (*model, model):
        fully_shard(module, mesh=mesh)
    return model


def split_tensors(block: nn.Module, mesh: DeviceMesh) -> nn.Module:
    return parallelize_module(block, mesh, {"0": ColwiseParallel(), "2": RowwiseParallel()})


def data_parallel(rank: Rank) -> None:
    with world(rank):
        with rank.case("DDP"):
            model = DistributedDataParallel(make_model(), bucket_cap_mb=1)
            compare(rank, model, on_part(model, rank.number, rank.ranks))
        with rank.case("FSDP2"):
            model = shard(make_model(), init_device_mesh(DEVICE.type, (rank.ranks,)))
            compare(rank, model, on_part(model, rank.number, rank.ranks))


def pipeline(block: nn.Module, mesh: DeviceMesh) -> Step:
    stage = PipelineStage(block, mesh.get_local_rank(), mesh.size(), DEVICE, group=mesh.get_group())
    schedule = Schedule1F1B(stage, MICROBATCHES, loss_fn=nn.functional.mse_loss)

    def step(inputs: torch.Tensor, targets: torch.Tensor) -> None:
        if stage.is_first:
            schedule.step(inputs)
        else:
            schedule.step(target=targets)

    return step


def mesh_2x2(rank: Rank) -> None:
    with world(rank):
        mesh = init_device_mesh(DEVICE.type, (2, 2), mesh_dim_names=("outer", "tensor"))
        place = mesh["outer"].get_local_rank()
        with rank.case("FSDP2 and tensor parallelism"):
            model = nn.Sequential(*(split_tensors(block, mesh["tensor"]) for block in make_model()))
            compare(rank, model, on_part(shard(model, mesh["outer"]), place, 2))
        with rank.case("pipeline and tensor parallelism"):
            block = split_tensors(make_model()[place], mesh["tensor"])
            compare(rank, block, pipeline(block, mesh["outer"]), str(place))
