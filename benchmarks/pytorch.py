"""Each operation in PyTorch, on the same bytes in the same layout as JAX has them."""

import functools
from collections.abc import Callable, Iterator

import jax
import numpy as np
import torch
import torch.nn.functional as F

from benchmarks import functional, plain_jax
from benchmarks.operations import Case, Fold, Form, Pad, Unfold, Unshuffle
from benchmarks.timing import PYTORCH, Contender

DEVICE = "cpu" if jax.default_backend() == "cpu" else "cuda"
COMPILED = "torch.compile"


def has_device() -> bool:
    return DEVICE == "cpu" or (jax.default_backend() == "gpu" and torch.cuda.is_available())


def forms(case: Case) -> dict[str, Form]:
    """The forms that can express `case`, the usual one first."""
    found: dict[str, Form] = {}
    op = case.operation
    if usual := functional.form(case, F):
        names = {"unshuffle": "pixel_unshuffle", "upsample": "interpolate", "resize": "interpolate"}
        found[f"F.{names.get(case.family, case.family)}"] = _in_layout(case, usual)
    if isinstance(op, Pad) and op.mode in functional.MODES and case.channels == "last":
        # The channels as one more axis, padded by nothing: this never transposes.
        widths = functional.last_axis_first((*op.widths, (0, 0)))
        if case.rank < 3 or op.mode == "constant":
            found["F.pad rows"] = lambda x: F.pad(x, widths, functional.MODES[op.mode])
    if isinstance(op, Unfold) and op.padding.mode in functional.MODES:
        found["Tensor.unfold"] = functools.partial(_unfold_view, case)
    if isinstance(op, Fold):
        found["unfold_backward"] = functools.partial(_fold_view, case)
        return {name: case.blended(form, _constant) for name, form in found.items()}
    if isinstance(op, Unshuffle):
        found["permute"] = lambda x: plain_jax.unshuffle(case, op, x, torch.moveaxis)
    return found


def _in_layout(case: Case, form: Form) -> Form:
    # Moving the axis makes a view in PyTorch's channels-last format, and copies nothing.
    return form if case.channels == "first" else lambda x: form(x.movedim(-1, 1)).movedim(1, -1)


def _unfold_view(case: Case, x: torch.Tensor) -> torch.Tensor:
    windows = case.windows
    if np.any(windows.padding.widths):
        widths = functional.last_axis_first(windows.padding.widths)
        x = _in_layout(case, lambda x: F.pad(x, widths, functional.MODES[windows.padding.mode]))(x)
    per_axis = zip(case.axes, windows.spans, windows.strides, windows.dilation, strict=True)
    for axis, span, stride, dilation in per_axis:
        x = x.unfold(axis, span, stride)
        if dilation > 1:
            x = x[..., ::dilation]
    return x.movedim(tuple(range(-case.rank, 0)), case.window_axes)


def _fold_view(case: Case, patches: torch.Tensor) -> torch.Tensor:
    windows = case.windows
    x = patches.movedim(case.window_axes, tuple(range(-case.rank, 0)))
    padded = windows.padded(case.sizes)
    for number, axis in reversed(list(enumerate(case.axes))):
        shape = list(x.shape[:-1])
        shape[axis] = padded[number]
        x = torch.ops.aten.unfold_backward(x, shape, axis, x.shape[-1], windows.strides[number])
        x = x.narrow(axis, windows.padding.widths[number][0], case.sizes[number])
    return x


def _constant(values: np.ndarray, dtype: str) -> torch.Tensor:
    return torch.tensor(values, dtype=getattr(torch, dtype), device=DEVICE)


def from_jax(x: jax.Array) -> torch.Tensor:
    return torch.from_dlpack(x).clone()


def to_jax(x: torch.Tensor) -> jax.Array:
    return jax.dlpack.from_dlpack(x.detach())


def wait(_: torch.Tensor) -> None:
    if DEVICE == "cuda":
        torch.cuda.synchronize()


def contenders(
    case: Case, x: jax.Array, cotangent: jax.Array | None, compiled: bool
) -> Iterator[Contender]:
    """Forward calls, or backward calls alone if there is a cotangent."""
    found = {name: _materialised(case, form) for name, form in forms(case).items()}
    if compiled:
        torch.compiler.reset()  # past a few shapes it would stop compiling, and say nothing
        for name, form in list(found.items()):
            found[f"{COMPILED} {name}"] = torch.compile(form, dynamic=False)
    tensor = from_jax(x).requires_grad_(cotangent is not None)
    gradient = None if cotangent is None else from_jax(cotangent)
    for name, form in found.items():
        forward = functools.partial(form, tensor)
        call = forward
        if gradient is not None:
            call = functools.partial(_backward, functools.cache(forward), tensor, gradient)
        yield Contender(name, PYTORCH, call, wait, to_jax)


def _materialised(case: Case, form: Form) -> Form:
    mapped = case.mapped(form, torch.vmap)
    return lambda x: mapped(x).contiguous()


def _backward(output: Callable[[], torch.Tensor], x: torch.Tensor, g: torch.Tensor) -> torch.Tensor:
    return torch.autograd.grad(output(), x, g, retain_graph=True)[0].contiguous()
