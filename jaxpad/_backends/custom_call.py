"""A kernel call as a JAX function, in a form that XLA can split among devices where it may."""

import dataclasses
from collections.abc import Mapping, Sequence

import jax
import numpy as np
from jax import Array
from jax.core import ShapedArray
from jax.interpreters import mlir
from jax.typing import ArrayLike

from jaxpad import _jax
from jaxpad._backends.routes import Target
from jaxpad._core.dtypes import DType
from jaxpad._core.rules import Shape


def call(
    target: Target,
    handler: str,
    operands: Sequence[ArrayLike],
    shape: Shape,
    dtype: DType,
    attributes: Mapping[str, int | Sequence[int]],
    may_split: Sequence[bool] = (),
) -> Array:
    """Calls one of the handlers of `target.kernels`.

    Where `target.devices` is above 1, `may_split` must say for each of the result's axes whether
    the handler can take a shard of it, and False for the last. Operands of that rank must have
    those axes in the same places.
    """
    assert target.kernels
    name = target.kernels.target(handler)
    result = _call_p.bind(*operands, call=_Call(name, shape, dtype, attributes, may_split))
    return _jax.in_own_buffer(result) if target.platform == "cuda" else result


@dataclasses.dataclass(frozen=True, eq=False)
class _Call:
    name: str
    shape: Shape
    dtype: DType
    attributes: Mapping[str, int | Sequence[int]]
    may_split: Sequence[bool]


def _result_type(first: ShapedArray, *_: ShapedArray, call: _Call) -> ShapedArray:
    sharding = first.sharding.update(spec=jax.P())
    return first.update(shape=call.shape, dtype=call.dtype, sharding=sharding)


def _lower(ctx: _jax.Context, *operands: mlir.ir.Value, call: _Call) -> object:
    attributes = {name: np.array(value, np.int64)[()] for name, value in call.attributes.items()}
    if call.may_split:
        return _jax.lower_partitioned(call.name, ctx, operands, call.may_split, attributes)
    return jax.ffi.ffi_lowering(call.name)(ctx, *operands, **attributes)


# It exists only inside lowering rules, so no transform ever meets it.
_call_p = _jax.primitive("jaxpad_custom_call")
_call_p.def_abstract_eval(_result_type)
mlir.register_lowering(_call_p, _lower)  # type: ignore[arg-type]
