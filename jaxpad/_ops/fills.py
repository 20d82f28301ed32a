"""`constant_values`: checks it against the array's dtype, and gives each side its fill."""

import numbers
from collections.abc import Sequence
from typing import cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxpad._backends.routes import Route
from jaxpad._core import dtypes
from jaxpad._core.boundary import Mode
from jaxpad._core.dtypes import DType
from jaxpad._core.errors import BadTypeError, BadValueError
from jaxpad._core.index_map import IndexMap, Side
from jaxpad._ops import arguments, checks
from jaxpad._ops.arguments import Nested
from jaxpad._primitives.gather import Gather

Fills = ArrayLike | Sequence[ArrayLike | Sequence[ArrayLike]]

# None stands for zero.
type Fill = Array | np.ndarray | None


def normalise(value: object, dtype: DType, modes: Nested[Mode]) -> Nested[Fill]:
    """Nested tuples of scalars, or one scalar where all are alike."""
    if type(value) is int and value == 0:
        return None
    if isinstance(value, (np.ndarray, Array)) and value.ndim:
        arguments.few("constant_values", value)
        is_on_device = isinstance(value, Array) and _is_concrete(value)
        value = list(jax.device_get(value) if is_on_device else value)
    if isinstance(value, (tuple, list)):
        items = tuple(normalise(item, dtype, modes) for item in value)
        is_even_pair = len(items) == 2 and _are_alike(items) and not isinstance(items[0], tuple)
        return items[:1] if is_even_pair else items
    has_constant_axis = Mode.CONSTANT in (modes if isinstance(modes, tuple) else (modes,))
    if dtypes.is_key(dtype) or (isinstance(value, Array) and dtypes.is_key(value.dtype)):
        if getattr(value, "dtype", None) != dtype:
            raise BadTypeError(f"constant_values={value!r} cannot fill an array of {dtype}")
    elif not isinstance(value, jax.core.Tracer):
        if isinstance(value, Array):
            if value.dtype == dtype and has_constant_axis:
                return value  # without waiting for its device
            value = jax.device_get(value)
        value = _cast(value, dtype)
        if value == 0 and not (has_constant_axis and any(value.tobytes())):
            return None
    if not has_constant_axis:
        raise BadValueError(
            f'constant_values needs mode="constant" on some axis, got mode {modes!r}'
        )
    return cast(Fill, value)


def _is_concrete(array: Array) -> bool:
    return not (isinstance(array, jax.core.Tracer) or dtypes.is_key(array.dtype))


def _are_alike(fills: Sequence[object]) -> bool:
    return (
        len({fill.tobytes() if isinstance(fill, np.ndarray) else id(fill) for fill in fills}) <= 1
    )


def _cast(value: object, dtype: DType) -> np.ndarray:
    if isinstance(value, (np.ndarray, np.generic)):
        if value.dtype == dtype:
            return np.asarray(value)
        value = value.item()
    if not isinstance(value, numbers.Number):
        raise BadTypeError(f"constant_values must hold numbers, got {value!r}")
    result = dtypes.scalar(value, repr(value), dtype)
    if result is None:
        raise BadValueError(f"constant_values={value!r} does not fit in the array's dtype, {dtype}")
    return result


def gather(
    x: Array, fills: Nested[Fill], axes: Sequence[int], index_map: IndexMap, route: Route
) -> Array:
    """The gather with `fills` from `normalise`, for each side of each of `axes`."""
    pairs = dict(zip(axes, checks.pairs("constant_values", fills, axes), strict=True))
    # In ascending order, so that a later axis fills the corners, as in `jnp.pad`.
    by_side: dict[Side | None, Fill] = {
        Side(number, is_high): pairs[axis][is_high]
        for number, (axis, rule) in enumerate(index_map.windows.items())
        for is_high, width in ((False, rule.lo), (True, rule.hi))
        if rule.reads_fill and width > 0
    }
    given = list(by_side.values())
    if any(fill is None for fill in given) and not dtypes.has_zero(x.dtype):
        raise BadValueError(f"{x.dtype} has no zero, so constant_values must be given")
    if all(fill is None for fill in given):
        return Gather(index_map, route=route)(x)
    if _are_alike(given):
        by_side = {None: given[0]}
    return _gather(Gather(index_map, sides=tuple(by_side), route=route), x, *by_side.values())


# Not inlined, so that an eager gradient of a fill is one program, with no transfer from the host.
@jax.jit(static_argnums=0)
def _gather(gather: Gather, x: Array, *fills: Array | None) -> Array:
    arrays = [jnp.zeros((), x.dtype) if fill is None else fill for fill in fills]
    return gather(x, *(fill if fill.dtype == x.dtype else fill.astype(x.dtype) for fill in arrays))
