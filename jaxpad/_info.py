"""What was built, and what was loaded."""

import dataclasses

import jax

import jaxpad
from jaxpad._backends import native


@dataclasses.dataclass(frozen=True)
class BackendInfo:
    """One platform's kernels. `reason` says why they are unavailable, and is None otherwise."""

    built: bool
    loaded: bool
    architectures: tuple[str, ...]
    reason: str | None

    def __str__(self) -> str:
        built = f"built for {', '.join(self.architectures)}" if self.built else "not built"
        return f"{built}; {f'unavailable: {self.reason}' if self.reason else 'loaded'}"


@dataclasses.dataclass(frozen=True)
class Info:
    """What `info` returns. Printing it gives a report."""

    version: str
    jax_version: str
    cpu_instruction_set: str
    backends: dict[str, BackendInfo]

    def __str__(self) -> str:
        lines = [f"jaxpad {self.version} on JAX {self.jax_version}"]
        lines += [f"{platform}: {backend}" for platform, backend in self.backends.items()]
        return "\n".join([*lines, f"CPU instruction set in use: {self.cpu_instruction_set}"])


def info() -> Info:
    """Says which kernels were built, for which architectures, and why any are unavailable.

    `python -m jaxpad` prints the same.
    """
    backends = {
        platform: BackendInfo(
            built=backend.module is not None,
            loaded=backend.unavailable_reason is None,
            architectures=tuple(backend.module.architectures.split()) if backend.module else (),
            reason=backend.unavailable_reason,
        )
        for platform, backend in native.BACKENDS.items()
    }
    return Info(jaxpad.__version__, jax.__version__, native.CPU.instruction_set(), backends)
