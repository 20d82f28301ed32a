"""`resize` under JAX's transforms, in meshes, and exported."""

import functools
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import resize_oracle
from checks import compiled_text, kernel_calls, make_mesh, normal
from jax import P, lax
from jax.experimental import jet
from jax.sharding import AxisType, NamedSharding

import jaxpad

SIZES, SHAPE = (8, 6, 8, 4), (8, 10, 4, 4)
OPTIONS = {"shape": (10, 4), "method": ("cubic", "area"), "axes": (-3, -2), "mode": "wrap"}
MATRICES = resize_oracle.matrices(SIZES, **OPTIONS)
X, G = normal(SIZES), normal(SHAPE, seed=1)
both_meshes = pytest.mark.parametrize("axis_type", [AxisType.Auto, AxisType.Explicit], ids=str)
close = functools.partial(np.testing.assert_allclose, rtol=1e-5, atol=1e-5)


@pytest.fixture
def resize(route):
    return functools.partial(jaxpad.resize, implementation=route, **OPTIONS)


def forward(x):
    return resize_oracle.apply(x, MATRICES)


def backward(g):
    return resize_oracle.apply(g, MATRICES, transposed=True)


def dense(x):
    for axis, (weights, _) in MATRICES.items():
        x = jnp.moveaxis(jnp.tensordot(weights, x, (1, axis), precision="highest"), 0, axis)
    return x


def test_vmap_at_any_axis_is_one_call(resize, route):
    x = normal((6, 3, 8, 2, 4))
    mapped = jax.vmap(jax.vmap(resize, 2, -1), 1)
    close(mapped(x), np.moveaxis(forward(x.transpose(1, 3, 0, 2, 4)), 1, -1))
    assert kernel_calls(mapped, x) == ["resize"] * (route == "native")


def test_derivatives_of_every_order(resize):
    def derivatives(function):
        def loss(x):
            return jnp.sin(jax.checkpoint(function)(x)).sum()

        curvature = jax.grad(lambda x: jnp.vdot(jax.grad(loss)(x), X))
        return jax.jvp(function, [X], [2 * X])[1], curvature(X), jax.jvp(curvature, [X], [X])[1]

    ours, expected = (jax.jit(derivatives, static_argnums=0)(f) for f in (resize, dense))
    for actual, wanted in zip(ours, expected, strict=True):
        close(actual, wanted, atol=1e-4)


def test_the_transpose_of_the_transpose(resize):
    transpose = jax.linear_transpose(resize, X)
    close(transpose(G)[0], backward(G))
    close(jax.linear_transpose(transpose, G)((X,))[0], forward(X))


def test_scan(resize):
    def loss(x):
        return lax.scan(
            lambda total, pair: (total + jnp.vdot(resize(pair[0]), pair[1]), None), 0.0, (x, G)
        )[0]

    close(jax.grad(loss)(X), backward(G))


def test_jet(resize):
    series = [normal(SIZES, seed=seed) for seed in range(3)]
    value, terms = jet.jet(resize, [X], [series])
    close([value, *terms], list(map(forward, [X, *series])))


def test_float64_that_outlives_its_context(resize):
    def in_double(x):
        with jax.enable_x64(True):
            return (resize(x.astype(np.float64) + 1e6) - 1e6).astype(np.float32)

    value, pull_back = jax.vjp(jax.jit(in_double), X)
    close(value, forward(X))
    close(pull_back(G)[0], backward(G))
    with jax.enable_x64(True):
        close(resize(X.astype(np.float64)), forward(X), rtol=1e-13, atol=1e-13)


def collectives(function, *arguments):
    pattern = r" (all-gather|all-reduce|all-to-all|collective-permute|reduce-scatter)"
    return re.findall(pattern, compiled_text(function, *arguments))


def there_and_back(resize):
    def function(x, g):
        y, pull_back = jax.vjp(resize, x)
        return y, *pull_back(
            jax.sharding.reshard(g, jax.typeof(y).sharding)
            if jax.typeof(y).sharding.mesh.explicit_axes
            else g
        )

    return function


@both_meshes
def test_pass_through_axes_stay_sharded(resize, axis_type):
    split = NamedSharding(make_mesh({"a": 4, "b": 2}, axis_type), P("a", None, None, "b"))
    x, g = jax.device_put((X, G), split)
    function = there_and_back(resize)
    assert not collectives(function, x, g)
    for actual, wanted in zip(jax.jit(function)(x, g), (forward(X), backward(G)), strict=True):
        assert actual.sharding.is_equivalent_to(split, 4)
        close(actual, wanted)


@both_meshes
@pytest.mark.parametrize(
    ("of_x", "of_g"),
    [(P(None, "b", "a"), P("a")), (P("a"), P("b", None, "a")), (P(), P(None, "b", None, "a"))],
    ids=str,
)
def test_input_and_cotangent_may_be_sharded_in_any_way(resize, axis_type, of_x, of_g):
    mesh = make_mesh({"a": 4, "b": 2}, axis_type)
    x, g = (
        jax.device_put(X, NamedSharding(mesh, of_x)),
        jax.device_put(G, NamedSharding(mesh, of_g)),
    )
    y, gradient = jax.jit(there_and_back(resize))(x, g)
    close(y, forward(X))
    close(gradient, backward(G))


def test_shard_map(resize):
    mesh = make_mesh({"a": 8})
    function = jax.shard_map(there_and_back(resize), mesh=mesh, in_specs=P("a"), out_specs=P("a"))
    y, gradient = jax.jit(function)(X, G)
    close(y, forward(X))
    close(gradient, backward(G))


def test_export_with_a_symbolic_batch():
    function = functools.partial(jaxpad.resize, **OPTIONS)
    x = jax.ShapeDtypeStruct(jax.export.symbolic_shape("b, 6, 8, c"), np.float32)
    exported = jax.export.export(jax.jit(function))(x)
    assert "custom_call @jaxpad" not in exported.mlir_module()
    y, pull_back = jax.vjp(jax.export.deserialize(exported.serialize(vjp_order=1)).call, X)
    close(y, forward(X))
    close(pull_back(G)[0], backward(G))
    with pytest.raises(ValueError, match="must run without jaxpad"):
        jax.export.export(jax.jit(functools.partial(function, implementation="native")))(x)
    with pytest.raises(TypeError, match="axis 0 is spatial, so its size must be static"):
        jax.export.export(jax.jit(lambda x: jaxpad.resize(x, 3, axes=0)))(x)
