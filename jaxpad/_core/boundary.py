"""How an axis goes on past its ends.

A *coordinate* lies on the endless extended axis; an *index* lies in `range(size)`.
"""

import enum
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from jax import Array


class Mode(enum.Enum):
    """The values are the public names, and those in cpp/core/boundary.h."""

    CONSTANT = "constant"
    EDGE = "edge"
    REFLECT = "reflect"
    SYMMETRIC = "symmetric"
    WRAP = "wrap"

    # Enum's own hash is a Python function, which an eager call would pay for.
    __hash__ = object.__hash__

    def __repr__(self) -> str:
        return self.value


class Repetition(NamedTuple):
    """A period runs forward over the axis, then back as `turn - phase`."""

    period: int
    turn: int


def repetition(mode: Mode, size: int) -> Repetition | None:
    match mode:
        case Mode.REFLECT:
            return Repetition(max(2 * size - 2, 1), 2 * size - 2)
        case Mode.SYMMETRIC:
            return Repetition(2 * size, 2 * size - 1)
        case Mode.WRAP:
            return Repetition(size, 2 * size)  # it never turns back, so any larger turn will do
    return None


def read[A: (Array, np.ndarray)](mode: Mode, size: int, coordinates: A) -> A:
    """The index that each of an array of coordinates reads. Constant mode clamps, as edge does."""
    if not (repeat := repetition(mode, size)):
        return coordinates.clip(0, size - 1)
    phase = coordinates % repeat.period
    return phase.clip(max=repeat.turn - phase)


class Segment(NamedTuple):
    """`length` coordinates that read `first`, `first + slope`, and so on. None reads the fill."""

    offset: int
    length: int
    first: int | None
    slope: int

    @property
    def indices(self) -> range:
        """What the segment reads, in ascending order."""
        if self.first is None:
            return range(0)
        last = self.first + self.slope * (self.length - 1)
        return range(min(self.first, last), max(self.first, last) + 1)


def segments(mode: Mode, size: int, coordinates: range) -> Iterator[Segment]:
    """Splits a range of coordinates into segments. Offsets count from the start of the range."""
    repeat = repetition(mode, size)
    at = coordinates.start
    while at < coordinates.stop:
        index: int | None
        if repeat:
            phase = at % repeat.period
            if phase < size:
                length, index, slope = size - phase, phase, 1
            else:
                length, index, slope = repeat.period - phase, repeat.turn - phase, -1
        elif 0 <= at < size:
            length, index, slope = size - at, at, 1
        else:
            length, slope = (-at if at < 0 else coordinates.stop - at), 0
            index = None if mode is Mode.CONSTANT else min(max(at, 0), size - 1)
        length = min(length, coordinates.stop - at)
        yield Segment(at - coordinates.start, length, index, slope)
        at += length
