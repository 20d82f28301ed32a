"""The primitive of the window products. Its transposes are itself, with another target."""

import dataclasses
from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.core import ShapedArray

from jaxpad._backends import products
from jaxpad._backends.routes import Target
from jaxpad._core.dtypes import DType
from jaxpad._core.index_map import CellAxis
from jaxpad._core.products import Product, Role
from jaxpad._primitives import sharding
from jaxpad._primitives.base import Operator


@dataclasses.dataclass(frozen=True)
class WindowProduct(Operator, name="window_product"):
    """Takes the two arrays that are not the target. Real floats may differ in dtype."""

    product: Product
    dtype: DType
    # The axes that `window_dot` sums over. They are not pass-through, so they may be gathered.
    channels: tuple[int, ...] = ()

    def __call__(self, *operands: Array) -> Array:
        wide = products.sum_dtype([self.dtype, *(x.dtype for x in operands)])
        avals = list(map(jax.typeof, operands))
        if wide != self.dtype and sharding.summed_mesh_axes(self.axes(avals), avals):
            # The shards' sums are added before they are rounded.
            return dataclasses.replace(self, dtype=wide)(*operands).astype(self.dtype)
        return super().__call__(*operands)

    def result(self, avals: Sequence[ShapedArray]) -> jax.ShapeDtypeStruct:
        return jax.ShapeDtypeStruct(self.product.result_shape([a.shape for a in avals]), self.dtype)

    def axes(self, avals: Sequence[ShapedArray]) -> sharding.Axes:
        product, index_map = self.product, self.product.index_map
        return sharding.Axes(
            list(map(product.axes, product.operands)),
            [None if product.is_summed(axis) else axis for axis in product.axes(product.target)],
            [axis for axis in index_map.cell_axes if index_map.rules[axis.image_axis]],
        )

    def implement(self, target: Target, operands: Sequence[Array]) -> Array:
        return products.multiply(target, self.product, operands, self.dtype)

    def batch(self, operands: Sequence[Array], axes: Sequence[int | None]) -> tuple[Array, int]:
        """Adds a pass-through axis where an operand has it. One that is not mapped gets size 1."""
        product, roles = self.product, self.product.operands
        mapped = {role: axis for role, axis in zip(roles, axes, strict=True) if axis is not None}
        # The weights are likely the largest array, and so the dearest to transpose.
        if Role.WEIGHTS in mapped:
            index_map, new = product.index_map.with_cell_axis(mapped[Role.WEIGHTS])
        else:
            new = next(iter(mapped.values()))
            index_map, _ = product.index_map.with_image_axis(new)

        def shifted(axes: tuple[int, ...]) -> tuple[int, ...]:
            return tuple(axis + (axis >= new) for axis in axes)

        product = Product(index_map, product.target, shifted(product.summed))
        places = {role: product.axes(role).index(CellAxis(new, False)) for role in Role}
        operands = [
            jnp.moveaxis(x, mapped[role], places[role])
            if role in mapped
            else lax.expand_dims(x, [places[role]])
            for role, x in zip(roles, operands, strict=True)
        ]
        batched = dataclasses.replace(self, product=product, channels=shifted(self.channels))
        return batched(*operands), places[product.target]

    def transpose(self, cotangent: Array, index: int, operands: Sequence[Array]) -> Array:
        roles, like = self.product.operands, operands[index].aval
        arrays = {self.product.target: cotangent, roles[1 - index]: operands[1 - index]}
        product = self.product.transposed(roles[index], like.shape)
        transposed = dataclasses.replace(self, product=product, dtype=like.dtype)
        return transposed(*(arrays[role] for role in product.operands))

    def obstacle(self, avals: Sequence[ShapedArray]) -> str | None:
        return super().obstacle(avals) or products.obstacle(self.product, [a.shape for a in avals])

    def gathering(self, avals: Sequence[ShapedArray]) -> str | None:
        whole = products.unsplittable(self.product, [aval.shape for aval in avals])
        if axes := [axis for axis in whole if axis not in self.channels]:
            return f"a kernel would gather axis {axes[0]} if an Auto mesh splits it"
        return None
