"""A banded matrix for each resized axis. The transposes are banded too, so one primitive serves."""

import dataclasses
from collections.abc import Sequence

import jax
from jax import Array
from jax.core import ShapedArray

from jaxpad._backends import lowering, resize
from jaxpad._backends.routes import Target
from jaxpad._core import dtypes
from jaxpad._core.bands import Resampling
from jaxpad._core.index_map import addressable
from jaxpad._primitives.base import Operator
from jaxpad._primitives.sharding import Axes


@dataclasses.dataclass(frozen=True)
class Resize(Operator, name="resize"):
    """`rules` has None for each axis that passes through. Integers give a float."""

    rules: tuple[Resampling | None, ...]
    transposed: bool = False

    @property
    def spatial(self) -> dict[int, Resampling]:
        return {axis: rule for axis, rule in enumerate(self.rules) if rule}

    def result(self, avals: Sequence[ShapedArray]) -> jax.ShapeDtypeStruct:
        (x,) = avals
        pairs = zip(self.rules, x.shape, strict=True)
        shape = addressable(rule.band(self.transposed).outputs if rule else n for rule, n in pairs)
        dtype = dtypes.inexact(x.dtype)
        return jax.ShapeDtypeStruct(shape, dtype, weak_type=x.weak_type and dtype == x.dtype)

    def axes(self, avals: Sequence[ShapedArray]) -> Axes:
        labels = range(len(self.rules))
        return Axes([labels], labels, whole=self.spatial)

    def obstacle(self, avals: Sequence[ShapedArray]) -> str | None:
        return super().obstacle(avals) or lowering.too_many_axes(len(self.spatial))

    def fusion(self, platform: str, avals: Sequence[ShapedArray]) -> str | None:
        return resize.fusion(platform, self.spatial, self.transposed)

    def implement(self, target: Target, operands: Sequence[Array]) -> Array:
        return resize.resize(target, operands[0], self.spatial, self.transposed)

    def batch(self, operands: Sequence[Array], axes: Sequence[int | None]) -> tuple[Array, int]:
        (mapped,) = axes
        assert mapped is not None
        rules = (*self.rules[:mapped], None, *self.rules[mapped:])
        return dataclasses.replace(self, rules=rules)(*operands), mapped

    def transpose(self, cotangent: Array, index: int, operands: Sequence[Array]) -> Array:
        return dataclasses.replace(self, transposed=not self.transposed)(cotangent)
