"""Checks the collectives of JAX programs that are sharded over 2 x 2 processes against NumPy. Preload Tutti."""

from collections.abc import Callable

import jax
import numpy as np
from jax import lax
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jobs import Job, Rank, main

BOTH = "x", "y"
RING = [(0, 1), (1, 2), (2, 3), (3, 0)]

# What each process does with its block of 4 rows, and all four results, from all four blocks.
COLLECTIVES: dict[str, tuple[Callable[[jax.Array], jax.Array], Callable[[np.ndarray], object]]] = {
    "psum": (lambda block: lax.psum(block, BOTH), lambda blocks: [blocks.sum(0)] * 4),
    "pmax": (lambda block: lax.pmax(block, BOTH), lambda blocks: [blocks.max(0)] * 4),
    "psum over x": (lambda block: lax.psum(block, "x"), lambda blocks: blocks + blocks[[2, 3, 0, 1]]),
    "pmin over y": (lambda block: lax.pmin(block, "y"), lambda blocks: np.minimum(blocks, blocks[[1, 0, 3, 2]])),
    "all_gather": (lambda block: lax.all_gather(block, BOTH, tiled=True), lambda blocks: [blocks] * 4),
    "psum_scatter": (lambda block: lax.psum_scatter(block, BOTH, tiled=True), lambda blocks: blocks.sum(0)),
    "all_to_all": (lambda block: lax.all_to_all(block, BOTH, 0, 0, tiled=True), lambda blocks: blocks.swapaxes(0, 1)),
    "ppermute": (lambda block: lax.ppermute(block, BOTH, RING), lambda blocks: np.roll(blocks, 1, 0)),
}


def spread(whole: np.ndarray, mesh: Mesh, spec: PartitionSpec) -> jax.Array:
    return jax.make_array_from_callback(whole.shape, NamedSharding(mesh, spec), lambda index: whole[index])


def expect(rank: Rank, got: jax.Array, want: object) -> None:
    (shard,) = got.addressable_shards
    rank.expect("this process's shard", np.array_equal(shard.data, np.asarray(want).reshape(got.shape)[shard.index]))


def gradient_step(weights: jax.Array, inputs: jax.Array) -> jax.Array:
    return weights - jax.grad(lambda w: ((inputs * w).sum(1) ** 2).sum() / 2)(weights)


def jax_sharded(rank: Rank) -> None:
    address = f"127.0.0.1:{rank.port}"
    jax.distributed.initialize(address, rank.ranks, rank.number, [0], coordinator_bind_address=address)
    mesh, rows = Mesh(np.array(jax.devices()).reshape(2, 2), BOTH), PartitionSpec(BOTH)
    random = np.random.default_rng(1)
    for name, (collective, reference) in COLLECTIVES.items():
        with rank.case(name):
            program = jax.jit(jax.shard_map(collective, mesh=mesh, in_specs=rows, out_specs=rows))
            for columns in 257, 1 << 18, 1 << 18:
                blocks = random.integers(100, size=(4, 4, columns)).astype(np.float32)
                expect(rank, program(spread(blocks.reshape(16, columns), mesh, rows)), reference(blocks))
    with rank.case("a gradient step that the compiler partitions"):
        weights, inputs = (random.integers(4, size=shape).astype(np.float32) for shape in (64, (32, 64)))
        got = jax.jit(gradient_step)(
            spread(weights, mesh, PartitionSpec("y")), spread(inputs, mesh, PartitionSpec(*BOTH))
        )
        expect(rank, got, weights - inputs @ weights @ inputs)
    jax.distributed.shutdown()


if __name__ == "__main__":
    main(Job(jax_sharded, 4, {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}))
