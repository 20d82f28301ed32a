"""Each reliance in jaxpad/_jax.py, apart from jaxpad's operations. tests/h100 has the barrier's."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from checks import compiled_text, make_mesh
from jax import P
from jax.experimental import jet
from jax.interpreters import mlir

from jaxpad import _jax
from jaxpad._backends import native


def make_identity(look=lambda ctx: None):
    primitive = _jax.primitive("probe")
    primitive.def_abstract_eval(lambda x: x)
    mlir.register_lowering(primitive, lambda ctx, x: (look(ctx), [x])[1])
    return primitive


def test_a_primitive_runs_eagerly():
    assert make_identity().bind(jnp.arange(2)).tolist() == [0, 1]


def test_evaluating_a_jaxpr_goes_through_bind():
    primitive = make_identity()
    traced = jax.make_jaxpr(primitive.bind)(1.0)
    _jax.wrap_bind(primitive, lambda bind, x: x + 1)
    assert jax.extend.core.jaxpr_as_fun(traced)(1.0) == [2]


def test_a_jet_rule_gets_taylor_coefficients():
    primitive, seen = make_identity(), []
    _jax.define_jet(primitive, lambda xs, series: (seen.extend(series[0]), (xs[0], series[0]))[1])
    jet.jet(primitive.bind, (1.0,), ((1.0, 1.0, 1.0),))
    np.testing.assert_allclose(seen, [1, 1 / 2, 1 / 6], rtol=1e-5)


def test_a_rule_runs_outside_the_x64_context_of_its_operands():
    seen = []

    def look(ctx):
        seen.append(jax.enable_x64.value)
        with _jax.keeping_dtypes(*ctx.avals_in):
            seen.append(jax.enable_x64.value)

    @jax.jit
    def function(x):
        with jax.enable_x64(True):
            return make_identity(look).bind(x.astype(np.float64))

    function.lower(1.0)
    assert seen == [False, True]


def test_what_a_lowering_rule_is_told():
    seen = []
    function = make_identity(
        lambda ctx: seen.append(
            (_jax.platform(ctx), _jax.is_exporting(ctx), _jax.auto_devices(ctx))
        )
    ).bind
    mesh = make_mesh({"a": 4, "b": 2})
    x = jax.device_put(np.zeros(8), jax.NamedSharding(mesh, P("a")))
    partly = jax.shard_map(function, mesh=mesh, in_specs=P("a"), out_specs=P("a"), axis_names={"a"})
    jax.jit(function).lower(x)
    jax.jit(partly).lower(x)
    jax.export.export(jax.jit(function), platforms=["cpu", "tpu"])(1.0)
    assert seen == [("cpu", False, 8), ("cpu", False, 2), ("cpu/tpu", True, 1)]


@pytest.mark.parametrize(("spec", "shard"), [(P("a"), "2,8,1"), (P(None, "a"), "8,8,1")])
def test_xla_splits_only_the_axes_that_may_be_split(spec, shard):
    primitive, target = _jax.primitive("probe"), native.BACKENDS["cpu"].target("gather")
    primitive.def_abstract_eval(lambda x, _: x)
    empty = np.array([], np.int64)
    attributes = {"operation": np.int64(0), "map": empty, "split_image": empty}
    mlir.register_lowering(
        primitive,
        lambda ctx, *xs: _jax.lower_partitioned(target, ctx, xs, [True, False, False], attributes),
    )
    x = jax.device_put(np.zeros((8, 8, 1), "f4"), jax.NamedSharding(make_mesh({"a": 4}), spec))
    assert f"f32[{shard}]{{2,1,0}} custom-call(" in compiled_text(primitive.bind, x, 0.0)
