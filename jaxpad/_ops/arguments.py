"""Makes the public functions' arguments hashable, whatever their spelling.

This runs on every call. The rest of a function is jitted with them as static arguments, so that
checks.py sees them once for each shape.
"""

import math
import numbers
import operator
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import SupportsIndex, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxpad._core import dtypes
from jaxpad._core.boundary import Mode
from jaxpad._core.errors import BadTypeError, BadValueError

Integers = SupportsIndex | Sequence[SupportsIndex] | np.ndarray
Widths = Integers | Sequence[Integers]
Modes = str | Sequence[str]
type Nested[T] = T | tuple[Nested[T], ...]

# As in NumPy.
_MAX_AXES = 64

_MODES = {mode.value: mode for mode in Mode} | {
    "zeros": Mode.CONSTANT,
    "replicate": Mode.EDGE,
    "circular": Mode.WRAP,
}
_JNP_MODES = ("linear_ramp", "maximum", "mean", "median", "minimum", "empty")


def array(name: str, x: ArrayLike) -> Array:
    if isinstance(x, Array):
        return x
    if isinstance(x, (np.ndarray, np.generic, int, float, complex)) or hasattr(x, "__jax_array__"):
        return jnp.asarray(x)
    raise BadTypeError(
        f"{name} must be an array, got {type(x).__name__}; convert it with jnp.asarray"
    )


def integers(name: str, value: object) -> Nested[int]:
    """An int, or nested tuples of ints."""
    if type(value) is int:
        return value
    if (type(value) is tuple or type(value) is list) and _is_clean(value):
        return tuple(value)
    if isinstance(value, (tuple, list, range)):
        return tuple([item if type(item) is int else integers(name, item) for item in value])
    if isinstance(value, (np.ndarray, Array)):
        return integers(name, on_host(name, value).tolist())
    if name == "pad_width" and jax.export.is_symbolic_dim(cast(int, value)):
        return cast(int, value)
    if isinstance(value, SupportsIndex) and not isinstance(value, (bool, np.bool_)):
        return operator.index(value)
    mend = _mend_for_integer(name, value)
    raise BadTypeError(f"{name} must hold integers, got {value!r}; {mend}")


def scales(name: str, value: object) -> Nested[float | Fraction]:
    """A positive number, or nested tuples of them. A float keeps its precision."""
    if type(value) not in (int, float):
        if isinstance(value, (tuple, list)):
            return tuple([scales(name, item) for item in value])
        if isinstance(value, (np.ndarray, Array)):
            value = on_host(name, value)
            return scales(name, list(value) if value.ndim else value[()])
        is_float = isinstance(value, np.generic) and dtypes.is_float(value.dtype)
        if isinstance(value, bool) or not (is_float or isinstance(value, numbers.Real)):
            raise BadTypeError(f"{name} must hold numbers, got {value!r}")
    number = cast(float, value)
    if not 0 < number < math.inf:
        raise BadValueError(f"{name} must be positive and finite, got {number}")
    return number


def on_host(name: str, array: np.ndarray | Array) -> np.ndarray:
    few(name, array)
    if isinstance(array, jax.core.Tracer):
        raise BadTypeError(
            f"{name} must be static, got a traced value; pass Python numbers, and list the "
            "argument in jax.jit's static_argnames"
        )
    return jax.device_get(array)


def few(name: str, array: np.ndarray | Array) -> None:
    """Refuses data in place of an argument, before it is taken apart element by element."""
    shape = array.shape
    if len(shape) > 2 or (shape and (shape[0] > _MAX_AXES or math.prod(shape[1:]) > 2)):
        raise BadValueError(
            f"{name} must be a number, or a number or a pair for each axis, got an array of "
            f"shape {shape}; the data goes in the first argument"
        )


def modes(mode: object) -> Nested[Mode]:
    if isinstance(mode, str) and mode.lower() in _MODES:
        return _MODES[mode.lower()]
    if isinstance(mode, np.ndarray):
        return modes(mode.tolist())
    if isinstance(mode, (tuple, list)):
        return tuple(map(modes, mode))
    if computed_mode(mode):
        raise BadValueError(
            f"mode {mode!r} computes new values; only pad takes it, as its one mode"
        )
    kind = BadValueError if isinstance(mode, str) else BadTypeError
    raise kind(f"mode must be one of {', '.join(map(repr, _MODES))}, got {mode!r}")


def computed_mode(mode: object) -> str | Callable[..., Array] | None:
    """The mode, if it is one that makes new values."""
    if isinstance(mode, str):
        return mode.lower() if mode.lower() in _JNP_MODES else None
    return mode if callable(mode) else None


def nested(value: object) -> Nested[object]:
    """Tuples in place of lists and of an array's axes."""
    if isinstance(value, (tuple, list)) or getattr(value, "ndim", 0) > 0:
        return tuple(map(nested, cast(Sequence[object], value)))
    return value


def choice(name: str, value: object, choices: tuple[str, ...], mend: str = "") -> str:
    for choice in choices:
        if isinstance(value, str) and value.lower() == choice.lower():
            return choice
    listed = ", ".join(map(repr, choices))
    raise BadValueError(f"{name} must be one of {listed}, got {value!r}{mend and '; '}{mend}")


def _is_clean(values: Sequence[object]) -> bool:
    """True for ints and pairs of ints. Most calls pass those, and an eager one feels a copy."""
    for item in values:
        if type(item) is int:
            continue
        if type(item) is not tuple or len(item) != 2 or not type(item[0]) is type(item[1]) is int:
            return False
    return True


def _mend_for_integer(name: str, value: object) -> str:
    if isinstance(value, (float, np.floating)):
        if float(value).is_integer():
            return f"write {int(value)}, and divide with // in place of /"
        return "use jaxpad.resize_nearest for a fraction" if name == "factor" else "round it"
    if isinstance(value, str) and value.lower() in _MODES:
        return f"write mode={value!r}"
    if isinstance(value, dict):
        return "list the values in order, and name their axes in axes="
    if name.endswith("_axis"):
        return "pass one axis"
    if name == "axes":
        return "name the spatial axes, such as (2, 3) for NCHW or (1, 2) for NHWC"
    return "pass an int, or a tuple of them"
