"""The maps that are refused for their numbers. docs/limits.md lists the bounds."""

import math

from jaxpad._core.bands import Resampling
from jaxpad._core.boundary import repetition
from jaxpad._core.index_map import IndexMap, static_size
from jaxpad._core.rules import FloatNearest, Nearest, Rule, Shape, Window

# Windows that stride over more padding than this, and over far more than the data, would take time
# out of all proportion to it.
_MAX_SPARSE_SPAN = 2**20
_MAX_SPARSENESS = 256
# Leaves room in 64 bits to multiply by an element's width, or to add a few such numbers.
_MAX_NUMBER = 2**58


def is_out_of_reach(index_map: IndexMap, image_shape: Shape) -> bool:
    """True if an index could overflow, or the work would be out of proportion to the data."""
    spans, data, between = 1, 1, list(image_shape)
    for axis, rule in index_map.spatial.items():
        cells = rule.taps * rule.positions
        span = rule.coordinates.stop - rule.coordinates.start if isinstance(rule, Window) else 1
        spans, data = spans * max(span, 1), data * max(rule.size + cells, 1)
        between[axis] = max(rule.size, cells, span)  # while "xla" works axis by axis
        if _largest_product(rule) >= _MAX_NUMBER:
            return True
    is_sparse = spans > max(_MAX_SPARSE_SPAN, _MAX_SPARSENESS * data)
    return is_sparse or static_size(between) >= _MAX_NUMBER


def is_resampling_out_of_reach(rule: Resampling) -> bool:
    """The same for one axis of a smooth resize."""
    read, step, unit = rule.coordinates, rule.filter.step, rule.filter.unit
    span = read.stop - read.start
    is_extended = rule.mode is not None and repetition(rule.mode, rule.size) is not None
    visited = max(rule.filter_taps, span if is_extended else 0)
    is_sparse = visited > max(_MAX_SPARSE_SPAN, _MAX_SPARSENESS * (rule.size + rule.outputs))
    return is_sparse or max((span + rule.size) * unit, rule.outputs * step) >= _MAX_NUMBER


def _largest_product(rule: Rule) -> int:
    if isinstance(rule, FloatNearest):
        return math.ceil(rule.positions * rule.step)
    if isinstance(rule, Nearest):
        return max(rule.positions * rule.numerator, (rule.size + 2) * rule.denominator)
    tap_step = rule.stride // math.gcd(rule.stride, rule.dilation)
    return tap_step * max(tap_step, rule.dilation) if rule.stride % rule.dilation else rule.stride
