"""Costs that the tables of large cases do not show."""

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
from benchmarks import plain_jax
from benchmarks.arrays import random_array
from benchmarks.cases import F32, even_pad, even_windows
from benchmarks.contest import ROUTES
from benchmarks.operations import Case, Form, Unshuffle, Upsample
from benchmarks.timing import JAXPAD, Contender, race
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


PARTS = (
    Part("eager", _eager_calls),
    Part("jitted", _jitted_calls),
    Part("ports", _ports),
    Part("scan", _scan),
    Part("compile", _compile_times),
)


def run(parts: Sequence[Part], rounds: int) -> list[dict[str, Any]]:
    figures = []
    for part in parts:
        print(part.name)
        for figure in part.measure(rounds):
            print(" ", figure, flush=True)
            figures.append({"part": part.name} | dataclasses.asdict(figure))
    return figures
