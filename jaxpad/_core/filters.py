"""The filters of a smooth resize, as functions of an exact distance."""

import dataclasses
import enum
import math
from types import ModuleType
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from jax import Array

# Tables are worked out by the same code in NumPy or, if they are huge, in the compiled program.
type Table = np.ndarray | Array


class Method(enum.Enum):
    NEAREST = "nearest"
    LINEAR = "linear"
    CUBIC = "cubic"
    LANCZOS3 = "lanczos3"
    LANCZOS5 = "lanczos5"
    AREA = "area"
    POOL = "pool"
    # OpenCV's, where some axis grows: the first element weighs as in AREA, and the next the rest.
    TWO_TAP_AREA = "two-tap area"

    def __repr__(self) -> str:
        return self.value


# The interpolating methods, and how many elements each reaches to either side.
RADII = {Method.LINEAR: 1, Method.CUBIC: 2, Method.LANCZOS3: 3, Method.LANCZOS5: 5}


@dataclasses.dataclass(frozen=True)
class Filter:
    """Lengths are integers: elements lie `unit` apart and outputs `step` apart. Both are even."""

    method: Method
    unit: int
    step: int
    antialias: bool = False
    cubic_coefficient: float = -0.5

    @property
    def width(self) -> int:
        """The length of an output's cell, as the filter sees it."""
        if self.method in RADII:
            return max(self.step, self.unit) if self.antialias else self.unit
        return self.unit if self.method is Method.NEAREST else self.step

    @property
    def support(self) -> tuple[int, int]:
        """The least and the greatest distance, from an output to an element, that has a weight."""
        if self.method is Method.NEAREST:
            return 1 - self.unit // 2, self.unit // 2
        touch = (self.step + self.unit) // 2  # where the two cells meet
        if self.method is Method.TWO_TAP_AREA:
            return 1 - touch, 2 * self.unit - touch
        reach = RADII[self.method] * self.width if self.method in RADII else touch
        return 1 - reach, reach - 1

    def weights(self, xp: ModuleType, distance: Table) -> Table:
        """Not yet normalised. A weight that is zero in exact arithmetic is exactly zero."""
        least, greatest = self.support
        inside = (least <= distance) & (distance <= greatest)
        return xp.where(inside, self._shape(xp, distance), 0.0)

    def _shape(self, xp: ModuleType, distance: Table) -> Table | float:
        x = xp.abs(distance) / self.width
        touch = (self.step + self.unit) // 2
        match self.method:
            case Method.NEAREST | Method.POOL:
                return 1.0
            case Method.AREA:
                return xp.minimum(touch - xp.abs(distance), min(self.step, self.unit)) / self.step
            case Method.TWO_TAP_AREA:
                overlap = distance + touch
                rest = xp.maximum(self.step + self.unit - overlap, 0)
                first = xp.minimum(overlap, self.step)
                return xp.where(overlap <= self.unit, first, rest) / self.step
            case Method.LINEAR:
                return 1 - x
            case Method.CUBIC:
                a = self.cubic_coefficient
                shape = (x - 1) * xp.where(x < 1, ((a + 2) * x - 1) * x - 1, a * (x - 2) ** 2)
            case _:
                angle, radius = math.pi * xp.where(distance == 0, 1.0, x), RADII[self.method]
                shape = radius * xp.sin(angle) * xp.sin(angle / radius) / angle**2
        return xp.where(distance % self.width == 0, distance == 0, shape)
