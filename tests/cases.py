"""Calls to test, each with its transpose and with the oracle's account of it."""

import dataclasses
import functools
from collections.abc import Callable
from fractions import Fraction

import jax
import numpy as np
import oracle

import jaxpad

MODES = ["constant", "reflect", "symmetric", "edge", "wrap"]
UNFOLD = 7  # the last of the families that `draw_case` picks from


@dataclasses.dataclass(frozen=True)
class Case:
    name: str
    shape: tuple[int, ...]
    forward: Callable  # both take an array and `implementation=`
    transpose: Callable
    reference: Callable
    window: tuple[int, ...] = ()  # an unfold's window, in a shape that broadcasts against its cells

    @functools.cached_property
    def sources(self):
        return self.reference(oracle.flat_indices(self.shape))

    @property
    def is_constant_pad(self):
        """True if it is a crop or a pad that repeats nothing."""
        read = self.sources[self.sources >= 0]
        return self.name.startswith(("pad", "resize")) and np.unique(read).size == read.size

    def __str__(self):
        return f"{self.name}{self.shape}".replace(" ", "")


def transpose_of(function, shape):
    def transpose(g):
        if g.dtype == bool:  # which JAX does not transpose
            return transpose(g.astype(np.int32)) > 0
        return jax.linear_transpose(function, jax.ShapeDtypeStruct(shape, g.dtype))(g)[0]

    return transpose


def pad(shape, widths, mode, axes):
    arguments = {"pad_width": widths, "mode": mode, "axes": axes}
    return Case(
        f"pad{widths}{mode}{axes}",
        shape,
        functools.partial(jaxpad.pad, **arguments),
        functools.partial(jaxpad.pad_transpose, **arguments),
        lambda x: oracle.pad(x, widths, mode, axes),
    )


def unfold(shape, window, axes, **options):
    given = {key: value for key, value in options.items() if value is not None}
    axes_after = len(shape) - given.get("window_axis", -1) % (len(shape) + 1)
    return Case(
        f"unfold{window}{axes}{list(given.values())}",
        shape,
        functools.partial(jaxpad.unfold, window_shape=window, axes=axes, **given),
        functools.partial(jaxpad.fold, shape=[shape[axis] for axis in axes], axes=axes, **given),
        lambda x: oracle.unfold(x, window, axes, **options),
        (*oracle.each(window, axes), *[1] * axes_after),
    )


def unshuffle(shape, factor, axes, channel_axis, order):
    arguments = {"factor": factor, "axes": axes, "channel_axis": channel_axis, "order": order}
    return Case(
        f"unshuffle{list(arguments.values())}",
        shape,
        functools.partial(jaxpad.pixel_unshuffle, **arguments),
        functools.partial(jaxpad.pixel_shuffle, **arguments),
        functools.partial(oracle.pixel_unshuffle, **arguments),
    )


def upsample(shape, factor, axes):
    return Case(
        f"upsample{factor}{axes}",
        shape,
        functools.partial(jaxpad.upsample_nearest, factor=factor, axes=axes),
        functools.partial(jaxpad.upsample_nearest_transpose, factor=factor, axes=axes),
        functools.partial(oracle.upsample_nearest, factor=factor, axes=axes),
    )


def resize(shape, sizes, axes, rule, scale=None):
    arguments = {"shape": sizes, "axes": axes, "rule": rule, "scale": scale}
    forward = functools.partial(jaxpad.resize_nearest, **arguments)

    def transpose(g, implementation=None):
        return transpose_of(functools.partial(forward, implementation=implementation), shape)(g)

    reference = functools.partial(oracle.resize_nearest, **arguments)
    return Case(f"resize{list(arguments.values())}", shape, forward, transpose, reference)


# One small call from each family, for tests that multiply them by dtypes or transforms.
FAMILIES = [
    pad((2, 5, 6), [(2, 1), (-1, 3)], ("reflect", "constant"), (1, 2)),
    unfold((5, 6, 2), (2, 3), (0, 1), strides=(1, 2), padding=[(1, 0), (1, 1)], mode="edge"),
    unshuffle((2, 4, 6), (2, 3), (1, 2), 0, "CRD"),
    upsample((3, 2, 4), (2, 3), (0, 2)),
    resize((2, 5, 7), (8, 4), (1, 2), "center"),
]


def random_case(seed, largest=12):
    rng = np.random.default_rng(seed)
    return draw_case(lambda lo, hi: int(rng.integers(lo, hi + 1)), largest)


def draw_case(number, largest, family=None):
    """Any family, rank, order of axes and mode, with sizes up to about `largest`.

    `number(lo, hi)` makes every choice, with both ends included.
    """

    def one_of(choices):
        return choices[number(0, len(choices) - 1)]

    ndim = number(1, 5)
    unused = list(range(ndim))
    order = [unused.pop(number(0, len(unused) - 1)) for _ in range(ndim)]
    axes = tuple(axis - ndim * number(0, 1) for axis in order[: number(1, min(ndim, 3))])
    shape = [number(1, 4) for _ in range(ndim)]
    for axis in (order[0], number(0, ndim - 1)):
        shape[axis] = number(1, largest)
    shape = tuple(shape)
    modes = tuple(one_of(MODES) for _ in axes)

    def widths(size, least):
        lo = number(-size // 2, 3) if number(0, 3) else number(0, 2 * size + 3)
        return lo, max(number(-size // 2, 4), least - size - lo)

    def numbers(lo, hi):
        return tuple(number(lo, hi) for _ in axes)

    family = number(0, UNFOLD) if family is None else family
    if family < 2:
        return pad(shape, [widths(shape[axis], 0) for axis in axes], modes, axes)
    if family == 2 and len(axes) < ndim:
        factors, shape = numbers(1, 3), list(shape)
        for axis, factor in zip(axes, factors, strict=True):
            shape[axis] *= factor
        return unshuffle(tuple(shape), factors, axes, order[-1], one_of(["CRD", "DCR"]))
    if family == 3:
        return upsample(shape, numbers(1, 4), axes)
    if family == 4:
        sizes = tuple(number(1, 2 * shape[axis] + 2) for axis in axes)
        # Half of these scales read past the end.
        scales = [
            Fraction(max(3 * m + number(-9, 9), 1), 3 * shape[a])
            for m, a in zip(sizes, axes, strict=True)
        ]
        scale = one_of([None, None, scales])
        return resize(shape, sizes, axes, one_of(["center", "floor"]), scale)
    window, dilation = (
        numbers(1, 7 - len(axes)),
        numbers(1, 3) if number(0, 1) else (1,) * len(axes),
    )
    extents = [(k - 1) * d + 1 for k, d in zip(window, dilation, strict=True)]
    return unfold(
        shape,
        window,
        axes,
        strides=numbers(1, 4),
        padding=[widths(shape[axis], least) for axis, least in zip(axes, extents, strict=True)],
        dilation=dilation,
        mode=modes,
        window_axis=number(-ndim - 1, ndim),
    )
