"""What jaxpad needs to know of a dtype."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

# A NumPy dtype, or the dtype of a PRNG key.
DType = Any


def is_key(dtype: DType) -> bool:
    return jax.dtypes.issubdtype(dtype, jax.dtypes.prng_key)


def is_float(dtype: DType) -> bool:
    return jax.dtypes.issubdtype(dtype, jnp.floating)


def is_complex(dtype: DType) -> bool:
    return jax.dtypes.issubdtype(dtype, jnp.complexfloating)


def is_sub_byte(dtype: DType) -> bool:
    return not is_key(dtype) and dtype != np.bool_ and jax.dtypes.itemsize_bits(dtype) < 8


def has_zero(dtype: DType) -> bool:
    return not is_key(dtype) and dtype != jnp.float8_e8m0fnu


def accumulator(dtype: DType) -> DType:
    """The dtype in which a plain sum is taken."""
    if is_float(dtype) and dtype.itemsize < 4:
        return np.dtype(np.float32)
    return np.dtype(np.int8) if is_sub_byte(dtype) else dtype


def inexact(dtype: DType) -> DType:
    """The dtype of a mean, as in `jnp.mean`."""
    if is_float(dtype) or is_complex(dtype):
        return dtype
    return np.dtype(np.float64 if dtype.itemsize == 8 else np.float32)


def promote(a: DType, b: DType) -> DType:
    """The dtype of a weighted sum: that of `a * b`, but a float where that is an integer."""
    floats = [dtype for dtype in (a, b) if inexact(dtype) == dtype]
    if len(set(floats)) == 1:
        return floats[0]
    return np.promote_types(accumulator(inexact(a)), accumulator(inexact(b)))


def demote(x: jax.Array, dtype: DType) -> jax.Array:
    """The transpose of a promotion from `dtype`."""
    return (x if is_complex(dtype) else x.real).astype(dtype)
