"""Trains a small transformer and prints each step's loss over the global batch.

Under torchrun the ranks split every batch and use DistributedDataParallel. Run directly, one process takes the whole
batches and uses no collective, which gives the losses to compare with.
"""

import os
import sys

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, TensorDataset

VOCABULARY = 128
LENGTH = 32
WIDTH = 128
GLOBAL_BATCH = 16
EPOCHS = 2
STEPS_PER_EPOCH = 6


class LanguageModel(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.tokens = nn.Embedding(VOCABULARY, WIDTH)
        self.positions = nn.Parameter(0.1 * torch.randn(LENGTH, WIDTH))
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(WIDTH, nhead=4, dim_feedforward=4 * WIDTH, dropout=0.0, batch_first=True)
            for _ in range(2)
        )
        self.head = nn.Linear(WIDTH, VOCABULARY)

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        mask = nn.Transformer.generate_square_subsequent_mask(LENGTH, device=tokens.device)
        hidden = self.tokens(tokens) + self.positions
        for layer in self.layers:
            hidden = layer(hidden, src_mask=mask, is_causal=True)
        return self.head(hidden)


def make_loader(rank: int, ranks: int) -> DataLoader[tuple[torch.Tensor, ...]]:
    """Gives this rank's part of each global batch: sequences that count upwards from a random start."""
    samples = GLOBAL_BATCH * STEPS_PER_EPOCH
    starts = torch.randint(VOCABULARY, (samples, 1), generator=torch.Generator().manual_seed(1))
    sequences = (starts + torch.arange(LENGTH + 1)) % VOCABULARY
    # Each epoch forks new workers, from a process that already has a communicator.
    return DataLoader(
        TensorDataset(sequences[rank::ranks]),
        batch_size=GLOBAL_BATCH // ranks,
        num_workers=2,
        multiprocessing_context="fork",
    )


def train(model: nn.Module, rank: int, ranks: int, device: torch.device) -> None:
    optimizer = torch.optim.SGD(model.parameters(), lr=0.2, momentum=0.5)
    loader = make_loader(rank, ranks)
    for _ in range(EPOCHS):
        for (batch,) in loader:
            sequences = batch.to(device)
            logits = model(sequences[:, :-1])
            loss = nn.functional.cross_entropy(logits.flatten(0, 1), sequences[:, 1:].flatten())
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            mean = loss.detach().clone()
            if ranks > 1:
                dist.all_reduce(mean, op=dist.ReduceOp.AVG)
            if rank == 0:
                sys.stdout.write(f"loss {mean.item():.7f}\n")  # one write, so that no log line splits it
                sys.stdout.flush()


def main() -> None:
    rank, ranks = int(os.environ.get("RANK", "0")), int(os.environ.get("WORLD_SIZE", "1"))
    if nodes := os.environ.get("PRETEND_NODES"):
        os.environ["NCCL_HOSTID"] = f"node{rank % int(nodes)}"
    device = torch.device("cuda", rank % torch.cuda.device_count())
    torch.cuda.set_device(device)
    torch.manual_seed(rank)  # only the broadcast from rank 0 makes the replicas equal
    model: nn.Module = LanguageModel().to(device)
    if ranks > 1:
        dist.init_process_group("nccl", device_id=device)
        model = DistributedDataParallel(model, device_ids=[device.index], bucket_cap_mb=1)
    train(model, rank, ranks, device)
    if ranks > 1:
        dist.barrier()
        dist.destroy_process_group()


if __name__ == "__main__":
    main()
