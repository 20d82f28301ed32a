"""The pair of primitives that runs an index map, with optional weights.

Each is the other's transpose rule. That is the custom VJP: `grad` runs the backward kernel, and
forward mode and higher derivatives go on working.

A fill is a scalar, or has the cells' rank, as weights do. Both broadcast against the cells, and
vary along a pass-through axis only under `vmap`. Weights have the precision in which the work is
done, and the result is rounded once.
"""

import dataclasses
from collections.abc import Sequence
from typing import ClassVar

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.core import ShapedArray
from jax.interpreters import batching

from jaxpad._backends import lowering, xla
from jaxpad._backends.routes import Route, Target
from jaxpad._core import dtypes
from jaxpad._core.dtypes import DType
from jaxpad._core.index_map import CellAxis, IndexMap, Side
from jaxpad._primitives import sharding
from jaxpad._primitives.base import Operator
from jaxpad._primitives.total import sum_to


@dataclasses.dataclass(frozen=True)
class _IndexMapOperator(Operator):
    index_map: IndexMap
    weighted: DType | None = None  # the result's dtype, if the second operand is weights

    gathers: ClassVar[bool]

    def __call__(self, *operands: Array) -> Array:
        is_identity = not self.index_map.spatial and self.weighted is None
        return operands[0] if is_identity else super().__call__(*operands)

    def result(self, avals: Sequence[ShapedArray]) -> jax.ShapeDtypeStruct:
        source, index_map = avals[0], self.index_map
        shape = (index_map.cell_shape if self.gathers else index_map.image_shape)(source.shape)
        if self.weighted is None:
            return jax.ShapeDtypeStruct(shape, source.dtype, weak_type=source.weak_type)
        return jax.ShapeDtypeStruct(shape, self.weighted)

    def axes(self, avals: Sequence[ShapedArray]) -> sharding.Axes:
        cells, rules = self.index_map.cell_axes, self.index_map.rules
        image = [CellAxis(axis, False) for axis in range(len(rules))]
        source, result = (image, cells) if self.gathers else (cells, image)
        others = [cells[: aval.ndim] for aval in avals[1:]]
        return sharding.Axes([source, *others], result, [c for c in cells if rules[c.image_axis]])

    def batch(self, operands: Sequence[Array], axes: Sequence[int | None]) -> tuple[Array, int]:
        """Adds a pass-through axis to the map."""
        source, axis = operands[0], axes[0]
        if axis is None:
            other, at = next((x, a) for x, a in zip(operands, axes, strict=True) if a is not None)
            split = sharding.partitions(jax.typeof(other))[at]
            source, axis = batching.bdim_at_front(source, None, other.shape[at], split), 0
        insert = self.index_map.with_image_axis if self.gathers else self.index_map.with_cell_axis
        index_map, result_axis = insert(axis)
        others = [
            _like_cells(x, at, len(index_map.cell_axes), result_axis if self.gathers else axis)
            for x, at in zip(operands[1:], axes[1:], strict=True)
        ]
        return dataclasses.replace(self, index_map=index_map)(source, *others), result_axis

    def obstacle(self, avals: Sequence[ShapedArray]) -> str | None:
        return super().obstacle(avals) or lowering.too_many_axes(len(self.index_map.spatial))

    def fusion(self, platform: str, avals: Sequence[ShapedArray]) -> str | None:
        return lowering.fusion(platform, self.index_map, avals[0].dtype, self.gathers)

    def _weights_cotangent(self, image: Array, cells: Array, like: ShapedArray) -> Array:
        read = Gather(self.index_map, route=self.route)(image)
        return sum_to(xla.multiply_cells(self.index_map, read, cells), like)


@dataclasses.dataclass(frozen=True)
class Gather(_IndexMapOperator, name="gather"):
    """Copies to each cell the element that it reads, times its weight, or a fill.

    Takes the image, and then the weights or one fill for each of `sides`. Other borders are zero.
    """

    sides: tuple[Side | None, ...] = ()  # None is all of them

    gathers = True

    def implement(self, target: Target, operands: Sequence[Array]) -> Array:
        image, *others = operands
        if self.weighted is not None:
            return lowering.weighted_gather(target, self.index_map, image, others[0], self.weighted)
        fills = list(zip(self.sides, others, strict=True))
        return lowering.gather(target, self.index_map, image, fills)

    def tangent(self, operands: Sequence[Array], tangents: Sequence[Array | None]) -> Array:
        if self.weighted is not None:
            return super().tangent(operands, tangents)
        if all(tangent is None for tangent in tangents[1:]):
            # Constant fills are left out, so that not even their zero tangents become residuals.
            return Gather(self.index_map, route=self.route)(jnp.asarray(tangents[0]))
        pairs = zip(operands, tangents, strict=True)
        return self(*(jnp.zeros_like(x) if tangent is None else tangent for x, tangent in pairs))

    def transpose(self, cotangent: Array, index: int, operands: Sequence[Array]) -> Array:
        like = operands[index].aval
        if self.weighted is not None:
            if index == 1:
                return self._weights_cotangent(operands[0], cotangent, like)
            transposed = GatherTranspose(self.index_map, like.dtype, route=self.route)
            return transposed(cotangent, operands[1])
        if index == 0:
            return GatherTranspose(self.index_map, route=self.route)(cotangent)
        mask = xla.fill_mask(self.index_map, self.sides[index - 1])
        for later in self.sides[index:]:
            mask &= ~xla.fill_mask(self.index_map, later)
        return sum_to(jnp.where(mask, cotangent, jnp.zeros_like(cotangent)), like)


@dataclasses.dataclass(frozen=True)
class GatherTranspose(_IndexMapOperator, name="gather_transpose"):
    """Sums into each element the cells that read it. Takes the cells, and then any weights."""

    mean: bool = False  # divides by the summed weights

    gathers = False

    def implement(self, target: Target, operands: Sequence[Array]) -> Array:
        if self.weighted is None:
            return lowering.gather_transpose(target, self.index_map, operands[0])
        cells, weights = operands
        return lowering.weighted_sum(
            target, self.index_map, cells, weights, self.weighted, self.mean
        )

    def tangent(self, operands: Sequence[Array], tangents: Sequence[Array | None]) -> Array:
        if self.weighted is None or not self.mean or tangents[1] is None:
            return super().tangent(operands, tangents)
        # The quotient rule.
        (cells, weights), wide = operands, dtypes.accumulator(self.weighted)
        mean = dataclasses.replace(self, weighted=wide)(cells, weights)
        change = dataclasses.replace(self, weighted=wide, mean=False)(cells, tangents[1])
        change -= mean * self._summed(tangents[1]).astype(wide)
        change = xla.divide(change, self._summed(weights)).astype(self.weighted)
        return change if tangents[0] is None else self(tangents[0], weights) + change

    def transpose(self, cotangent: Array, index: int, operands: Sequence[Array]) -> Array:
        if self.weighted is None:
            return Gather(self.index_map, route=self.route)(cotangent)
        (cells, weights), like = operands, operands[index].aval
        image = cotangent.astype(dtypes.accumulator(self.weighted))
        if index == 1:
            if self.mean:
                raise TypeError("jaxpad.fold: a mean is not linear in its weights")
            return self._weights_cotangent(image, cells, like)
        if self.mean and self.index_map.is_one_to_one:
            weights = xla.divide(weights, weights)  # each is its element's whole sum
        elif self.mean:
            image = xla.divide(image, self._summed(weights))
        rounded = like.dtype if dtypes.accumulator(like.dtype) == image.dtype else image.dtype
        spread = Gather(self.index_map, rounded, route=self.route)(image, weights)
        return dtypes.demote(spread, like.dtype)

    def _summed(self, weights: Array) -> Array:
        # "xla" fuses the broadcasts, which a kernel would need written out.
        def transpose(index_map: IndexMap, cells: Array) -> Array:
            return GatherTranspose(index_map, route=Route.XLA)(cells)

        return xla.summed_weights(self.index_map, weights, transpose)


def _like_cells(x: Array, axis: int | None, rank: int, cell_axis: int) -> Array:
    """Gives a fill or weights the new pass-through axis that the cells have at `cell_axis`."""
    if axis is None:
        return lax.expand_dims(x, [cell_axis]) if x.ndim else x
    if x.ndim == 1:
        return lax.expand_dims(x, [i for i in range(rank) if i != cell_axis])
    return jnp.moveaxis(x, axis, cell_axis)
