"""Times one operation alone, forward and backward, beside the memory floor."""

import functools
import importlib.util
import os
from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.arrays import random_array, relative_error, rounding_tolerance, widened
from benchmarks.contest import Row, Settings, hold_contest, jax_forms, reference_form
from benchmarks.operations import Case, Fold, Form, Interpolate
from benchmarks.timing import FLOOR, PYTORCH, Contender

_negate = jax.jit(jnp.negative)


def floor(total_bytes: int) -> Contender:
    """An elementwise pass that reads and writes `total_bytes` in all."""
    words = random_array((max(total_bytes // 8, 1),), jnp.float32)
    return Contender(FLOOR, FLOOR, functools.partial(_negate, words))


def warm_the_heap(total_bytes: int) -> None:
    """Touches the pages that the contenders will need, so that none is dropped for its faults."""
    if "MALLOC_TRIM_THRESHOLD_" in os.environ and jax.default_backend() == "cpu":
        np.empty(min(8 * total_bytes, 4 << 30), np.uint8)[::4096] = 0


def why_no_pytorch() -> str | None:
    if importlib.util.find_spec("torch") is None:
        return "it is not installed"
    from benchmarks import pytorch

    return None if pytorch.has_device() else "its build cannot use the device that JAX has"


def measure(case: Case, settings: Settings) -> list[Row]:
    dtype = jnp.dtype(case.dtype)
    with jax.enable_x64(case.dtype in ("int64", "float64", "complex128")):
        x = random_array(case.input_shape, dtype)
        output = jax.eval_shape(case.mapped(reference_form(case)), x)
        total_bytes = x.nbytes + output.size * dtype.itemsize
        beside = floor(total_bytes)
        warm_the_heap(total_bytes)
        rows = []
        if "forward" in settings.directions:
            rows.append(_measure_direction(case, settings, beside, x, None))
        if "backward" in settings.directions and jnp.issubdtype(dtype, jnp.inexact):
            cotangent = random_array(output.shape, dtype, seed=1)
            rows.append(_measure_direction(case, settings, beside, x, cotangent))
        return rows


def directed(case: Case, form: Form, direction: str) -> Form:
    form = case.mapped(form)
    if direction == "forward":
        return form
    # Every form is linear, so the forward pass is dead code and the VJP is timed alone.
    return lambda g: jax.vjp(form, jnp.zeros(case.input_shape, g.dtype))[1](g)[0]


def _measure_direction(
    case: Case, settings: Settings, beside: Contender, x: jax.Array, cotangent: jax.Array | None
) -> Row:
    operand, direction = (x, "forward") if cotangent is None else (cotangent, "backward")

    reference = directed(case, reference_form(case), direction)
    rounds_off = cotangent is not None or isinstance(case.operation, (Fold, Interpolate))
    expected = jax.jit(lambda a: reference(widened(a) if rounds_off else a))(operand)
    contenders = [beside]
    for name, group, form in jax_forms(case, settings):
        call = functools.partial(jax.jit(directed(case, form, direction)), operand)
        contenders.append(Contender(name, group, call))
    contenders += _pytorch_contenders(case, settings, x, cotangent)
    return hold_contest(
        Row(case.name, direction),
        contenders,
        lambda result: float(relative_error(result, expected)),
        rounding_tolerance(x.dtype) if rounds_off else 0.0,
        settings.rounds,
    )


def _pytorch_contenders(
    case: Case, settings: Settings, x: jax.Array, cotangent: jax.Array | None
) -> Iterator[Contender]:
    if settings.wants(PYTORCH, PYTORCH) and why_no_pytorch() is None:
        from benchmarks import pytorch

        compiled = settings.wants(pytorch.COMPILED, PYTORCH, usual=False)
        yield from pytorch.contenders(case, x, cotangent, compiled)
