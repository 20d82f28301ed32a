"""Window products against stacked patches and shifted slices, in JAX and in PyTorch."""

import dataclasses
import functools
import math
import operator
import random
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import jaxpad
from benchmarks import functional, single_operations
from benchmarks.arrays import random_array, relative_error, rounding_tolerance, widened
from benchmarks.cases import BF16, F32
from benchmarks.contest import ROUTES, Row, Settings, hold_contest
from benchmarks.operations import Sizes
from benchmarks.timing import JAXPAD, PLAIN, PYTORCH, Contender


@dataclasses.dataclass(frozen=True)
class Library:
    """What the peers need of JAX or PyTorch."""

    pad: Callable[..., Any]
    cut: Callable[[Any, Sequence[slice]], Any]
    stack: Callable[..., Any]
    unstack: Callable[..., Sequence[Any]]


@dataclasses.dataclass(frozen=True)
class Product:
    """`shape` is batch, groups, channels and space, or batch, space, groups and channels.

    A group's channels share their weights. The window's dimensions go before the positions with
    channels first, and before the groups with channels last.
    """

    kind: str
    shape: Sizes
    dtype: str
    channels: str
    size: int
    mode: str = "constant"
    dilation: int = 1
    stride: int = 1

    @property
    def name(self) -> str:
        steps = f" d{self.dilation}" * (self.dilation > 1) + f" s{self.stride}" * (self.stride > 1)
        shape = "x".join(map(str, self.shape))
        return f"{self.kind} {shape} {self.dtype} {self.channels} k{self.size}{steps} {self.mode}"

    @property
    def axes(self) -> range:
        rank = len(self.shape)
        return range(3, rank) if self.channels == "first" else range(1, rank - 2)

    @property
    def channel_axis(self) -> int:
        return 2 if self.channels == "first" else len(self.shape) - 1

    @property
    def window_axis(self) -> int:
        return self.axes.start if self.channels == "first" else self.axes.stop

    @property
    def shapes(self) -> list[Sizes]:
        """Of the two operands and the result."""
        values = [-(-n // self.stride) if a in self.axes else n for a, n in enumerate(self.shape)]
        weights = [1 if axis == self.channel_axis else n for axis, n in enumerate(values)]
        weights[self.window_axis : self.window_axis] = [self.size] * len(self.axes)
        if self.kind == "sum":
            return [self.shape, tuple(weights), tuple(values)]
        del weights[self.channel_axis if self.channels == "first" else -1]
        return [self.shape, tuple(values), tuple(weights)]

    def scaled(self, factor: int) -> "Product":
        return dataclasses.replace(self, shape=(self.shape[0] * factor, *self.shape[1:]))

    def call(self, route: Any, x: jax.Array, other: jax.Array) -> jax.Array:
        options: dict[str, Any] = {"axes": self.axes, "padding": "SAME", "mode": self.mode}
        options |= {"strides": self.stride, "dilation": self.dilation, "implementation": route}
        options["window_axis"] = self.window_axis
        if self.kind == "sum":
            return jaxpad.window_sum(x, other, **options)
        return jaxpad.window_dot(x, other, self.size, channel_axis=self.channel_axis, **options)

    def peer(self, library: Library, stacks: bool, x: Any, other: Any) -> Any:
        at, span = self.window_axis, (self.size - 1) * self.dilation + 1
        lengths = [(self.shape[axis] - 1) // self.stride * self.stride + 1 for axis in self.axes]
        widths = jax.lax.padtype_to_pads(
            [self.shape[a] for a in self.axes],
            *([n] * len(lengths) for n in (span, self.stride)),
            "SAME",
        )
        x, slices = library.pad(self, x, widths), []
        for taps in np.ndindex((self.size,) * len(self.axes)):
            cuts = [slice(0, n, 1) for n in x.shape]
            for axis, tap, length in zip(self.axes, taps, lengths, strict=True):
                cuts[axis] = slice(tap * self.dilation, tap * self.dilation + length, self.stride)
            slices.append(library.cut(x, cuts))
        if self.kind == "sum":
            weights = other.reshape(*other.shape[:at], -1, *other.shape[at + len(self.axes) :])
            if stacks:
                return (library.stack(slices, at) * weights).sum(at)
            products = map(operator.mul, slices, library.unstack(weights, at))
            return functools.reduce(operator.add, products)
        is_first = self.channels == "first"
        if stacks:
            dots = (library.stack(slices, at) * library.stack([other], at)).sum(
                2 if is_first else -1
            )
        else:
            dots = library.stack(
                [(s * other).sum(self.channel_axis) for s in slices], at - is_first
            )
        return dots.reshape(self.shapes[2])


GPU_SCALE = 8
CASES = (
    Product("sum", (8, 4, 16, 56, 56), F32, "first", 7),
    Product("sum", (8, 56, 56, 4, 32), BF16, "last", 7),
    Product("sum", (2, 1, 256, 100, 152), F32, "first", 5),
    Product("sum", (1, 1, 3, 256, 256), F32, "first", 21, "reflect"),
    Product("sum", (8, 1, 1, 352, 1216), F32, "first", 3, "edge"),
    Product("sum", (1, 1, 4, 96, 96, 96), F32, "first", 3, "wrap"),
    Product("dot", (4, 1, 64, 96, 128), F32, "first", 9),
    Product("dot", (4, 96, 128, 1, 64), F32, "last", 9),
    Product("dot", (8, 56, 56, 4, 32), BF16, "last", 7),
    Product("dot", (8, 1, 128, 64, 64), BF16, "first", 5, dilation=2),
)


def generate(seed: int, count: int, megabytes: float) -> list[Product]:
    """Cases whose patches, which the peers write, take about twice `megabytes`."""
    rng = random.Random(seed)
    cases: list[Product] = []
    while len(cases) < count:
        rank, layout = rng.choice((1, 2, 2, 2, 2, 3)), rng.choice(("first", "last"))
        sizes = [
            rng.randint(*{1: (500, 20_000), 2: (14, 200), 3: (10, 50)}[rank]) for _ in range(rank)
        ]
        inner = [rng.choice((1, 1, 2, 4, 8)), rng.choice((1, 3, 8, 16, 24, 32, 64, 128))]
        case = Product(
            ("sum", "dot")[len(cases) % 2],
            (1, *inner, *sizes) if layout == "first" else (1, *sizes, *inner),
            rng.choice((F32, F32, BF16, "float16")),
            layout,
            rng.choice({1: (3, 7, 15, 31), 2: (3, 3, 5, 7, 9), 3: (3,)}[rank]),
            rng.choice(("constant", "constant", "reflect", "edge", "wrap")),
            rng.choice((1, 1, 1, 2)),
            rng.choice((1, 1, 1, 1, 2)),
        )
        patches = math.prod(case.shape) * (case.size / case.stride) ** rank
        if batch := round(2e6 * megabytes / (patches * 4)):
            cases.append(case.scaled(batch))
    return cases


def _jax_pad(case: Product, x: jax.Array, widths: Sequence[tuple[int, int]]) -> jax.Array:
    by_axis = dict(zip(case.axes, widths, strict=True))
    return jnp.pad(x, [by_axis.get(axis, (0, 0)) for axis in range(x.ndim)], case.mode)


def _torch_pad(case: Product, x: Any, widths: Sequence[tuple[int, int]]) -> Any:
    import torch

    flat = functional.last_axis_first(tuple(widths))
    if case.mode == "constant":
        return torch.nn.functional.pad(x, [0] * 2 * (x.ndim - case.axes.stop) + list(flat))
    # The other modes take a batch, channels and space.
    pair = (1, 2) if case.channels == "first" else (-2, -1)
    planes = x.movedim(pair, (1, 2))
    padded = torch.nn.functional.pad(planes.flatten(1, 2), flat, functional.MODES[case.mode])
    return padded.unflatten(1, planes.shape[1:3]).movedim((1, 2), pair).contiguous()


JAX = Library(
    _jax_pad,
    # Indexing with a stride would become a gather.
    lambda x, cuts: jax.lax.slice(x, *zip(*((c.start, c.stop, c.step) for c in cuts), strict=True)),
    jnp.stack,
    lambda x, axis: jnp.unstack(x, axis=axis),
)
_PEERS = {"slices": False, "patches": True}


def programs(case: Product, direction: str) -> dict[tuple[str, str], Any]:
    """By name and group. Backward is both gradients, with no forward pass."""
    forms = {(name, JAXPAD): functools.partial(case.call, route) for name, route in ROUTES.items()}
    forms |= {(n, PLAIN): functools.partial(case.peer, JAX, stacks) for n, stacks in _PEERS.items()}

    def directed(form: Callable[..., jax.Array], x: Any, other: Any, g: Any) -> Any:
        return [form(x, other)] if direction == "forward" else jax.vjp(form, x, other)[1](g)

    return {key: jax.jit(functools.partial(directed, form)) for key, form in forms.items()}


def _pytorch(case: Product, arrays: list[jax.Array], direction: str) -> Iterator[Contender]:
    import torch

    from benchmarks import pytorch

    library = Library(_torch_pad, lambda x, cuts: x[tuple(cuts)], torch.stack, torch.unbind)
    *operands, g = map(pytorch.from_jax, arrays)
    operands = [x.requires_grad_(direction == "backward") for x in operands]
    for name, stacks in _PEERS.items():
        forward = functools.partial(case.peer, library, stacks, *operands)

        def call(forward: Any = forward, once: Any = functools.cache(forward)) -> Any:  # noqa: B008
            if direction == "forward":
                return [forward().contiguous()]
            return [
                x.contiguous() for x in torch.autograd.grad(once(), operands, g, retain_graph=True)
            ]

        yield Contender(
            f"torch {name}", PYTORCH, call, pytorch.wait, lambda xs: list(map(pytorch.to_jax, xs))
        )


def measure(case: Product, settings: Settings) -> list[Row]:
    arrays = [random_array(shape, case.dtype, seed) for seed, shape in enumerate(case.shapes)]
    total_bytes = sum(x.nbytes for x in arrays)
    beside, rows = single_operations.floor(total_bytes), []
    single_operations.warm_the_heap(total_bytes)
    for direction in settings.directions:
        found = programs(case, direction)
        expected = found["slices", PLAIN](*map(widened, arrays))

        def error_of(results: Sequence[jax.Array], expected: Any = expected) -> float:
            return sum(
                float(relative_error(*pair, norm=2)) for pair in zip(results, expected, strict=True)
            )

        contenders = [beside] + [
            Contender(*key, functools.partial(program, *arrays))
            for key, program in found.items()
            if settings.wants(*key)
        ]
        if settings.wants(PYTORCH, PYTORCH) and single_operations.why_no_pytorch() is None:
            contenders += _pytorch(case, arrays, direction)
        row = Row(case.name, direction)
        rows.append(
            hold_contest(row, contenders, error_of, rounding_tolerance(case.dtype), settings.rounds)
        )
    return rows
