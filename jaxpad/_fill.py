"""`constant_values`: checks it against the array's dtype, and applies fills that differ by side."""

import numbers
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxpad import _dtypes, _primitives
from jaxpad._arguments import Checker, Pair
from jaxpad._boundary import Mode
from jaxpad._index_map import IndexMap, Window
from jaxpad._routes import Preference

Fills = ArrayLike | Sequence[ArrayLike | Sequence[ArrayLike]]

# Not inlined, so that an eager gradient of the fill is one program, with no transfer from the host.
_gather_with_fill = jax.jit(_primitives.gather, static_argnums=(2, 3))


def normalise(check: Checker, value: Any, dtype: _dtypes.DType, modes: Any) -> Any:
    """Nested tuples of scalars, or one scalar where all are alike. None stands for zero."""
    if type(value) is int and value == 0:
        return None
    if isinstance(value, (tuple, list)) or (hasattr(value, "ndim") and value.ndim):
        if hasattr(value, "shape"):
            check.few("constant_values", value)
        if isinstance(value, Array) and _is_concrete(value):
            value = jax.device_get(value)
        items = tuple(normalise(check, item, dtype, modes) for item in value)
        return (
            items[:1]
            if len(items) == 2 and _are_alike(items) and not isinstance(items[0], tuple)
            else items
        )
    has_constant_axis = Mode.CONSTANT in (modes if isinstance(modes, tuple) else (modes,))
    if _dtypes.is_key(dtype) or (hasattr(value, "dtype") and _dtypes.is_key(value.dtype)):
        if getattr(value, "dtype", None) != dtype:
            raise check.error(
                f"constant_values={value!r} cannot fill an array of {dtype}", TypeError
            )
    elif not isinstance(value, jax.core.Tracer):
        if isinstance(value, Array):
            if value.dtype == dtype and has_constant_axis:
                return value  # without waiting for its device
            value = jax.device_get(value)
        value = _cast(check, value, dtype)
        if value == 0 and not (has_constant_axis and any(value.tobytes())):
            return None
    if not has_constant_axis:
        raise check.error(f'constant_values needs mode="constant" on some axis, got mode {modes!r}')
    return value


def _is_concrete(array: Array) -> bool:
    return not (isinstance(array, jax.core.Tracer) or _dtypes.is_key(array.dtype))


def _are_alike(fills: Sequence[Any]) -> bool:
    return (
        len({fill.tobytes() if isinstance(fill, np.ndarray) else id(fill) for fill in fills}) <= 1
    )


def _cast(check: Checker, value: Any, dtype: _dtypes.DType) -> np.ndarray:
    if isinstance(value, (np.ndarray, np.generic)):
        if value.dtype == dtype:
            return np.asarray(value)
        value = value.item()
    if not isinstance(value, numbers.Number):
        raise check.error(f"constant_values must hold numbers, got {value!r}", TypeError)
    result = _dtypes.scalar(value, repr(value), dtype)
    if result is None:
        raise check.error(f"constant_values={value!r} does not fit in the array's dtype, {dtype}")
    return result


def gather(
    check: Checker, x: Array, fills: Any, axes: Sequence[int], index_map: IndexMap, wish: Preference
) -> Array:
    """The gather with `fills` from `normalise`, for each side of each of `axes`."""
    pairs: dict[int, Pair] = dict(
        zip(axes, check.pairs("constant_values", fills, axes), strict=True)
    )
    sides = []
    for axis, rule in index_map.windows.items():
        if rule.reads_fill:
            lo, hi = rule.lo, rule.coordinates.stop - rule.size
            sides += [(axis, lo, 0, pairs[axis][0])] * (lo > 0)
            sides += [(axis, 0, hi, pairs[axis][1])] * (hi > 0)
    if _are_alike([fill for *_, fill in sides]):
        fill = _to_dtype(check, sides[0][-1], x.dtype) if sides else None
        return (_primitives.gather if fill is None else _gather_with_fill)(x, fill, index_map, wish)
    # As in `jnp.pad`, a later axis fills the corners.
    for axis, lo, hi, fill in sides:
        side = IndexMap.build(x.ndim, {axis: Window(x.shape[axis], lo + x.shape[axis] + hi, lo=lo)})
        x = _gather_with_fill(x, _to_dtype(check, fill, x.dtype), side, wish)
        index_map = index_map.after_padding(axis, lo, hi)
    return _primitives.gather(x, None, index_map, wish)


def _to_dtype(check: Checker, fill: Array | None, dtype: _dtypes.DType) -> Array | None:
    if fill is None and not _dtypes.has_zero(dtype):
        raise check.error(f"{dtype} has no zero, so constant_values must be given")
    return fill if fill is None or fill.dtype == dtype else jnp.asarray(fill).astype(dtype)
