"""Errors for bad arguments. A check says what is wrong, and the public function adds its name."""

import functools
from collections.abc import Callable


class _ArgumentError(Exception):
    def __str__(self) -> str:
        # Seen only where a transform finds the fault after the public function has returned.
        return f"jaxpad: {self.args[0]}"


class BadValueError(_ArgumentError, ValueError):
    pass


class BadTypeError(_ArgumentError, TypeError):
    pass


def public[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Starts the message of each argument error with the function's public name."""
    module = "jaxpad" if "._" in function.__module__ else function.__module__

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        try:
            return function(*args, **kwargs)
        except _ArgumentError as error:
            kind = TypeError if isinstance(error, TypeError) else ValueError
            raise kind(f"{module}.{function.__name__}: {error.args[0]}") from None

    return call
