"""The pads that are no index map of fixed size, which `jnp.pad` computes.

Those are the modes that make new values, and symbolic sizes under `jax.export`.
"""

import itertools
from collections.abc import Callable, Mapping, Sequence

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxpad._core.errors import BadTypeError, BadValueError

type PaddedAxis = tuple[int, tuple[int, int], str | Callable[..., Array]]


def pad(x: Array, axes: Sequence[PaddedAxis], options: Mapping[str, object]) -> Array:
    """An option that is a dict gives a `(lo, hi)` pair for each of `axes`."""
    for mode, group in itertools.groupby(sorted(axes, key=lambda a: a[0]), lambda a: a[2]):
        widths = [(0, 0)] * x.ndim
        for axis, (lo, hi), _ in group:
            widths[axis] = jax.core.max_dim(lo, 0), jax.core.max_dim(hi, 0)
        if callable(mode):
            x = jnp.pad(x, widths, _only_on([axis for axis, *_ in axes], mode), **options)
        elif x.ndim:
            is_mixed = any(other != mode for *_, other in axes)
            x = _pad_by_name(x, widths, mode, options, is_mixed)
    starts, stops = [0] * x.ndim, list(x.shape)
    for axis, (lo, hi), _ in axes:
        starts[axis] -= jax.core.min_dim(lo, 0)
        stops[axis] += jax.core.min_dim(hi, 0)
        if isinstance(left := stops[axis] - starts[axis], int) and left < 0:
            raise BadValueError(f"pad_width ({lo}, {hi}) removes more than all of axis {axis}")
    return lax.slice(x, starts, stops)


def _only_on(axes: Sequence[int], mode: Callable[..., Array]) -> Callable[..., Array]:
    """`jnp.pad` calls a function for every axis, padded or not."""
    return lambda row, pair, axis, options: mode(row, pair, axis, options) if axis in axes else row


def _pad_by_name(
    x: Array,
    widths: list[tuple[int, int]],
    mode: str,
    options: Mapping[str, object],
    is_mixed: bool,
) -> Array:
    # Among several modes, these options are meant for the axes that take them.
    takers = {"constant_values": ("constant",), "reflect_type": ("reflect", "symmetric")}
    keywords = {
        name: _for_all_axes(value, x.ndim) if isinstance(value, dict) else value
        for name, value in options.items()
        if not is_mixed or mode in takers.get(name, (mode,))
    }
    try:
        return jnp.pad(x, widths, mode, **keywords)
    except ValueError as error:
        raise BadValueError(str(error)) from None
    except TypeError as error:
        raise BadTypeError(str(error)) from None


def _for_all_axes(pairs: dict[int, object], ndim: int) -> tuple[object, ...]:
    """An axis that is not padded ignores its pair, so any will do."""
    return tuple(pairs.get(axis, next(iter(pairs.values()))) for axis in range(ndim))
