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
    """Tiles start every `step` elements of the axis, once that is padded by `lo` and `hi`."""

    axis: int
    padded: int
    tile: int
    step: int
    lo: int
    hi: int

    @property
    def tiles(self) -> int:
        return 1 - (self.tile - self.padded) // self.step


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
        batch_size: How many tiles `f` is mapped over at once. Compiling takes time in proportion.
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
    batch = _batch_size(batch_size, math.prod(a.tiles for a in grid), axis_name)
    modes = [mode.value for mode in checks.per_axis("mode", arguments.modes(mode), spatial)]
    x = _split(x, dict.fromkeys(spatial))
    if axis_name and axis_name in jax.tree.leaves(sharding.partitions(jax.typeof(x))):
        raise BadValueError(f"x is already split over {axis_name!r}, so leave out axis_name")

    def padded(grid: Sequence[_TiledAxis]) -> Array:
        return pad(x, [(a.lo, a.hi) for a in grid], modes, axes=spatial)

    if any(a.lo for a in grid):
        likes = jax.eval_shape(lambda: f(_read(padded(grid), grid, jnp.int32(0))))
        grid = _aligned(grid, [like.shape for like in jax.tree.leaves(likes)], x.ndim)
    return _blend(f, padded(grid), grid, weights, batch, axis_name)


def _grid(shape: Shape, axes: Shape, tile_shape: Integers, overlap: Integers) -> list[_TiledAxis]:
    tiles = checks.at_least("tile_shape", arguments.integers("tile_shape", tile_shape), axes, 1)
    if isinstance(overlap, float) and 0 < overlap < 1:
        raise BadTypeError(f"overlap counts elements; multiply {overlap} by the tile's size")
    overlaps = checks.at_least("overlap", arguments.integers("overlap", overlap), axes, 0)
    grid = []
    for axis, tile, shared in zip(axes, tiles, overlaps, strict=True):
        if shared >= tile:
            raise BadValueError(
                f"overlap {shared} must be less than the tile's {tile} on axis {axis}"
            )
        size = checks.size(shape, axis)
        short = max(tile - size, 0)
        grid.append(
            _TiledAxis(axis, size + short, tile, tile - shared, short // 2, short - short // 2)
        )
    return _addressable(grid)


def _aligned(grid: Sequence[_TiledAxis], shapes: Sequence[Shape], ndim: int) -> list[_TiledAxis]:
    """Moves padding from before a short axis to after it, until shrunk tiles start on the data."""
    aligned = []
    for a, *results in zip(grid, *(_scaled(grid, shape, ndim) for shape in shapes), strict=True):
        moved = a.lo % math.lcm(*(Fraction(result.tile, a.tile).denominator for result in results))
        aligned.append(a._replace(lo=a.lo - moved, hi=a.hi + moved))
    return aligned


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
    count, may_mask = math.prod(a.tiles for a in grid), not isinstance(weights, str | None)

    def run_batch(first: Array) -> T:
        tiles = jnp.stack([_read(x, grid, first + i) for i in range(batch)])
        results = jax.vmap(f)(_split(tiles, {0: axis_name}) if axis_name else tiles)
        return jax.tree.map(lambda y: _split(y, {0: None}), results)

    likes, tree = jax.tree.flatten(jax.eval_shape(run_batch, np.int32(0)))
    if any(dtypes.is_key(like.dtype) for like in likes):
        raise BadTypeError("f returns PRNG keys, which cannot be blended")
    grids = [_scaled(grid, like.shape[1:], x.ndim) for like in likes]
    tile_weights = _tile_weights(weights, grid, likes)
    summed = list(map(_summed_weights, tile_weights, grids))

    @functools.partial(jax.checkpoint, prevent_cse=False)
    def weighted_batch(first: Array) -> list[list[Array]]:
        terms: list[list[Array]] = [[] for _ in range(batch)]
        results = jax.tree.leaves(run_batch(first))
        for y, w, total, scaled in zip(results, tile_weights, summed, grids, strict=True):
            wide = dtypes.accumulator(dtypes.inexact(y.dtype))
            for i, listed in enumerate(terms):
                # Dividing the weights spares a pass over the result. The barrier keeps XLA from
                # dividing again for each channel.
                share = lax.optimization_barrier(xla.divide(w, _read(total, scaled, first + i)))
                tile = y[i].astype(wide)
                if may_mask:  # a weight of zero hides even a NaN
                    tile = jnp.where((share == 0) & ~jnp.isfinite(tile), 0, tile)
                term = tile * share.astype(wide)
                # The last batch is made up with repeats of the last tile.
                listed.append(jnp.where(first + i < count, term, 0) if count % batch else term)
        return terms

    def add_batch(sums: list[Array], first: Array) -> tuple[list[Array], None]:
        for i, terms in enumerate(weighted_batch(first)):
            sums = [_add(*triple, first + i) for triple in zip(sums, terms, grids, strict=True)]
        return sums, None

    sums = list(map(_zeros, jax.eval_shape(weighted_batch, np.int32(0))[0], grids))
    sums, _ = lax.scan(add_batch, sums, jnp.arange(0, count, batch, dtype=np.int32))
    results = []
    for y, like, scaled in zip(sums, likes, grids, strict=True):
        for a in scaled:
            y = lax.slice_in_dim(y, a.lo, a.padded - a.hi, axis=a.axis)
        results.append(y.astype(dtypes.inexact(like.dtype)))
    return jax.tree.unflatten(tree, results)


def _summed_weights(weights: Array, grid: Sequence[_TiledAxis]) -> Array:
    numbers = jnp.arange(math.prod(a.tiles for a in grid), dtype=np.int32)
    zeros = _zeros(weights, grid)
    return lax.scan(lambda total, i: (_add(total, weights, grid, i), None), zeros, numbers)[0]


def _scaled(grid: Sequence[_TiledAxis], shape: Shape, ndim: int) -> list[_TiledAxis]:
    """The grid of a result whose tiles have `shape`."""
    if len(shape) != ndim:
        raise BadValueError(f"f must return arrays with the {ndim} axes of x, got shape {shape}")
    scaled = []
    for a in grid:
        scale = Fraction(shape[a.axis], a.tile)
        if not scale or 1 not in scale.as_integer_ratio():
            raise BadValueError(
                f"f turns a tile's {a.tile} elements on axis {a.axis} into {shape[a.axis]}, which "
                "is no whole factor up or down"
            )
        if a.tiles > 1 and math.gcd(a.step, a.padded) % scale.denominator:
            raise BadValueError(
                f"f shrinks axis {a.axis} by {scale.denominator}, which must divide its size "
                f"{a.padded} and the overlap {a.tile - a.step}; pad it, or change the overlap"
            )
        padded, step = int(a.padded * scale), math.ceil(a.step * scale)
        lo = math.floor(a.lo * scale)
        hi = padded - lo - math.ceil((a.padded - a.lo - a.hi) * scale)
        scaled.append(_TiledAxis(a.axis, padded, shape[a.axis], step, lo, hi))
    return _addressable(scaled)


def _addressable(grid: list[_TiledAxis]) -> list[_TiledAxis]:
    """Tiles are found by 32-bit arithmetic."""
    if max([math.prod(a.tiles for a in grid), *(a.padded + a.step for a in grid)]) >= 2**31:
        raise BadValueError("the tiles, and the elements of a tiled axis, must number under 2**31")
    return grid


def _tile_weights(
    weights: str | ArrayLike | None,
    grid: Sequence[_TiledAxis],
    likes: Sequence[jax.ShapeDtypeStruct],
) -> list[Array]:
    """For each batch of results, those of one tile, with its rank."""
    shapes = [like.shape[1:] for like in likes]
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
        weights = _split(weights, dict.fromkeys(range(weights.ndim)))
    found = []
    for like, shape, size in zip(likes, shapes, sizes, strict=True):
        w = resize_nearest(weights, size, axes=range(len(axes)))
        w = w.transpose(np.argsort(axes)).reshape(
            [n if a in axes else 1 for a, n in enumerate(shape)]
        )
        # The weights' shares must add up to 1 in the result's own precision.
        wide = jnp.finfo(dtypes.accumulator(dtypes.inexact(like.dtype))).dtype
        found.append(w.astype(wide))
    return found


def _split(x: Array, parts: dict[int, str | None]) -> Array:
    """Splits some axes anew, in a mesh of either kind."""
    aval, mesh = jax.typeof(x), jax.sharding.get_abstract_mesh()
    if any(name in mesh.auto_axes for name in parts.values()):
        spec = jax.P(*(parts.get(axis, jax.P.UNCONSTRAINED) for axis in range(x.ndim)))
        return lax.with_sharding_constraint(x, spec)
    new = (parts.get(axis, part) for axis, part in enumerate(sharding.partitions(aval)))
    return sharding.reshard(x, mesh if aval.sharding.mesh.empty else aval.sharding.mesh, new)


def _zeros(like: jax.ShapeDtypeStruct | Array, grid: Sequence[_TiledAxis]) -> Array:
    """The whole array of which `like` is a tile."""
    aval, sizes = jax.typeof(like), {a.axis: a.padded for a in grid}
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


def _starts(grid: Sequence[_TiledAxis], number: Array) -> Array:
    """The last tile of an axis is moved back to end at the border."""
    places = zip(grid, jnp.unravel_index(number, [a.tiles for a in grid]), strict=True)
    return jnp.array([jnp.minimum(i * a.step, a.padded - a.tile) for a, i in places], np.int32)


def _read(x: Array, grid: Sequence[_TiledAxis], number: Array) -> Array:
    sizes = {a.axis: a.tile for a in grid}
    axes = lax.GatherDimensionNumbers(tuple(range(x.ndim)), (), tuple(sizes))
    shape = [sizes.get(axis, size) for axis, size in enumerate(x.shape)]
    return lax.gather(x, _starts(grid, number), axes, shape, **_ONE_WINDOW)


def _add(total: Array, tile: Array, grid: Sequence[_TiledAxis], number: Array) -> Array:
    axes = lax.ScatterDimensionNumbers(tuple(range(tile.ndim)), (), tuple(a.axis for a in grid))
    return lax.scatter_add(total, _starts(grid, number), tile, axes, **_ONE_WINDOW)
