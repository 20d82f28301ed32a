"""What the two frameworks' `interpolate` and adaptive pooling have in common."""

from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import NamedTuple, cast

import jax
import jax.numpy as jnp
from jax import Array

from jaxpad._backends import routes
from jaxpad._core.boundary import Mode
from jaxpad._core.errors import BadValueError
from jaxpad._core.filters import Method
from jaxpad._core.rules import Shape
from jaxpad._ops import arguments, checks, nearest, resize
from jaxpad.compat import _shared

type Scales = Sequence[float | Fraction | None]

# Both frameworks take a step of zero for some axes of one element. This scale all but gives that.
NO_STEP = Fraction(2**30)


class Interpolation(NamedTuple):
    """One mode of `interpolate`."""

    method: Method
    spatial_axes: int | None = None  # how many it takes, or None for any number
    antialiases: bool = False


MODES = {
    "nearest": Interpolation(Method.NEAREST),
    "linear": Interpolation(Method.LINEAR, 1),
    "bilinear": Interpolation(Method.LINEAR, 2, antialiases=True),
    "trilinear": Interpolation(Method.LINEAR, 3),
    "bicubic": Interpolation(Method.CUBIC, 2, antialiases=True),
    "area": Interpolation(Method.POOL),
}


def method(modes: Mapping[str, Interpolation], mode: str, axes: Shape, antialias: bool) -> Method:
    if mode not in modes:
        raise BadValueError(f"mode must be one of {tuple(modes)}, got {mode!r}")
    found = modes[mode]
    if found.spatial_axes not in (None, len(axes)):
        raise BadValueError(
            f"mode {mode!r} takes {found.spatial_axes} spatial axes, and the input has {len(axes)}"
        )
    if antialias and not found.antialiases:
        raise BadValueError(f"antialias does not apply to mode {mode!r}")
    return found.method


def target(
    sizes: Sequence[int], size: object, scale_factor: object, recompute: bool | None
) -> tuple[tuple[int, ...], tuple[float, ...] | None]:
    """The spatial shape after `interpolate`, and the scales from which its indices come."""
    if (size is None) == (scale_factor is None):
        raise BadValueError(
            f"give exactly one of size and scale_factor, got {size} and {scale_factor}"
        )
    scales = None
    if size is None:
        given = arguments.scales("scale_factor", scale_factor)
        if not isinstance(given, tuple):
            scales = (float(given),) * len(sizes)
        elif len(given) == len(sizes) and tuple not in map(type, given):
            scales = tuple(map(float, cast(Sequence[float], given)))
        else:
            raise BadValueError(
                f"scale_factor must be a number or a list of {len(sizes)}, got {scale_factor}"
            )
        # Both frameworks round the product as a double, so 90 * 0.7 is 62.
        shape = tuple([int(n * scale) for n, scale in zip(sizes, scales, strict=True)])
    elif recompute:
        raise BadValueError(f"recompute_scale_factor needs scale_factor, got size={size}")
    else:
        shape = _shared.integers("size", size, len(sizes))
    if min(shape) < 1:
        raise BadValueError(f"the output's sizes must be positive, got {shape} from {sizes}")
    return shape, None if recompute else scales


def pick(
    x: Array, shape: Shape, axes: Shape, centred: bool, scales: tuple[float, ...] | None
) -> Array:
    return nearest.resize_in_float32(x, shape, axes, centred, scales, routes.requested(None, x))


def smooth(
    x: Array,
    shape: Shape,
    axes: Shape,
    method: Method,
    scales: Scales | None = None,
    align: str = "center",
    antialias: bool = False,
) -> Array:
    """Without antialiasing, both frameworks repeat the edge and have OpenCV's cubic filter."""
    x = arguments.array("the input", x)
    if align == "corners":
        scales = None
        if antialias:  # they keep the step of "corners", but sample at the centres
            pairs = zip((checks.size(x.shape, axis) for axis in axes), shape, strict=True)
            align, scales = (
                "center",
                [Fraction(m - 1, n - 1) if min(n, m) > 1 else NO_STEP for n, m in pairs],
            )
    exact = tuple(nearest.fractions(scale) if scale else None for scale in scales or [None])
    mode = None if antialias else Mode.EDGE
    coefficient = -0.75 if method is Method.CUBIC and not antialias else -0.5
    route = routes.requested(None, x)
    return resize.resample(
        x, shape, axes, method, align, antialias, mode, exact, coefficient, route
    )


@jax.jit(inline=True)
def to_uint8(x: Array, bias: float = 0.5) -> Array:
    """Rounds down after adding `bias`, and saturates."""
    return jnp.clip(x + bias, 0, 255).astype(jnp.uint8)


def adaptive_average(x: Array, size: object, axes: Shape) -> Array:
    """A size of None keeps its axis."""
    if isinstance(size, (tuple, list)) and len(size) == len(axes):
        size = [x.shape[axis] if m is None else m for axis, m in zip(axes, size, strict=True)]
    return smooth(x, _shared.integers("output_size", size, len(axes)), axes, Method.POOL)
