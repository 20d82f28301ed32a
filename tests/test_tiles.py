"""`map_tiles` against a loop in NumPy."""

import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from checks import compiled_text, make_mesh, normal
from jax import P
from jax.sharding import AxisType
from jax.test_util import check_grads

import jaxpad


def by_loop(f, x, tile, overlap, weights, scale=1):
    """On the first two axes."""
    total = np.zeros((*(int(n * scale) for n in x.shape[:2]), *f(x).shape[2:]))
    count, weights = np.zeros(total.shape), weights[..., None]
    per_axis = zip(x.shape, tile, overlap, strict=False)
    for i, j in itertools.product(*({*range(0, n - k, k - o), n - k} for n, k, o in per_axis)):
        y = f(x[i : i + tile[0], j : j + tile[1]])
        at = tuple(
            slice(int(s * scale), int(s * scale) + n) for s, n in zip((i, j), y.shape, strict=False)
        )
        total[at] += y * weights
        count[at] += weights
    return total / count


def centred(tile):
    return tile[..., :1] - tile.mean()


@pytest.mark.parametrize("batch_size", [1, 4, 100])
def test_values(batch_size):
    x, weights = normal((19, 14, 2)), np.abs(normal((8, 6))) + 0.1
    options = {"overlap": (2, 3), "weights": weights.T, "batch_size": batch_size}
    actual = jaxpad.map_tiles(centred, x, (6, 8), axes=(1, 0), **options)
    np.testing.assert_allclose(actual, by_loop(centred, x, (8, 6), (3, 2), weights), atol=1e-5)


def test_a_pytree_at_several_scales():
    x = normal((20, 14, 2))
    parts = {2: lambda t: centred(t).repeat(2, 0).repeat(2, 1), 0.5: lambda t: centred(t)[::2, ::2]}
    options = {"axes": (0, 1), "overlap": 2, "weights": None}
    actual = jaxpad.map_tiles(lambda t: {s: f(t) for s, f in parts.items()}, x, 8, **options)
    for scale, f in parts.items():
        expected = by_loop(f, x, (8, 8), (2, 2), np.ones((int(8 * scale),) * 2), scale)
        np.testing.assert_allclose(actual[scale], expected, atol=1e-5)


def test_a_short_axis_is_padded_on_both_sides():
    x = normal((5, 9, 1))
    expected = by_loop(
        centred, np.pad(x, ((1, 2), (0, 0), (0, 0)), "edge"), (8, 4), (0, 0), np.ones((8, 4))
    )
    actual = jaxpad.map_tiles(centred, x, (8, 4), axes=(0, 1), mode="edge", weights=None)
    np.testing.assert_allclose(actual, expected[1:-2], atol=1e-5)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "uint8", "complex64"])
def test_a_pointwise_function_is_right_in_the_corners_too(dtype):
    x = np.random.default_rng(0).uniform(0, 200 if dtype == "uint8" else 1e-2, (40, 37, 33))
    x = x.astype(dtype)
    actual = jaxpad.map_tiles(lambda t: t, x, 16, axes=(0, 1, 2), overlap=5)
    assert actual.dtype == jnp.mean(x).dtype
    np.testing.assert_allclose(np.asarray(actual, complex), x.astype(complex), rtol=1e-6)


@pytest.mark.parametrize("size", [2, 9, 10, 14])
def test_a_short_axis_shrinks_like_a_long_one(size):
    x = np.arange(size, dtype=np.float32)
    halves, quarters = jaxpad.map_tiles(lambda t: (t[::2], t[::4]), x, 16, axes=0)
    assert (halves.tolist(), quarters.tolist()) == (x[::2].tolist(), x[::4].tolist())


def test_a_weight_of_zero_hides_a_nan():
    x, weights = np.arange(1, 11, dtype=np.float32), [0, 1, 1, 1]
    actual = jaxpad.map_tiles(
        lambda t: t.at[0].set(jnp.nan), x, 4, axes=0, overlap=2, weights=weights
    )
    assert actual.tolist() == [0, *x[1:]]


def test_a_share_as_overlap_and_keys_as_results_are_refused():
    with pytest.raises(TypeError, match="overlap counts elements"):
        jaxpad.map_tiles(abs, np.ones(9), 4, axes=0, overlap=0.25)
    with pytest.raises(TypeError, match="cannot be blended"):
        jaxpad.map_tiles(lambda t: t, jax.random.split(jax.random.key(0), 9), 4, axes=0)


def test_split_operands_in_an_explicit_mesh():
    x = normal((4, 6))
    with jax.set_mesh(make_mesh({"a": 4}, AxisType.Explicit)):
        split, weights = jax.device_put((x, np.arange(1, 9, dtype=np.float32)), P("a"))
        actual = jaxpad.map_tiles(abs, split, 8, axes=1, weights=weights)
        np.testing.assert_allclose(actual, abs(x), rtol=1e-6)
        with pytest.raises(ValueError, match="already split over 'a'"):
            jaxpad.map_tiles(abs, split, 2, axes=1, batch_size=4, axis_name="a")


def test_an_axis_too_long_to_index_is_refused():
    function = functools.partial(jaxpad.map_tiles, abs, tile_shape=2**20, axes=0)
    with pytest.raises(ValueError, match="must number under"):
        jax.eval_shape(function, jax.ShapeDtypeStruct((2**31,), np.int8))


def test_float64_keeps_its_precision(x64):
    x = normal((30, 21), float)
    np.testing.assert_allclose(jaxpad.map_tiles(abs, x, 8, axes=(0, 1), overlap=3), abs(x), 1e-14)


def model(gain, x, **options):
    return jaxpad.map_tiles(
        lambda t: jnp.sin(gain * centred(t)), x, 4, axes=(0, 1), overlap=1, **options
    )


def test_derivatives_and_vmap(x64):
    def function(gain, x, weights):
        return model(gain, x, weights=weights, batch_size=4)

    arguments = 0.7, normal((7, 9, 2), float), np.abs(normal((4, 4), float)) + 1
    check_grads(jax.jit(function), arguments, order=1)
    xs = normal((3, 7, 9, 2), float)
    expected = jax.lax.map(functools.partial(model, 2.0), xs)
    np.testing.assert_allclose(jax.vmap(functools.partial(model, 2.0))(xs), expected, atol=1e-12)


@pytest.mark.parametrize("differentiates", [False, True], ids=["forward", "gradient"])
def test_temporaries_do_not_grow_with_the_number_of_tiles(differentiates):
    x, matrix = np.zeros((256, 256, 1), "f4"), np.zeros((1, 64), "f4")

    def temporaries(overlap):
        def loss(matrix, x):
            def f(tile):
                return jnp.tanh(tile @ matrix) @ matrix.T

            return jnp.square(jaxpad.map_tiles(f, x, 32, axes=(0, 1), overlap=overlap)).sum()

        function = jax.grad(loss, (0, 1)) if differentiates else loss
        return jax.jit(function).lower(matrix, x).compile().memory_analysis().temp_size_in_bytes

    assert temporaries(28) < 1.05 * temporaries(0) < 12 * x.nbytes  # 3249 tiles against 64


@pytest.mark.parametrize("axis_type", [AxisType.Auto, AxisType.Explicit], ids=str)
def test_a_batch_of_tiles_split_over_a_mesh(axis_type):
    x = normal((13, 10, 2))
    gradient = jax.value_and_grad(lambda *a, **o: jnp.square(model(*a, **o)).sum(), (0, 1))
    expected = jax.jit(gradient)(0.5, x)
    split = functools.partial(gradient, batch_size=8, axis_name="tiles")
    with jax.set_mesh(make_mesh({"tiles": 4}, axis_type)):
        actual = jax.jit(split)(0.5, x)
        assert "f32[2,4,4,1]" in compiled_text(split, 0.5, x)
    jax.tree.map(
        functools.partial(np.testing.assert_allclose, rtol=1e-4, atol=1e-5), actual, expected
    )


@pytest.mark.parametrize("kind", ["auto", "explicit", "shard_map"])
def test_a_split_pass_through_axis_stays_split(kind):
    x = normal((9, 4))
    function = functools.partial(jaxpad.map_tiles, jnp.sin, tile_shape=4, axes=0, overlap=2)
    if kind == "shard_map":
        function = jax.shard_map(function, in_specs=P(None, "a"), out_specs=P(None, "a"))
    gradient = jax.grad(lambda x: function(x).sum())
    with jax.set_mesh(make_mesh({"a": 4}, AxisType.Auto if kind == "auto" else AxisType.Explicit)):
        sharded = jax.device_put(x, P(None, "a"))
        np.testing.assert_allclose(jax.jit(gradient)(sharded), np.cos(x), atol=1e-5)
        assert "all-gather" not in compiled_text(gradient, sharded)
