"""Smooth resizing."""

import dataclasses
import math
import numbers
from collections.abc import Sequence
from fractions import Fraction

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.image import ResizeMethod
from jax.typing import ArrayLike

from jaxpad._backends import routes
from jaxpad._backends.routes import Implementation, Route
from jaxpad._core import dtypes, limits
from jaxpad._core.bands import Resampling
from jaxpad._core.boundary import Mode, repetition
from jaxpad._core.errors import BadTypeError, BadValueError, public
from jaxpad._core.filters import RADII, Filter, Method
from jaxpad._core.index_map import addressable
from jaxpad._core.rules import Window
from jaxpad._ops import arguments, checks, nearest
from jaxpad._ops.arguments import Integers, Modes, Nested
from jaxpad._primitives.gather import Gather
from jaxpad._primitives.resize import Resize

_PYTORCH_CUBIC = "cubic-pytorch"
_METHODS: dict[str, Method | str] = {
    **{method.value: method for method in Method if method is not Method.TWO_TAP_AREA},
    **dict.fromkeys(["bilinear", "trilinear", "triangle"], Method.LINEAR),
    **dict.fromkeys(["bicubic", "tricubic"], Method.CUBIC),
    **dict.fromkeys(["cubic-pytorch", "bicubic-pytorch"], _PYTORCH_CUBIC),
}
_DEFAULT_COEFFICIENT = -0.5
# Far outside the values in use, the weights that are left at an edge can add up to zero.
_COEFFICIENTS = (-3, 0)


@public
def resize(
    x: ArrayLike,
    shape: Integers,
    method: str | ResizeMethod | Sequence[str | ResizeMethod] = "linear",
    *,
    axes: Integers,
    align: str = "center",
    antialias: bool = True,
    mode: Modes = "renormalize",
    scale: float | Fraction | Sequence[float | Fraction] | None = None,
    cubic_coefficient: float = _DEFAULT_COEFFICIENT,
    implementation: Implementation = None,
) -> Array:
    """Resizes `axes` with a filter. With its defaults, this is `jax.image.resize`.

    The work is done in float32 or wider, and rounds once. A NaN or an infinity reaches only the
    outputs that give it a weight.

    Args:
        x: The array. Integers give a float, as in `jnp.mean`, unless every method is `"nearest"`.
        shape: The new size of each of `axes`.
        method: `"linear"`, `"cubic"`, `"lanczos3"`, `"lanczos5"`, or another of
            `jax.image.resize`'s names. `"nearest"` is `resize_nearest`. `"area"` is the mean over
            an output's exact cell, and `"pool"` over every element that the cell touches, as in
            adaptive average pooling. One name, or one for each of `axes`.
        axes: The spatial axes.
        align: From `n` elements to `m`, output `i` samples at `(i + 1/2) * n / m - 1/2` under
            `"center"`, at `i * (n - 1) / (m - 1)` under `"corners"`, and at `i * n / m` under
            `"origin"`.
        antialias: Whether to widen a linear, cubic or Lanczos filter on an axis that shrinks.
        mode: `"renormalize"` drops the taps outside the array and rescales the rest. Any mode of
            `pad` extends the array instead. One name, or one for each of `axes`.
        scale: Stands in for `m / n` on each axis, as in `resize_nearest`.
        cubic_coefficient: The slope of the cubic filter at distance 1, from -3 to 0. OpenCV, and
            PyTorch without antialiasing, use -0.75.
        implementation: `"native"`, `"xla"`, or None to let jaxpad choose.

    Examples:
        >>> print(jaxpad.resize(jnp.array([0.0, 4.0]), 4, axes=0))
        [0. 1. 3. 4.]
        >>> print(jaxpad.resize(jnp.array([0.0, 4.0]), 5, axes=0, align="corners"))
        [0. 1. 2. 3. 4.]
    """
    x = arguments.array("x", x)
    return resample(
        x,
        arguments.integers("shape", shape),
        arguments.integers("axes", axes),
        _methods(method),
        arguments.choice("align", align, ("center", "corners", "origin")),
        _flag("antialias", antialias),
        _modes(mode),
        None if scale is None else nearest.fractions(arguments.scales("scale", scale)),
        _coefficient(cubic_coefficient),
        routes.requested(implementation, x),
    )


def _methods(method: object) -> Nested[Method | str]:
    if isinstance(method, ResizeMethod):
        method = method.name.replace("_", "-")
    if isinstance(method, str) and method.lower() in _METHODS:
        return _METHODS[method.lower()]
    if isinstance(method, np.ndarray):
        return _methods(method.tolist())
    if isinstance(method, (tuple, list)):
        return tuple(map(_methods, method))
    kind = BadValueError if isinstance(method, str) else BadTypeError
    raise kind(f"method must be one of {', '.join(map(repr, _METHODS))}, got {method!r}")


def _modes(mode: object) -> Nested[Mode | None]:
    if isinstance(mode, np.ndarray):
        return _modes(mode.tolist())
    if isinstance(mode, (tuple, list)):
        return tuple(map(_modes, mode))
    if isinstance(mode, str) and mode.lower() == "renormalize":
        return None
    try:
        return arguments.modes(mode)
    except (BadValueError, BadTypeError) as error:
        names = ", ".join(repr(mode.value) for mode in Mode)
        raise type(error)(f"mode must be one of 'renormalize', {names}, got {mode!r}") from None


def _flag(name: str, value: object) -> bool:
    if isinstance(value, (int, np.integer, np.bool_)) and value in (0, 1):
        return bool(value)
    raise BadTypeError(f"{name} must be a static True or False, got {value!r}")


def _coefficient(value: object) -> float:
    if isinstance(value, (np.ndarray, Array)):
        value = arguments.on_host("cubic_coefficient", value).tolist()
    if not isinstance(value, numbers.Real):
        raise BadTypeError(f"cubic_coefficient must be a number, got {value!r}")
    least, greatest = _COEFFICIENTS
    if not least <= float(value) <= greatest:
        raise BadValueError(f"cubic_coefficient must be from {least} to {greatest}, got {value}")
    return float(value)


@jax.jit(static_argnums=range(1, 10), inline=True)
def resample(
    x: Array,
    shape: Nested[int],
    axes: Nested[int],
    method: Nested[Method | str],
    align: str,
    antialias: bool,
    mode: Nested[Mode | None],
    scale: Nested[Fraction | None],
    coefficient: float,
    route: Route,
) -> Array:
    """`resize`, with hashable arguments. A mode of None renormalises."""
    spatial = checks.axes(axes, x.ndim)
    sizes = checks.at_least("shape", shape, spatial, 0)
    methods: tuple[Method | str, ...] = checks.per_axis("method", method, spatial)
    modes: tuple[Mode | None, ...] = checks.per_axis("mode", mode, spatial)
    scales: tuple[Fraction | None, ...] = checks.per_axis("scale", scale, spatial)
    _check_options(methods, align, scales, coefficient)

    rules = {}
    for axis, outputs, name, ends, ratio in zip(
        spatial, sizes, methods, modes, scales, strict=True
    ):
        size, slope = checks.size(x.shape, axis), coefficient
        if size == 0 and outputs and ends is not Mode.CONSTANT:
            raise BadValueError(f"axis {axis} is empty, so only a constant fill can extend it")
        if not isinstance(name, Method):  # as `jax.image.resize` has PyTorch's cubic filter
            name = Method.CUBIC
            if not antialias:
                ends, slope = ends or Mode.EDGE, -0.75
        step = _step(size, outputs, align, ratio)
        if size != outputs or step != 1:
            offset = step.numerator - step.denominator if align == "center" else 0
            if name is Method.NEAREST and align == "origin":
                offset = -step.denominator  # rounds down
            kernel = Filter(name, 2 * step.denominator, 2 * step.numerator, antialias, slope)
            rules[axis] = Resampling(size, outputs, offset, kernel, ends)

    if set(methods) == {Method.NEAREST}:
        return _pick_nearest(x, rules, align, route)
    if dtypes.is_key(x.dtype):
        raise BadTypeError('PRNG keys cannot be averaged; pass method="nearest"')
    dtype = dtypes.inexact(x.dtype)
    result = addressable(
        rules[axis].outputs if axis in rules else n for axis, n in enumerate(x.shape)
    )
    if any(0 in (rule.size, rule.outputs) for rule in rules.values()):
        return jnp.zeros_like(x, dtype, result)
    return _apply(x, rules, route).astype(dtype) if rules else x.astype(dtype)


def _check_options(
    methods: Sequence[Method | str], align: str, scales: Sequence[object], coefficient: float
) -> None:
    for method in methods:
        if isinstance(method, Method) and method not in RADII:
            aligns = ("center", "origin") if method is Method.NEAREST else ("center",)
            if align not in aligns:
                listed = " or ".join(map(repr, aligns))
                raise BadValueError(f"method {method.value!r} takes align={listed}, got {align!r}")
    if align == "corners" and any(scales):
        raise BadValueError('align="corners" fixes the scale by the sizes; leave scale out')
    if coefficient != _DEFAULT_COEFFICIENT and (
        Method.CUBIC not in methods or _PYTORCH_CUBIC in methods
    ):
        raise BadValueError(f'cubic_coefficient={coefficient} applies only to method "cubic"')


def _step(size: int, outputs: int, align: str, scale: Fraction | None) -> Fraction:
    """How far apart the outputs lie."""
    if not (size and outputs) or (align == "corners" and outputs == 1):
        return Fraction(1)
    if align == "corners":
        return Fraction(size - 1, outputs - 1)
    return 1 / scale if scale else Fraction(size, outputs)


def _pick_nearest(x: Array, rules: dict[int, Resampling], align: str, route: Route) -> Array:
    picks = {}
    for axis, rule in rules.items():
        if (
            rule.outputs
            and rule.mode not in (None, Mode.EDGE)
            and rule.coordinates.stop > rule.size
        ):
            raise BadValueError(
                f'method "nearest" reads past the end of axis {axis}, where it takes the last '
                f"element and not mode {rule.mode!r}; pad the axis first"
            )
        scale = Fraction(rule.filter.unit, rule.filter.step)
        picks[axis] = nearest.exact_rule(rule.size, rule.outputs, align == "center", scale)
    return Gather(checks.index_map(x, x.ndim, picks), route=route)(x)


def _apply(x: Array, rules: dict[int, Resampling], route: Route) -> Array:
    """A scale that is far from the ratio of the sizes would widen a band. Padding avoids that."""
    before, after = {}, {}
    for axis, rule in rules.items():
        step, unit, size = rule.filter.step, rule.filter.unit, rule.size
        if limits.is_resampling_out_of_reach(rule):
            raise BadValueError(
                f"the numbers are too large for the data: axis {axis} goes from {size} to "
                f"{rule.outputs} in steps of {Fraction(step, unit)}"
            )
        excess, slack = rule.outputs * step - size * unit, 2 * max(step, unit)
        if rule.outputs == 1 or not (abs(excess) if rule.mode is Mode.WRAP else excess) > slack:
            continue
        if rule.mode and repetition(rule.mode, size):
            read = rule.coordinates
            before[axis] = Window(size, len(read), lo=-read.start, mode=rule.mode)
            offset = rule.offset - read.start * unit
            rules[axis] = Resampling(len(read), rule.outputs, offset, rule.filter, Mode.CONSTANT)
        else:
            # From the first output that reads nothing inside the axis, all are equal.
            reach = size * unit - rule.offset - rule.filter.support[0]
            if (distinct := max(math.ceil(Fraction(reach, step)), 0) + 1) < rule.outputs:
                after[axis] = Window(distinct, rule.outputs, mode=Mode.EDGE)
                rules[axis] = dataclasses.replace(rule, outputs=distinct)
    resize = Resize(tuple(map(rules.get, range(x.ndim))), route=route)
    if not (before or after):
        return resize(x)
    x = x.astype(dtypes.accumulator(dtypes.inexact(x.dtype)))  # so that the gradient rounds once
    x = resize(Gather(checks.index_map(x, x.ndim, before), route=route)(x))
    return Gather(checks.index_map(x, x.ndim, after), route=route)(x)
