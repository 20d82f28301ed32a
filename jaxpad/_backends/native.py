"""Loads the extension modules, and registers their handlers with XLA's FFI."""

import dataclasses
import functools
import importlib
import importlib.util
import os
import re
from types import ModuleType

import jax
import jaxlib

# Change the suffix with the meaning of the operands or attributes, so that a program in JAX's
# persistent cache cannot reach a handler that would misread it.
_TARGET_SUFFIX = "v1"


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

    def target(self, handler: str) -> str:
        return f"jaxpad_{self.name}_{handler}_{_TARGET_SUFFIX}"


def load(name: str, platform: str) -> Backend:
    """Imports `jaxpad._<name>` and registers its handlers for an XLA platform."""
    path = f"jaxpad._{name}"
    backend = Backend(
        name, importlib.import_module(path) if importlib.util.find_spec(path) else None
    )
    # Registering a handler that is too new would stop JAX's backend from starting.
    if backend.module and not backend.jaxlib_mismatch:
        for handler, capsule in backend.module.handlers.items():
            jax.ffi.register_ffi_target(backend.target(handler), capsule, platform)
            jax.ffi.register_ffi_target_as_batch_partitionable(backend.target(handler))
    return backend


def _release(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)[:3]]


def _prepare(cpu: ModuleType | None) -> ModuleType:
    if not cpu:
        raise ImportError(
            "jaxpad's compiled kernels are missing. If Python was started in jaxpad's source "
            "folder, that folder hides the installed package: start it elsewhere, or "
            "`pip install -e .`"
        )
    names = ("baseline", "avx2", "avx512")
    given = os.environ.get("JAXPAD_MAX_CPU_ISA", "")
    limit = given.strip().lower() or names[-1]
    if limit not in names:
        raise ValueError(f"JAXPAD_MAX_CPU_ISA must be one of {', '.join(names)}, got {given!r}")
    cpu.use_instruction_set(cpu.supported_instruction_sets()[: names.index(limit) + 1][-1])
    return cpu


BACKENDS = {"cpu": load("cpu", "cpu"), "cuda": load("cuda", "CUDA")}
CPU = _prepare(BACKENDS["cpu"].module)
