"""Costs that the tables of large cases do not show."""

import ctypes
import dataclasses
import functools
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

import jaxpad
from benchmarks import plain_jax, random_cases, single_operations
from benchmarks.arrays import random_array
from benchmarks.cases import CASES, CPU_DIVISOR, EXTRA_CASES, F32, even_pad, even_windows
from benchmarks.contest import ROUTES, Settings
from benchmarks.operations import Case, Fold, Form, Unshuffle, Upsample
from benchmarks.timing import FLOOR, JAXPAD, Contender, race
from jaxpad.compat import paddle, torch

TINY_CALLS_PER_SAMPLE = 200
SCAN_STEPS = 1000
_TINY = (1, 4, 8, 8)


@dataclass(frozen=True)
class Figure:
    """A value beside the one it is judged against."""

    name: str
    value: float
    baseline_name: str
    baseline: float
    unit: str

    def __str__(self) -> str:
        return (
            f"{self.name:<76} {self.value:9.2f} {self.unit:<7} {self.value / self.baseline:5.2f}"
            f" x {self.baseline_name} ({self.baseline:.2f}, {self.value - self.baseline:+.2f})"
        )


@dataclass(frozen=True)
class Part:
    name: str
    measure: Callable[[int], Iterator[Figure]]  # takes the number of rounds


def versus(
    name: str, ours: Form, baselines: dict[str, Form], x: Any, rounds: int, batch: int
) -> Figure:
    """Microseconds for `ours(x)` beside the best baseline, which must give the same values."""
    forms = {JAXPAD: ours} | baselines
    for form in baselines.values():
        np.testing.assert_allclose(np.ravel(ours(x)), np.ravel(form(x)), rtol=1e-5, atol=1e-5)
    contenders = [Contender(n, JAXPAD, functools.partial(form, x)) for n, form in forms.items()]
    seconds = race(contenders, rounds, batch)
    best = min(baselines, key=seconds.__getitem__)
    return Figure(name, seconds[JAXPAD] * 1e6, best, seconds[best] * 1e6, "us")


def _eager_calls(rounds: int) -> Iterator[Figure]:
    x, widths = random_array((8, 8), F32), ((1, 1), (1, 1))
    for mode in ("constant", "reflect", "wrap"):
        ours = functools.partial(jaxpad.pad, pad_width=widths, mode=mode)
        plain = {"jnp.pad": functools.partial(jnp.pad, pad_width=widths, mode=mode)}
        yield versus(f"eager pad 8x8 {mode}", ours, plain, x, rounds, TINY_CALLS_PER_SAMPLE)


def _jitted_calls(rounds: int) -> Iterator[Figure]:
    operations = (
        even_pad(2, "reflect", 1),
        even_windows(2, 3),
        Unshuffle((2, 2)),
        Upsample((2, 2)),
    )
    x = random_array(_TINY, F32)
    for operation in operations:
        case = Case(operation, _TINY, F32, "first")
        plain = {name: jax.jit(form) for name, form in plain_jax.forms(case).items()}
        ours = jax.jit(case.call)
        yield versus(f"jitted {case.name}", ours, plain, x, rounds, TINY_CALLS_PER_SAMPLE)


def _ports(rounds: int) -> Iterator[Figure]:
    x, axes, widths = random_array(_TINY, F32), (2, 3), ((1, 1), (1, 1))
    patches = jaxpad.unfold(x, 3, axes=axes, window_axis=2)
    columns = torch.unfold(x, 3)
    calls: dict[str, tuple[Callable[[Any], jax.Array], Form]] = {
        "pad": (
            lambda port: port.pad(x, (1, 1, 1, 1), "reflect"),
            lambda _: jaxpad.pad(x, widths, "reflect", axes=axes),
        ),
        "unfold": (
            lambda port: port.unfold(x, 3),
            lambda _: jaxpad.unfold(x, 3, axes=axes, window_axis=2),
        ),
        "fold": (
            lambda port: port.fold(columns, 8, 3),
            lambda _: jaxpad.fold(patches, 8, axes=axes, window_axis=2),
        ),
        "pixel_unshuffle": (
            lambda port: port.pixel_unshuffle(x, 2),
            lambda _: jaxpad.pixel_unshuffle(x, 2, axes=axes, channel_axis=1),
        ),
        "interpolate by size": (
            lambda port: port.interpolate(x, (11, 13)),
            lambda _: jaxpad.resize_nearest(x, (11, 13), axes=axes, rule="floor"),
        ),
        "interpolate by 2": (
            lambda port: port.interpolate(x, scale_factor=2),
            lambda _: jaxpad.upsample_nearest(x, 2, axes=axes),
        ),
    }
    for port in (torch, paddle):
        for name, (ported, direct) in calls.items():
            title, baseline = f"eager {port.__name__}.{name}", {"the direct call": direct}
            yield versus(title, ported, baseline, port, rounds, TINY_CALLS_PER_SAMPLE)


def _scan(rounds: int) -> Iterator[Figure]:
    def diffuse(pad: Callable[..., jax.Array], x: jax.Array) -> jax.Array:
        def step(u: jax.Array, _: None) -> tuple[jax.Array, None]:
            p = pad(u, 1, "wrap")
            return u + 0.001 * (
                p[:-2, 1:-1] + p[2:, 1:-1] + p[1:-1, :-2] + p[1:-1, 2:] - 4 * u
            ), None

        return lax.scan(step, x, length=SCAN_STEPS)[0]

    def programs(pad: Callable[..., jax.Array]) -> dict[str, Form]:
        gradient = jax.grad(lambda x: jnp.square(diffuse(pad, x)).sum())
        return {"forward": jax.jit(functools.partial(diffuse, pad)), "gradient": jax.jit(gradient)}

    x, plain = random_array((32, 32), F32), programs(jnp.pad)
    for name, route in ROUTES.items():
        for kind, ours in programs(functools.partial(jaxpad.pad, implementation=route)).items():
            title = f"scan of {SCAN_STEPS} wrap pads of 32x32, {kind}, {name}"
            yield versus(title, ours, {"jnp.pad": plain[kind]}, x, rounds, 1)


def _compile_milliseconds(case: Case, route: str | None, rounds: int) -> float:
    x, samples = random_array(case.shape, case.dtype), []
    for _ in range(rounds):
        jax.clear_caches()
        gradient = jax.jit(jax.grad(lambda x: jnp.square(case.call(x, route)).sum()))
        start = time.perf_counter()
        gradient.lower(x).compile()
        samples.append(time.perf_counter() - start)
    return min(samples) * 1e3


def _compile_times(rounds: int) -> Iterator[Figure]:
    pairs = [
        ((1, 1, 3), even_pad(1, "reflect", 1), even_pad(1, "reflect", 1000)),
        ((1, 3, 64, 64), even_pad(2, "reflect", 1), even_pad(2, "reflect", 1000)),
        ((1, 3, 64, 64), even_windows(2, 3), even_windows(2, 31)),
    ]
    for shape, *operations in pairs:
        small, large = (Case(operation, shape, F32, "first") for operation in operations)
        for name, route in ROUTES.items():
            before, after = (_compile_milliseconds(c, route, rounds) for c in (small, large))
            title = f"compile the gradient of {large.name}, {name}"
            yield Figure(title, after, str(small.operation), before, "ms")


def _growth(rounds: int) -> Iterator[Figure]:
    # Even the smaller size is beyond the caches, or the floor would change its meaning.
    batch = 8 if jax.default_backend() == "cpu" else 32
    settings = Settings(only=("default",), rounds=rounds)
    for operation, shape in (
        (even_pad(2, "reflect", 1), (64, 128, 128)),
        (even_windows(2, 3, pad=1), (64, 56, 56)),
        (Unshuffle((2, 2)), (64, 128, 128)),
        (Upsample((2, 2)), (64, 80, 80)),
    ):
        sizes = [Case(operation, (n, *shape), F32, "first") for n in (batch, 10 * batch)]
        for rows in zip(*(single_operations.measure(c, settings) for c in sizes), strict=True):
            small, large = (r.seconds[JAXPAD]["default"] / r.seconds[FLOOR][FLOOR] for r in rows)
            title = f"{rows[1].name}, {rows[1].direction}"
            yield Figure(title, large, "a tenth of the data", small, "floors")


def _blending(rounds: int) -> Iterator[Figure]:
    settings = Settings(directions=("forward",), only=("default",), rounds=rounds)

    def floors(case: Case) -> float:
        (row,) = single_operations.measure(case, settings)
        return row.seconds[JAXPAD]["default"] / row.seconds[FLOOR][FLOOR]

    for case in EXTRA_CASES:
        if isinstance(case.operation, Fold):
            case = case.shrunk(CPU_DIVISOR) if jax.default_backend() == "cpu" else case
            plain_sum = dataclasses.replace(case, operation=Fold(case.windows))
            yield Figure(case.name, floors(case), "the plain sum", floors(plain_sum), "floors")


class _HeapInfo(ctypes.Structure):
    """glibc's `mallinfo2`."""

    _fields_ = (("counts", ctypes.c_size_t * 10),)


def _heap_kibibytes() -> float:
    mallinfo = ctypes.CDLL(None).mallinfo2
    mallinfo.restype = _HeapInfo
    counts = mallinfo().counts
    return (counts[4] + counts[7]) / 1024  # mapped blocks, and the others in use


def _kept_kibibytes(function: Form, operand: Any) -> float:
    """XLA's temporaries, and what the first call leaves on the heap: tables and scratch space."""
    x = random_array(operand.shape, operand.dtype).block_until_ready()
    compiled = jax.jit(function).lower(x).compile()
    before = _heap_kibibytes()
    result = compiled(x).block_until_ready()
    kept = _heap_kibibytes() - before - result.nbytes / 1024
    return kept + compiled.memory_analysis().temp_size_in_bytes / 1024


def _memory(_rounds: int) -> Iterator[Figure]:
    if jax.default_backend() != "cpu":
        return
    suites = {
        "cases": [case.shrunk(CPU_DIVISOR) for case in CASES],
        "random": random_cases.generate(0, 96, 64),
    }
    for suite, listed in suites.items():
        kept = {}
        for case in listed:
            with jax.enable_x64(True):
                x = jax.ShapeDtypeStruct(case.input_shape, case.dtype)
                forward = case.mapped(functools.partial(case.call, implementation="native"))
                kept[f"{case.name}, forward"] = _kept_kibibytes(forward, x)
                # A blend's gradient also holds a scaled copy of the image.
                if jnp.issubdtype(x.dtype, jnp.inexact) and not isinstance(case.operation, Fold):
                    backward, g = jax.linear_transpose(forward, x), jax.eval_shape(forward, x)
                    kept[f"{case.name}, backward"] = _kept_kibibytes(
                        lambda g, f=backward: f(g)[0], g
                    )
        worst = max(kept, key=kept.__getitem__)
        yield Figure(
            worst, kept[worst], f"the median of {suite}", np.median([*kept.values()]), "KiB"
        )


PARTS = (
    Part("eager", _eager_calls),
    Part("jitted", _jitted_calls),
    Part("ports", _ports),
    Part("scan", _scan),
    Part("compile", _compile_times),
    Part("growth", _growth),
    Part("blending", _blending),
    Part("memory", _memory),
)


def run(parts: Sequence[Part], rounds: int) -> list[dict[str, Any]]:
    figures = []
    for part in parts:
        print(part.name)
        for figure in part.measure(rounds):
            print(" ", figure, flush=True)
            figures.append({"part": part.name} | dataclasses.asdict(figure))
    return figures
