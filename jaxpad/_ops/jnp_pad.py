"""The pads that are no index map of fixed size, which `jnp.pad` computes.

Those are the modes that make new values, and symbolic sizes under `jax.export`.
"""

import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxpad._core.errors import BadTypeError, BadValueError

type PaddedAxis = tuple[int, tuple[int, int], str | Callable[..., Array]]


def pad(x: Array, axes: Sequence[PaddedAxis], options: Mapping[str, object]) -> Array:
    """An option that is a dict gives a `(lo, hi)` pair for each of `axes`."""
    for mode, group in itertools.groupby(sorted(axes, key=lambda a: a[0]), lambda a: a[2]):
        widths = {
            axis: (jax.core.max_dim(lo, 0), jax.core.max_dim(hi, 0)) for axis, (lo, hi), _ in group
        }
        if callable(mode):
            pairs = [widths.get(axis, (0, 0)) for axis in range(x.ndim)]
            x = jnp.pad(x, pairs, _only_on(list(widths), mode), **options)
        else:
            x = _pad_by_name(x, widths, mode, _meant_for(mode, [m for *_, m in axes], options))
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


def _meant_for(
    mode: str, modes: Sequence[object], options: Mapping[str, object]
) -> dict[str, object]:
    """Leaves out the options that another of the modes takes, and this one does not."""
    takers = {"constant_values": {"constant"}, "reflect_type": {"reflect", "symmetric"}}
    others = [name for name, own in takers.items() if mode not in own and not own.isdisjoint(modes)]
    return {name: value for name, value in options.items() if name not in others}


def _pad_by_name(
    x: Array, widths: dict[int, tuple[int, int]], mode: str, options: Mapping[str, object]
) -> Array:
    """Maps `jnp.pad` over the other axes, which it would slice even if they are split or empty."""
    # With nothing to pad, one axis still has the options checked.
    padded = [axis for axis, pair in widths.items() if pair != (0, 0)] or [max(widths)]
    keywords: dict[str, Any] = {
        name: tuple(map(value.get, padded)) if isinstance(value, dict) else value
        for name, value in options.items()
    }
    function: Callable[[Array], Array] = functools.partial(
        jnp.pad, pad_width=[widths[axis] for axis in padded], mode=mode, **keywords
    )
    others = [axis for axis in range(x.ndim) if axis not in padded]
    for count, axis in reversed(list(enumerate(others))):
        function = jax.vmap(function, axis - count, axis - count)
    try:
        return function(x)
    except ValueError as error:
        raise BadValueError(str(error)) from None
    except TypeError as error:
        raise BadTypeError(str(error)) from None
