"""Chooses contenders, checks their results, and times those that are right."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import jax

from benchmarks import functional, plain_jax, timing
from benchmarks.operations import Case, Fold, Form
from benchmarks.timing import FLOOR, JAXPAD, PLAIN, PYTORCH, Contender
from jaxpad.compat import torch as torch_port

ROUTES = {"default": None, "native": "native", "xla": "xla"}
DIRECTIONS = ("forward", "backward")


class WrongResultError(Exception):
    """jaxpad disagrees with the reference, so its time would mean nothing."""


@dataclass(frozen=True)
class Settings:
    directions: tuple[str, ...] = DIRECTIONS
    only: tuple[str, ...] = ()  # names of contenders or groups; none means all the usual ones
    also: tuple[str, ...] = ()  # contenders that are left out unless named
    rounds: int = timing.ROUNDS

    def wants(self, name: str, group: str, usual: bool = True) -> bool:
        if name in self.only or name in self.also:
            return True
        return usual and (not self.only or group in self.only)


@dataclass
class Row:
    """One case in one direction."""

    name: str
    direction: str
    seconds: dict[str, dict[str, float]] = field(default_factory=dict)  # by group, then by name
    left_out: dict[str, str] = field(default_factory=dict)  # peers that could not run, and why

    def best(self, *groups: str) -> tuple[float, str] | None:
        times = [(t, name) for group in groups for name, t in self.seconds.get(group, {}).items()]
        return min(times, default=None)


def jax_forms(case: Case, settings: Settings) -> list[tuple[str, str, Form]]:
    """The name, group and function of each chosen contender that runs on JAX."""
    found: list[tuple[str, str, Form]] = [
        (name, JAXPAD, lambda x, route=route: case.call(x, route))
        for name, route in ROUTES.items()
        if settings.wants(name, JAXPAD)
    ]
    if "ports" in settings.also and (form := port_form(case)):
        found.append(("ports", JAXPAD, form))
    for name, form in plain_jax.forms(case).items():
        # On a CPU the convolution can take minutes, and never wins.
        usual = name != "lax patches" or jax.default_backend() != "cpu"
        if settings.wants(name, PLAIN, usual):
            found.append((name, PLAIN, form))
    return found


def port_form(case: Case) -> Form | None:
    """The case through the PyTorch port. The Paddle port differs only in its arguments."""
    form = functional.form(case, torch_port) if case.channels == "first" else None
    return case.blended(form) if form and isinstance(case.operation, Fold) else form


def reference_form(case: Case) -> Form:
    return next(iter(plain_jax.forms(case).values()))


def hold_contest(
    row: Row,
    contenders: Iterable[Contender],
    error_of: Callable[[Any], float],
    tolerance: float,
    rounds: int,
) -> Row:
    """Fills in `row`. A peer that is wrong, or that PyTorch lacks, is left out with the reason."""
    admitted = []
    for contender in contenders:
        try:
            result = contender.call()
        except RuntimeError as refusal:
            if contender.group != PYTORCH:
                raise
            row.left_out[contender.name] = str(refusal).splitlines()[0]
            continue
        contender.wait(result)
        error = 0.0 if contender.group == FLOOR else error_of(contender.to_jax(result))
        del result
        complaint = f"relative error {error:.2g}, above {tolerance:.2g}"
        if error <= tolerance:
            admitted.append(contender)
        elif contender.group == JAXPAD:
            raise WrongResultError(f"{row.name}, {row.direction}, {contender.name}: {complaint}")
        else:
            row.left_out[contender.name] = complaint
    seconds = timing.race(admitted, rounds)
    for contender in admitted:
        row.seconds.setdefault(contender.group, {})[contender.name] = seconds[contender.name]
    return row
