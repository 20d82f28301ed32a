"""What a block or a case costs on an H100, as far as the compiler can tell."""

import functools
from collections.abc import Collection
from typing import NamedTuple

import jax
import jax.numpy as jnp

from benchmarks import plain_jax, single_operations
from benchmarks.blocks import Block
from benchmarks.contest import ROUTES
from benchmarks.h100 import compiler, hlo
from benchmarks.operations import Case


class Traffic(NamedTuple):
    nbytes: int
    kernels: int
    scatters: int

    def __str__(self) -> str:
        return f"{self.nbytes / 1e6:.0f}/{self.kernels}" + f"/{self.scatters}" * (self.scatters > 0)


def measure(item: Block | Case, direction: str, only: Collection[str] | None) -> dict[str, Traffic]:
    """By the name of each of jaxpad's routes and each plain-JAX form, or of those in `only`."""
    case = item.case if isinstance(item, Block) else item
    if direction == "backward" and not jnp.issubdtype(case.dtype, jnp.inexact):
        return {}
    forms = {name: functools.partial(case.call, implementation=r) for name, r in ROUTES.items()}
    found = {}
    for name, form in (forms | plain_jax.forms(case)).items():
        if only and name not in only:
            continue
        if isinstance(item, Block):
            operands = [jax.ShapeDtypeStruct(shape, case.dtype) for shape in item.shapes]
            text = compiler.compile_text(item.program(form, direction), operands, whole=False)
        else:
            x = jax.ShapeDtypeStruct(case.input_shape, case.dtype)
            x = x if direction == "forward" else jax.eval_shape(case.mapped(case.call), x)
            text = compiler.compile_text(
                single_operations.directed(case, form, direction), x, whole=False
            )
        launches = sum(runs for _, runs in hlo.kernels(text))
        found[name] = Traffic(hlo.bytes_moved(text), launches, hlo.racing_scatters(text))
    return found
