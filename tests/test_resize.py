"""The values of `resize` and of its gradient, on every loop and kernel."""

import functools
import math
from fractions import Fraction

import hypothesis
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import resize_oracle
from checks import (
    DTYPES,
    assert_equal,
    assert_same_bits,
    compiled_text,
    kernel_calls,
    normal,
    random_bits,
)
from cuda_tuning import TUNINGS, needs_cuda_kernels, tuned
from hypothesis import strategies as st

import jaxpad
from jaxpad import _cpu
from jaxpad._backends import native
from jaxpad._backends import resize as backend

MODES = ("renormalize", "constant", "edge", "reflect", "symmetric", "wrap")
EXAMPLES_PER_TEST = 25


def pytest_generate_tests(metafunc):
    if "part" in metafunc.fixturenames:
        examples = metafunc.config.getoption("examples") / 8
        metafunc.parametrize("part", range(math.ceil(examples / EXAMPLES_PER_TEST)))


def instruction_sets(route):
    """Chooses each in turn, if the call goes to the CPU kernels."""
    is_used = (
        route == "native"
        and jax.default_backend() == "cpu"
        and native.BACKENDS["cpu"].module is _cpu
    )
    chosen = _cpu.instruction_set()
    try:
        for name in _cpu.supported_instruction_sets() if is_used else [chosen]:
            _cpu.use_instruction_set(name)
            yield name
    finally:
        _cpu.use_instruction_set(chosen)


def assert_close(actual, expected, note=""):
    """As close as one rounding of a float32 sum, or of a float64 one, leaves it."""
    info = jnp.finfo(actual.dtype)
    sum_error = (1e-13 if info.bits == 64 else 2e-6) * np.abs(np.nan_to_num(expected)).max(
        initial=1
    )
    atol = sum_error + float(info.smallest_subnormal) / 2
    actual = np.asarray(actual).astype(expected.dtype)
    np.testing.assert_allclose(
        actual, expected, float(info.eps) / 2, atol, err_msg=note, strict=True
    )


def check(sizes, route, *arguments, dtype=np.float32, nans=True, **options):
    """The result and the gradient against the oracle, with a NaN in the input of each."""
    function = functools.partial(jaxpad.resize, implementation=route, **options)
    matrices = resize_oracle.matrices(sizes, *arguments, **options)
    x = normal(sizes, dtype)
    g = normal(resize_oracle.apply(x, matrices).shape, dtype, seed=1)
    if nans:
        x.flat[x.size // 3] = g.flat[-1] = np.nan

    @jax.jit
    def both(x, g):
        y, pull_back = jax.vjp(lambda x: function(x, *arguments), x)
        return y, *pull_back(g)

    expected = resize_oracle.apply(x, matrices), resize_oracle.apply(g, matrices, transposed=True)
    for name in instruction_sets(route):
        for actual, wanted in zip(both(x, g), expected, strict=True):
            assert actual.dtype == dtype
            assert_close(actual, wanted, name)


@st.composite
def calls(draw):
    count = draw(st.integers(1, 3))
    largest = (120, 40, 12)[count - 1]
    through = draw(st.lists(st.sampled_from([1, 2, 3, 8, 17, 35]), max_size=2))
    order = draw(st.permutations(range(count + len(through))))
    per_axis = functools.partial(st.lists, min_size=count, max_size=count)
    inputs, shape = (draw(per_axis(st.integers(1, largest))) for _ in range(2))
    align = draw(st.sampled_from(["center", "corners", "origin"]))
    names = [
        *resize_oracle.RADII,
        *{"center": ["area", "pool", "nearest"], "origin": ["nearest"]}.get(align, []),
    ]
    method = draw(per_axis(st.sampled_from(names)).filter(lambda names: set(names) != {"nearest"}))
    options = {
        "axes": order[:count],
        "align": align,
        "antialias": draw(st.booleans()),
        "mode": draw(per_axis(st.sampled_from(MODES))),
    }
    if align != "corners" and draw(st.booleans()):
        tenths = draw(per_axis(st.integers(3, 30)))
        options["scale"] = [
            Fraction(m * k, n * 10) for n, m, k in zip(inputs, shape, tenths, strict=True)
        ]
    if "cubic" in method:
        options["cubic_coefficient"] = draw(st.sampled_from([-0.5, -0.75, -1]))
    sizes = tuple([*inputs, *through][order.index(axis)] for axis in range(len(order)))
    return sizes, shape, method, options


def test_random_calls_match_the_oracle(route, part, request):
    @hypothesis.seed(f"{request.config.getoption('seed')} {request.node.name}")
    @hypothesis.settings(
        max_examples=EXAMPLES_PER_TEST // (2 if route == "xla" else 1),  # it compiles slowly
        deadline=None,
        database=None,
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(calls(), st.sampled_from([np.float32, np.float32, jnp.bfloat16]))
    def holds(call, dtype):
        sizes, shape, method, options = call
        # Taps that fold onto one element can cancel, and then rounding decides if it is read.
        matrices = resize_oracle.matrices(sizes, shape, method, **options).values()
        is_clear = all((np.abs(weights[reads]) > 1e-12).all() for weights, reads in matrices)
        check(sizes, route, shape, method, dtype=dtype, nans=is_clear, **options)

    holds()


# Between them, these take every loop of the CPU and both CUDA kernels, over several tiles.
PATTERNS = {
    "planes": ((5, 150, 120), (300, 240), "linear", {"axes": (1, 2)}),
    "planes, no period": ((3, 149, 61), (259, 131), "cubic", {"axes": (1, 2), "align": "corners"}),
    "packs": ((3, 21, 24, 40), (50, 37), "linear", {"axes": (1, 2)}),
    "three channels": ((2, 200, 310, 3), (45, 64), "lanczos3", {"axes": (1, 2)}),
    "many channels": ((20, 30, 147), (41, 17), "cubic", {"axes": (0, 1), "mode": "reflect"}),
    "volume": ((20, 24, 28, 4), (40, 12, 56), "linear", {"axes": (0, 1, 2), "mode": "symmetric"}),
    "globe": ((3, 200, 400), (301, 600), "cubic", {"axes": (1, 2), "mode": ("edge", "wrap")}),
    "torus": ((300, 400), (90, 100), "linear", {"axes": (0, 1), "mode": "wrap"}),
    "one line": ((2000,), (1470,), "lanczos5", {"axes": (0,), "mode": "wrap"}),
    "few taps far apart": ((2, 1500), (170,), "linear", {"axes": (1,), "antialias": False}),
    "wide filters": ((2, 700, 900), (3, 5), "cubic", {"axes": (1, 2), "mode": "wrap"}),
    "wide filter on a line": ((3, 1999), (7,), "area", {"axes": (1,)}),
    "wide filter, channels": ((1200, 3), (4,), "linear", {"axes": (0,), "mode": "edge"}),
    "seven axes": (
        (3, 2, 4, 2, 3, 2, 5),
        3,
        "linear",
        {"axes": (1, 2, 3, 4, 5, 6, 0), "scale": 0.75},
    ),
}


@pytest.mark.parametrize(("sizes", "shape", "method", "options"), PATTERNS.values(), ids=PATTERNS)
@pytest.mark.parametrize("dtype", [np.float32, jnp.bfloat16, np.float64])
def test_each_memory_pattern(sizes, shape, method, options, dtype, x64):
    check(sizes, "native", shape, method, dtype=dtype, **options)


@needs_cuda_kernels
@pytest.mark.parametrize(("sizes", "shape", "method", "options"), PATTERNS.values(), ids=PATTERNS)
@pytest.mark.parametrize("dtype", [np.float32, jnp.bfloat16])
def test_each_family_of_resizes_in_large_tiles(sizes, shape, method, options, dtype):
    with tuned(TUNINGS["large"]):
        check(sizes, "native", shape, method, dtype=dtype, **options)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype_rounds_once_to_the_dtype_of_a_mean(dtype, route, x64):
    x = random_bits((300, 37), dtype) if dtype.kind in "biu" else normal((300, 37), dtype)
    x = x * (1 + 2j) if dtype.kind == "c" else x
    calls = [((310, 50), (0, 1)), ((2,), (0,)), ((280,), (0,))][: 3 if route == "native" else 1]
    function = jax.jit(
        lambda x: [
            jaxpad.resize(x, shape, axes=axes, implementation=route) for shape, axes in calls
        ]
    )
    expected = [resize_oracle.resize(x, shape, axes=axes) for shape, axes in calls]
    for name in instruction_sets(route):
        for actual, wanted in zip(function(x), expected, strict=True):
            assert actual.dtype == jax.eval_shape(jnp.mean, x).dtype
            assert_close(actual, wanted, name)


@pytest.mark.parametrize("dtype", [jnp.int4, jnp.float4_e2m1fn, jnp.float8_e8m0fnu])
def test_the_narrowest_dtypes(dtype):
    result = jaxpad.resize(jnp.array([1, 1, 4, 4], dtype), 2, "area", axes=0)
    assert result.astype(np.float32).tolist() == [1, 4]


@pytest.mark.parametrize("antialias", [True, False])
@pytest.mark.parametrize("method", [*jax.image.ResizeMethod, "bicubic", "triangle"], ids=str)
def test_the_defaults_are_those_of_jax_image_resize(method, antialias):
    x = normal((9, 32))
    ours = jaxpad.resize(x, (20, 10), method, axes=(0, 1), antialias=antialias)
    np.testing.assert_allclose(ours, jax.image.resize(x, (20, 10), method, antialias), atol=1e-5)


def test_values_that_other_libraries_get_wrong(route):
    resize = functools.partial(jaxpad.resize, axes=0, implementation=route)
    assert resize(np.float32([3, 5]), 1, align="corners").tolist() == [3]
    assert resize(np.float32([3, 5]), 1).tolist() == [4]
    assert resize(np.float32([7]), 3, align="corners").tolist() == [7, 7, 7]
    for odd in np.nan, np.inf:
        assert_equal(resize(np.float32([odd, 1, 1, 1]), 8), np.float32([odd] * 3 + [1] * 5))
    assert resize(np.complex64([np.inf, 1j]), 3).tolist() == [np.inf, complex(np.inf, 0.5), 1j]
    np.testing.assert_allclose(resize(np.ones(1001, np.float32), 1000, "area"), 1, 2e-7)


def test_an_axis_that_stays_is_copied(route):
    x = random_bits((5, 64), np.float32)
    assert_same_bits(jaxpad.resize(x, (5, 64), "lanczos3", axes=(0, 1), implementation=route), x)
    both = jaxpad.resize(x, (5, 30), "lanczos3", axes=(0, 1), implementation=route)
    assert_equal(both, jaxpad.resize(x, 30, "lanczos3", axes=1, implementation=route))


@pytest.mark.parametrize(("align", "rule"), [("center", "center"), ("origin", "floor")])
def test_nearest_is_resize_nearest(align, rule):
    x = random_bits((7, 9), np.int16)
    expected = jaxpad.resize_nearest(x, (12, 4), axes=(0, 1), rule=rule, scale=(1.5, 0.5))
    assert_same_bits(
        jaxpad.resize(x, (12, 4), "nearest", axes=(0, 1), align=align, scale=(1.5, 0.5)), expected
    )


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("outputs", [5, 90])
def test_a_scale_may_stop_short_of_the_end_or_pass_it(mode, outputs):
    check((3, 20), "native", outputs, "cubic", axes=(1,), mode=mode, scale=1.5, dtype=jnp.bfloat16)


def test_empty_arrays(route):
    resize = functools.partial(jaxpad.resize, axes=1, implementation=route)
    assert resize(np.ones((0, 4), np.float32), 7).shape == (0, 7)
    assert resize(np.ones((2, 0), np.float32), 0).shape == (2, 0)
    assert_equal(
        resize(np.ones((2, 0), np.uint8), 3, mode="constant"), np.zeros((2, 3), np.float32)
    )
    assert not jax.grad(lambda x: resize(x, 0).sum())(np.ones((2, 4), np.float32)).any()


@pytest.mark.parametrize("sizes", [(1, 1_000_003, 1), (2, 30_000, 19)], ids=str)
def test_a_long_sum_is_as_exact_as_a_short_one(sizes, route):
    x = np.full(sizes, 0.1, np.float32)
    mean = jaxpad.resize(x, 1, "pool", axes=1, implementation=route)
    np.testing.assert_allclose(mean, 0.1, 2e-6)
    grow = functools.partial(jaxpad.resize, shape=sizes[1], axes=1, implementation=route)
    np.testing.assert_allclose(jax.linear_transpose(grow, mean)(x)[0], 0.1 * sizes[1], 2e-6)


@pytest.mark.parametrize(("n", "m"), [(1_000_003, 700_001), (1_440_000, 1_323_000)])
def test_the_end_of_a_long_axis_is_as_exact_as_its_start(n, m, route):
    x = normal(n)
    step = jax.jit(
        jax.value_and_grad(
            lambda x: (
                (y := jaxpad.resize(x, m, "cubic", axes=0, implementation=route))[-5] + 0 * y[0]
            )
        )
    )
    weights, _ = resize_oracle.taps(m - 5, n, m, "cubic")
    weights = {j: float(weight / sum(weights.values())) for j, weight in weights.items() if weight}
    value, gradient = step(x)
    np.testing.assert_allclose(
        value, sum(x[j] * weight for j, weight in weights.items()), atol=1e-6
    )
    np.testing.assert_allclose(
        np.asarray(gradient)[list(weights)], list(weights.values()), atol=1e-7
    )
    assert np.count_nonzero(gradient) == len(weights)
    assert len(step.lower(x).as_text()) < 200_000  # the tables are not in the program


@pytest.mark.parametrize("mode", ["renormalize", "edge", "reflect"])
def test_tables_that_the_program_works_out(mode, route, monkeypatch):
    monkeypatch.setattr(backend, "_MAX_CONSTANT_ENTRIES", 0)
    check((2, 101), route, 67, "lanczos3", axes=(1,), mode=mode)


@pytest.mark.parametrize("sizes", [(10, 7), (300_001, 200_000)])
def test_strict_promotion(sizes, route):
    def there_and_back(x):
        resize = functools.partial(jaxpad.resize, shape=sizes[1], axes=0, implementation=route)
        y, pull_back = jax.vjp(resize, x)
        return y, pull_back(y)[0].sum()

    with jax.numpy_rank_promotion("raise"), jax.numpy_dtype_promotion("strict"):
        y, total = jax.jit(there_and_back)(np.ones(sizes[0], np.float32))
    np.testing.assert_allclose([y.min(), y.max(), total / sizes[1]], 1, rtol=1e-4)


def test_the_native_route_is_one_kernel_and_keeps_nothing():
    x = jnp.ones((4, 64, 64, 8), jnp.bfloat16)
    function = functools.partial(jaxpad.resize, shape=(100, 30), axes=(1, 2))
    y, pull_back = jax.vjp(function, x)
    assert not jax.tree.leaves(pull_back)
    for step, argument in (function, x), (pull_back, y), (function, x.astype(np.uint8)):
        assert kernel_calls(step, argument) == ["resize"]
        assert jax.jit(step).lower(argument).compile().memory_analysis().temp_size_in_bytes < 4096


def test_the_xla_route_has_no_scatter_and_no_dense_matrix():
    def loss(x):
        return jnp.square(jaxpad.resize(x, (500, 31), axes=(0, 1), implementation="xla")).sum()

    text = compiled_text(jax.grad(loss), jnp.ones((301, 401)))
    assert not any(word in text for word in (" scatter(", " dot(", "custom-call", "500,301]"))


ERRORS = [
    (ValueError, "method must be one of .*'lanczos3'.* got 'spline'", {"method": "spline"}),
    (TypeError, "method must be one of", {"method": 2}),
    (
        ValueError,
        r"method must be one value, or one for each of the axes \(1,\)",
        {"method": ["area"] * 2},
    ),
    (ValueError, "align must be one of", {"align": True}),
    (
        ValueError,
        "method 'area' takes align='center', got 'corners'",
        {"method": "area", "align": "corners"},
    ),
    (ValueError, "method 'nearest' takes align=", {"method": "nearest", "align": "corners"}),
    (ValueError, "reads past the end of axis 1", {"method": "nearest", "mode": "wrap", "scale": 1}),
    (ValueError, "leave scale out", {"align": "corners", "scale": 2}),
    (ValueError, "mode must be one of 'renormalize'", {"mode": "mean"}),
    (TypeError, "antialias must be a static True or False", {"antialias": "no"}),
    (ValueError, "applies only to method", {"cubic_coefficient": -0.75}),
    (
        ValueError,
        "must be from -3 to 0, got nan",
        {"method": "cubic", "cubic_coefficient": math.nan},
    ),
    (ValueError, "scale must be positive", {"scale": 0}),
    (ValueError, "too large for the data: axis 1", {"scale": 1e-12}),
    (ValueError, "too large for the data: axis 1", {"scale": 1e30}),
    (ValueError, "too large to address", {"shape": 2**62}),
    (ValueError, "shape must be at least 0, got -1 for axis 1", {"shape": -1}),
    (TypeError, "shape must hold integers", {"shape": 2.5}),
    (ValueError, "axis 1 is empty", {"x": np.ones((2, 0))}),
]


@pytest.mark.parametrize(("kind", "message", "options"), ERRORS)
def test_errors(kind, message, options):
    with pytest.raises(kind, match=rf"^jaxpad\.resize: .*{message}"):
        jaxpad.resize(**{"x": np.ones((2, 4)), "shape": 7, "axes": 1, **options})


def test_keys_and_traced_options_are_refused():
    with pytest.raises(TypeError, match="PRNG keys cannot be averaged"):
        jaxpad.resize(jax.random.split(jax.random.key(0)), 3, axes=0)
    for name in "shape", "scale", "antialias", "cubic_coefficient":
        with pytest.raises(TypeError, match=f"{name} must be (a )?static"):
            jax.jit(
                lambda value, name=name: jaxpad.resize(
                    np.ones(3), **{"shape": 5, name: value}, axes=0
                )
            )(1)


# Size, outputs, taps, numerator, offset, denominator, wraps, head, repeats.
BAND = [8, 16, 2, 1, -1, 2, 0, 4, 2]


@pytest.mark.parametrize(
    ("field", "value", "message"),
    [
        (0, 9, "split a spatial axis"),
        (2, 9, "taps do not fit"),
        (2, 1, "too many weights"),
        (3, 2**62, "out of range"),
        (3, 5, "touches an end"),
        (5, 0, "out of range"),
        (7, -1, "periods do not fit"),
        (8, 1, "too few weights"),
    ],
)
def test_a_handler_refuses_a_band_that_does_not_fit_its_buffers(field, value, message):
    target = native.BACKENDS["cuda" if jax.default_backend() == "gpu" else "cpu"].target("resize")
    call = jax.ffi.ffi_call(target, jax.ShapeDtypeStruct((16,), np.float32))
    operands, band = (jnp.ones(8), jnp.full(24, 0.5)), np.array(BAND, np.int64)
    assert call(*operands, bands=band).tolist() == [1] * 16
    band = band.copy()
    band[field] = value
    with pytest.raises(jax.errors.JaxRuntimeError, match=message):
        call(*operands, bands=band).block_until_ready()
