"""What a benchmark case is: an operation's arguments, an array, and the jaxpad call for them."""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import jaxpad

Sizes = tuple[int, ...]
Widths = tuple[tuple[int, int], ...]
# One way to write a case's operation, on the arrays of JAX or of PyTorch.
Form = Callable[[Any], Any]


def _brief(values: Sequence[Any]) -> str:
    """Spells per-axis values, once if they are all the same."""
    words = [_brief(value) if isinstance(value, tuple) else str(value) for value in values]
    return words[0] if len(set(words)) == 1 else f"({','.join(words)})"


@dataclass(frozen=True)
class Pad:
    mode: str
    widths: Widths

    def __str__(self) -> str:
        return f"{self.mode} {_brief(self.widths)}"


@dataclass(frozen=True)
class Unfold:
    window: Sizes
    strides: Sizes
    dilation: Sizes
    padding: Pad
    taps_innermost: bool = False

    @property
    def spans(self) -> Sizes:
        return tuple((k - 1) * d + 1 for k, d in zip(self.window, self.dilation, strict=True))

    def padded(self, sizes: Sizes) -> Sizes:
        return tuple(n + sum(pair) for n, pair in zip(sizes, self.padding.widths, strict=True))

    def counts(self, sizes: Sizes) -> Sizes:
        per_axis = zip(self.padded(sizes), self.spans, self.strides, strict=True)
        return tuple((n - span) // stride + 1 for n, span, stride in per_axis)

    def indices(self, sizes: Sizes) -> list[np.ndarray]:
        """For each axis, the cell of the padded axis that `[position, tap]` reads."""
        per_axis = zip(self.counts(sizes), self.strides, self.window, self.dilation, strict=True)
        return [np.add.outer(np.arange(n) * s, np.arange(k) * d) for n, s, k, d in per_axis]

    def __str__(self) -> str:
        words = [f"k{_brief(self.window)}"]
        words += [f"s{_brief(self.strides)}"] * (max(self.strides) > 1)
        words += [f"d{_brief(self.dilation)}"] * (max(self.dilation) > 1)
        words += [str(self.padding)] * bool(np.any(self.padding.widths))
        return " ".join(words + ["innermost"] * self.taps_innermost)


@dataclass(frozen=True)
class Fold:
    """Folds what `windows`, which pads with zeros, would cut from the case's array."""

    windows: Unfold
    reduce: str = "sum"
    weighted: bool = False

    def _profiles(self) -> list[np.ndarray]:
        # A Hann window without its zero ends, so that every element has some weight.
        window = self.windows.window
        return [np.hanning(k + 2)[1:-1] if self.weighted else np.ones(k) for k in window]

    def weights(self) -> np.ndarray:
        return functools.reduce(np.multiply.outer, self._profiles())

    def coverage(self, sizes: Sizes) -> np.ndarray:
        """The summed weight of each element: what a mean divides by."""
        sums = []
        per_axis = zip(self.windows.indices(sizes), self._profiles(), strict=True)
        for axis, (index, profile) in enumerate(per_axis):
            low = self.windows.padding.widths[axis][0]
            total = np.bincount(index.ravel(), np.resize(profile, index.size))
            sums.append(total[low : low + sizes[axis]])
        return functools.reduce(np.multiply.outer, sums)

    def __str__(self) -> str:
        return f"{self.windows} {'weighted ' * self.weighted}{self.reduce}"


@dataclass(frozen=True)
class Unshuffle:
    factor: Sizes
    order: str = "CRD"

    def __str__(self) -> str:
        return f"by {_brief(self.factor)}" + " DCR" * (self.order == "DCR")


@dataclass(frozen=True)
class Upsample:
    factor: Sizes

    def __str__(self) -> str:
        return f"by {_brief(self.factor)}"


@dataclass(frozen=True)
class Resize:
    sizes: Sizes
    rule: str

    def __str__(self) -> str:
        return f"to {_brief(self.sizes)} {self.rule}"


@dataclass(frozen=True)
class Interpolate:
    """A smooth resize, with the filters and edges that PyTorch has."""

    sizes: Sizes
    method: str = "linear"  # or "cubic" or "pool"
    corners: bool = False
    antialias: bool = False

    @property
    def options(self) -> dict[str, Any]:
        return {
            "align": "corners" if self.corners else "center",
            "antialias": self.antialias,
            "mode": "renormalize" if self.antialias else "edge",
            "cubic_coefficient": -0.75 if self.method == "cubic" and not self.antialias else -0.5,
        }

    def __str__(self) -> str:
        flags = " corners" * self.corners + " antialias" * self.antialias
        return f"to {_brief(self.sizes)} {self.method}{flags}"


Operation = Pad | Unfold | Fold | Unshuffle | Upsample | Resize | Interpolate


@dataclass(frozen=True)
class Case:
    operation: Operation
    shape: Sizes  # of the image, with its batch and channels
    dtype: str
    channels: str  # "first" or "last"
    vmap: tuple[int, int] | None = None  # the position and size of one more, mapped, axis

    @property
    def family(self) -> str:
        return type(self.operation).__name__.lower()

    @property
    def name(self) -> str:
        dtype = self.dtype.replace("float", "f").replace("complex", "c")
        mapped = " vmap {1} at {0}".format(*self.vmap) if self.vmap else ""
        shape = "x".join(map(str, self.shape))
        return f"{self.family} {shape} {dtype} {self.channels} {self.operation}{mapped}"

    @property
    def rank(self) -> int:
        return len(self.shape) - 2

    @property
    def spatial_letters(self) -> str:
        return "DHW"[-self.rank :]

    @property
    def layout(self) -> str:
        return ("NC{}" if self.channels == "first" else "N{}C").format(self.spatial_letters)

    @property
    def channel_axis(self) -> int:
        return 1 if self.channels == "first" else self.rank + 1

    @property
    def axes(self) -> Sizes:
        return tuple(axis for axis in range(1, self.rank + 2) if axis != self.channel_axis)

    @property
    def sizes(self) -> Sizes:
        return tuple(self.shape[axis] for axis in self.axes)

    @property
    def windows(self) -> Unfold:
        windows = self.operation.windows if isinstance(self.operation, Fold) else self.operation
        assert isinstance(windows, Unfold)
        return windows

    @property
    def window_axes(self) -> Sizes:
        """Where the window's dimensions lie in the patches."""
        usual = 2 if self.channels == "first" else self.channel_axis
        first = len(self.shape) if self.windows.taps_innermost else usual
        return tuple(range(first, first + self.rank))

    @property
    def patches_shape(self) -> Sizes:
        outer, at = self.with_sizes(self.windows.counts(self.sizes)), self.window_axes[0]
        return outer[:at] + self.windows.window + outer[at:]

    @property
    def input_shape(self) -> Sizes:
        shape = list(self.patches_shape if isinstance(self.operation, Fold) else self.shape)
        if self.vmap:
            shape.insert(self.vmap[0] % (len(shape) + 1), self.vmap[1])
        return tuple(shape)

    def with_sizes(self, sizes: Sequence[Any], others: Any = None) -> tuple[Any, ...]:
        """The shape with `sizes` on the spatial axes and, if given, `others` on the rest."""
        spatial = dict(zip(self.axes, sizes, strict=True))
        rest = self.shape if others is None else [others] * len(self.shape)
        return tuple(spatial.get(axis, value) for axis, value in enumerate(rest))

    def shrunk(self, divisor: int) -> "Case":
        """Divides the batch, or else the channels, where they allow it."""
        shape = list(self.shape)
        for axis in (0, self.channel_axis):
            if shape[axis] % divisor == 0:
                shape[axis] //= divisor
                break
        return dataclasses.replace(self, shape=tuple(shape))

    def mapped(self, form: Form, vmap: Callable[..., Form] = jax.vmap) -> Form:
        return vmap(form, self.vmap[0], self.vmap[0]) if self.vmap else form

    def blended(self, plain_sum: Form, to_array: Callable[..., Any] = jnp.asarray) -> Form:
        """A fold's weights and mean around `plain_sum`, with the divisor worked out beforehand."""
        fold = self.operation
        assert isinstance(fold, Fold)
        trailing = (1,) * (len(self.patches_shape) - 1 - self.window_axes[-1])
        weights = to_array(fold.weights().reshape(self.windows.window + trailing), self.dtype)
        inverse = 1 / fold.coverage(self.sizes).reshape(self.with_sizes(self.sizes, 1))
        inverse = to_array(inverse, self.dtype)

        def blend(patches: Any) -> Any:
            image = plain_sum(patches * weights if fold.weighted else patches)
            return image * inverse if fold.reduce == "mean" else image

        return blend

    def call(self, x: jax.Array, implementation: str | None = None) -> jax.Array:
        """The operation in jaxpad. Under `vmap`, wrap it in `mapped`."""
        common: dict[str, Any] = {"axes": self.axes, "implementation": implementation}
        match self.operation:
            case Pad(mode, widths):
                return jaxpad.pad(x, widths, mode, **common)
            case Unfold(window):
                return jaxpad.unfold(x, window, **self._window_arguments(), **common)
            case Fold(_, reduce, weighted) as fold:
                weights = jnp.asarray(fold.weights(), x.dtype) if weighted else None
                arguments = self._window_arguments() | common
                return jaxpad.fold(x, self.sizes, reduce=reduce, weights=weights, **arguments)
            case Unshuffle(factor, order):
                common["channel_axis"] = self.channel_axis
                return jaxpad.pixel_unshuffle(x, factor, order=order, **common)
            case Upsample(factor):
                return jaxpad.upsample_nearest(x, factor, **common)
            case Resize(sizes, rule):
                return jaxpad.resize_nearest(x, sizes, rule=rule, **common)
            case Interpolate(sizes, method) as op:
                return jaxpad.resize(x, sizes, method, **op.options, **common)

    def _window_arguments(self) -> dict[str, Any]:
        return {
            "strides": self.windows.strides,
            "dilation": self.windows.dilation,
            "padding": self.windows.padding.widths,
            "mode": self.windows.padding.mode,
            "window_axis": self.window_axes[0],
        }

    def output_size(self) -> int:
        """The number of elements in the result, a mapped axis aside."""
        match self.operation:
            case Pad(_, widths):
                sizes = np.add(self.sizes, np.sum(widths, axis=1))
            case Unfold():
                return math.prod(self.patches_shape)
            case Upsample(factor):
                sizes = np.multiply(self.sizes, factor)
            case Resize(target) | Interpolate(target):
                sizes = np.array(target)
            case _:
                return math.prod(self.shape)
        return math.prod(self.with_sizes(sizes.tolist()))
