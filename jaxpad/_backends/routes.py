"""Which route a call takes: our kernels ("native") or plain `lax` ("xla")."""

import enum
import logging
import warnings
from contextlib import AbstractContextManager
from typing import Literal, NamedTuple

import jax

from jaxpad._backends import native
from jaxpad._core.errors import BadValueError, public

Implementation = Literal["native", "xla"] | None

logger = logging.getLogger("jaxpad")

_default = jax.make_user_context(None)
_warned_of: set[str] = set()


class Route(enum.Enum):
    """What the caller asked for. A derivative inherits it."""

    NATIVE = "native"
    XLA = "xla"
    FASTEST = "fastest"
    FASTEST_ALONE = "fastest alone"  # an eager call, which has nothing to fuse with

    def __repr__(self) -> str:
        return self.value

    # Enum's own hash is a Python function, which an eager call would pay for.
    __hash__ = object.__hash__


class Target(NamedTuple):
    """What a primitive is being lowered for."""

    platform: str
    kernels: native.Backend | None = None  # None on the "xla" route
    devices: int = 1  # among which XLA may yet split the operands


_NAMED = {"native": Route.NATIVE, "xla": Route.XLA}


@public
def default_implementation(name: Implementation) -> AbstractContextManager[None]:
    """A context in which every call that names no `implementation` takes this one.

    The setting is local to the thread, and is part of `jax.jit`'s cache key.

    Args:
        name: `"native"`, `"xla"`, or None to let jaxpad choose.
    """
    requested(name, None)
    return _default(name)


def requested(implementation: Implementation, x: object) -> Route:
    """The route of a call on `x`."""
    name = _default.value if implementation is None else implementation
    if name is None:
        return Route.FASTEST if isinstance(x, jax.core.Tracer) else Route.FASTEST_ALONE
    if isinstance(name, str) and name.lower() in _NAMED:
        return _NAMED[name.lower()]
    raise BadValueError(f'the implementation must be None, "native" or "xla", got {name!r}')


def choose(
    primitive: str, platform: str, route: Route, obstacle: str | None, fusion: str | None
) -> native.Backend | None:
    """The kernels to call, or None for "xla".

    `obstacle` says why no kernel can take this call, and `fusion` why XLA does better among other
    operations.
    """
    backend = native.BACKENDS.get(platform)
    if route is Route.XLA:
        against: str | None = "it was asked for"
    elif obstacle or not backend:
        against = obstacle or f"jaxpad has no kernels for {platform}"
    elif against := backend.unavailable_reason:
        if route is not Route.NATIVE and against not in _warned_of:
            _warned_of.add(against)
            warnings.warn(f'jaxpad takes the "xla" route: {against}', RuntimeWarning, stacklevel=2)
    elif route is Route.FASTEST:
        against = fusion
    if against and route is Route.NATIVE:
        raise ValueError(
            f'jaxpad: implementation="native" cannot run {primitive} on {platform}: {against}. '
            'Pass implementation=None or "xla".'
        )
    reason = against or (
        "it was asked for" if route is Route.NATIVE else "nothing speaks against it"
    )
    chosen = "xla" if against else "native"
    logger.debug("%s on %s: %s, because %s", primitive, platform, chosen, reason)
    return None if against else backend
