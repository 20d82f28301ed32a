"""Every reliance on JAX behaviour that its docs do not promise. tests/test_jax.py pins each one."""

import contextlib
import functools
import math
from collections.abc import Callable, Mapping, Sequence

import jax
import numpy as np
from jax import Array, lax
from jax.core import ShapedArray
from jax.experimental import jet
from jax.extend import core
from jax.interpreters import mlir, xla

type Context = mlir.LoweringRuleContext


def primitive(name: str) -> core.Primitive:
    """A primitive that runs eagerly by compiling its lowering rule."""
    result = core.Primitive(name)
    result.def_impl(functools.partial(xla.apply_primitive, result))
    return result


def wrap_bind(primitive: core.Primitive, wrapper: Callable[..., Array]) -> None:
    """Sends every call through `wrapper(bind, ...)`, even JAX's own when it evaluates a jaxpr."""
    primitive.bind = functools.partial(wrapper, primitive.bind)  # type: ignore[method-assign]


def define_jet(primitive: core.Primitive, rule: Callable[..., tuple[Array, list[Array]]]) -> None:
    """`rule` maps Taylor coefficients, which are derivatives divided by factorials."""
    jet.jet_rules[primitive] = rule


def keeping_dtypes(*arrays: object) -> contextlib.AbstractContextManager[object]:
    """JAX runs a rule after the `jax.enable_x64` that its arrays were made in has ended."""
    dtypes = (getattr(getattr(array, "aval", array), "dtype", None) for array in arrays)
    is_wide = any(str(dtype) in ("int64", "uint64", "float64", "complex128") for dtype in dtypes)
    return jax.enable_x64(True) if is_wide else contextlib.nullcontext()


def platform(ctx: Context) -> str:
    return "/".join(ctx.platforms or ctx.module_context.platforms)


def is_exporting(ctx: Context) -> bool:
    return ctx.module_context.lowering_parameters.for_export


def auto_devices(ctx: Context) -> int:
    """Among how many devices XLA may yet split the operands, in a way that is unknown here."""
    context = ctx.module_context.axis_context
    if isinstance(context, mlir.SPMDAxisContext):
        sizes = context.mesh.shape
        return math.prod(size for name, size in sizes.items() if name not in context.manual_axes)
    return context.num_devices


def in_own_buffer(result: Array) -> Array:
    """Stops XLA's GPU compiler from writing a custom call's result into its operand's buffer.

    It does that for `x.at[i].set(call(x[i]))`, but does not look through a barrier.
    """
    return lax.optimization_barrier(result)


def lower_partitioned(
    target: str,
    ctx: Context,
    operands: Sequence[mlir.ir.Value],
    may_split: Sequence[bool],
    attributes: Mapping[str, np.ndarray | np.generic],
) -> Sequence[mlir.ir.Value]:
    """A custom call that XLA may split along the result's axes that `may_split` marks.

    XLA splits leading axes, and never the last. Operands of the result's rank are split alike, and
    those of a lower rank go whole to each device.
    """
    leading = mlir.ir_attribute({"num_batch_dims": str(len(may_split) - 1)})
    extra = {"mhlo.frontend_attributes": leading, "sdy.sharding_rule": _rule(ctx, may_split)}
    # The partitioner would hand a kernel shards of the other leading axes too. Shardy replaces the
    # empty mesh by the program's, which a lowering rule is not always told.
    axes = ", ".join("{?}" if splits else "{}" for splits in may_split)
    whole = {"sharding": mlir.ir.Attribute.parse(f"#sdy.sharding<mesh<[]>, [{axes}]>")}
    operands = [
        mlir.ir.Operation.create("sdy.sharding_constraint", [x.type], [x], whole).result
        if mlir.ir.RankedTensorType(x.type).rank == len(may_split)
        else x
        for x in operands
    ]
    return jax.ffi.ffi_lowering(target, extra_attributes=extra)(ctx, *operands, **attributes)  # type: ignore[return-value]


def _rule(ctx: Context, may_split: Sequence[bool]) -> mlir.ir.Attribute:
    """Shardy's rule, as text: axes that share a *factor* are split alike, and no other is split."""
    sizes: dict[str, int] = {}

    def new_factor(size: int) -> str:
        # Shardy's names run from i to z, and go on with z_1.
        name = chr(ord("i") + len(sizes)) if len(sizes) < 18 else f"z_{len(sizes) - 17}"
        sizes[name] = size
        return name

    def factors(aval: ShapedArray) -> list[str]:
        if aval.ndim != len(result):
            return list(map(new_factor, aval.shape))
        pairs = zip(result, aval.shape, strict=True)
        return [name if name in shared and sizes[name] == n else new_factor(n) for name, n in pairs]

    result = list(map(new_factor, avals(ctx.avals_out)[0].shape))
    shared = {name for name, splits in zip(result, may_split, strict=True) if splits}
    join = ", ".join
    operands = join(f"[{join(factors(aval))}]" for aval in avals(ctx.avals_in))
    return mlir.ir.Attribute.parse(
        f"#sdy.op_sharding_rule<({operands})->([{join(result)}]) "
        f"{{{join(f'{name}={size}' for name, size in sizes.items())}}} "
        f"need_replication={{{join(name for name in sizes if name not in shared)}}}, custom>"
    )


def avals(abstract: Sequence[jax.core.AbstractValue]) -> list[ShapedArray]:
    """A lowering context's types, which for our primitives are all arrays."""
    return [aval for aval in abstract if isinstance(aval, ShapedArray)]
