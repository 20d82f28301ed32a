"""Window products with their NumPy oracle, which writes out the patches in double precision."""

import dataclasses
import functools
import math

import jax
import numpy as np
import oracle
from cases import MODES
from checks import summable

import jaxpad


def widened(x):
    """Integers stay as they are, and wrap."""
    return x if x.dtype.kind in "biu" else x.astype(complex if x.dtype.kind == "c" else float)


def sum_to(x, shape):
    axes = tuple(axis for axis, size in enumerate(shape) if size == 1)
    return x.sum(axes, x.dtype, keepdims=True)


@dataclasses.dataclass
class Case:
    """`window_dot` if it has channels, else `window_sum`. `other` is the shape of y or weights."""

    shape: tuple
    other: tuple
    window: tuple
    axes: tuple
    channels: tuple | None = None
    options: dict = dataclasses.field(default_factory=dict)

    def __str__(self):
        return f"{'sum' if self.channels is None else 'dot'}-{self.shape}-{self.other}"

    def __call__(self, x, other, implementation=None):
        options = {"axes": self.axes, "implementation": implementation, **self.options}
        if self.channels is None:
            return jaxpad.window_sum(x, other, **options)
        return jaxpad.window_dot(x, other, self.window, channel_axis=self.channels, **options)

    @functools.cached_property
    def sources(self):
        indices = oracle.flat_indices(self.shape)
        return oracle.unfold(indices, self.window, self.axes, **self.options)

    @property
    def taps(self):
        first = self.options.get("window_axis", -1) % (len(self.shape) + 1)
        return tuple(range(first, first + len(self.axes)))

    @property
    def summed(self):
        if self.channels is None:
            return self.taps
        others = [axis for axis in range(self.sources.ndim) if axis not in self.taps]
        return tuple(others[axis] for axis in self.channels)

    def factor(self, other):
        return other if self.channels is None else np.expand_dims(other, self.taps)

    @property
    def result(self):
        factor = self.factor(np.broadcast_to(0, self.other))
        full = np.broadcast_shapes(self.sources.shape, factor.shape)
        return tuple(size for axis, size in enumerate(full) if axis not in self.summed)

    def arrays(self, dtype=np.float32, make=summable):
        """x, the other operand and a cotangent."""
        shapes = self.shape, self.other, self.result
        return [make(shape, dtype, seed) for seed, shape in enumerate(shapes)]

    def expected(self, x, other, g):
        """The result and both cotangents, not yet rounded."""
        patches, factor = oracle.take(widened(x), self.sources), self.factor(widened(other))
        g = np.expand_dims(widened(g), self.summed)
        products = patches * factor
        for_patches = sum_to(np.broadcast_to(g * factor, products.shape), patches.shape)
        for_factor = sum_to(np.broadcast_to(g * patches, products.shape), factor.shape)
        for_x = oracle.add_back(for_patches, self.sources, self.shape)
        return products.sum(self.summed, products.dtype), for_x, for_factor.reshape(self.other)

    def there_and_back(self, route):
        def function(x, other, g):
            result, pull_back = jax.vjp(functools.partial(self, implementation=route), x, other)
            return result, *pull_back(g)

        return function


def small_integers(shape, dtype, seed):
    """Their products' sums are exact in float32 in any order, and every dtype holds them."""
    real, imaginary = np.random.default_rng(seed).integers(-4, 5, (2, *shape))
    return np.asarray(real + 1j * imaginary if np.dtype(dtype).kind == "c" else real).astype(dtype)


def same(shape, other, window, axes, channels=None, dilation=1, **options):
    """A case with an odd window, padded to keep its size."""
    padding = [((size - 1) // 2 * dilation,) * 2 for size in window]
    options |= {"padding": padding, "dilation": dilation}
    return Case(shape, other, window, axes, channels, options)


def random_case(rng, most_patches):
    """Any rank, layout and broadcasting, with at most about so many elements in its patches."""
    while True:
        spatial, others = rng.choice([1, 2, 2, 2, 3]), rng.integers(0, 4)
        rank = int(spatial + others)
        axes = tuple(rng.permutation(rank)[:spatial].tolist())
        longest = 4 * most_patches ** (1 / rank)
        shape = [int(longest ** rng.random() ** 0.5) for _ in range(rank)]
        window, strides, dilation = (
            tuple(rng.choice(choices, spatial).tolist())
            for choices in ([1, 2, 3, 3, 4, 5, 7, 13], [1, 1, 1, 1, 2, 3, 4], [1, 1, 1, 2, 3, 6])
        )
        padding = [tuple(pair) for pair in rng.integers(-1, 9, (spatial, 2)).tolist()]
        positions = list(shape)
        for axis, k, s, d, (lo, hi) in zip(axes, window, strides, dilation, padding, strict=True):
            positions[axis] = (shape[axis] + lo + hi - (k - 1) * d - 1) // s + 1
        size = math.prod(positions) * math.prod(window)
        if min(positions) > 0 and most_patches / 30 < size < most_patches:
            break
    first, is_dot = int(rng.integers(0, rank + 1)), rng.random() < 0.5
    through = [axis for axis in range(rank) if axis not in axes]
    channels = tuple(axis for axis in through if rng.random() < 0.6) if is_dot else None
    for axis in range(rank):
        chance = rng.random()
        if chance < (0.15 if is_dot else 0.35) and (axis in through or not is_dot):
            positions[axis] = 1
        elif chance > 0.85 and axis in through:
            shape[axis] = 1
    other = positions if is_dot else [*positions[:first], *window, *positions[first:]]
    options = {"strides": strides, "padding": padding, "dilation": dilation, "window_axis": first}
    options["mode"] = tuple(rng.choice([*MODES, "constant"], spatial).tolist())
    return Case(tuple(shape), tuple(other), window, axes, channels, options)
