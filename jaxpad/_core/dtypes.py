"""What jaxpad needs to know of a dtype."""

import cmath
import functools
import warnings

import jax
import jax.numpy as jnp
import numpy as np

# The dtype of a PRNG key passes for one.
type DType = np.dtype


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


@functools.lru_cache(maxsize=256)
def scalar(value: complex, _text: str, dtype: DType) -> np.ndarray | None:
    """A number in `dtype`, or None if that cannot hold it. A float may be rounded.

    `_text` is the number's repr, by which the cache tells 0.0 from -0.0.
    """
    if not is_complex(dtype):
        if value.imag:
            return None
        value = value.real
    try:
        if not (is_float(dtype) or is_complex(dtype)):
            result = np.array(int(value.real)).astype(dtype)
            return result if result.item() == value else None
        with warnings.catch_warnings(action="ignore"):
            # Through a double, a long integer would be rounded twice.
            is_exact = isinstance(value, complex) or (isinstance(value, int) and abs(value) < 2**63)
            result = np.array(value if is_exact else float(value.real)).astype(dtype)
    except (OverflowError, ValueError):
        return None
    held = result.item()
    if not cmath.isfinite(value):
        is_alike = not cmath.isfinite(held) and cmath.isnan(held) == cmath.isnan(value)
        return result if is_alike else None
    # The narrowest formats have no infinity, and saturate.
    saturates = is_sub_byte(dtype) and abs(value) > float(jnp.finfo(dtype).max)
    return result if cmath.isfinite(held) and not saturates else None
