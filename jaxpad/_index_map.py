"""The index map that every operation reduces to, and its shapes. Imports no JAX.

A gather reads an *image* and writes *cells*. Each cell reads one image element or the fill, by a
separate rule on each axis. The cell array has one position axis for each image axis, in the same
order, and a tap axis for each window, anywhere.
"""

import dataclasses
import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from jaxpad import _boundary
from jaxpad._boundary import Mode

# A size is an int, or symbolic on a pass-through axis under `jax.export`.
Shape = tuple[Any, ...]

# No machine's address space holds more.
_MAX_ELEMENTS = 2**47


class TooLargeError(ValueError):
    """Raised wherever a result's shape is worked out, since XLA aborts where a size overflows."""

    def __init__(self, shape: Shape) -> None:
        self.complaint = f"a result of shape {shape} is too large to address"
        super().__init__(f"jaxpad: {self.complaint}")


def static_size(shape: Iterable[Any]) -> int:
    """The product of the sizes that are neither symbolic nor zero."""
    return math.prod(size for size in shape if isinstance(size, int) and size)


def _addressable(sizes: Iterable[Any]) -> Shape:
    shape = tuple(sizes)
    if static_size(shape) > _MAX_ELEMENTS:
        raise TooLargeError(shape)
    return shape


@dataclasses.dataclass(frozen=True)
class Window:
    """`cells[tap, position] = image[boundary(position * stride + tap * dilation - lo)]`"""

    size: int
    positions: int
    taps: int = 1
    stride: int = 1
    dilation: int = 1
    lo: int = 0
    mode: Mode = Mode.CONSTANT

    @property
    def coordinates(self) -> range:
        """From the first cell's coordinate to the last one's."""
        span = (self.positions - 1) * self.stride + (self.taps - 1) * self.dilation + 1
        return range(-self.lo, (span if self.positions else 0) - self.lo)

    @property
    def overhangs(self) -> bool:
        return self.positions > 0 and (self.lo > 0 or self.coordinates.stop > self.size)

    @property
    def reads_fill(self) -> bool:
        return self.mode is Mode.CONSTANT and self.overhangs

    @property
    def is_identity(self) -> bool:
        return self == Window(self.size, self.size)

    @property
    def is_one_to_one(self) -> bool:
        """True only if no element is read twice."""
        lattice = math.gcd(self.stride, self.dilation)
        if self.taps > self.stride // lattice and self.positions > self.dilation // lattice:
            return False
        if self.mode is Mode.CONSTANT:
            return True
        if len(self.coordinates) > self.size:
            return False
        legs = _boundary.legs(self.mode, self.size, self.coordinates)
        read = sorted((leg.indices for leg in legs), key=lambda indices: indices.start)
        disjoint = all(a.stop <= b.start for a, b in itertools.pairwise(read))
        return disjoint and sum(map(len, read)) == len(self.coordinates)

    def first_unread(self) -> int | None:
        """The lowest index that no cell reads."""
        coordinates = self.coordinates
        gapless = self.dilation == 1 and self.stride <= self.taps
        if self.size == 0 or (gapless and self.lo >= 0 and coordinates.stop >= self.size):
            return None
        (few, short_step), (many, long_step) = sorted(
            [(self.taps, self.dilation), (self.positions, self.stride)]
        )
        # Among one more index than there are cells, one must be unread.
        is_read = np.zeros(min(self.size, few * many + 1), bool)
        for start in range(coordinates.start, coordinates.start + few * short_step, short_step):
            read = start + np.arange(many) * long_step
            if self.mode is not Mode.CONSTANT:
                read = _boundary.read(self.mode, self.size, read)
            is_read[read[(read >= 0) & (read < len(is_read))]] = True
        return None if is_read.all() else int(is_read.argmin())

    def simplified(self) -> "Window":
        """The same rule in one spelling, with no number larger than the data makes it."""
        dilation = self.dilation if self.taps > 1 else 1
        stride = self.stride if self.positions > 1 else self.taps * dilation
        rule = dataclasses.replace(self, stride=stride, dilation=dilation)
        start, stop = rule.coordinates.start, rule.coordinates.stop
        if not self.positions:
            start = 0
        elif start >= self.size or stop <= 0:
            repeat = _boundary.repetition(self.mode, self.size)
            start = start % repeat.period if repeat else min(max(start, start - stop), self.size)
        rule = dataclasses.replace(rule, lo=-start)
        return rule if rule.overhangs else dataclasses.replace(rule, mode=Mode.CONSTANT)


@dataclasses.dataclass(frozen=True)
class Nearest:
    """`cells[position] = image[(position * numerator + offset) // denominator]`"""

    size: int
    positions: int
    numerator: int
    offset: int
    denominator: int

    taps: ClassVar[int] = 1
    reads_fill: ClassVar[bool] = False

    @property
    def repeats_evenly(self) -> bool:
        """True if it repeats each element `denominator` times."""
        return self == Nearest(self.size, self.size * self.denominator, 1, 0, self.denominator)

    @property
    def is_identity(self) -> bool:
        return self.repeats_evenly and self.denominator == 1

    @property
    def is_one_to_one(self) -> bool:
        return self.numerator >= self.denominator

    def read(self, positions: Any) -> Any:
        return (positions * self.numerator + self.offset) // self.denominator

    def simplified(self) -> "Nearest":
        common = math.gcd(self.numerator, self.denominator)
        numbers = (self.numerator // common, self.offset // common, self.denominator // common)
        return Nearest(self.size, self.positions, *numbers)


Rule = Window | Nearest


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

    @property
    def is_transposition(self) -> bool:
        return all(
            rule == Window(rule.positions * rule.taps, rule.positions, rule.taps, stride=rule.taps)
            for rule in self.spatial.values()
        )

    def position_axis(self, image_axis: int) -> int:
        return self.cell_axes.index(CellAxis(image_axis, False))

    def tap_axis(self, image_axis: int) -> int | None:
        tap = CellAxis(image_axis, True)
        return self.cell_axes.index(tap) if tap in self.cell_axes else None

    def cell_shape(self, image_shape: Shape) -> Shape:
        return _addressable(
            (rule.taps if is_tap else rule.positions)
            if (rule := self.rules[axis])
            else image_shape[axis]
            for axis, is_tap in self.cell_axes
        )

    def image_shape(self, cell_shape: Shape) -> Shape:
        return _addressable(
            rule.size if rule else cell_shape[self.position_axis(axis)]
            for axis, rule in enumerate(self.rules)
        )

    def after_padding(self, axis: int, lo: int, hi: int) -> "IndexMap":
        """The map that gives the same cells once a window axis has been padded."""
        rule = self.rules[axis]
        assert isinstance(rule, Window)
        rule = dataclasses.replace(rule, size=lo + rule.size + hi, lo=rule.lo - lo)
        kept = None if rule.is_identity and self.tap_axis(axis) is None else rule
        return IndexMap((*self.rules[:axis], kept, *self.rules[axis + 1 :]), self.cell_axes)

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
