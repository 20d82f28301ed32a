"""A smooth resize of one axis as a banded matrix, and its transpose as another."""

import dataclasses
import functools
import math
from types import ModuleType
from typing import NamedTuple

from jaxpad._core.boundary import Mode, repetition
from jaxpad._core.dtypes import DType
from jaxpad._core.filters import Filter, Table


class Band(NamedTuple):
    """Where a matrix of `outputs` rows and `size` columns may be non-zero: `taps` places in a row.

    The weights repeat every `denominator` rows, away from the ends. So their table leaves out
    `repeats` such periods, which follow the one that starts at row `head`.
    The fields are those of `Band` in cpp/core/resize/plan.h, in its order.
    """

    size: int
    outputs: int
    taps: int
    numerator: int
    offset: int
    denominator: int
    wraps: bool
    head: int = 0
    repeats: int = 0

    @property
    def table_rows(self) -> int:
        return self.outputs - self.repeats * self.denominator

    def first(self, outputs: Table) -> Table:
        """The column of each output's first tap."""
        first = (outputs * self.numerator + self.offset) // self.denominator
        return first % self.size if self.wraps else first.clip(0, self.size - self.taps)

    def columns(self, xp: ModuleType, outputs: Table) -> Table:
        columns = self.first(outputs)[:, None] + xp.arange(self.taps)
        return columns % self.size if self.wraps else columns

    def table_row(self, outputs: Table) -> Table:
        periods = ((outputs - self.head) // self.denominator).clip(0, self.repeats)
        return outputs - periods * self.denominator

    def tabulated(self, xp: ModuleType) -> Table:
        """The output that each row of the table stands for."""
        rows = xp.arange(self.table_rows)
        return rows + (rows >= self.head) * (self.repeats * self.denominator)


def _band(size: int, outputs: int, rise: int, run: int, low: int, high: int, wraps: bool) -> Band:
    """Row `i` holds the columns from `(i * rise + low) // run` to `(i * rise + high) // run`."""
    common = math.gcd(rise, run)
    rise, run, low, high = rise // common, run // common, low // common, high // common
    taps = min(max((high - low + run - 1) // run + 1, 1), size)
    return Band(size, outputs, taps, rise, low % (size * run) if wraps else low, run, wraps)


@dataclasses.dataclass(frozen=True)
class Resampling:
    """Output `i` samples at `(i * filter.step + offset) / filter.unit`. No size is zero.

    A `mode` of None drops the taps outside the axis, and rescales the rest.
    """

    size: int
    outputs: int
    offset: int
    filter: Filter
    mode: Mode | None

    @property
    def coordinates(self) -> range:
        """All that the outputs read, on the extended axis."""
        least, greatest = self.filter.support
        last = (self.outputs - 1) * self.filter.step + self.offset
        unit = self.filter.unit
        return range(-(-(self.offset + least) // unit), (last + greatest) // unit + 1)

    @property
    def filter_taps(self) -> int:
        """The most coordinates that one output reads."""
        least, greatest = self.filter.support
        return (greatest - least) // self.filter.unit + 1

    def band(self, transposed: bool) -> Band:
        return self._bands[transposed]

    @functools.cached_property
    def _bands(self) -> tuple[Band, Band]:
        forward, backward = self._forward_band(), self._backward_band()
        step, unit = self.filter.step, self.filter.unit
        if not step:
            return forward, backward
        # Further than this from both ends, no row of either matrix can tell where the ends are.
        margin = self.filter_taps + forward.taps + (backward.taps + 2) * step // unit + 3
        covered = min(self.size, self.outputs * step // unit)
        repeats = max((covered - 2 * margin - 2 * step // unit) // forward.numerator - 2, 0)
        return (
            forward._replace(head=margin * unit // step + 1, repeats=repeats)
            if repeats
            else forward,
            backward._replace(head=margin, repeats=repeats) if repeats else backward,
        )

    def _folded(self) -> tuple[int, int]:
        """How far into the axis the taps land that lie before it, and those that lie after it."""
        last, coordinates = self.size - 1, self.coordinates
        if self.mode not in (Mode.REFLECT, Mode.SYMMETRIC):
            return 0, last
        skip = self.mode is Mode.SYMMETRIC
        before, after = -coordinates.start - skip, coordinates.stop - self.size - skip
        return min(max(before, 0), last), last - min(max(after, 0), last)

    def _forward_band(self) -> Band:
        step, unit, (least, greatest) = self.filter.step, self.filter.unit, self.filter.support
        low, high = self.offset + least + unit - 1, self.offset + greatest
        band = _band(self.size, self.outputs, step, unit, low, high, self.mode is Mode.WRAP)
        before, after = self._folded()
        return band._replace(taps=max(band.taps, before + 1, self.size - after))

    def _backward_band(self) -> Band:
        step, unit, (least, greatest) = self.filter.step, self.filter.unit, self.filter.support
        if not step:
            return Band(self.outputs, self.size, self.outputs, 0, 0, 1, False)
        low, high = step - 1 - self.offset - greatest, -self.offset - least
        if self.mode is Mode.WRAP:
            # Once around the outputs need not be exactly once around the elements.
            slip = abs(self.size * unit - self.outputs * step)
            low, high = low - slip, high + slip
        elif self.mode is not Mode.CONSTANT:
            before, after = self._folded()
            if self.coordinates.start < 0:
                low = min(low, step - 1 - before * unit)
            if self.coordinates.stop > self.size:
                high = max(high, (self.outputs - 1) * step - after * unit)
        return _band(self.outputs, self.size, unit, step, low, high, self.mode is Mode.WRAP)

    def table_work(self, transposed: bool) -> int:
        """About how many numbers `table` works out."""
        forward, band = self.band(False), self.band(transposed)
        taps = self.filter_taps if self.mode else forward.taps
        return max(forward.table_rows * taps, band.table_rows * band.taps)

    def table(self, xp: ModuleType, transposed: bool, dtype: DType) -> Table:
        """The weights of `band(transposed)`, as `table_rows` by `taps`."""
        forward, backward = self._bands
        weights = self._forward_table(xp).astype(dtype)
        if not transposed:
            return weights
        elements = backward.tabulated(xp)
        outputs = backward.columns(xp, elements)
        taps = (elements[:, None] - forward.first(outputs)) % self.size
        found = weights[forward.table_row(outputs), taps.clip(max=forward.taps - 1)]
        return xp.where(taps < forward.taps, found, 0)

    def _forward_table(self, xp: ModuleType) -> Table:
        band, unit, last = self.band(False), self.filter.unit, self.size - 1
        outputs = band.tabulated(xp)
        columns = band.columns(xp, outputs)
        position = (outputs * self.filter.step + self.offset)[:, None]
        start = -(-(position + self.filter.support[0]) // unit)

        def weigh(coordinates: Table) -> Table:
            return self.filter.weights(xp, coordinates * unit - position)

        if self.mode is not None and (repeat := repetition(self.mode, self.size)):
            turns = repeat.period * xp.arange(-(-self.filter_taps // repeat.period))[:, None, None]

            def weigh_repeats(phase: Table) -> Table:
                return weigh(start + (phase - start) % repeat.period + turns).sum(0)

            weights, back = weigh_repeats(columns), repeat.turn - columns
            if self.mode is not Mode.WRAP:
                weights += xp.where(
                    (self.size <= back) & (back < repeat.period), weigh_repeats(back), 0
                )
            return weights / weights.sum(1, keepdims=True)

        weights = weigh(columns)
        if self.mode is None:
            total = weights.sum(1, keepdims=True)
            # An output whose whole cell lies past the end takes the last element.
            is_past = (2 * (position - last * unit) >= self.filter.width + unit) | (total == 0)
            return xp.where(is_past, columns == last, weights / xp.where(is_past, 1, total))

        coordinates = start + xp.arange(self.filter_taps)
        unfolded = weigh(coordinates)
        if self.mode is Mode.EDGE:
            for end, beyond in (0, coordinates < 0), (last, coordinates > last):
                weights += (columns == end) * (unfolded * beyond).sum(1, keepdims=True)
        return weights / unfolded.sum(1, keepdims=True)
