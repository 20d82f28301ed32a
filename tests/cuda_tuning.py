"""Steers the CUDA kernels down each of their paths."""

import contextlib

import jax
import pytest

from jaxpad._backends import native

BACKEND = native.BACKENDS["cuda" if jax.default_backend() == "gpu" else "cpu"]
KERNELS = BACKEND.module

needs_cuda_kernels = pytest.mark.skipif(
    BACKEND.name == "cpu", reason="needs a GPU or --backend=replay"
)

# Small arrays then take the paths of large ones.
AS_IF_LARGE = {
    "blocks_to_fill": 1,
    "blocks_to_balance": 1,
    "contiguous_threads": 1,
    "interleave_from_threads": 1,
    "instructions_per_byte": 10_000,
    "resize_tiles": 1,
    "resize_repeat_from": 1,
}
TUNINGS = {"usual": {}, "large": AS_IF_LARGE, "wide": AS_IF_LARGE | {"narrow_index_limit": 1}}


@contextlib.contextmanager
def tuned(changes):
    usual = KERNELS.tuning()
    try:
        for name, value in changes.items():
            KERNELS.set_tuning(name, value)
        yield
    finally:
        for name, value in usual.items():
            KERNELS.set_tuning(name, value)
