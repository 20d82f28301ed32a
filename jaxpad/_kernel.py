"""A kernel call as a JAX function, in a form that XLA can split among devices where it may."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array
from jax.extend.core import Primitive
from jax.interpreters import mlir

from jaxpad import _dtypes
from jaxpad._index_map import IndexMap, Nearest, Rule, Window
from jaxpad._native import Backend, Operation

# As in cpp/ffi/request.h.
_MAY_BE_SPLIT, _PLACEHOLDER = -1, -2
# As `Kind` in cpp/core/rules.h.
_KINDS = {type(None): 0, Window: 1, Nearest: 2}


class Kernels(NamedTuple):
    """A backend's kernels, and whether XLA may yet split their operands in ways unknown here."""

    backend: Backend
    may_be_split: bool

    def run(
        self,
        operation: Operation,
        index_map: IndexMap,
        source: Array,
        extra: Array | None = None,
        dtype: _dtypes.DType = None,
    ) -> Array:
        gathers = operation.gathers
        shape = result_shape = (index_map.cell_shape if gathers else index_map.image_shape)(
            source.shape
        )
        split_image: tuple[int, ...] = ()
        if self.may_be_split:
            # XLA splits leading axes that are in the same places on both sides, and never the last
            # axis. Axes of size 1, which cost nothing, bring every pass-through axis into line.
            image, cells = (source.shape, shape) if gathers else (shape, source.shape)
            image = (*(1 if is_tap else image[axis] for axis, is_tap in index_map.cell_axes), 1)
            index_map, _ = index_map.with_cell_axis(len(cells))
            source = source.reshape(image if gathers else (*cells, 1))
            shape = (*cells, 1) if gathers else image
            rules = [index_map.rules[axis] for axis, _ in index_map.cell_axes]
            split_image = tuple(
                _PLACEHOLDER if is_tap else rule.size if rule else _MAY_BE_SPLIT
                for rule, (_, is_tap) in zip(rules, index_map.cell_axes, strict=True)
            )
        # With fewer axes than the leading ones, the fill or weights go whole to each device.
        if extra is not None and extra.ndim:
            extra = extra.ravel()
        result = _kernel_p.bind(
            source,
            np.zeros((), source.dtype) if extra is None else extra,
            kernels=self,
            operation=operation,
            index_map=index_map,
            split_image=split_image,
            shape=shape,
            dtype=dtype or source.dtype,
        )
        return result.reshape(result_shape)


def _result_type(source: Any, _: Any, *, shape: Any, dtype: _dtypes.DType, **params: Any) -> Any:
    return source.update(shape=shape, dtype=dtype, sharding=source.sharding.update(spec=jax.P()))


def _lower(
    ctx: Any,
    source: Any,
    extra: Any,
    *,
    kernels: Kernels,
    operation: Operation,
    index_map: IndexMap,
    split_image: Sequence[int],
    **_: Any,
) -> Sequence[Any]:
    """Emits the custom call of cpp/ffi/request.h. `extra` is the fill or the weights."""
    attributes = None
    if kernels.may_be_split:
        is_free = [size == _MAY_BE_SPLIT for size in split_image[:-1]] + [False]
        attributes = {
            "mhlo.frontend_attributes": mlir.ir_attribute(
                {"num_batch_dims": str(len(is_free) - 1)}
            ),
            "sdy.sharding_rule": _sharding_rule(ctx, is_free),
        }
        source = _keep_whole(source, is_free)
    fields = [_fields(rule, index_map.tap_axis(axis)) for axis, rule in enumerate(index_map.rules)]
    return jax.ffi.ffi_lowering(kernels.backend.target(operation), extra_attributes=attributes)(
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


def _keep_whole(array: Any, is_free: Sequence[bool]) -> Any:
    """Forbids splitting the other axes: the partitioner would hand a kernel their shards too."""
    # Shardy replaces the empty mesh by the program's, which a lowering rule is not always told.
    axes = ", ".join("{?}" if free else "{}" for free in is_free)
    sharding = mlir.ir.Attribute.parse(f"#sdy.sharding<mesh<[]>, [{axes}]>")
    return mlir.ir.Operation.create(
        "sdy.sharding_constraint", [array.type], [array], {"sharding": sharding}
    ).result


def _sharding_rule(ctx: Any, is_free: Sequence[bool]) -> Any:
    """Tells Shardy that the free axes are split alike on both sides, and that no other is."""
    sizes: dict[str, int] = {}

    def new_factor(size: int) -> str:
        # Shardy's names run from i to z, and go on with z_1.
        name = chr(ord("i") + len(sizes)) if len(sizes) < 18 else f"z_{len(sizes) - 17}"
        sizes[name] = size
        return name

    source, extra = ([new_factor(size) for size in aval.shape] for aval in ctx.avals_in)
    result = [
        name if free else new_factor(size)
        for name, size, free in zip(source, ctx.avals_out[0].shape, is_free, strict=True)
    ]
    whole = [name for name in sizes if not (name in source and name in result)]
    join = ", ".join
    return mlir.ir.Attribute.parse(
        f"#sdy.op_sharding_rule<([{join(source)}], [{join(extra)}])->([{join(result)}]) "
        f"{{{join(f'{name}={size}' for name, size in sizes.items())}}} "
        f"need_replication={{{join(whole)}}}, custom>"
    )


_kernel_p = Primitive("jaxpad_kernel")
_kernel_p.def_abstract_eval(_result_type)
mlir.register_lowering(_kernel_p, _lower)
