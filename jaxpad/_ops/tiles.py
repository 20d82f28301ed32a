"""Runs a function over overlapping tiles in a loop, and blends the results."""

import functools
import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxpad._backends import xla
from jaxpad._core import dtypes
from jaxpad._core.errors import BadTypeError, BadValueError, public
from jaxpad._core.rules import Shape
from jaxpad._ops import arguments, checks
from jaxpad._ops.arguments import Integers, Modes
from jaxpad._ops.nearest import resize_nearest
from jaxpad._ops.pad import pad
from jaxpad._primitives import sharding

# MONAI's Gaussian: its deviation as a share of the tile, and the least weight.
_SIGMA, _LEAST_WEIGHT = 0.125, 1e-3


class _TiledAxis(NamedTuple):
    axis: int
    size: int
    tile: int
    step: int

    @property
    def padded(self) -> int:
        return max(self.size, self.tile)

    @property
    def lo(self) -> int:
        return (self.padded - self.size) // 2

    @property
    def count(self) -> int:  # type: ignore[override]
        return 1 - (self.tile - self.padded) // self.step

    def start(self, number: Array) -> Array:
        """The last tile is moved back to end at the border."""
        return jnp.minimum(number * self.step, self.padded - self.tile)


@public
def map_tiles[T](
    f: Callable[[Array], T],
    x: ArrayLike,
    tile_shape: Integers,
    *,
    axes: Integers,
    overlap: Integers = 0,
    mode: Modes = "reflect",
    weights: str | ArrayLike | None = "gaussian",
    batch_size: int = 1,
    axis_name: str | None = None,
) -> T:
    """Applies `f` to overlapping tiles of `x`, and blends the results by their weighted mean.

    Only `batch_size` tiles are in memory at a time, under `grad` too, which runs `f` again for
    each. The loop is compiled on each call, so call it inside `jax.jit` to reuse that.

    Args:
        f: Takes one tile, with all of `x`'s axes, and returns an array or a pytree of arrays with
            as many. It may change the dtype and the pass-through sizes, and may scale a tile up or
            down by a whole factor. Results are blended in float32 or wider; integers give a float.
        x: The array.
        tile_shape: A tile's size along each of `axes`.
        axes: The spatial axes.
        overlap: How many elements neighbouring tiles share. The last tile of an axis is moved back
            to end at the border.
        mode: As in `pad`, for an axis that is shorter than a tile.
        weights: `"gaussian"` as in MONAI, None for a plain mean, or an array with the result's
            tile shape. Where they sum to zero, the result is 0.
        batch_size: How many tiles `f` is mapped over at once.
        axis_name: An axis of the current mesh, over which each batch of tiles is split.

    Examples:
        >>> print(jaxpad.map_tiles(lambda tile: 2 * tile, jnp.arange(5), 3, axes=0, weights=None))
        [0. 2. 4. 6. 8.]
    """
    if not callable(f):
        raise BadTypeError(f"f must be a function, got {type(f).__name__}; the array comes second")
    x = arguments.array("x", x)
    spatial = checks.axes(arguments.integers("axes", axes), x.ndim)
    grid = _grid(x.shape, spatial, tile_shape, overlap)
    batch = _batch_size(batch_size, math.prod(a.count for a in grid), axis_name)
    widths = [(a.lo, a.padded - a.size - a.lo) for a in grid]
    modes = checks.per_axis("mode", arguments.modes(mode), spatial)
    x = pad(x, widths, [mode.value for mode in modes], axes=spatial)
    return _blend(f, x, grid, weights, batch, axis_name)


def _grid(shape: Shape, axes: Shape, tile_shape: Integers, overlap: Integers) -> list[_TiledAxis]:
    tiles = checks.at_least("tile_shape", arguments.integers("tile_shape", tile_shape), axes, 1)
    overlaps = checks.at_least("overlap", arguments.integers("overlap", overlap), axes, 0)
    for axis, tile, shared in zip(axes, tiles, overlaps, strict=True):
        if shared >= tile:
            raise BadValueError(
                f"overlap {shared} must be less than the tile's {tile} on axis {axis}"
            )
    return [
        _TiledAxis(axis, checks.size(shape, axis), tile, tile - shared)
        for axis, tile, shared in zip(axes, tiles, overlaps, strict=True)
    ]


def _batch_size(given: int, tiles: int, axis_name: str | None) -> int:
    size, mesh = arguments.integers("batch_size", given), jax.sharding.get_abstract_mesh()
    if not isinstance(size, int) or size < 1:
        raise BadValueError(f"batch_size must be one number, and at least 1, got {size}")
    if axis_name is None:
        return min(size, tiles)
    if axis_name not in mesh.auto_axes + mesh.explicit_axes:
        raise BadValueError(f"axis_name {axis_name!r} is not in the mesh of jax.set_mesh, {mesh}")
    if size % mesh.shape[axis_name]:
        raise BadValueError(
            f"batch_size {size} must be a multiple of {mesh.shape[axis_name]}, the size of the "
            f"mesh axis {axis_name!r}"
        )
    return size


def _blend[T](
    f: Callable[[Array], T],
    x: Array,
    grid: Sequence[_TiledAxis],
    weights: str | ArrayLike | None,
    batch: int,
    axis_name: str | None,
) -> T:
    axes, counts = [a.axis for a in grid], [a.count for a in grid]
    x = _split(x, dict.fromkeys(axes))

    def starts(number: Array) -> list[Array]:
        # The last batch is made up with repeats of the last tile, which are not added.
        places = jnp.unravel_index(number, counts)
        return [a.start(place) for a, place in zip(grid, places, strict=True)]

    @functools.partial(jax.checkpoint, prevent_cse=False)
    def run_batch(first: Array) -> T:
        tiles = jnp.stack([_read(x, grid, starts(first + i)) for i in range(batch)])
        results = jax.vmap(f)(_split(tiles, {0: axis_name}) if axis_name else tiles)
        return jax.tree.map(lambda y: _split(y, {0: None}), results)

    likes, tree = jax.tree.flatten(jax.eval_shape(run_batch, np.int32(0)))
    scales = [_scales(like.shape[1:], x.ndim, grid) for like in likes]
    tile_weights = _tile_weights(weights, grid, [like.shape[1:] for like in likes])

    def add_batch(sums: list[list[Array]], first: Array) -> tuple[list[list[Array]], None]:
        results = jax.tree.leaves(run_batch(first))
        for i in range(batch):
            for pair, y, w, scale in zip(sums, results, tile_weights, scales, strict=True):
                places = zip(axes, starts(first + i), scale, strict=True)
                at = {axis: start * s.numerator // s.denominator for axis, start, s in places}
                terms = y[i].astype(pair[0].dtype) * w.astype(pair[0].dtype), w
                is_real = first + i < math.prod(counts) if math.prod(counts) % batch else True
                pair[:] = [
                    _add(s, jnp.where(is_real, t, 0), at) for s, t in zip(pair, terms, strict=True)
                ]
        return sums, None

    sums = []
    for like, w, scale in zip(likes, tile_weights, scales, strict=True):
        sizes = {a.axis: int(a.padded * s) for a, s in zip(grid, scale, strict=True)}
        wide = dtypes.accumulator(dtypes.inexact(like.dtype))
        term = jax.eval_shape(lambda y, w: y[0].astype(wide) * w.astype(wide), like, w)  # noqa: B023
        sums.append([_zeros(t, sizes) for t in (term, w)])
    sums, _ = lax.scan(add_batch, sums, jnp.arange(0, math.prod(counts), batch, dtype=np.int32))

    results = []
    for pair, like, scale in zip(sums, likes, scales, strict=True):
        y = xla.divide(*pair).astype(dtypes.inexact(like.dtype))
        for a, s in zip(grid, scale, strict=True):
            y = lax.slice_in_dim(y, round(a.lo * s), round((a.lo + a.size) * s), axis=a.axis)
        results.append(y)
    return jax.tree.unflatten(tree, results)


def _scales(shape: Shape, ndim: int, grid: Sequence[_TiledAxis]) -> list[Fraction]:
    """By how much `f` scales a tile along each axis."""
    if len(shape) != ndim:
        raise BadValueError(f"f must return arrays with the {ndim} axes of x, got shape {shape}")
    scales = [Fraction(shape[a.axis], a.tile) for a in grid]
    for a, scale in zip(grid, scales, strict=True):
        if not scale or 1 not in scale.as_integer_ratio():
            raise BadValueError(
                f"f turns a tile's {a.tile} elements on axis {a.axis} into {shape[a.axis]}, which "
                "is no whole factor up or down"
            )
        if a.count > 1 and math.gcd(a.step, a.size) % scale.denominator:
            raise BadValueError(
                f"f shrinks axis {a.axis} by {scale.denominator}, which must divide its size "
                f"{a.size} and the overlap {a.tile - a.step}; pad the array, or change the overlap"
            )
    return scales


def _tile_weights(
    weights: str | ArrayLike | None, grid: Sequence[_TiledAxis], shapes: Sequence[Shape]
) -> list[Array]:
    """For each result tile, with its rank."""
    axes = [a.axis for a in grid]
    sizes = [tuple(shape[axis] for axis in axes) for shape in shapes]
    if weights is None:
        weights = jnp.ones((1,) * len(axes), np.float32)
    elif isinstance(weights, str):
        arguments.choice("weights", weights, ("gaussian",), "or pass None or an array")
        offsets = [(np.arange(a.tile) - (a.tile - 1) / 2) / (_SIGMA * a.tile) for a in grid]
        # Multiplied by XLA, so that no constant of a tile's size goes into the program.
        bells = [jnp.asarray(np.exp(-np.square(offset) / 2), np.float32) for offset in offsets]
        weights = functools.reduce(
            jnp.multiply, jnp.meshgrid(*bells, indexing="ij", sparse=True), jnp.float32(1)
        )
        weights = jnp.maximum(weights, _LEAST_WEIGHT)
    else:
        is_list = isinstance(weights, (list, tuple))
        weights = arguments.array("weights", jnp.asarray(weights) if is_list else weights)
        if weights.shape not in sizes:
            raise BadValueError(
                f"weights must have the result's tile shape {sizes[0]}, got {weights.shape}"
            )
        if dtypes.is_complex(weights.dtype):
            raise BadTypeError(f"weights must be real, got {weights.dtype}")
    found = []
    for (
        shape,
        size,
    ) in zip(shapes, sizes, strict=True):
        w = resize_nearest(weights, size, axes=range(len(axes)))
        w = w.transpose(np.argsort(axes)).reshape(
            [n if a in axes else 1 for a, n in enumerate(shape)]
        )
        found.append(w.astype(dtypes.accumulator(dtypes.inexact(w.dtype))))
    return found


def _split(x: Array, parts: dict[int, str | None]) -> Array:
    """Splits some axes anew, in a mesh of either kind."""
    aval, mesh = jax.typeof(x), jax.sharding.get_abstract_mesh()
    if any(name in mesh.auto_axes for name in parts.values()):
        spec = jax.P(*(parts.get(axis, jax.P.UNCONSTRAINED) for axis in range(x.ndim)))
        return lax.with_sharding_constraint(x, spec)
    new = (parts.get(axis, part) for axis, part in enumerate(sharding.partitions(aval)))
    return sharding.reshard(x, mesh if aval.sharding.mesh.empty else aval.sharding.mesh, new)


def _zeros(like: jax.ShapeDtypeStruct | Array, sizes: dict[int, int]) -> Array:
    aval = jax.typeof(like)
    shape = [sizes.get(axis, size) for axis, size in enumerate(aval.shape)]
    split = aval.sharding if aval.sharding.mesh.explicit_axes else None
    zeros = jnp.zeros(shape, aval.dtype, out_sharding=split)
    return sharding.vary([zeros], aval.manual_axis_type.varying)[0]


# A gather and a scatter of one window each. They are each other's transpose, so a gradient too
# touches one tile at a time, where that of a dynamic slice would pass over the whole array.
_ONE_WINDOW: dict[str, Any] = {
    "unique_indices": True,
    "indices_are_sorted": True,
    "mode": "promise_in_bounds",
}


def _read(x: Array, grid: Sequence[_TiledAxis], starts: Sequence[Array]) -> Array:
    sizes = {a.axis: a.tile for a in grid}
    numbers = lax.GatherDimensionNumbers(tuple(range(x.ndim)), (), tuple(sizes))
    shape = [sizes.get(axis, size) for axis, size in enumerate(x.shape)]
    return lax.gather(x, jnp.array(starts, np.int32), numbers, shape, **_ONE_WINDOW)


def _add(total: Array, tile: Array, starts: dict[int, Array]) -> Array:
    numbers = lax.ScatterDimensionNumbers(tuple(range(tile.ndim)), (), tuple(starts))
    return lax.scatter_add(
        total, jnp.array([*starts.values()], np.int32), tile, numbers, **_ONE_WINDOW
    )
