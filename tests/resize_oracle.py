"""`jaxpad.resize` as dense matrices, from its definition, in fractions. Shares no code with it."""

import functools
import math
from fractions import Fraction

import numpy as np
from oracle import each

HALF = Fraction(1, 2)
RADII = {"linear": 1, "cubic": 2, "lanczos3": 3, "lanczos5": 5}


def _filter(method, x, a):
    if x >= RADII[method]:
        return 0
    if method == "linear":
        return 1 - x
    if method == "cubic":
        near, far = (a + 2) * x**3 - (a + 3) * x**2 + 1, a * (x**3 - 5 * x**2 + 8 * x - 4)
        return near if x < 1 else far
    return (
        int(x == 0) if x.denominator == 1 else np.sinc(float(x)) * np.sinc(float(x / RADII[method]))
    )


def taps(i, n, m, method="linear", align="center", antialias=True, scale=None, a=-0.5):
    """Output i's weight on each coordinate of the extended axis, and where its cell starts."""
    step = 1 / Fraction(scale) if scale else Fraction(n, m)
    if align == "corners":
        step = Fraction(n - 1, m - 1) if m > 1 else Fraction(0)
    at = (i + HALF) * step - HALF if align == "center" else i * step
    if method == "nearest":
        return {math.floor(at + HALF * (align == "center")): 1}, at
    if method in ("area", "pool"):
        low, high = i * step, (i + 1) * step
        cells = range(math.floor(low), math.ceil(high))
        return {j: 1 if method == "pool" else min(high, j + 1) - max(low, j) for j in cells}, low
    width = max(step, 1) if antialias else 1
    reach = RADII[method] * width
    near = range(math.floor(at - reach), math.ceil(at + reach) + 1)
    weights = {j: _filter(method, abs(j - at) / width, Fraction(a)) for j in near}
    return weights, at + HALF - HALF * width


@functools.cache
def matrix(n, m, method, align, antialias, mode, scale, a):
    """The weights, and where an element has any."""
    weights, reads = np.zeros((m, n)), np.zeros((m, n), bool)
    rows = [taps(i, n, m, method, align, antialias, scale, a) for i in range(m)]
    margin = max(abs(j) for row, _ in rows for j in row)
    if mode in ("renormalize", "constant"):
        index = np.pad(np.arange(n), margin, constant_values=-1)
    else:
        index = np.pad(np.arange(n), margin, mode)
    for i, (row, start) in enumerate(rows):
        inside = {j: weight for j, weight in row.items() if index[j + margin] >= 0 and weight}
        if mode == "renormalize":
            row = inside = inside if inside and start < n else {n - 1: 1}
        total = sum(row.values())
        for j, weight in inside.items():
            weights[i, index[j + margin]] += weight / total
            reads[i, index[j + margin]] = True
    return weights, reads


def matrices(
    sizes, shape, method="linear", *, axes, align="center", antialias=True, mode="renormalize",
    scale=None, cubic_coefficient=-0.5,
):  # fmt: skip
    """By axis, for an array whose shape is `sizes`."""
    per_axis = zip(
        axes, *(each(value, axes) for value in (shape, method, mode, scale)), strict=True
    )
    return {
        axis: matrix(sizes[axis], m, name, align, antialias, ends, ratio, cubic_coefficient)
        for axis, m, name, ends, ratio in per_axis
    }


def apply(x, by_axis, transposed=False):
    """In double precision. A NaN reaches just the outputs that read it."""
    x = np.asarray(x).astype(np.complex128 if x.dtype.kind == "c" else np.float64)
    spoiled, x = np.isnan(x) * 1.0, np.nan_to_num(x)
    for axis, pair in by_axis.items():
        x, spoiled = (
            np.moveaxis(np.tensordot(weights, array, (int(not transposed), axis)), 0, axis)
            for weights, array in zip(pair, (x, spoiled), strict=True)
        )
    return np.where(spoiled > 0, np.nan, x)


def resize(x, *arguments, **options):
    return apply(x, matrices(x.shape, *arguments, **options))
