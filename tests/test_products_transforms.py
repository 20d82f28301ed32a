"""`window_sum` and `window_dot` under JAX's transforms, and on meshes."""

import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from checks import assert_equal, collectives, kernel_calls, make_mesh, normal
from jax import P
from jax.experimental import jet
from jax.sharding import AxisType, NamedSharding
from product_cases import same, small_integers

SUM = same((3, 6), (1, 6, 3), (3,), (1,), mode="reflect")
DOT = same((6, 3), (3, 3), (3,), (0,), (1,), strides=2, window_axis=1)
both = pytest.mark.parametrize("case", [SUM, DOT], ids=str)

# Batch, groups, channels and space.
INVOLUTION = same((4, 2, 2, 8), (4, 2, 1, 8, 3), (3,), (3,), mode="wrap")
FILTER = same((4, 2, 2, 8), (1, 2, 1, 1, 3), (3,), (3,))
ATTENTION = same((4, 2, 2, 8), (4, 2, 2, 8), (3,), (3,), (2,))
on_meshes = pytest.mark.parametrize("case", [INVOLUTION, FILTER, ATTENTION], ids=str)
both_meshes = pytest.mark.parametrize("axis_type", [AxisType.Auto, AxisType.Explicit], ids=str)


def with_patches(case):
    """The same product in plain `jnp`, from the oracle's indices."""

    def function(x, other):
        patches = jnp.append(x.ravel(), 0)[case.sources]
        factor = other if case.channels is None else jnp.expand_dims(other, case.taps)
        return (patches * factor).sum(case.summed)

    return function


def check_transform(transform, case, route):
    """`transform` takes the function and its two operands."""
    arrays = case.arrays(np.float32, small_integers)[:2]
    actual, wanted = (
        jax.jit(functools.partial(transform, function))(*arrays)
        for function in (functools.partial(case, implementation=route), with_patches(case))
    )
    jax.tree.map(
        functools.partial(np.testing.assert_allclose, rtol=1e-5, strict=True), actual, wanted
    )


def third_order(f, x, other):
    def slope(loss):
        return lambda *a: sum((g * g).sum() for g in jax.grad(loss, (0, 1))(*a)) / 4096

    loss = slope(slope(lambda *a: (f(jnp.abs(a[0]), jnp.abs(a[1])) ** 2).sum()))
    return jax.grad(loss, (0, 1))(x, other)


def mapped(f, x, other):
    xs, others = jnp.stack([x, x + 1, x + 2]), jnp.stack([other, -other])
    nested = jax.vmap(jax.vmap(f, (0, None)), (None, 0))
    results = [jax.value_and_grad(lambda *a: (nested(*a) ** 2).sum(), (0, 1))(xs, others)]
    for i, j in itertools.product([None, 1, -1], repeat=2):
        arrays = (a if at is None else jnp.stack([a, a + 1], at) for a, at in [(x, i), (other, j)])
        results.append(jax.vmap(f, (i, j), axis_size=2)(*arrays))
    return results


def scanned(f, x, other):
    @jax.checkpoint
    def step(x, _):
        return x + 1, f(x, other).sum()

    return jax.grad(lambda x: jax.lax.scan(step, x, length=2)[1].sum())(x)


TRANSFORMS = {
    "jvp": lambda f, x, other: jax.jvp(f, (x, other), (x + 1, other - 1)),
    "hessian": lambda f, *a: jax.hessian(lambda *a: (f(*a) ** 2).sum(), (0, 1))(*a),
    "third order": third_order,
    "transpose": lambda f, x, other: jax.linear_transpose(lambda x: f(x, other), x)(f(x, other)),
    "vmap": mapped,
    "scan": scanned,
}


@both
@pytest.mark.parametrize("name", TRANSFORMS)
def test_transform(case, name):
    check_transform(TRANSFORMS[name], case, "native")


@both
def test_second_derivatives_on_the_xla_route(case):
    check_transform(TRANSFORMS["hessian"], case, "xla")


@both
def test_jet(case, route):
    x, other, _ = case.arrays(np.float32, small_integers)
    series = [x + 1, x + 2, 2 * x], [other - 1, -other, other + 3]
    _, terms = jet.jet(functools.partial(case, implementation=route), (x, other), series)
    f, (a, b) = with_patches(case), ([x, *series[0]], [other, *series[1]])
    for order, weights in enumerate([(1, 1), (1, 2, 1), (1, 3, 3, 1)], 1):
        leibniz = sum(weight * f(a[i], b[order - i]) for i, weight in enumerate(weights))
        np.testing.assert_allclose(terms[order - 1], leibniz, atol=1e-3)


@both
def test_float64_in_a_local_context(case, route):
    x, other, g = case.arrays(np.float64, normal)

    def loss(x32):
        with jax.enable_x64(True):
            result = case(x32.astype(np.float64) + x, jnp.asarray(other), route)
            return ((result - case.expected(x, other, g)[0]) * 1e9).astype(np.float32)

    error, pull_back = jax.vjp(jax.jit(loss), jnp.zeros(case.shape))
    assert np.abs(error).max() < 1e-3
    wanted = case.expected(x, other, g)[1] * 1e9
    np.testing.assert_allclose(pull_back(g.astype(np.float32))[0], wanted, atol=1e3)


@on_meshes
def test_export_with_a_symbolic_batch(case):
    arrays = case.arrays(np.float32, small_integers)
    (batch,) = jax.export.symbolic_shape("batch")
    types = [
        jax.ShapeDtypeStruct((batch if len(a) > 1 else 1, *a.shape[1:]), a.dtype) for a in arrays
    ]
    exported = jax.export.export(jax.jit(case.there_and_back(None)))(*types)
    assert "jaxpad_cpu" not in exported.mlir_module()
    for actual, wanted in zip(exported.call(*arrays), case.expected(*arrays), strict=True):
        assert_equal(actual, wanted.astype(np.float32))


def place(x, mesh, parts):
    parts = [part if size > 1 else None for part, size in zip(parts, x.shape, strict=False)]
    return jax.device_put(x, NamedSharding(mesh, P(*parts)))


def check_sharded(case, function, arrays):
    for actual, wanted in zip(
        jax.jit(function)(*arrays), case.expected(*map(np.asarray, arrays)), strict=True
    ):
        assert_equal(actual, wanted.astype(actual.dtype))


@on_meshes
@both_meshes
def test_a_sharded_batch_stays_sharded(case, axis_type, route):
    mesh, function = make_mesh({"a": 4, "b": 2}, axis_type), case.there_and_back(route)
    arrays = [place(x, mesh, "ab") for x in case.arrays(np.float32, small_integers)]
    check_sharded(case, function, arrays)
    assert collectives(function, *arrays) == ({"all-reduce"} if case is FILTER else set())
    assert ("window_spread" in kernel_calls(function, *arrays)) == (route == "native")


@both_meshes
def test_the_default_route_never_gathers_channels_that_share_weights(axis_type):
    mesh, function = make_mesh({"a": 4, "b": 2}, axis_type), INVOLUTION.there_and_back(None)
    arrays = [
        place(x, mesh, ["a", None, "b"]) for x in INVOLUTION.arrays(np.float32, small_integers)
    ]
    check_sharded(INVOLUTION, function, arrays)
    assert collectives(function, *arrays) == {"all-reduce"}
    assert bool(kernel_calls(function, *arrays)) == (axis_type is AxisType.Explicit)


@pytest.mark.parametrize("case", [FILTER, ATTENTION], ids=str)
def test_the_default_route_is_native_in_an_auto_mesh(case):
    arrays = [place(x, make_mesh({"a": 4}), "a") for x in case.arrays()]
    assert len(kernel_calls(case.there_and_back(None), *arrays)) == 3


@on_meshes
@both_meshes
@pytest.mark.parametrize(
    "layouts", [("a", "", ".b"), ("", "ab", "b"), ("..ab", "b", "a"), ("a..b", "b..a", "")], ids=str
)
def test_operands_sharded_independently(case, axis_type, layouts):
    mesh = make_mesh({"a": 2, "b": 2}, axis_type)
    x, other, g = (
        place(array, mesh, [None if name == "." else name for name in layout])
        for array, layout in zip(case.arrays(jnp.bfloat16, small_integers), layouts, strict=True)
    )

    def function(x, other, g):
        result, pull_back = jax.vjp(functools.partial(case, implementation="native"), x, other)
        if axis_type is AxisType.Explicit:
            g = jax.sharding.reshard(g, jax.typeof(result).sharding)
        return result, *pull_back(g)

    check_sharded(case, function, [x, other, g])


@pytest.mark.parametrize("case", [INVOLUTION, FILTER], ids=str)
def test_shard_map(case, route):
    specs = P("a"), P() if case is FILTER else P("a"), P("a")
    function = jax.shard_map(
        case.there_and_back(route),
        mesh=make_mesh({"a": 4}),
        in_specs=specs,
        out_specs=(specs[2], *specs[:2]),
    )
    check_sharded(case, function, case.arrays(np.float32, small_integers))
