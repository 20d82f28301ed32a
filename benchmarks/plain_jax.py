"""Each operation in plain JAX, in every form that wins somewhere."""

import dataclasses
import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from benchmarks import plain_resize
from benchmarks.operations import (
    Case,
    Fold,
    Form,
    Interpolate,
    Pad,
    Resize,
    Unfold,
    Unshuffle,
    Upsample,
)

# What people usually write for each family, most usual first.
IDIOMS = ("jnp.pad", "lax patches", "image.resize", "slices", "transpose", "gather", "take")
# Beyond this many slices, compiling takes minutes and a gather is faster anyway.
MOST_SLICES = 128


def forms(case: Case) -> dict[str, Form]:
    """The forms that can express `case`. The first is exact, and serves as the reference."""
    match case.operation:
        case Pad():
            return _pad_forms(case, case.operation)
        case Unfold():
            return _unfold_forms(case, case.operation)
        case Fold(windows):
            unfolds = _unfold_forms(dataclasses.replace(case, operation=windows), windows)
            return {name: case.blended(_transposed(case, form)) for name, form in unfolds.items()}
        case Unshuffle():
            return {"transpose": functools.partial(unshuffle, case, case.operation)}
        case Upsample():
            return _upsample_forms(case, case.operation)
        case Resize():
            return _resize_forms(case, case.operation)
        case Interpolate():
            return plain_resize.forms(case, case.operation)


def _take(case: Case, indices: list[np.ndarray], x: jax.Array) -> jax.Array:
    # Last axis first, so that an index with two dimensions moves no axis still to come.
    for axis, index in reversed(list(zip(case.axes, indices, strict=True))):
        x = x.at[(slice(None),) * axis + (index,)].get(mode="promise_in_bounds")
    return x


def _pad(case: Case, pad: Pad, x: jax.Array) -> jax.Array:
    return jnp.pad(x, case.with_sizes(pad.widths, (0, 0)), pad.mode)


def _pad_forms(case: Case, pad: Pad) -> dict[str, Form]:
    found: dict[str, Form] = {"jnp.pad": functools.partial(_pad, case, pad)}
    if pad.mode != "constant":
        per_axis = zip(case.sizes, pad.widths, strict=True)
        indices = [np.pad(np.arange(n), widths, pad.mode) for n, widths in per_axis]
        found["take"] = functools.partial(_take, case, indices)
    return found


def _unfold_forms(case: Case, windows: Unfold) -> dict[str, Form]:
    rank, at = case.rank, case.window_axes[0]
    counts, indices = windows.counts(case.sizes), windows.indices(case.sizes)

    def tap_slice(number: int, tap: int) -> slice:
        start, stride = tap * windows.dilation[number], windows.strides[number]
        return slice(start, start + (counts[number] - 1) * stride + 1, stride)

    def cut(x: jax.Array, axis: int, where: slice) -> jax.Array:
        # Indexing with a stride would become a gather.
        return lax.slice_in_dim(x, where.start, where.stop, where.step, axis)

    def collect_taps(split: jax.Array) -> jax.Array:
        taps = [axis + number + 1 for number, axis in enumerate(case.axes)]
        return jnp.moveaxis(split, taps, case.window_axes)

    def gather(x: jax.Array) -> jax.Array:
        taps_first = at == case.axes[0]
        grids = []
        for number, index in enumerate(indices):
            others = [axis for axis in range(2 * rank) if axis % rank != number]
            grids.append(jnp.expand_dims(index.T if taps_first else index, others))
        patches = x.at[case.with_sizes(grids, slice(None))].get(mode="promise_in_bounds")
        if windows.taps_innermost and case.channels == "last":
            return jnp.moveaxis(patches, -1, case.channel_axis)
        return patches

    def slices(x: jax.Array) -> jax.Array:
        pieces = []
        for taps in np.ndindex(windows.window):
            cuts = [tap_slice(number, tap) for number, tap in enumerate(taps)]
            starts = case.with_sizes([where.start for where in cuts], 0)
            stops = case.with_sizes([where.stop for where in cuts])
            pieces.append(lax.slice(x, starts, stops, case.with_sizes(windows.strides, 1)))
        return jnp.stack(pieces, at).reshape(case.patches_shape)

    def axis_slices(x: jax.Array) -> jax.Array:
        for done, (number, axis) in enumerate(reversed(list(enumerate(case.axes)))):
            moved = axis + done * (axis >= at)
            taps = range(windows.window[number])
            x = jnp.stack([cut(x, moved, tap_slice(number, tap)) for tap in taps], at)
        return x

    def transpose(x: jax.Array) -> jax.Array:
        x = lax.slice(x, (0,) * x.ndim, case.with_sizes(np.multiply(counts, windows.window)))
        return collect_taps(_split_blocks(case, x, windows.window))

    def lax_patches(x: jax.Array) -> jax.Array:
        patches = lax.conv_general_dilated_patches(
            x,
            windows.window,
            windows.strides,
            windows.padding.widths if windows.padding.mode == "constant" else "VALID",
            rhs_dilation=windows.dilation,
            dimension_numbers=(case.layout, f"OI{case.spatial_letters}", case.layout),
            precision=lax.Precision.HIGHEST,  # a GPU would otherwise round the values
        )
        outer, after = case.with_sizes(counts), case.channel_axis + 1
        patches = patches.reshape(outer[:after] + windows.window + outer[after:])
        return jnp.moveaxis(patches, tuple(range(after, after + rank)), case.window_axes)

    def after_pad(form: Form) -> Form:
        return lambda x: form(_pad(case, windows.padding, x))

    found = {}
    if windows.strides == windows.window and max(windows.dilation) == 1:
        found["transpose"] = after_pad(transpose)
    found["gather"] = after_pad(gather)
    if rank > 1:
        found["take"] = after_pad(lambda x: collect_taps(_take(case, indices, x)))
    if math.prod(windows.window) <= MOST_SLICES:
        found["slices"] = after_pad(slices)
    if rank > 1 and sum(windows.window) <= MOST_SLICES:
        found["axis slices"] = after_pad(axis_slices)
    if jnp.issubdtype(case.dtype, jnp.floating):
        pads_itself = windows.padding.mode == "constant"
        found["lax patches"] = lax_patches if pads_itself else after_pad(lax_patches)
    return found


def _transposed(case: Case, unfold: Form) -> Form:
    return lambda patches: jax.vjp(unfold, jnp.zeros(case.shape, patches.dtype))[1](patches)[0]


def _split_blocks(case: Case, x: Any, blocks: tuple[int, ...]) -> Any:
    """Splits each spatial axis into (blocks, cells of a block)."""
    shape: list[int] = []
    for size, block in zip(x.shape, case.with_sizes(blocks, 0), strict=True):
        shape += [size // block, block] if block else [size]
    return x.reshape(shape)


def unshuffle(case: Case, op: Unshuffle, x: Any, moveaxis: Any = jnp.moveaxis) -> Any:
    """Reshape, transpose, reshape. With PyTorch's `moveaxis` it takes that library's arrays."""
    cells = tuple(axis + number + 1 for number, axis in enumerate(case.axes))
    first = case.channel_axis + (op.order == "CRD")
    moved = moveaxis(
        _split_blocks(case, x, op.factor), cells, tuple(range(first, first + case.rank))
    )
    shape = list(case.with_sizes(np.floor_divide(case.sizes, op.factor).tolist()))
    shape[case.channel_axis] *= math.prod(op.factor)
    return moved.reshape(shape)


def _upsample_forms(case: Case, op: Upsample) -> dict[str, Form]:
    shape = case.with_sizes(np.multiply(case.sizes, op.factor).tolist())

    def repeat(x: jax.Array) -> jax.Array:
        for axis, factor in zip(case.axes, op.factor, strict=True):
            x = jnp.repeat(x, factor, axis)
        return x

    def broadcast(x: jax.Array) -> jax.Array:
        copies = [axis + number + 1 for number, axis in enumerate(case.axes)]
        x = jnp.expand_dims(x, copies)
        factors = dict(zip(copies, op.factor, strict=True))
        spread = [factors.get(axis, size) for axis, size in enumerate(x.shape)]
        return jnp.broadcast_to(x, spread).reshape(shape)

    return {
        "repeat": repeat,
        "broadcast": broadcast,
        "image.resize": lambda x: jax.image.resize(x, shape, "nearest"),
    }


def _resize_forms(case: Case, op: Resize) -> dict[str, Form]:
    half = op.rule == "center"
    per_axis = zip(case.sizes, op.sizes, strict=True)
    indices = [(2 * np.arange(m) + half) * n // (2 * m) for n, m in per_axis]
    found: dict[str, Form] = {"take": functools.partial(_take, case, indices)}
    if half:
        found["image.resize"] = lambda x: jax.image.resize(x, case.with_sizes(op.sizes), "nearest")
    return found
