"""Padding across the shards of a `shard_map`."""

import functools
from collections.abc import Sequence
from typing import Any

import jax
from jax import Array, lax
from jax.typing import ArrayLike

from jaxpad import _exchange, _fill, _pad
from jaxpad._arguments import Checker, Integers, Modes, Widths
from jaxpad._boundary import Mode
from jaxpad._exchange import Stage, Transfer
from jaxpad._routes import Implementation, Preference

_HALO_PAD = Checker("halo_pad")


def halo_pad(
    x: ArrayLike,
    pad_width: Widths,
    mode: Modes = "constant",
    *,
    axes: Integers,
    axis_names: str | Sequence[str | None] | None,
    constant_values: _fill.Fills = 0,
    implementation: Implementation = None,
) -> Array:
    """Inside `jax.shard_map`, pads each shard with its neighbours' cells, corners included.

    Each shard gets its own part of what `pad` gives for the whole array.

    Args:
        x: One shard.
        pad_width: As in `pad`, but not negative, and on a split axis no wider than a shard.
        mode: As in `pad`. It applies only at the ends of the whole array.
        axes: The axes to pad.
        axis_names: For each of `axes`, the mesh axis that splits it, or None.
        constant_values: As in `pad`.
        implementation: `"native"`, `"xla"`, or None to let jaxpad choose.

    Examples:
        On two CPU devices, as with `JAX_NUM_CPU_DEVICES=2`, the shards hold `0 1 2` and `3 4 5`:

        >>> mesh = jax.make_mesh((2,), ("rows",), devices=jax.devices("cpu"))
        >>> @jax.shard_map(mesh=mesh, in_specs=jax.P("rows"), out_specs=jax.P("rows"))
        ... def with_halos(shard):
        ...     return jaxpad.halo_pad(shard, 1, "edge", axes=0, axis_names="rows")[None]
        >>> print(with_halos(jax.device_put(jnp.arange(6), jax.NamedSharding(mesh, jax.P("rows")))))
        [[0 0 1 2 3]
         [2 3 4 5 5]]
    """
    check = _HALO_PAD
    x = check.array("x", x)
    widths, modes, axes = _pad.freeze(check, pad_width, mode, axes)
    fills = _fill.normalise(check, constant_values, x.dtype, modes)
    names = tuple(axis_names) if isinstance(axis_names, (tuple, list)) else (axis_names,)
    if not all(name is None or isinstance(name, str) for name in names):
        raise check.error(
            f"axis_names must hold one mesh axis or None per axis, got {axis_names!r}", TypeError
        )
    return _halo_pad(x, fills, widths, modes, axes, names, check.preference(implementation, x))


@functools.partial(jax.jit, static_argnums=(2, 3, 4, 5, 6), inline=True)
def _halo_pad(
    x: Array, fills: Any, widths: Any, modes: Any, axes: Any, names: Any, wish: Preference
) -> Array:
    check = _HALO_PAD
    axes, index_map = _pad.build_map(check, x, widths, modes, axes, transposed=False)
    names = check.per_axis("axis_names", names, axes)
    manual = jax.sharding.get_abstract_mesh().manual_axes
    stages = []
    for axis, name, pair, mode in zip(
        axes,
        names,
        check.pairs("pad_width", widths, axes),
        check.per_axis("mode", modes, axes),
        strict=True,
    ):
        if min(pair) < 0:
            raise check.error(f"pad_width must not be negative, got {pair} for axis {axis}")
        if name is None:
            continue
        if name not in manual:
            raise check.error(
                f"axis_names gives {name!r} for axis {axis}, but the mesh axes of an enclosing "
                f"jax.shard_map are {manual}"
            )
        if names.count(name) > 1:
            raise check.error(f"axis_names={names} gives {name!r} for two axes")
        if lax.axis_size(name) > 1 and max(pair):
            stages += _stages(axis, name, check.size(x.shape, axis), pair, mode)
    # Each shard is padded as if it were the whole array; then its inner borders are overwritten.
    return _exchange.exchange(_fill.gather(check, x, fills, axes, index_map, wish), tuple(stages))


def _stages(axis: int, name: str, size: int, widths: tuple[int, int], mode: Mode) -> list[Stage]:
    lo, hi = widths
    if max(widths) > size:
        raise _HALO_PAD.error(
            f"pad_width {widths} reaches past the next shard, which has {size} elements on axis "
            f"{axis}; split it over fewer devices"
        )
    count = lax.axis_size(name)
    upward = tuple((i, (i + 1) % count) for i in range(count if mode is Mode.WRAP else count - 1))
    downward = tuple((to, source) for source, to in upward)
    transfer = functools.partial(Transfer, axis, name)
    stages = [[transfer(upward, size, 0, lo), transfer(downward, lo, lo + size, hi)]]
    if mode is Mode.REFLECT and size in widths:
        # A mirror image as wide as a shard ends on the next shard's nearest element.
        first = transfer(downward[:1], lo, 0, int(lo == size))
        last = transfer(upward[-1:], lo + size - 1, lo + size + hi - 1, int(hi == size))
        stages.append([first, last])
    return [tuple(transfer for transfer in stage if transfer.width) for stage in stages]
