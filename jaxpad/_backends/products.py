"""Runs a window product on a kernel or in plain `lax`."""

import dataclasses
import functools
import math
from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxpad._backends import custom_call, lowering, native, xla, xla_products
from jaxpad._backends.routes import Target
from jaxpad._core import dtypes
from jaxpad._core.boundary import Mode
from jaxpad._core.dtypes import DType
from jaxpad._core.index_map import IndexMap, static_size
from jaxpad._core.products import Product, Role
from jaxpad._core.rules import Shape, Window

# What the kernels widen to float32 as they read, and round to as they write.
_HALVES = (np.dtype(jnp.bfloat16), np.dtype(np.float16))

# A kernel gives each element of the result to one thread. Where there are few elements with long
# sums, it writes parts of each sum instead, within these bounds.
_LEAST_TERMS_PER_PART, _MOST_PARTS, _MOST_PARTIAL_SUMS = 4096, 512, 2**18


def sum_dtype(types: Sequence[DType]) -> DType:
    """The dtype in which products of these are summed. Integers wrap alike in every width."""
    if dtypes.inexact(types[0]) != types[0]:
        return np.dtype(np.uint64 if types[0].itemsize == 8 else np.uint32)
    return functools.reduce(np.promote_types, map(dtypes.accumulator, types))


def obstacle(product: Product, shapes: Sequence[Shape]) -> str | None:
    """Why no kernel can take this product."""
    most, windows = native.CPU.max_product_axes, product.windows
    sizes = zip(product.index_map.cell_axes, *_all_shapes(product, shapes), strict=True)
    others = sum(not product.index_map.rules[c.image_axis] and n != [1] * 3 for c, *n in sizes)
    if len(windows) + others > most:
        return f"the kernels take at most {most} axes, not counting pass-through axes of size 1"
    return None


def unsplittable(product: Product, shapes: Sequence[Shape]) -> list[int]:
    """The pass-through axes that a kernel needs whole, where XLA may split the others.

    XLA splits all arrays of a call alike, so an axis that one lacks can be split only if that array
    is repeated along it. That is done wherever the array stays no larger than the largest.
    """
    cells, own = product.index_map.cell_axes, _all_shapes(product, shapes)
    sizes = zip(cells, *_repeated_shapes(product, own), strict=True)
    rules = product.index_map.rules
    return [c.image_axis for c, *n in sizes if not rules[c.image_axis] and len(set(n)) > 1]


def multiply(target: Target, product: Product, operands: Sequence[Array], dtype: DType) -> Array:
    shape = product.result_shape([x.shape for x in operands])
    if any(0 in x.shape for x in operands) or 0 in shape:
        return lax.full_like(operands[0], 0, dtype, shape)
    wide = sum_dtype([dtype, *(x.dtype for x in operands)])
    # The kernels read the image through its boundary, but do not add a border back onto it.
    extended = {
        axis: rule
        for axis, rule in product.index_map.windows.items()
        if not target.kernels or (product.target is Role.IMAGE and rule.mode is not Mode.CONSTANT)
    }
    pad, inner = _pad_first(product, extended)
    first, second = operands
    if product.target is not Role.IMAGE:
        if pad.spatial:
            first = lowering.gather(target, pad, first)
        return _multiply(target, inner, first, second, wide, dtype)
    if not pad.spatial:
        return _multiply(target, inner, first, second, wide, dtype)
    padded = _multiply(target, inner, first, second, wide, wide)
    return lowering.gather_transpose(target, pad, padded).astype(dtype)


def _pad_first(product: Product, rules: dict[int, Window]) -> tuple[IndexMap, Product]:
    """A pad of some axes, and the product that does the rest."""
    pads, inner = {}, list(product.index_map.rules)
    for axis, rule in rules.items():
        span = len(rule.coordinates)
        pads[axis] = Window(rule.size, span, lo=rule.lo, mode=rule.mode)
        inner[axis] = dataclasses.replace(rule, size=span, lo=0, mode=Mode.CONSTANT)
    index_map = IndexMap(tuple(inner), product.index_map.cell_axes)
    return IndexMap.build(len(inner), pads), dataclasses.replace(product, index_map=index_map)


def _multiply(
    target: Target, product: Product, first: Array, second: Array, wide: DType, dtype: DType
) -> Array:
    shapes = first.shape, second.shape
    *operand_shapes, shape = _all_shapes(product, shapes)
    first, second = map(jnp.reshape, (first, second), operand_shapes)
    if not target.kernels:
        summed = [
            i for i, axis in enumerate(product.index_map.cell_axes) if product.is_summed(axis)
        ]
        total = functools.partial(xla.sum_axes, axes=summed, devices=target.devices)
        result = xla_products.multiply(product, first, second, shape, wide, total)
    elif dtypes.is_complex(wide):
        real = np.finfo(wide).dtype
        run = functools.partial(_call, target, product, shape, real, real)
        (a, b), (c, d) = ((x.real, x.imag) for x in (first, second))
        result = lax.complex(run(a, c) - run(b, d), run(a, d) + run(b, c))
    else:
        result = _call(target, product, shape, wide, dtype, first, second)
    return result.astype(dtype).reshape(product.result_shape(shapes))


def _call(
    target: Target, product: Product, shape: Shape, wide: DType, dtype: DType, *operands: Array
) -> Array:
    """Emits the call of cpp/ffi/products.h. The result has `dtype`, or else `wide`."""
    assert target.kernels and target.kernels.module
    module, cells = target.kernels.module, product.index_map.cell_axes
    shapes, may_split = [*(x.shape for x in operands), shape], []
    if target.devices > 1:
        shapes = _repeated_shapes(product, shapes)
        sizes = zip(cells, *shapes, strict=True)
        may_split = [
            not product.index_map.rules[c.image_axis] and len(set(n)) == 1 for c, *n in sizes
        ]
        may_split.append(False)
    parts = _parts(product, shapes)
    written = (*shapes[-1], parts)
    unsummed = [i for i, size in enumerate((*shape, 1)) if size != written[i]]

    def taken(given: DType) -> DType:
        return given if given in _HALVES and wide == np.float32 else wide

    operands = tuple(
        jnp.broadcast_to(x.astype(taken(x.dtype)), sizes)[..., None]
        for x, sizes in zip(operands, shapes[:2], strict=True)
    )
    windows = []
    for axis, tap_axis, rule in product.windows:
        windows += [axis, tap_axis, rule.size, rule.positions, rule.taps, rule.stride]
        windows += [rule.dilation, rule.lo, module.modes[rule.mode.value]]
    name, rounded = product.target.value, wide if unsummed else taken(dtype)
    attributes = {"target": module.products[name], "windows": windows}
    result = custom_call.call(target, name, operands, written, rounded, attributes, may_split)
    return (xla.sum_axes(result, unsummed, target.devices) if unsummed else result)[..., 0]


def _parts(product: Product, shapes: Sequence[Shape]) -> int:
    sizes = list(map(max, *shapes))
    for axis, _, rule in product.windows:
        sizes[axis] = rule.positions
    outputs = math.prod(shapes[-1])
    terms = math.prod(sizes) // outputs
    return max(1, min(terms // _LEAST_TERMS_PER_PART, _MOST_PARTIAL_SUMS // outputs, _MOST_PARTS))


def _all_shapes(product: Product, shapes: Sequence[Shape]) -> list[Shape]:
    """The operands' shapes and the result's, in the cells' rank."""
    roles = [*product.operands, product.target]
    return list(map(product.in_cell_rank, roles, [*shapes, product.result_shape(shapes)]))


def _repeated_shapes(product: Product, shapes: Sequence[Shape]) -> list[Shape]:
    """Gives each array the pass-through axes that it lacks, as `unsplittable` says."""
    largest, repeated = max(map(static_size, shapes)), [list(shape) for shape in shapes]
    for i, axis in enumerate(product.index_map.cell_axes):
        if product.index_map.rules[axis.image_axis]:
            continue
        size = next((shape[i] for shape in shapes if shape[i] != 1), 1)
        for shape in repeated:
            if shape[i] == 1 and static_size([*shape, size]) <= largest:
                shape[i] = size
    return list(map(tuple, repeated))
