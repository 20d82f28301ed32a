"""The primitive of the shuffles: a gather or its transpose, with the taps merged into the channels.

A separate reshape would cost a pass under `vmap`, because JAX moves a mapped axis to the front to
reshape. Both of this primitive's arrays have the image's axes, and the same sharding.
"""

import dataclasses
import math
from collections.abc import Sequence

import jax
from jax import Array, lax
from jax.core import ShapedArray

from jaxpad._backends import lowering
from jaxpad._backends.routes import Target
from jaxpad._core.index_map import IndexMap
from jaxpad._primitives import sharding
from jaxpad._primitives.base import Operator


@dataclasses.dataclass(frozen=True)
class Regroup(Operator, name="regroup"):
    """The map's taps lie next to the channels, and its windows tile the image."""

    index_map: IndexMap
    channel_axis: int
    gathers: bool

    @property
    def _taps(self) -> int:
        return math.prod(rule.taps for rule in self.index_map.spatial.values())

    def result(self, avals: Sequence[ShapedArray]) -> jax.ShapeDtypeStruct:
        (x,) = avals
        shape, channels = list(x.shape), x.shape[self.channel_axis]
        for axis, rule in self.index_map.spatial.items():
            shape[axis] = rule.positions if self.gathers else rule.size
        shape[self.channel_axis] = channels * self._taps if self.gathers else channels // self._taps
        return jax.ShapeDtypeStruct(shape, x.dtype, weak_type=x.weak_type)

    def axes(self, avals: Sequence[ShapedArray]) -> sharding.Axes:
        (x,), axis, whole = avals, self.channel_axis, list(self.index_map.spatial)
        channels = x.shape[axis] // (1 if self.gathers else self._taps)
        shards = sharding.shard_count(x.sharding.mesh, sharding.partitions(x)[axis])
        if self.index_map.cell_axes[axis].is_tap or (shards > 1 and channels % shards):
            whole.append(axis)  # data would move between its shards
        return sharding.Axes([range(x.ndim)], range(x.ndim), whole)

    def implement(self, target: Target, operands: Sequence[Array]) -> Array:
        (x,), axis = operands, self.channel_axis
        if self.gathers:
            cells = lowering.gather(target, self.index_map, x)
            return lax.collapse(cells, axis, axis + len(self.index_map.spatial) + 1)
        cells = x.reshape(self.index_map.cell_shape(self.result([jax.typeof(x)]).shape))
        return lowering.gather_transpose(target, self.index_map, cells)

    def batch(self, operands: Sequence[Array], axes: Sequence[int | None]) -> tuple[Array, int]:
        (axis,) = axes
        assert axis is not None
        is_before = axis <= self.channel_axis
        cell_axis = axis if is_before else axis + len(self.index_map.spatial)
        index_map, channel_axis = self.index_map.with_cell_axis(cell_axis)[0], self.channel_axis
        mapped = Regroup(index_map, channel_axis + is_before, self.gathers, route=self.route)
        return mapped(*operands), axis

    def transpose(self, cotangent: Array, index: int, operands: Sequence[Array]) -> Array:
        return dataclasses.replace(self, gathers=not self.gathers)(cotangent)

    def obstacle(self, avals: Sequence[ShapedArray]) -> str | None:
        return super().obstacle(avals) or lowering.too_many_axes(len(self.index_map.spatial))

    def fusion(self, platform: str, avals: Sequence[ShapedArray]) -> str | None:
        return lowering.fusion(platform, self.index_map, avals[0].dtype, self.gathers)
