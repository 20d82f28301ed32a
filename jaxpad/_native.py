"""Loads the extension modules, and calls their kernels through XLA's FFI."""

import dataclasses
import enum
import functools
import importlib
import importlib.util
import re
from collections.abc import Sequence
from types import ModuleType
from typing import Any

import jax
import jaxlib
import numpy as np
from jax.interpreters import mlir

from jaxpad._index_map import IndexMap, Nearest, Rule, Window

# As `kMaxSpatialAxes` in cpp/core/plan.h.
MAX_SPATIAL_AXES = 16

# Change the suffix with the meaning of the operands or attributes, so that a program in JAX's
# persistent cache cannot reach a handler that would misread it.
_TARGET_SUFFIX = "v1"

_KINDS = {type(None): 0, Window: 1, Nearest: 2}


class Operation(enum.IntEnum):
    """Numbered as `Operation` in cpp/core/plan.h."""

    GATHER = 0
    PLACE = 1
    SUM = 2
    WEIGHTED_SUM = 3
    WEIGHTED_MEAN = 4
    WEIGHTED_GATHER = 5

    @property
    def gathers(self) -> bool:
        return self in (Operation.GATHER, Operation.WEIGHTED_GATHER)


@dataclasses.dataclass(frozen=True)
class Backend:
    """One extension module, which is None if it was not built."""

    name: str
    module: ModuleType | None

    @functools.cached_property
    def jaxlib_mismatch(self) -> str | None:
        if self.module and _release(jaxlib.__version__) < _release(self.module.jaxlib_version):
            return (
                f"the {self.name} kernels were built against jaxlib {self.module.jaxlib_version} "
                f"and cannot run on {jaxlib.__version__}; upgrade JAX or reinstall jaxpad"
            )
        return None

    @functools.cached_property
    def unavailable_reason(self) -> str | None:
        if not self.module:
            return f"jaxpad was built without its {self.name} kernels"
        return self.jaxlib_mismatch or self.module.unavailable_reason()

    def target(self, operation: Operation) -> str:
        # One name per operation, so that a profile or a lowered program says what runs.
        return f"jaxpad_{self.name}_{operation.name.lower()}_{_TARGET_SUFFIX}"


def load(name: str, platform: str) -> Backend:
    """Imports `jaxpad._<name>` and registers its handler for an XLA platform."""
    path = f"jaxpad._{name}"
    backend = Backend(
        name, importlib.import_module(path) if importlib.util.find_spec(path) else None
    )
    # Registering a handler that is too new would stop JAX's backend from starting.
    if backend.module and not backend.jaxlib_mismatch:
        for operation in Operation:
            jax.ffi.register_ffi_target(backend.target(operation), backend.module.handler, platform)
            jax.ffi.register_ffi_target_as_batch_partitionable(backend.target(operation))
    return backend


def call(
    ctx: mlir.LoweringRuleContext,
    source: Any,
    extra: Any,
    *,
    backend: Backend,
    operation: Operation,
    index_map: IndexMap,
    split_image: Sequence[int],
    extra_attributes: dict[str, Any] | None = None,
) -> Sequence[Any]:
    """Emits the custom call of cpp/ffi/request.h. `extra` is the fill or the weights."""
    fields = [_fields(rule, index_map.tap_axis(axis)) for axis, rule in enumerate(index_map.rules)]
    return jax.ffi.ffi_lowering(backend.target(operation), extra_attributes=extra_attributes)(
        ctx,
        source,
        extra,
        operation=np.int64(operation),
        map=np.array(fields, np.int64).ravel(),
        split_image=np.array(split_image, np.int64),
    )


def _fields(rule: Rule | None, tap_axis: int | None) -> tuple[int, ...]:
    """One axis of `Request::map` in cpp/core/plan.h."""
    numbers = (0, 0, 0, 0)
    if isinstance(rule, Window):
        numbers = (rule.stride, rule.dilation, rule.lo, rule.mode)
    elif isinstance(rule, Nearest):
        numbers = (rule.numerator, rule.offset, rule.denominator, 0)
    return (_KINDS[type(rule)], -1 if tap_axis is None else tap_axis, *numbers)


def _release(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)[:3]]


BACKENDS = {"cpu": load("cpu", "cpu"), "cuda": load("cuda", "CUDA")}

if not BACKENDS["cpu"].module:
    raise ImportError(
        "jaxpad's compiled kernels are missing. If Python was started in jaxpad's source folder, "
        "that folder hides the installed package: start it elsewhere, or `pip install -e .`"
    )
