"""Padding across the shards of a `shard_map`."""

import dataclasses
from collections.abc import Sequence

import jax
from jax import Array, lax
from jax.typing import ArrayLike

from jaxpad._backends import routes
from jaxpad._backends.routes import Implementation, Route
from jaxpad._core.errors import BadTypeError, BadValueError, public
from jaxpad._ops import arguments, checks, fills
from jaxpad._ops.arguments import Integers, Modes, Nested, Widths
from jaxpad._ops.pad import Padding
from jaxpad._primitives import sharding


@public
def halo_pad(
    x: ArrayLike,
    pad_width: Widths,
    mode: Modes = "constant",
    *,
    axes: Integers,
    axis_names: str | Sequence[str | None] | None,
    constant_values: fills.Fills = 0,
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
    x = arguments.array("x", x)
    padding = Padding.of(pad_width, mode, axes)
    values = fills.normalise(constant_values, x.dtype, padding.modes)
    names = tuple(axis_names) if isinstance(axis_names, (tuple, list)) else (axis_names,)
    if not all(name is None or isinstance(name, str) for name in names):
        raise BadTypeError(
            f"axis_names must hold one mesh axis or None per axis, got {axis_names!r}"
        )
    return _halo_pad(x, values, padding, names, routes.requested(implementation, x))


@jax.jit(static_argnums=(2, 3, 4), inline=True)
def _halo_pad(
    x: Array, values: Nested[fills.Fill], padding: Padding, names: Nested[str | None], route: Route
) -> Array:
    axes, rules = padding.checked_axes(x.ndim), padding.rules(x.shape)
    listed: tuple[str | None, ...] = checks.per_axis("axis_names", names, axes)
    manual = jax.sharding.get_abstract_mesh().manual_axes
    for (axis, widths, _), name in zip(padding.per_axis(x.ndim), listed, strict=True):
        if min(widths) < 0:
            raise BadValueError(f"pad_width must not be negative, got {widths} for axis {axis}")
        if name is None:
            continue
        if name not in manual:
            raise BadValueError(
                f"axis_names gives {name!r} for axis {axis}, but the mesh axes of an enclosing "
                f"jax.shard_map are {manual}"
            )
        if listed.count(name) > 1:
            raise BadValueError(f"axis_names={listed} gives {name!r} for two axes")
        if lax.axis_size(name) == 1 or axis not in rules:
            continue
        if max(widths) > rules[axis].size:
            raise BadValueError(
                f"pad_width {widths} reaches past the next shard, which has {rules[axis].size} "
                f"elements on axis {axis}; split it over fewer devices"
            )
        rules[axis] = dataclasses.replace(rules[axis], mesh_axis=name)
        (x,) = sharding.vary([x], [name])
    return fills.gather(x, values, axes, checks.index_map(x, x.ndim, rules), route)
