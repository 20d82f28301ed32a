"""The two primitives that every operation reduces to, with their derivatives and batching.

`gather` and `gather_transpose` are each other's transpose rule. That is the custom VJP: `grad`
runs the backward kernel, and forward mode and higher derivatives go on working.

A fill is a scalar, or has the cells' rank. It broadcasts against the cells, and varies along a
pass-through axis only under `vmap`.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, xla

from jaxpad import _dtypes, _lowering, _sharding, _xla, _xla_axis
from jaxpad._index_map import IndexMap
from jaxpad._routes import Preference

gather_p = Primitive("jaxpad_gather")
gather_transpose_p = Primitive("jaxpad_gather_transpose")


def gather(image: Array, fill: Array | None, index_map: IndexMap, wish: Preference) -> Array:
    """Copies to each cell the element that it reads, or the fill, which is zero if None."""
    if not index_map.spatial:
        return image
    parts = _sharding.partitions(jax.typeof(image))
    operands = [_sharding.reshard(image, dict.fromkeys(index_map.spatial))]
    if fill is not None and index_map.reads_fill:
        operands = _sharding.vary_alike(*operands, fill)
    cells = gather_p.bind(*operands, index_map=index_map, wish=wish)
    return _sharding.reshard(
        cells, {index_map.position_axis(a): parts[a] for a in index_map.spatial}
    )


def gather_transpose(cells: Array, index_map: IndexMap, wish: Preference) -> Array:
    """Sums into each element the cells that read it."""
    if not index_map.spatial:
        return cells
    return bind_on_cells(gather_transpose_p, cells, index_map=index_map, wish=wish)


def bind_on_cells(
    primitive: Primitive, cells: Array, *others: Array, index_map: IndexMap, **params: Any
) -> Array:
    parts = _sharding.partitions(jax.typeof(cells))
    whole = {i: None for i, (axis, _) in enumerate(index_map.cell_axes) if index_map.rules[axis]}
    image = primitive.bind(_sharding.reshard(cells, whole), *others, index_map=index_map, **params)
    return _sharding.reshard(
        image, {a: parts[index_map.position_axis(a)] for a in index_map.spatial}
    )


def sum_to(cells: Array, like: Any, index_map: IndexMap) -> Array:
    """Sums cells, in their accumulator, down to the type of a fill or of weights."""
    total = cells.astype(_dtypes.accumulator(cells.dtype))
    shape = like.shape or (1,) * cells.ndim
    axes = [i for i, size in enumerate(shape) if size == 1]
    spatial = [i for i in axes if index_map.rules[index_map.cell_axes[i].image_axis]]
    for axis in spatial:
        total = lax.expand_dims(_xla_axis.sum_axis(total, axis), [axis])
    total = total.sum([i for i in axes if i not in spatial], dtype=total.dtype)
    return _dtypes.demote(total.reshape(like.shape), like.dtype)


def _gather_jvp(primals: Sequence[Array], tangents: Sequence[Any], **params: Any) -> Any:
    image, *fill = tangents
    # A constant fill is left out, so that not even its zero tangent becomes a residual.
    fill = [tangent for tangent in fill if not isinstance(tangent, ad.Zero)]
    tangent = gather_p.bind(ad.instantiate_zeros(image), *fill, **params)
    return gather_p.bind(*primals, **params), tangent


def _gather_transpose(
    cotangent: Array, image: Any, *fills: Any, index_map: IndexMap, wish: Preference
) -> list[Any]:
    results: list[Any] = [None] * (1 + len(fills))
    if ad.is_undefined_primal(image):
        results[0] = gather_transpose_p.bind(cotangent, index_map=index_map, wish=wish)
    if fills and ad.is_undefined_primal(fills[0]):
        border = jnp.where(_xla.fill_mask(index_map), cotangent, jnp.zeros_like(cotangent))
        results[1] = sum_to(border, fills[0].aval, index_map)
    return results


def _batch(
    primitive: Primitive,
    gathers: bool,
    axis_data: Any,
    operands: Sequence[Array],
    axes: Sequence[Any],
    *,
    index_map: IndexMap,
    **params: Any,
) -> Any:
    """Adds a pass-through axis to the map."""
    if all(axis is None for axis in axes):
        return primitive.bind(*operands, index_map=index_map, **params), None
    (source, *others), (axis, *other_axes) = operands, axes
    if axis is None:
        mesh_axis = axis_data.explicit_mesh_axis
        source, axis = batching.bdim_at_front(source, None, axis_data.size, mesh_axis=mesh_axis), 0
    index_map, result_axis = (index_map.with_image_axis if gathers else index_map.with_cell_axis)(
        axis
    )
    others = [
        _batch_like_cells(other, other_axis, index_map, result_axis if gathers else axis)
        for other, other_axis in zip(others, other_axes, strict=True)
    ]
    return primitive.bind(source, *others, index_map=index_map, **params), result_axis


def _batch_like_cells(x: Array, axis: int | None, index_map: IndexMap, cell_axis: int) -> Array:
    """Gives a fill or weights the new pass-through axis that the cells have at `cell_axis`."""
    if axis is None:
        return lax.expand_dims(x, [cell_axis]) if x.ndim else x
    if x.ndim == 1:
        return lax.expand_dims(x, [i for i in range(len(index_map.cell_axes)) if i != cell_axis])
    return jnp.moveaxis(x, axis, cell_axis)


def define(
    primitive: Primitive,
    implement: Callable[..., Array],
    transpose: Callable[..., list[Any]],
    *,
    gathers: bool,
) -> None:
    """Registers every rule but the JVP, for a primitive from an image to cells or the reverse."""

    def result_type(source: Any, *_: Any, index_map: IndexMap, **params: Any) -> Any:
        result = (_sharding.cell_type if gathers else _sharding.image_type)(source, index_map)
        return (
            result.update(dtype=params["dtype"], weak_type=False) if "dtype" in params else result
        )

    def transpose_nonzero(cotangent: Any, *operands: Any, **params: Any) -> list[Any]:
        if isinstance(cotangent, ad.Zero):
            return [None] * len(operands)
        return transpose(cotangent, *operands, **params)

    primitive.def_impl(functools.partial(xla.apply_primitive, primitive))
    primitive.def_abstract_eval(result_type)
    ad.primitive_transposes[primitive] = transpose_nonzero
    batching.fancy_primitive_batchers[primitive] = functools.partial(_batch, primitive, gathers)
    _lowering.register(primitive, implement)


define(gather_p, _lowering.gather, _gather_transpose, gathers=True)
ad.primitive_jvps[gather_p] = _gather_jvp

define(
    gather_transpose_p,
    _lowering.gather_transpose,
    lambda cotangent, _, **params: [gather_p.bind(cotangent, **params)],
    gathers=False,
)
ad.defjvp(
    gather_transpose_p, lambda tangent, _, **params: gather_transpose_p.bind(tangent, **params)
)
