"""Seeded random cases, to find the shapes on which a kernel falls off a cliff."""

import dataclasses
import math
import random

import jax.numpy as jnp

from benchmarks.operations import (
    Case,
    Fold,
    Interpolate,
    Operation,
    Pad,
    Resize,
    Sizes,
    Unfold,
    Unshuffle,
    Upsample,
)

_FLOATS = ("bfloat16", "bfloat16", "float16", "float32", "float32", "float32", "float64")
_DTYPES = (*_FLOATS, "uint8", "int32", "complex64", "complex128")
_MODES = ("constant", "reflect", "symmetric", "edge", "wrap")
_CHANNELS = (1, 2, 3, 3, 5, 8, 17, 32, 64, 96)
# The range of an ordinary axis, by the number of spatial axes.
_SIDES = {1: (200, 50_000), 2: (20, 500), 3: (10, 70)}


def generate(seed: int, count: int, megabytes: float, smooth: bool = False) -> list[Case]:
    """Cases that each move about `megabytes`, input and output together. Resizes if `smooth`."""
    rng = random.Random(seed)
    makers = (_pad, _unfold, _unshuffle, _upsample, _pad, _unfold, _resize, _fold)
    cases: list[Case] = []
    while len(cases) < count:
        operation, sizes = (_interpolate if smooth else makers[len(cases) % len(makers)])(
            rng, _sizes(rng)
        )
        case = _single_image(rng, operation, sizes)
        elements = math.prod(case.input_shape) + case.output_size() * (case.vmap or (0, 1))[1]
        batch = round(megabytes * 1e6 / (elements * jnp.dtype(case.dtype).itemsize))
        if batch:  # otherwise even one image is too large
            cases.append(dataclasses.replace(case, shape=(batch, *case.shape[1:])))
    return cases


def _single_image(rng: random.Random, operation: Operation, sizes: Sizes) -> Case:
    dtype = rng.choice(_FLOATS if isinstance(operation, (Fold, Interpolate)) else _DTYPES)
    layout, channels = rng.choice(("first", "last")), rng.choice(_CHANNELS)
    shape = (1, channels, *sizes) if layout == "first" else (1, *sizes, channels)
    vmap = (rng.choice((2, -1)), rng.choice((2, 3, 8))) if rng.random() < 0.2 else None
    return Case(operation, shape, dtype, layout, vmap)


def _between(rng: random.Random, low: float, high: float) -> int:
    return round(math.exp(rng.uniform(math.log(low), math.log(high))))


def _sizes(rng: random.Random) -> Sizes:
    rank, kind = rng.choice((1, 2, 2, 2, 3)), rng.random()
    if kind > 0.35:
        return tuple(_between(rng, *_SIDES[rank]) for _ in range(rank))
    sizes = [rng.randint(3, 14) for _ in range(rank)]
    if kind > 0.2:  # one long axis; otherwise tiny planes
        sizes[rng.randrange(rank)] = _between(rng, 2000, 200_000)
    return tuple(sizes)


def _per_axis(rng: random.Random, sizes: Sizes, choices: Sizes) -> Sizes:
    """Mostly one value for all axes, as in real models."""
    if rng.random() < 0.7:
        return (rng.choice(choices),) * len(sizes)
    return tuple(rng.choice(choices) for _ in sizes)


def _pad(rng: random.Random, sizes: Sizes) -> tuple[Pad, Sizes]:
    choices = (8, 16, 33) if rng.random() < 0.25 else (1, 1, 2, 3, 4)
    lows = _per_axis(rng, sizes, choices)
    highs = lows if rng.random() < 0.7 else _per_axis(rng, sizes, (0, *choices))
    return Pad(rng.choice(_MODES), tuple(zip(lows, highs, strict=True))), sizes


def _unfold(rng: random.Random, sizes: Sizes) -> tuple[Unfold, Sizes]:
    choices = {1: (3, 5, 16, 127, 512), 2: (2, 3, 3, 4, 5, 7, 11, 16, 31), 3: (2, 3, 3, 4, 5)}
    window = _per_axis(rng, sizes, choices[len(sizes)])
    overlap = rng.choice((1, 2, 4, max(window), max(window)))
    strides = tuple(max(k // overlap, 1) for k in window)
    dilation = _per_axis(rng, sizes, (1, 1, 1, 1, 2, 3))
    padded = rng.random() < 0.7
    halves = [(k - 1) * d // 2 * padded for k, d in zip(window, dilation, strict=True)]
    mode = rng.choice(_MODES) if padded and rng.random() < 0.4 else "constant"
    pad = Pad(mode, tuple((half, half) for half in halves))
    windows = Unfold(window, strides, dilation, pad, taps_innermost=rng.random() < 0.25)
    return windows, tuple(max(n, span + 1) for n, span in zip(sizes, windows.spans, strict=True))


def _fold(rng: random.Random, sizes: Sizes) -> tuple[Fold, Sizes]:
    windows, sizes = _unfold(rng, sizes)
    # A mean needs every element in some window: no dilation, and no tail.
    plain = Pad("constant", ((0, 0),) * len(sizes))
    windows = dataclasses.replace(windows, dilation=(1,) * len(sizes), padding=plain)
    sizes = tuple(int(index.max()) + 1 for index in windows.indices(sizes))
    reduce, weighted = rng.choice((("mean", False), ("mean", True), ("sum", True)))
    return Fold(windows, reduce, weighted), sizes


def _unshuffle(rng: random.Random, sizes: Sizes) -> tuple[Unshuffle, Sizes]:
    factor = _per_axis(rng, sizes, (2, 2, 3, 4, 8))
    sizes = tuple(n + -n % f for n, f in zip(sizes, factor, strict=True))
    return Unshuffle(factor, rng.choice(("CRD", "CRD", "DCR"))), sizes


def _upsample(rng: random.Random, sizes: Sizes) -> tuple[Upsample, Sizes]:
    return Upsample(_per_axis(rng, sizes, (2, 2, 2, 3, 4, 8))), sizes


def _resize(rng: random.Random, sizes: Sizes) -> tuple[Resize, Sizes]:
    # Shrinking further would skip most of the input, which the floor counts.
    target = tuple(_between(rng, n / 2, n * 3) for n in sizes)
    return Resize(target, rng.choice(("center", "floor"))), sizes


def _interpolate(rng: random.Random, sizes: Sizes) -> tuple[Interpolate, Sizes]:
    ratio = rng.choice(
        (2, 2, 4, 0.5, rng.uniform(1, 3), rng.uniform(0.3, 1), rng.uniform(0.1, 0.3))
    )
    method = rng.choice(("linear", "linear", "cubic", "pool" if ratio < 1 else "linear"))
    # A narrow filter would skip most of the input, which the floor counts.
    antialias = method != "pool" and (ratio < 0.5 or rng.random() < 0.2)
    corners = method != "pool" and not antialias and rng.random() < 0.3
    return Interpolate(
        tuple(max(round(n * ratio), 2) for n in sizes), method, corners, antialias
    ), sizes
