"""Normalises the public functions' arguments, and words the errors.

Each public function has two stages. The first runs on every call and only makes its arguments
hashable. The second is jitted, so it checks them against the array's shape once per shape.
"""

import dataclasses
import math
import numbers
import operator
from collections.abc import Sequence
from typing import Any, SupportsIndex

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxpad import _dtypes, _limits, _routes
from jaxpad._boundary import Mode
from jaxpad._index_map import IndexMap, Shape, TooLargeError

Integers = SupportsIndex | Sequence[SupportsIndex] | np.ndarray
Widths = Integers | Sequence[Integers]
Modes = str | Sequence[str]
Pair = tuple[Any, Any]

# As in NumPy.
_MAX_AXES = 64

_MODES = {mode.name.lower(): mode for mode in Mode} | {
    "zeros": Mode.CONSTANT,
    "replicate": Mode.EDGE,
    "circular": Mode.WRAP,
}
_JNP_MODES = ("linear_ramp", "maximum", "mean", "median", "minimum", "empty")


@dataclasses.dataclass(frozen=True, eq=False)
class Checker:
    """Checks the arguments of one public function, whose name starts each message."""

    function: str

    def error(self, message: str, kind: type[Exception] = ValueError) -> Exception:
        return kind(f"jaxpad.{self.function}: {message}")

    # First stage

    def array(self, name: str, x: ArrayLike) -> Array:
        if isinstance(x, Array):
            return x
        if isinstance(x, (np.ndarray, np.generic, int, float, complex)) or hasattr(
            x, "__jax_array__"
        ):
            return jnp.asarray(x)
        raise self.error(
            f"{name} must be an array, got {type(x).__name__}; convert it with jnp.asarray",
            TypeError,
        )

    def preference(self, implementation: _routes.Implementation, x: Array) -> _routes.Preference:
        return _routes.preference(self.function, implementation, x)

    def integers(self, name: str, value: Any) -> Any:
        """An int, or nested tuples of ints."""
        if type(value) is int:
            return value
        if (type(value) is tuple or type(value) is list) and _is_clean(value):
            return tuple(value)
        if isinstance(value, (tuple, list, range)):
            return tuple(
                [item if type(item) is int else self.integers(name, item) for item in value]
            )
        if isinstance(value, (np.ndarray, Array)):
            return self.integers(name, self._on_host(name, value).tolist())
        if isinstance(value, SupportsIndex) and not isinstance(value, (bool, np.bool_)):
            return operator.index(value)
        mend = _mend_for_integer(name, value)
        raise self.error(f"{name} must hold integers, got {value!r}; {mend}", TypeError)

    def scales(self, name: str, value: Any) -> Any:
        """A positive number, or nested tuples of them. A float keeps its precision."""
        if type(value) not in (int, float):
            if isinstance(value, (tuple, list)):
                return tuple([self.scales(name, item) for item in value])
            if isinstance(value, (np.ndarray, Array)):
                value = self._on_host(name, value)
                return self.scales(name, list(value) if value.ndim else value[()])
            is_float = isinstance(value, np.generic) and _dtypes.is_float(value.dtype)
            if isinstance(value, bool) or not (is_float or isinstance(value, numbers.Real)):
                raise self.error(f"{name} must hold numbers, got {value!r}", TypeError)
        if not 0 < value < math.inf:
            raise self.error(f"{name} must be positive and finite, got {value}")
        return value

    def _on_host(self, name: str, array: np.ndarray | Array) -> np.ndarray:
        self.few(name, array)
        if isinstance(array, jax.core.Tracer):
            raise self.error(
                f"{name} must be static, got a traced value; pass Python numbers, and list the "
                "argument in jax.jit's static_argnames",
                TypeError,
            )
        return jax.device_get(array)

    def few(self, name: str, array: Any) -> None:
        """Refuses data in place of an argument, before it is taken apart element by element."""
        shape = array.shape
        if len(shape) > 2 or (shape and (shape[0] > _MAX_AXES or math.prod(shape[1:]) > 2)):
            raise self.error(
                f"{name} must be a number, or a number or a pair for each axis, got an array of "
                f"shape {shape}; the data goes in the first argument"
            )

    def modes(self, mode: Any) -> Mode | tuple[Any, ...]:
        if isinstance(mode, str) and mode.lower() in _MODES:
            return _MODES[mode.lower()]
        if isinstance(mode, np.ndarray):
            return self.modes(mode.tolist())
        if isinstance(mode, (tuple, list)):
            return tuple(map(self.modes, mode))
        if callable(mode) or (isinstance(mode, str) and mode.lower() in _JNP_MODES):
            raise self.error(f"mode {mode!r} computes new values; use jnp.pad for it")
        raise self.error(
            f"mode must be one of {', '.join(map(repr, _MODES))}, got {mode!r}",
            ValueError if isinstance(mode, str) else TypeError,
        )

    def choice(self, name: str, value: Any, choices: tuple[str, ...], mend: str = "") -> str:
        for choice in choices:
            if isinstance(value, str) and value.lower() == choice.lower():
                return choice
        listed = ", ".join(map(repr, choices))
        raise self.error(f"{name} must be one of {listed}, got {value!r}{mend and '; '}{mend}")

    # Second stage

    def axis(self, name: str, axis: Any, ndim: int) -> int:
        if not isinstance(axis, int):
            raise self.error(f"{name} must be a single axis, got {axis}", TypeError)
        if not -ndim <= axis < ndim:
            raise self.error(f"{name} names axis {axis}, which is not in range({-ndim}, {ndim})")
        return axis % ndim

    def axes(self, axes: Any, ndim: int) -> tuple[int, ...]:
        listed = axes if isinstance(axes, tuple) else (axes,)
        result = tuple(self.axis("axes", axis, ndim) for axis in listed)
        if len(set(result)) < len(result):
            raise self.error(f"axes={axes} names an axis twice, in an array of {ndim} axes")
        return result

    def per_axis(self, name: str, value: Any, axes: Sequence[int]) -> tuple[Any, ...]:
        """One value for each axis, from that or from one value for all."""
        values = value if isinstance(value, tuple) else (value,)
        if len(values) not in (1, len(axes)) or any(isinstance(item, tuple) for item in values):
            raise self.error(
                f"{name} must be one value, or one for each of the axes {tuple(axes)}, got {value}"
            )
        return values * len(axes) if len(values) == 1 else values

    def at_least(self, name: str, value: Any, axes: Sequence[int], least: int) -> tuple[int, ...]:
        values = self.per_axis(name, value, axes)
        for axis, item in zip(axes, values, strict=True):
            if item < least:
                raise self.error(f"{name} must be at least {least}, got {item} for axis {axis}")
        return values

    def factors(self, factor: Any, axes: Sequence[int]) -> dict[int, int]:
        """The factor of each axis that has one above 1."""
        factors = zip(axes, self.at_least("factor", factor, axes, 1), strict=True)
        return {axis: f for axis, f in factors if f > 1}

    def blocks(self, shape: Shape, axis: int, factor: int, advice: str = "") -> int:
        """How many blocks of `factor` elements make up an axis."""
        size = self.size(shape, axis)
        if size % factor:
            raise self.error(
                f"factor {factor} does not divide the size {size} of axis {axis}; pad or crop it "
                f"first. {advice}".rstrip()
            )
        return size // factor

    def pairs(self, name: str, value: Any, axes: Sequence[int]) -> tuple[Pair, ...]:
        """A (lo, hi) for each axis, from any of the spellings that `jnp.pad` takes."""
        rows = value if isinstance(value, tuple) else (value,)
        if rows and not any(isinstance(row, tuple) for row in rows):
            rows = (rows,)
        if len(rows) in (1, len(axes)) and all(_is_flat(row, (1, 2)) for row in rows):
            return tuple((row[0], row[-1]) for row in rows) * (len(axes) if len(rows) == 1 else 1)
        raise self.error(
            f"{name} must be one value, one (lo, hi) pair, or a pair for each of the axes "
            f"{tuple(axes)}, got {_outline(value)}. {_mend_for_pairs(name, value)}"
        )

    def size(self, shape: Shape, axis: int) -> int:
        if jax.export.is_symbolic_dim(shape[axis]):
            raise self.error(
                f"axis {axis} is spatial, so its size must be static, got {shape[axis]}", TypeError
            )
        return shape[axis]

    def index_map(
        self,
        x: Array | jax.ShapeDtypeStruct,
        ndim: int,
        rules: dict[int, Any],
        taps: Sequence[int] = (),
        taps_at: int = 0,
        *,
        transposed: bool = False,
    ) -> IndexMap:
        """The map from an image of `ndim` axes. `x` is that image, or its cells if transposed."""
        for axis, rule in rules.items():
            if (
                rule.size == 0
                and rule.positions
                and getattr(rule, "mode", None) is not Mode.CONSTANT
            ):
                raise self.error(f"axis {axis} is empty, so only a constant fill can extend it")
        index_map = IndexMap.build(ndim, rules, taps, taps_at)
        try:
            shape = (index_map.image_shape if transposed else index_map.cell_shape)(x.shape)
        except TooLargeError as error:
            raise self.error(error.complaint) from None
        if _limits.is_out_of_reach(index_map, shape if transposed else x.shape):
            numbers = "; ".join(f"axis {axis} has {rules[axis]}" for axis in index_map.spatial)
            raise self.error(f"the numbers are too large for the data: {numbers}")
        if transposed:
            self._check_transposable(x.dtype, index_map)
        return index_map

    def _check_transposable(self, dtype: _dtypes.DType, index_map: IndexMap) -> None:
        if _dtypes.is_key(dtype) and not index_map.is_one_to_one:
            raise self.error("PRNG keys cannot be summed", TypeError)
        if not _dtypes.has_zero(dtype):
            for axis, rule in index_map.windows.items():
                if (index := rule.first_unread()) is not None:
                    raise self.error(
                        f"nothing lands on element {index} of axis {axis}, and {dtype} has no zero"
                    )


def _is_clean(values: Sequence[Any]) -> bool:
    """True for ints and pairs of ints. Most calls pass those, and an eager one feels a copy."""
    for item in values:
        if type(item) is int:
            continue
        if type(item) is not tuple or len(item) != 2 or not type(item[0]) is type(item[1]) is int:
            return False
    return True


def _is_flat(value: Any, lengths: tuple[int, ...]) -> bool:
    return (
        isinstance(value, tuple)
        and len(value) in lengths
        and not any(isinstance(item, tuple) for item in value)
    )


def _outline(value: Any) -> str:
    """Nested tuples, with `v` for each fill, which is a tracer by the time that it is counted."""
    if isinstance(value, tuple):
        return f"({', '.join(map(_outline, value))})"
    return str(value) if isinstance(value, int) else "v"


def _mend_for_pairs(name: str, value: Any) -> str:
    is_flat_list = len(value) > 2 and _is_flat(value, (len(value),))
    if is_flat_list and name == "constant_values":
        return "For a fill per channel, map the call over the channels with jax.vmap."
    if is_flat_list and name == "pad_width":
        return "For PyTorch's flat list, which starts at the last axis, use jaxpad.compat.torch."
    return "To pad only some axes, name them in axes=."


def _mend_for_integer(name: str, value: Any) -> str:
    if isinstance(value, (float, np.floating)):
        if value.is_integer():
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
