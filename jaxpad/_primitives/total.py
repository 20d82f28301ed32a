"""A sum over whole axes in a fixed order, for gradients of arrays that were broadcast.

XLA's own reduction adds in an order that depends on the number of cores.
"""

import dataclasses
from collections.abc import Sequence

import jax
from jax import Array, lax
from jax.core import ShapedArray

from jaxpad._backends import xla
from jaxpad._backends.routes import Route, Target
from jaxpad._core import dtypes
from jaxpad._primitives.base import Operator
from jaxpad._primitives.sharding import Axes


def sum_to(x: Array, like: ShapedArray) -> Array:
    """Sums `x`, in its accumulator, down to the type of a scalar or an array of its rank."""
    over = tuple(axis for axis, size in enumerate(like.shape or (1,) * x.ndim) if size == 1)
    total = Total(over, route=Route.XLA)(x.astype(dtypes.accumulator(x.dtype)))
    return dtypes.demote(total.reshape(like.shape), like.dtype)


@dataclasses.dataclass(frozen=True)
class Total(Operator, name="total"):
    """`x.sum(over, keepdims=True)`"""

    over: tuple[int, ...]

    def result(self, avals: Sequence[ShapedArray]) -> jax.ShapeDtypeStruct:
        shape = [1 if axis in self.over else size for axis, size in enumerate(avals[0].shape)]
        return jax.ShapeDtypeStruct(shape, avals[0].dtype)

    def axes(self, avals: Sequence[ShapedArray]) -> Axes:
        labels = range(avals[0].ndim)
        return Axes([labels], [None if axis in self.over else axis for axis in labels])

    def implement(self, target: Target, operands: Sequence[Array]) -> Array:
        return xla.sum_axes(operands[0], self.over, target.devices)

    def batch(self, operands: Sequence[Array], axes: Sequence[int | None]) -> tuple[Array, int]:
        (mapped,) = axes
        assert mapped is not None
        over = tuple(axis + (axis >= mapped) for axis in self.over)
        return dataclasses.replace(self, over=over)(*operands), mapped

    def transpose(self, cotangent: Array, index: int, operands: Sequence[Array]) -> Array:
        like = operands[0].aval
        split = like.sharding if like.sharding.mesh.explicit_axes else None
        return lax.broadcast_in_dim(cotangent, like.shape, range(like.ndim), out_sharding=split)
