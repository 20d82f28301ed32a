"""The rule by which the cells along one axis read the image. cpp/core/rules.h has the same ones."""

import dataclasses
import itertools
import math
from typing import ClassVar

import numpy as np

from jaxpad._core import boundary
from jaxpad._core.boundary import Mode

# Under `jax.export`, a pass-through axis may have a symbolic size in place of an int.
type Shape = tuple[int, ...]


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
    # In `halo_pad`, the mesh axis that splits the image. The sizes are then those of one shard.
    mesh_axis: str | None = None

    @property
    def coordinates(self) -> range:
        """From the first cell's coordinate to the last one's."""
        span = (self.positions - 1) * self.stride + (self.taps - 1) * self.dilation + 1
        return range(-self.lo, (span if self.positions else 0) - self.lo)

    @property
    def hi(self) -> int:
        """How far the cells reach past the end."""
        return self.coordinates.stop - self.size

    @property
    def overhangs(self) -> bool:
        return self.positions > 0 and (self.lo > 0 or self.hi > 0)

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
        segments = boundary.segments(self.mode, self.size, self.coordinates)
        read = sorted((segment.indices for segment in segments), key=lambda indices: indices.start)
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
                read = boundary.read(self.mode, self.size, read)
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
            repeat = boundary.repetition(self.mode, self.size)
            start = start % repeat.period if repeat else min(max(start, start - stop), self.size)
        rule = dataclasses.replace(rule, lo=-start)
        return rule if rule.overhangs else dataclasses.replace(rule, mode=Mode.CONSTANT)


@dataclasses.dataclass(frozen=True)
class Nearest:
    """`cells[position] = image[min((position * numerator + offset) // denominator, size - 1)]`"""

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
        last = (self.positions - 1) * self.numerator + self.offset
        return self.numerator >= self.denominator and last < self.size * self.denominator

    def simplified(self) -> "Nearest":
        common = math.gcd(self.numerator, self.denominator)
        numbers = (self.numerator // common, self.offset // common, self.denominator // common)
        return Nearest(self.size, self.positions, *numbers)


@dataclasses.dataclass(frozen=True)
class FloatNearest:
    """`cells[position] = image[min(int((position + centred / 2) * step), size - 1)]`, in float32.

    That is how PyTorch and Paddle resize. The rounding moves some reads to a neighbour.
    """

    size: int
    positions: int
    step: float
    centred: bool

    taps: ClassVar[int] = 1
    reads_fill: ClassVar[bool] = False
    is_identity: ClassVar[bool] = False
    is_one_to_one: ClassVar[bool] = False

    def read(self, positions: np.ndarray) -> np.ndarray:
        places = positions.astype(np.float32) + np.float32(self.centred / 2)
        return np.minimum((places * np.float32(self.step)).astype(np.int64), self.size - 1)

    def agrees_with(self, exact: Nearest) -> bool:
        # Past this, float32 cannot tell positions apart, and the comparison would take long.
        if self.positions > 2**24:
            return False
        positions = np.arange(self.positions)
        indices = (positions * exact.numerator + exact.offset) // exact.denominator
        return np.array_equal(self.read(positions), np.minimum(indices, self.size - 1))

    def simplified(self) -> "FloatNearest":
        return self


Rule = Window | Nearest | FloatNearest
