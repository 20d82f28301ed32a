"""Checks hashable arguments against an array's shape, and returns them in one spelling."""

from collections.abc import Mapping, Sequence
from typing import cast

import jax
from jax import Array

from jaxpad._core import dtypes, limits
from jaxpad._core.boundary import Mode
from jaxpad._core.dtypes import DType
from jaxpad._core.errors import BadTypeError, BadValueError
from jaxpad._core.index_map import IndexMap
from jaxpad._core.rules import Rule, Shape
from jaxpad._ops.arguments import Nested


def axis(name: str, axis: Nested[int], ndim: int) -> int:
    if not isinstance(axis, int):
        raise BadTypeError(f"{name} must be a single axis, got {axis}")
    if not -ndim <= axis < ndim:
        raise BadValueError(f"{name} names axis {axis}, which is not in range({-ndim}, {ndim})")
    return axis % ndim


def axes(axes: Nested[int], ndim: int, name: str = "axes") -> tuple[int, ...]:
    listed = axes if isinstance(axes, tuple) else (axes,)
    result = tuple(axis(name, item, ndim) for item in listed)
    if len(set(result)) < len(result):
        raise BadValueError(f"{name}={axes} names an axis twice, in an array of {ndim} axes")
    return result


def per_axis[T](name: str, value: Nested[T], axes: Sequence[int]) -> tuple[T, ...]:
    """One value for each axis, from that or from one value for all."""
    values = value if isinstance(value, tuple) else (value,)
    if len(values) not in (1, len(axes)) or any(isinstance(item, tuple) for item in values):
        raise BadValueError(
            f"{name} must be one value, or one for each of the axes {tuple(axes)}, got {value}"
        )
    return cast(tuple[T, ...], values * len(axes) if len(values) == 1 else values)


def at_least(name: str, value: Nested[int], axes: Sequence[int], least: int) -> tuple[int, ...]:
    values = per_axis(name, value, axes)
    for axis, item in zip(axes, values, strict=True):
        if item < least:
            raise BadValueError(f"{name} must be at least {least}, got {item} for axis {axis}")
    return values


def factors(factor: Nested[int], axes: Sequence[int]) -> dict[int, int]:
    """The factor of each axis that has one above 1."""
    factors = zip(axes, at_least("factor", factor, axes, 1), strict=True)
    return {axis: f for axis, f in factors if f > 1}


def blocks(shape: Shape, axis: int, factor: int, advice: str = "") -> int:
    """How many blocks of `factor` elements make up an axis."""
    length = size(shape, axis)
    if length % factor:
        raise BadValueError(
            f"factor {factor} does not divide the size {length} of axis {axis}; pad or crop it "
            f"first. {advice}".rstrip()
        )
    return length // factor


def pairs[T](name: str, value: Nested[T], axes: Sequence[int]) -> list[tuple[T, T]]:
    """A (lo, hi) for each axis, from any of the spellings that `jnp.pad` takes."""
    rows = value if isinstance(value, tuple) else (value,)
    if rows and not any(isinstance(row, tuple) for row in rows):
        rows = (rows,)
    if len(rows) in (1, len(axes)) and all(_is_flat(row, (1, 2)) for row in rows):
        found = [(row[0], row[-1]) for row in cast(Sequence[Sequence[T]], rows)]
        return found * (len(axes) if len(rows) == 1 else 1)
    raise BadValueError(
        f"{name} must be one value, one (lo, hi) pair, or a pair for each of the axes "
        f"{tuple(axes)}, got {_outline(value)}. {_mend_for_pairs(name, value)}"
    )


def size(shape: Shape, axis: int) -> int:
    if jax.export.is_symbolic_dim(shape[axis]):
        raise BadTypeError(f"axis {axis} is spatial, so its size must be static, got {shape[axis]}")
    return shape[axis]


def index_map(
    x: Array | jax.ShapeDtypeStruct,
    ndim: int,
    rules: Mapping[int, Rule],
    taps: Sequence[int] = (),
    taps_at: int = 0,
    *,
    transposed: bool = False,
) -> IndexMap:
    """The map from an image of `ndim` axes. `x` is that image, or its cells if transposed."""
    for axis, rule in rules.items():
        if rule.size == 0 and rule.positions and getattr(rule, "mode", None) is not Mode.CONSTANT:
            raise BadValueError(f"axis {axis} is empty, so only a constant fill can extend it")
    result = IndexMap.build(ndim, rules, taps, taps_at)
    shape = (result.image_shape if transposed else result.cell_shape)(x.shape)
    if limits.is_out_of_reach(result, shape if transposed else x.shape):
        numbers = "; ".join(f"axis {axis} has {rules[axis]}" for axis in result.spatial)
        raise BadValueError(f"the numbers are too large for the data: {numbers}")
    if transposed:
        _check_transposable(x.dtype, result)
    return result


def _check_transposable(dtype: DType, index_map: IndexMap) -> None:
    if dtypes.is_key(dtype) and not index_map.is_one_to_one:
        raise BadTypeError("PRNG keys cannot be summed")
    if not dtypes.has_zero(dtype):
        for axis, rule in index_map.windows.items():
            if (index := rule.first_unread()) is not None:
                raise BadValueError(
                    f"nothing lands on element {index} of axis {axis}, and {dtype} has no zero"
                )


def _is_flat(value: object, lengths: tuple[int, ...]) -> bool:
    return (
        isinstance(value, tuple)
        and len(value) in lengths
        and not any(isinstance(item, tuple) for item in value)
    )


def _outline(value: object) -> str:
    """Nested tuples, with `v` for each fill, which is a tracer by the time that it is counted."""
    if isinstance(value, tuple):
        return f"({', '.join(map(_outline, value))})"
    return str(value) if isinstance(value, int) else "v"


def _mend_for_pairs(name: str, value: object) -> str:
    is_flat_list = isinstance(value, tuple) and len(value) > 2 and _is_flat(value, (len(value),))
    if is_flat_list and name == "constant_values":
        return "For a fill per channel, map the call over the channels with jax.vmap."
    if is_flat_list and name == "pad_width":
        return "For PyTorch's flat list, which starts at the last axis, use jaxpad.compat.torch."
    return "To pad only some axes, name them in axes=."
