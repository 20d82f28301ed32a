"""`map_tiles` with a cheap model, beside a hand-written `scan` and, if it is installed, MONAI."""

import functools
import importlib.util
import itertools
from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

import jaxpad
from benchmarks.arrays import random_array
from benchmarks.cases import F32
from benchmarks.operations import Form, Sizes
from benchmarks.overheads import Figure, Part, versus

# An image's shape, a tile's side, the overlap, and the model's classes.
_CASES = (((1, 1, 192, 192, 160), 96, 24, 14), ((1, 1, 2048, 2048), 256, 64, 3))


def _by_scan(model: Form, tile: int, overlap: int, x: jax.Array) -> jax.Array:
    sizes, rank = x.shape[2:], x.ndim - 2
    starts = ([*range(0, n - tile, tile - overlap), n - tile] for n in sizes)
    bell = np.exp(-np.square((np.arange(tile) - (tile - 1) / 2) * 8 / tile) / 2)
    weights = functools.reduce(np.multiply.outer, [bell] * rank).clip(1e-3).astype(F32)[None, None]

    def add(sums: list[jax.Array], start: jax.Array) -> tuple[list[jax.Array], None]:
        at = (0, 0, *start)
        terms = model(lax.dynamic_slice(x, at, weights.shape)) * weights, weights
        parts = (lax.dynamic_slice(s, at, t.shape) + t for s, t in zip(sums, terms, strict=True))
        return [lax.dynamic_update_slice(s, p, at) for s, p in zip(sums, parts, strict=True)], None

    zeros = [jnp.zeros_like(model(x)), jnp.zeros_like(x)]
    return jnp.divide(*lax.scan(add, zeros, np.array([*itertools.product(*starts)], np.int32))[0])


def _by_monai(gains: np.ndarray, tile: int, overlap: int, x: jax.Array) -> np.ndarray:
    import torch

    torch.jit.interface = lambda cls: cls  # MONAI imports this, which PyTorch no longer has
    from monai.inferers import sliding_window_inference as infer

    def model(t: torch.Tensor) -> torch.Tensor:
        return (t * torch.from_numpy(gains)).relu()

    return infer(torch.from_dlpack(x), tile, 1, model, overlap / tile, "gaussian").numpy()


def _measure(shape: Sizes, tile: int, overlap: int, classes: int, rounds: int) -> Iterator[Figure]:
    gains = np.linspace(-1, 1, classes, dtype=F32).reshape(classes, *[1] * (len(shape) - 2))

    def model(t: jax.Array) -> jax.Array:
        return jax.nn.relu(t * gains[None])

    def ours(x: jax.Array) -> jax.Array:
        return jaxpad.map_tiles(model, x, tile, axes=range(2, x.ndim), overlap=overlap)

    def gradient(form: Form) -> Form:
        return jax.jit(jax.grad(lambda x: jnp.square(form(x)).sum()))

    x, name = random_array(shape, F32), f"map_tiles {shape} by {tile}, {classes} classes"
    scan = functools.partial(_by_scan, model, tile, overlap)
    yield versus(name, jax.jit(ours), {"scan": jax.jit(scan)}, x, rounds, 1)
    yield versus(f"{name}, gradient", gradient(ours), {"scan": gradient(scan)}, x, rounds, 1)
    if importlib.util.find_spec("monai") and jax.default_backend() == "cpu":
        monai = functools.partial(_by_monai, gains, tile, overlap)
        yield versus(name, jax.jit(ours), {"MONAI": monai}, x, rounds, 1)


PARTS = tuple(Part(f"{len(case[0]) - 2}-d", functools.partial(_measure, *case)) for case in _CASES)
