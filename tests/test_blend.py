"""`fold` with weights or a mean."""

import functools

import cases
import jax
import jax.numpy as jnp
import numpy as np
import oracle
import pytest
from checks import DTYPES, assert_equal, kernel_calls, normal, summable
from jax.experimental import jet
from jax.test_util import check_grads

import jaxpad

# Each with its window's shape, and the cell axis at which the window starts.
TILINGS = [
    (cases.unfold((2, 9, 8), (3, 4), (1, 2), strides=(2, 3), padding=[(1, 1), (0, 2)]), (3, 4), 3),
    (
        cases.unfold(
            (7, 9, 3), (4, 3), (1, 0), padding=[(2, 1)] * 2, mode="reflect", window_axis=-2
        ),
        (4, 3),
        2,
    ),
    (cases.unfold((2, 40, 50), (3, 2), (1, 2), dilation=2, window_axis=1), (3, 2), 1),
    (cases.unfold((8, 9, 2), (4, 3), (0, 1), strides=(4, 3), window_axis=2), (4, 3), 2),
    (cases.unfold((2, 5000), 400, (1,), strides=100), (400,), 2),
    (cases.unfold((3, 70), 2, (0,), padding=[(300, 1)], mode="edge", window_axis=0), (2,), 0),
]
SMALL = TILINGS[0][0]


def expected_fold(tiling, patches, weights, reduce):
    case, window, first = tiling
    weights = weights.reshape(window + (1,) * (patches.ndim - first - len(window)))
    wide = np.complex128 if "c" in (patches.dtype.kind, weights.dtype.kind) else np.float64
    weights = np.broadcast_to(weights.astype(wide), patches.shape)
    total = oracle.add_back(patches.astype(wide) * weights, case.sources, case.shape)
    return total / oracle.add_back(weights, case.sources, case.shape) if reduce == "mean" else total


def positive(shape, dtype=np.float32, seed=0):
    return np.random.default_rng(seed).uniform(0.5, 2, shape).astype(dtype)


@pytest.mark.parametrize("reduce", ["sum", "mean"])
@pytest.mark.parametrize("tiling", TILINGS, ids=lambda tiling: str(tiling[0]))
def test_values(tiling, reduce, route):
    case, window, _ = tiling
    patches, weights = positive(case.sources.shape), positive(window)
    actual = case.transpose(patches, weights=weights, reduce=reduce, implementation=route)
    assert actual.dtype == np.float32
    np.testing.assert_allclose(actual, expected_fold(tiling, patches, weights, reduce), rtol=1e-5)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_a_mean_of_windows_is_the_image(dtype, route, x64):
    x = summable(SMALL.shape, dtype)
    actual = SMALL.transpose(oracle.take(x, SMALL.sources), reduce="mean", implementation=route)
    assert actual.dtype == jnp.mean(x).dtype
    np.testing.assert_allclose(np.asarray(actual).astype(complex), x.astype(complex), rtol=1e-6)


@pytest.mark.parametrize(
    ("patch_dtype", "weight_dtype", "result_dtype"),
    [
        ("uint8", "uint8", "float32"),
        ("int8", "float16", "float16"),
        ("int16", "float32", "float32"),
        ("int32", "float32", "float32"),
        ("int32", "float16", "float32"),
        ("bfloat16", "bfloat16", "bfloat16"),
        ("bfloat16", "float32", "float32"),
        ("float16", "int32", "float16"),
        ("float32", "float64", "float64"),
        ("complex64", "float32", "complex64"),
        ("float32", "complex64", "complex64"),
    ],
)
def test_a_weighted_sum_promotes_and_rounds_once(
    patch_dtype, weight_dtype, result_dtype, route, x64
):
    patches = summable(SMALL.sources.shape, patch_dtype)
    patches = patches >> 20 if patch_dtype == "int32" else patches
    weights = (np.arange(12).reshape(3, 4) % 5).astype(weight_dtype)
    expected = expected_fold(TILINGS[0], patches, weights, "sum").astype(result_dtype)
    assert_equal(SMALL.transpose(patches, weights=weights, implementation=route), expected)


@pytest.mark.parametrize("reduce", ["sum", "mean"])
def test_narrow_weights_do_not_narrow_integers(reduce, route):
    options = {"weights": np.ones(2, np.float16), "reduce": reduce, "implementation": route}
    actual = jaxpad.fold(np.full((2, 2), 100_001, np.int32), 4, axes=0, strides=2, **options)
    assert_equal(actual, np.full(4, 100_001, np.float32))


def test_a_float16_mean_cannot_overflow(route):
    patches = jaxpad.unfold(np.full(9, 60_000, np.float16), 4, axes=0)
    actual = jaxpad.fold(patches, 9, axes=0, reduce="mean", implementation=route)
    assert_equal(actual, np.full(9, 60_000, np.float16))


def test_cover_tiles_any_size(route):
    x, options = normal((37, 50, 3)), {"axes": (0, 1), "strides": 12, "padding": "COVER"}
    tiles = jaxpad.unfold(x, 16, **options, window_axis=2)
    hann = np.hanning(18)[1:-1]
    options |= {"reduce": "mean", "weights": np.outer(hann, hann), "implementation": route}
    np.testing.assert_allclose(jaxpad.fold(tiles, (37, 50), **options, window_axis=2), x, 1e-5)


def test_weights_that_sum_to_zero_give_zero_and_a_finite_gradient(route):
    def function(patches, weights):
        options = {"strides": 2, "reduce": "mean", "implementation": route}
        return jaxpad.fold(patches, 5, axes=0, weights=weights, **options)

    arguments = np.full((2, 3), 7, np.float32), np.array([1, 0, -1], np.float32)
    assert_equal(function(*arguments), np.array([7, 0, 0, 0, 7], np.float32))
    for gradient in jax.grad(lambda *a: function(*a).sum(), (0, 1))(*arguments):
        assert np.isfinite(gradient).all()


def test_an_infinity_that_falls_on_the_padding_reaches_no_gradient(route):
    def total(patches, weights):
        options = {"axes": 0, "padding": 1, "weights": weights, "implementation": route}
        return jaxpad.fold(patches, 2, **options).sum()

    patches, weights = np.ones((2, 3), np.float32), np.array([np.inf, 1, 1], np.float32)
    assert jax.grad(total)(patches, weights).tolist() == [[0, 1, 1], [np.inf, 1, 0]]
    patches[0, 0] = np.inf
    assert jax.grad(total, 1)(patches, np.ones(3, np.float32)).tolist() == [1, 2, 1]


def blend(route, reduce):
    return lambda p, w: SMALL.transpose(p, weights=w, reduce=reduce, implementation=route)


@pytest.mark.parametrize("reduce", ["sum", "mean"])
@pytest.mark.parametrize("dtype", [np.float64, np.complex128])
def test_derivatives(dtype, reduce, route, x64):
    arguments = summable(SMALL.sources.shape, dtype), positive((3, 4), np.float64)
    check_grads(jax.jit(blend(route, reduce)), arguments, order=2)


def test_half_precision_gradients_keep_their_dtypes(route):
    arguments = positive(SMALL.sources.shape, jnp.bfloat16), positive((3, 4), jnp.bfloat16)
    gradient = jax.grad(lambda *a: (blend(route, "mean")(*a) ** 2).sum(), (0, 1))
    exact = gradient(*(array.astype(np.float32) for array in arguments))
    for actual, expected in zip(gradient(*arguments), exact, strict=True):
        assert actual.dtype == jnp.bfloat16
        np.testing.assert_allclose(actual.astype(np.float32), expected, atol=0.1)


@pytest.mark.parametrize("in_axes", [(4, None), (None, 0), (1, 2)], ids=str)
def test_vmap(in_axes, route):
    batches = positive((3, *SMALL.sources.shape)), positive((3, 3, 4), seed=1)
    arguments = []
    for batch, axis in zip(batches, in_axes, strict=True):
        if axis is None:
            batch[:] = batch[0]
        arguments.append(batch[0] if axis is None else np.moveaxis(batch, 0, axis))
    expected = list(map(functools.partial(expected_fold, TILINGS[0], reduce="mean"), *batches))
    mapped = jax.vmap(blend(route, "mean"), in_axes)
    np.testing.assert_allclose(mapped(*arguments), expected, rtol=1e-5)
    gradient = jax.jit(jax.grad(lambda p, w: (blend(route, "mean")(p, w) ** 2).sum(), 1))
    expected = list(map(gradient, *batches))
    np.testing.assert_allclose(jax.vmap(gradient, in_axes)(*arguments), expected, atol=1e-4)


@pytest.mark.parametrize("dtype", ["uint8", "bfloat16", "float32"])
def test_one_kernel_and_no_copy_of_the_patches(dtype):
    arguments = summable(SMALL.sources.shape, dtype), positive((3, 4))
    function = blend("native", "mean")
    assert kernel_calls(function, *arguments) == ["weighted_mean"]
    memory = jax.jit(function).lower(*arguments).compile().memory_analysis()
    assert memory.temp_size_in_bytes < arguments[0].nbytes


@pytest.mark.parametrize("reduce", ["sum", "mean"])
@pytest.mark.parametrize("dtype", ["float8_e4m3fn", "float16", "bfloat16", "float32", "complex64"])
@pytest.mark.parametrize("tiling", TILINGS[:-1], ids=lambda tiling: str(tiling[0]))
def test_the_gradient_of_the_patches_rounds_once(tiling, dtype, reduce, route):
    case, window, first = tiling
    weights = positive(window)
    g, patches = normal(case.shape, np.float32), np.zeros(case.sources.shape, dtype)
    g = g * (1 + 2j) if dtype == "complex64" else g
    fold = functools.partial(case.transpose, weights=weights, reduce=reduce, implementation=route)
    actual = jax.vjp(fold, patches)[1](g)[0]

    weights = weights.reshape(window + (1,) * (patches.ndim - first - len(window)))
    if reduce == "mean":
        total = oracle.add_back(np.broadcast_to(weights, patches.shape), case.sources, case.shape)
        g = g / total
    expected = oracle.take(g, case.sources) * weights.astype(np.float64)
    assert actual.dtype == dtype
    unit, tiny = float(jnp.finfo(dtype).eps), float(jnp.finfo(dtype).smallest_subnormal)
    np.testing.assert_allclose(np.asarray(actual, complex), expected, unit / 2 + 1e-6, tiny)


@pytest.mark.parametrize("dtype", ["bfloat16", "float32"])
def test_the_gradient_is_one_kernel_and_makes_no_copy_of_the_patches(dtype):
    case, window = cases.unfold((16, 2000), 400, (1,), strides=20), (400,)
    patches, weights = np.zeros(case.sources.shape, dtype), positive(window, dtype)

    def gradient(g, weights):
        options = {"weights": weights, "reduce": "mean", "implementation": "native"}
        return jax.vjp(functools.partial(case.transpose, **options), patches)[1](g)[0]

    arguments = positive(case.shape, dtype), weights
    assert kernel_calls(gradient, *arguments) == ["weighted_gather"]
    memory = jax.jit(gradient).lower(*arguments).compile().memory_analysis()
    assert memory.temp_size_in_bytes < patches.nbytes / 2


@pytest.mark.parametrize("dtype", ["bfloat16", "float32", "complex64"])
def test_the_gradient_of_a_plain_mean(dtype, route):
    def mean(patches):
        return SMALL.transpose(patches, reduce="mean", implementation=route)

    patches, g = summable((3, *SMALL.sources.shape), dtype), summable((3, *SMALL.shape), dtype)
    readers = oracle.add_back(np.ones(SMALL.sources.shape), SMALL.sources, SMALL.shape)
    expected = np.stack([oracle.take((item / readers).astype(dtype), SMALL.sources) for item in g])
    assert_equal(jax.vjp(jax.vmap(mean), patches)[1](g)[0], expected)


@pytest.mark.parametrize("reduce", ["sum", "mean", "fill"])
def test_jet_agrees_with_nested_derivatives(reduce, route, x64):
    def fill(x, value):
        return jaxpad.pad(x, 1, constant_values=(value[0, 0], 2), implementation=route)

    function = fill if reduce == "fill" else blend(route, reduce)
    patches, weights = positive((3, *SMALL.sources.shape), float), positive((3, 3, 4), float)

    def along_path(t):
        return function(*(a[0] + t * a[1] + t * t / 2 * a[2] for a in (patches, weights)))

    series = [[*array[1:], 0 * array[0]] for array in (patches, weights)]
    _, terms = jax.jit(lambda: jet.jet(function, (patches[0], weights[0]), series))()
    for term in terms:
        along_path = jax.jacfwd(along_path)
        np.testing.assert_allclose(term, jax.jit(along_path)(0.0), rtol=1e-9, atol=1e-9)
