"""`jaxpad.compat.torch` and `jaxpad.compat.paddle`: those frameworks' calls, on JAX arrays."""

from jaxpad.compat import paddle, torch

__all__ = ["paddle", "torch"]
