"""Registers a primitive with every JAX transform, from one class that holds its rules."""

import abc
import dataclasses
import functools
import operator
from collections.abc import Callable, Sequence
from typing import ClassVar

import jax
from jax import Array
from jax.core import ShapedArray
from jax.experimental import jet
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from jaxpad import _jax
from jaxpad._backends import routes
from jaxpad._backends.routes import Route, Target
from jaxpad._core import dtypes
from jaxpad._primitives import sharding


@dataclasses.dataclass(frozen=True, kw_only=True)
class Operator(abc.ABC):
    """A primitive with its static parameters. Calling it binds the primitive.

    A subclass is a frozen dataclass that names its primitive: `class Gather(Operator, name=...)`.
    """

    route: Route

    primitive: ClassVar[Primitive]

    def __init_subclass__(cls, name: str | None = None) -> None:
        if name:
            cls.primitive = _define(f"jaxpad_{name}")

    def __call__(self, *operands: Array) -> Array:
        return self.primitive.bind(*operands, op=self)

    @abc.abstractmethod
    def result(self, avals: Sequence[ShapedArray]) -> jax.ShapeDtypeStruct:
        """The result's shape and dtype."""

    @abc.abstractmethod
    def axes(self, avals: Sequence[ShapedArray]) -> sharding.Axes:
        """Which axes may be split among devices."""

    @abc.abstractmethod
    def implement(self, target: Target, operands: Sequence[Array]) -> Array:
        """Computes the result, with `target.kernels` if there are any."""

    @abc.abstractmethod
    def batch(self, operands: Sequence[Array], axes: Sequence[int | None]) -> tuple[Array, int]:
        """The result under `vmap`, and its mapped axis. At least one operand is mapped."""

    @abc.abstractmethod
    def transpose(self, cotangent: Array, index: int, operands: Sequence[Array]) -> Array:
        """The cotangent of `operands[index]`. Of that one, only `.aval` can be used."""

    def tangent(self, operands: Sequence[Array], tangents: Sequence[Array | None]) -> Array:
        """None stands for zero. This default suits a result that is linear in each operand."""
        terms = [
            self(*operands[:i], tangent, *operands[i + 1 :])
            for i, tangent in enumerate(tangents)
            if tangent is not None
        ]
        return functools.reduce(operator.add, terms)

    def obstacle(self, avals: Sequence[ShapedArray]) -> str | None:
        """Why no kernel can take this call."""
        dtype = avals[0].dtype
        is_taken = not (dtypes.is_key(dtype) or dtypes.is_sub_byte(dtype))
        return None if is_taken else f"the kernels do not take {dtype}"

    def fusion(self, platform: str, avals: Sequence[ShapedArray]) -> str | None:
        """Why a traced call is better left to XLA, which can fuse it with its neighbours."""
        return None

    def gathering(self, avals: Sequence[ShapedArray]) -> str | None:
        """Why a kernel could need an all-gather of a pass-through axis, in an Auto mesh."""
        return None


def _define(name: str) -> Primitive:
    primitive = _jax.primitive(name)
    _jax.wrap_bind(primitive, _bind)
    primitive.def_abstract_eval(_result_type)
    ad.primitive_jvps[primitive] = _jvp
    ad.primitive_transposes[primitive] = _transpose
    batching.primitive_batchers[primitive] = _batch
    _jax.define_jet(primitive, _jet)
    mlir.register_lowering(primitive, _lower)  # type: ignore[arg-type]
    return primitive


def _bind(bind: Callable[..., Array], *operands: Array, op: Operator) -> Array:
    axes = op.axes(list(map(jax.typeof, operands)))
    return sharding.call_aligned(functools.partial(bind, op=op), axes, operands)


def _result_type(*avals: ShapedArray, op: Operator) -> ShapedArray:
    result = op.result(avals)
    return avals[0].update(
        shape=result.shape,
        dtype=result.dtype,
        weak_type=result.weak_type,
        sharding=sharding.result_sharding(op.axes(avals), avals),
    )


def _jvp(operands: list[Array], tangents: list[Array], *, op: Operator) -> tuple[Array, Array]:
    with _jax.keeping_dtypes(*operands):
        given = [None if isinstance(tangent, ad.Zero) else tangent for tangent in tangents]
        return op(*operands), op.tangent(operands, given)


def _transpose(cotangent: Array, *operands: Array, op: Operator) -> list[Array | None]:
    results: list[Array | None] = [None] * len(operands)
    for index, operand in enumerate(operands):
        if ad.is_undefined_primal(operand) and not isinstance(cotangent, ad.Zero):
            with _jax.keeping_dtypes(cotangent, *operands):
                result = op.transpose(cotangent, index, operands)
            if (mesh := operand.aval.sharding.mesh).explicit_axes:
                result = sharding.reshard(result, mesh, sharding.partitions(operand.aval))
            results[index] = result
    return results


def _batch(operands: list[Array], axes: list[int | None], *, op: Operator) -> tuple[Array, int]:
    with _jax.keeping_dtypes(*operands):
        return op.batch(operands, axes)


def _jet(
    operands: Sequence[Array], series: Sequence[Sequence[Array]], *, op: Operator
) -> tuple[Array, list[Array]]:
    """Taylor mode from `tangent`: y'(t) is the tangent at x(t) for x'(t).

    A jet of one order less gives the series of y', and integrating that gives the series of y.
    """
    count = len(operands)
    slopes = [[k * term for k, term in enumerate(terms, 1)] for terms in series]

    def slope(*arrays: Array) -> Array:
        tangents = [t if dtypes.inexact(t.dtype) == t.dtype else None for t in arrays[count:]]
        return op.tangent(arrays[:count], tangents)

    starts = [*operands, *(terms[0] for terms in slopes)]
    rests = [*(terms[:-1] for terms in series), *(terms[1:] for terms in slopes)]
    first, rest = jet.jet2(slope, starts, rests) if rests[0] else (slope(*starts), [])
    return op(*operands), [term / k for k, term in enumerate([first, *rest], 1)]


def _lower(ctx: _jax.Context, *values: mlir.ir.Value, op: Operator) -> object:
    avals = _jax.avals(ctx.avals_in)
    if sharding.common_mesh(avals).explicit_axes:
        function = sharding.per_shard(op, op.axes(avals), avals)
    else:
        platform, obstacle = _jax.platform(ctx), op.obstacle(avals)
        if _jax.auto_devices(ctx) > 1 and op.route is not Route.NATIVE:
            obstacle = obstacle or op.gathering(avals)
        if _jax.is_exporting(ctx):
            obstacle = "an exported program must run without jaxpad"
        fusion = op.fusion(platform, avals)
        kernels = routes.choose(op.primitive.name, platform, op.route, obstacle, fusion)
        target = Target(platform, kernels, _jax.auto_devices(ctx))

        def function(*operands: Array) -> Array:
            return op.implement(target, operands)

    with _jax.keeping_dtypes(*avals, *ctx.avals_out):
        return mlir.lower_fun(function, multiple_results=False)(ctx, *values)
