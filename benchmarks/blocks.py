"""Whole blocks of a model, with only our operation swapped. Here fusion counts."""

import functools
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import jax
import jax.numpy as jnp
from jax import lax
from jax.nn import relu, silu

from benchmarks import products
from benchmarks.arrays import random_array, relative_error, rounding_tolerance, widened
from benchmarks.cases import BF16, F32, even_pad, even_windows
from benchmarks.contest import ROUTES, Row, Settings, hold_contest, jax_forms, reference_form
from benchmarks.operations import (
    Case,
    Fold,
    Form,
    Interpolate,
    Operation,
    Sizes,
    Unshuffle,
    Upsample,
)
from benchmarks.timing import JAXPAD, PLAIN, Contender

HEAT_STEPS = 20
GPU_SCALE = 16


@dataclass(frozen=True)
class Block:
    title: str
    case: Case
    body: Callable[..., jax.Array]  # (case, form, x, *parameters)
    parameter_shapes: tuple[Sizes, ...]
    convolves: bool

    @property
    def name(self) -> str:
        return f"{self.title}: {self.case.name}"

    @property
    def shapes(self) -> tuple[Sizes, ...]:
        return self.case.input_shape, *self.parameter_shapes

    def program(self, form: Form, direction: str) -> Callable[[list[jax.Array]], list[jax.Array]]:
        def forward(operands: list[jax.Array]) -> list[jax.Array]:
            return [self.body(self.case, form, *operands)]

        # The whole gradient of a loss, with as much of the forward pass as it needs.
        gradient = jax.grad(lambda operands: jnp.square(widened(forward(operands)[0])).sum())
        return forward if direction == "forward" else gradient


def _convolve(case: Case, x: jax.Array, kernel: jax.Array, padding: str) -> jax.Array:
    numbers = (case.layout, f"{case.spatial_letters}IO", case.layout)
    kernel = kernel * (kernel.size / kernel.shape[-1]) ** -0.5
    return lax.conv_general_dilated(x, kernel, (1,) * case.rank, padding, None, None, numbers)


def _stack(case: Case, pad: Form, x: jax.Array, *kernels: jax.Array) -> jax.Array:
    for kernel in kernels:
        x = _convolve(case, pad(silu(x)), kernel, "VALID")
    return x


def _residual(case: Case, pad: Form, x: jax.Array, *kernels: jax.Array) -> jax.Array:
    return x + _stack(case, pad, x, *kernels)


def _resample_and_convolve(case: Case, form: Form, x: jax.Array, kernel: jax.Array) -> jax.Array:
    return _convolve(case, form(silu(x)), kernel, "SAME")


def _add_skip(case: Case, form: Form, x: jax.Array, skip: jax.Array) -> jax.Array:
    return relu(form(silu(x)) + skip)


def _heat(case: Case, pad: Form, x: jax.Array) -> jax.Array:
    def step(u: jax.Array, _: None) -> tuple[jax.Array, None]:
        padded, (height, width) = pad(u), case.sizes
        neighbours = sum(
            padded[case.with_sizes((slice(i, i + height), slice(j, j + width)), slice(None))]
            for i, j in ((0, 1), (2, 1), (1, 0), (1, 2))
        )
        return jnp.tanh(u + 0.125 * (neighbours - 4 * u)), None

    return lax.scan(step, x, length=HEAT_STEPS)[0]


def _involution(case: Case, unfold: Form, x: jax.Array, weights: jax.Array) -> jax.Array:
    return (unfold(x) * weights).sum(case.window_axes)


def _involutions_without_patches(case: Case) -> dict[tuple[str, str], Callable[..., jax.Array]]:
    """Bodies by name and group: `window_sum` on each route, and the sum of shifted slices."""
    at = 1 if case.channels == "first" else len(case.shape) - 1
    shape = (*case.shape[:at], 1, *case.shape[at:])
    product = products.Product("sum", shape, case.dtype, case.channels, case.windows.window[0])

    def body(form: Callable[..., jax.Array], *arguments: jax.Array) -> jax.Array:
        *_, x, weights = arguments
        return form(x.reshape(shape), weights.reshape(product.shapes[1])).reshape(x.shape)

    forms = {(name, JAXPAD): functools.partial(product.call, r) for name, r in ROUTES.items()}
    forms["shifted slices", PLAIN] = functools.partial(product.peer, products.JAX, False)
    return {key: functools.partial(body, form) for key, form in forms.items()}


def _embedding(case: Case, unfold: Form, x: jax.Array, matrix: jax.Array) -> jax.Array:
    if case.channels == "first":
        return jnp.einsum("ncijhw,ijcd->ndhw", unfold(silu(x)), matrix)
    return jnp.einsum("nhwijc,ijcd->nhwd", unfold(silu(x)), matrix)


def _in_layout(dtype: str, layout: str, scale: int) -> Iterator[Block]:
    def case(operation: Operation, batch: int, channels: int, *sizes: int) -> Case:
        inner = (channels, *sizes) if layout == "first" else (*sizes, channels)
        return Case(operation, (batch * scale, *inner), dtype, layout)

    for sizes, channels in (((64, 64), 32), ((16, 24, 24), 16)):
        rank = len(sizes)
        kernel = (3,) * rank + (channels, channels)
        for mode in ("reflect", "edge", "wrap", "constant"):
            padded = case(even_pad(rank, mode, 1), 2, channels, *sizes)
            yield Block("residual", padded, _residual, (kernel, kernel), True)
            if mode == "reflect":
                yield Block("stack", padded, _stack, (kernel,) * 4, True)
        small = case(Upsample((2,) * rank), 2, channels, *(n // 2 for n in sizes))
        yield Block("decoder", small, _resample_and_convolve, (kernel,), True)
    smooth = case(Interpolate((64, 64)), 2, 32, 32, 32)
    yield Block("decoder", smooth, _resample_and_convolve, ((3, 3, 32, 32),), True)
    large = case(Unshuffle((2, 2)), 2, 16, 128, 128)
    yield Block("downsampler", large, _resample_and_convolve, ((3, 3, 64, 32),), True)

    for factor in (2, 8):
        level = case(Upsample((factor, factor)), 4, 64, 128 // factor, 128 // factor)
        yield Block("pyramid", level, _add_skip, (level.with_sizes((128, 128)),), False)
    level = case(Interpolate((128, 128)), 4, 64, 64, 64)
    yield Block("pyramid", level, _add_skip, (level.with_sizes((128, 128)),), False)
    for folded in (
        case(Fold(even_windows(2, 7, stride=4, pad=3)), 2, 16, 112, 112),
        case(Fold(even_windows(2, 32, stride=16), "mean", True), 4, 4, 128, 128),
        case(Fold(even_windows(1, 400, stride=160), "sum", True), 4, 2, 48080),
    ):
        yield Block("overlap-add", folded, _add_skip, (folded.shape,), False)
    yield Block("heat", case(even_pad(2, "wrap", 1), 1, 4, 256, 256), _heat, (), False)
    image = case(even_windows(2, 5, pad=2), 2, 32, 56, 56)
    shared = 1 if layout == "first" else len(image.patches_shape) - 1
    weights = tuple(1 if axis == shared else n for axis, n in enumerate(image.patches_shape))
    yield Block("involution", image, _involution, (weights,), False)
    strided = case(even_windows(2, 3, stride=2, pad=1), 4, 32, 112, 112)
    yield Block("embedding", strided, _embedding, ((3, 3, 32, 64),), False)


def all_blocks(scale: int) -> list[Block]:
    """Every block in both layouts and dtypes, with its batch multiplied by `scale`."""
    variants = itertools.product((F32, BF16), ("first", "last"))
    blocks = [block for dtype, layout in variants for block in _in_layout(dtype, layout, scale)]
    return sorted(blocks, key=lambda block: (block.convolves, block.title))


def measure(block: Block, settings: Settings) -> list[Row]:
    return [_measure_direction(block, settings, direction) for direction in settings.directions]


def _measure_direction(block: Block, settings: Settings, direction: str) -> Row:
    case = block.case
    operands = [random_array(shape, case.dtype, seed) for seed, shape in enumerate(block.shapes)]

    def compiled(form: Form, block: Block = block) -> Callable[[], list[jax.Array]]:
        return functools.partial(jax.jit(block.program(form, direction)), operands)

    expected = compiled(reference_form(case))()

    def error_of(results: list[jax.Array]) -> float:
        # In the mean square, as one rounding before a ReLU changes single elements entirely.
        pairs = zip(results, expected, strict=True)
        return sum(float(relative_error(*pair, norm=2)) for pair in pairs) / len(results)

    calls = {(name, group): compiled(form) for name, group, form in jax_forms(case, settings)}
    if block.body is _involution:
        for key, body in _involutions_without_patches(case).items():
            if settings.wants(*key):
                calls[key] = compiled(case.call, replace(block, body=body))
    contenders = [Contender(*key, call) for key, call in calls.items()]
    # An accelerator's products round float32 operands.
    rounded_to = case.dtype if jax.default_backend() == "cpu" else BF16
    tolerance = rounding_tolerance(rounded_to)
    row = Row(block.name, direction)
    return hold_contest(row, contenders, error_of, tolerance, settings.rounds)
