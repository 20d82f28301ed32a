"""The index map that every operation reduces to, and its shapes.

A gather reads an *image* and writes *cells*. Each cell reads one image element or the fill, by a
separate rule on each axis. The cell array has one position axis for each image axis, in the same
order, and a tap axis for each window, anywhere.
"""

import dataclasses
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from jaxpad._core.errors import BadValueError
from jaxpad._core.rules import Nearest, Rule, Shape, Window

# No machine's address space holds more.
_MAX_ELEMENTS = 2**47


def static_size(shape: Iterable[int]) -> int:
    """The product of the sizes that are neither symbolic nor zero."""
    return math.prod(size for size in shape if isinstance(size, int) and size)


def addressable(sizes: Iterable[int]) -> Shape:
    """Every result's shape passes through here, since XLA aborts where a size overflows."""
    shape = tuple(sizes)
    if static_size(shape) > _MAX_ELEMENTS:
        raise BadValueError(f"a result of shape {shape} is too large to address")
    return shape


class Side(NamedTuple):
    """One end of a spatial axis. `number` counts spatial axes alone, so vmap does not change it."""

    number: int
    is_high: bool


class CellAxis(NamedTuple):
    image_axis: int
    is_tap: bool


@dataclasses.dataclass(frozen=True)
class IndexMap:
    """The primitives' parameter. It holds no size of a pass-through axis, whose rule is None."""

    rules: tuple[Rule | None, ...]
    cell_axes: tuple[CellAxis, ...]

    @staticmethod
    def build(
        ndim: int, rules: Mapping[int, Rule], taps: Sequence[int] = (), taps_at: int = 0
    ) -> "IndexMap":
        """The axes in `taps` get tap axes: one block in that order, from cell axis `taps_at`."""
        simple = {axis: rule.simplified() for axis, rule in rules.items()}
        kept = {axis: rule for axis, rule in simple.items() if axis in taps or not rule.is_identity}
        cell_axes = [CellAxis(axis, False) for axis in range(ndim)]
        cell_axes[taps_at:taps_at] = [CellAxis(axis, True) for axis in taps]
        return IndexMap(tuple(kept.get(axis) for axis in range(ndim)), tuple(cell_axes))

    @property
    def spatial(self) -> dict[int, Rule]:
        return {axis: rule for axis, rule in enumerate(self.rules) if rule}

    @property
    def windows(self) -> dict[int, Window]:
        return {axis: rule for axis, rule in enumerate(self.rules) if isinstance(rule, Window)}

    @property
    def on_one_shard(self) -> "IndexMap":
        """The map that takes each shard for the whole image."""
        local = {a: dataclasses.replace(rule, mesh_axis=None) for a, rule in self.windows.items()}
        rules = tuple(local.get(axis, rule) for axis, rule in enumerate(self.rules))
        return IndexMap(rules, self.cell_axes)

    @property
    def is_one_to_one(self) -> bool:
        return all(rule.is_one_to_one for rule in self.spatial.values())

    @property
    def reads_fill(self) -> bool:
        return any(rule.reads_fill for rule in self.spatial.values())

    @property
    def is_constant_pad(self) -> bool:
        return len(self.cell_axes) == len(self.rules) and all(
            rule == Window(rule.size, rule.positions, lo=getattr(rule, "lo", 0))
            for rule in self.spatial.values()
        )

    @property
    def is_broadcast(self) -> bool:
        return all(
            isinstance(rule, Nearest) and rule.repeats_evenly for rule in self.spatial.values()
        )

    def position_axis(self, image_axis: int) -> int:
        return self.cell_axes.index(CellAxis(image_axis, False))

    def tap_axis(self, image_axis: int) -> int | None:
        tap = CellAxis(image_axis, True)
        return self.cell_axes.index(tap) if tap in self.cell_axes else None

    def cell_shape(self, image_shape: Shape) -> Shape:
        return addressable(
            (rule.taps if is_tap else rule.positions)
            if (rule := self.rules[axis])
            else image_shape[axis]
            for axis, is_tap in self.cell_axes
        )

    def image_shape(self, cell_shape: Shape) -> Shape:
        return addressable(
            rule.size if rule else cell_shape[self.position_axis(axis)]
            for axis, rule in enumerate(self.rules)
        )

    def with_cell_axis(self, cell_axis: int) -> tuple["IndexMap", int]:
        """Inserts a pass-through axis at a place among the cells; also returns its image axis."""
        new = sum(not is_tap for _, is_tap in self.cell_axes[:cell_axis])
        cell_axes = [CellAxis(axis + (axis >= new), is_tap) for axis, is_tap in self.cell_axes]
        cell_axes.insert(cell_axis, CellAxis(new, False))
        return IndexMap((*self.rules[:new], None, *self.rules[new:]), tuple(cell_axes)), new

    def with_image_axis(self, image_axis: int) -> tuple["IndexMap", int]:
        """Inserts a pass-through axis at a place in the image; also returns its cell axis."""
        if image_axis == len(self.rules):
            cell_axis = len(self.cell_axes)  # innermost on both sides, so that it moves in runs
        else:
            cell_axis = self.position_axis(image_axis - 1) + 1 if image_axis else 0
        return self.with_cell_axis(cell_axis)[0], cell_axis
