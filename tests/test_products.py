"""`window_sum` and `window_dot`: values, precision, memory and errors."""

import functools
import os
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from checks import DTYPES, assert_equal, assert_same_bits, kernel_calls, normal, summable
from product_cases import MODES, Case, random_case, same, small_integers

import jaxpad
from jaxpad import _cpu
from jaxpad._backends import native

# Each is cut into several tiles, with ragged ends.
LARGE = [
    same((2, 2, 7, 37, 75), (2, 2, 1, 7, 7, 37, 75), (7, 7), (3, 4), window_axis=3),
    same((41, 35, 2, 35), (41, 35, 5, 5, 2, 1), (5, 5), (0, 1), window_axis=2, mode="reflect"),
    same((2, 1, 50, 67), (1, 20, 3, 3, 50, 67), (3, 3), (2, 3), window_axis=2, mode="edge"),
    same((3, 30, 150), (1, 17, 17, 30, 150), (17, 17), (1, 2), window_axis=1),
    same((5, 3, 90, 101), (1, 3, 1, 1, 3, 3), (3, 3), (2, 3), mode="wrap"),
    same((150, 19, 45), (150, 19, 45), (5, 5), (1, 2), (0,), dilation=2, window_axis=1),
    same((45, 91, 37), (23, 46, 37), (7, 7), (0, 1), (2,), strides=2),
]
SUM = same((2, 9, 20), (1, 9, 20, 3, 3), (3, 3), (1, 2), mode=("reflect", "constant"))
DOT = same((9, 20, 5), (9, 10, 5), (3, 3), (0, 1), (2,), mode="wrap", strides=(1, 2))
STRIDED = same((3, 5, 75), (3, 5, 38), (3, 3), (1, 2), (0,), mode="wrap", strides=(1, 2))
both = pytest.mark.parametrize("case", [SUM, DOT], ids=str)
on_cpu_kernels = pytest.mark.skipif(
    jax.default_backend() != "cpu" or native.BACKENDS["cpu"].module is not _cpu,
    reason="the suite is running on other kernels",
)


def check(case, route, dtype=np.float32):
    """As if summed exactly and rounded once."""
    arrays = case.arrays(dtype, small_integers)
    results = jax.jit(case.there_and_back(route))(*arrays)
    for actual, wanted in zip(results, case.expected(*arrays), strict=True):
        with np.errstate(over="ignore"):
            wanted = wanted.astype(dtype)
        assert actual.dtype == dtype
        np.testing.assert_array_equal(
            np.array(actual, complex), wanted.astype(complex), repr(case), strict=True
        )


def test_random_cases(route, pytestconfig):
    rng = np.random.default_rng([pytestconfig.getoption("seed"), len(route)])
    for _ in range(pytestconfig.getoption("examples") // (5 if route == "native" else 40)):
        dtype = rng.choice([np.float32, np.float32, jnp.bfloat16, np.float16])
        check(random_case(rng, rng.choice([300, 10**4, 3 * 10**5])), route, dtype)


@pytest.mark.parametrize("case", LARGE, ids=str)
def test_large_cases(case):
    check(case, "native")


def test_an_operand_with_one_channel_is_rounded_once(route):
    check(Case((9, 700), (7, 1), (3,), (0,), (1,)), route, jnp.bfloat16)


@pytest.mark.parametrize("mode", MODES)
def test_padding_longer_than_the_axis(mode, route):
    options = {"padding": [(11, 9)], "mode": mode, "strides": 2, "dilation": 3}
    check(Case((3, 2), (7, 1, 4), (4,), (0,), None, options), route)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype(dtype, route, x64):
    case = Case((3, 21), (3, 19), (3,), (1,), (0,))
    x, y, g = case.arrays(dtype, summable if dtype.kind in "biu" else small_integers)
    if dtype.itemsize == 1 and dtype.kind not in "biu":
        y = (y.astype(np.float32) / 4).astype(dtype)  # float8_e3m4 ends at 15.5
    dot, _, for_y = case.expected(x, y, g)
    assert_equal(case(x, y, route), dot.astype(dtype))
    if dtype.itemsize > 1 or dtype.kind in "biu":
        summed = jaxpad.window_sum(x, g[None], axes=1, implementation=route)
        assert_equal(summed, for_y.astype(dtype))


@pytest.mark.parametrize("dtype", [jnp.bfloat16, np.float16, np.float64, np.complex64])
def test_gradients_in_other_dtypes(dtype, route, x64):
    check(SUM, route, dtype)


@pytest.mark.parametrize(
    ("first", "second"),
    [(jnp.bfloat16, np.float32), (np.float16, jnp.bfloat16), (np.float32, np.complex64)],
)
def test_dtypes_promote(first, second, route):
    x, weights, g = SUM.arrays(np.float32, small_integers)
    dtype = jnp.result_type(first, second)
    arrays = x.astype(first), weights.astype(second), g.astype(dtype)
    results = jax.jit(SUM.there_and_back(route))(*arrays)
    wanted = SUM.expected(x, weights, g)
    for actual, exact, kind in zip(results, wanted, [dtype, first, second], strict=True):
        assert_equal(actual, exact.astype(kind))


def test_integers_and_weak_floats_take_the_other_dtype(route):
    x, weights = jnp.arange(4, dtype=jnp.uint8), jnp.full((1, 2), 0.5, jnp.bfloat16)
    window_sum = functools.partial(jaxpad.window_sum, axes=0, implementation=route)
    assert_equal(window_sum(x, weights), np.array([0.5, 1.5, 2.5], jnp.bfloat16))
    assert_equal(window_sum(jnp.full(3, 2.0), weights), np.array([2, 2], jnp.bfloat16))


@pytest.mark.parametrize(
    ("x", "weights", "expected"),
    [
        (np.uint16([65535, 1]), np.float16([[0.5, 0.5]]), 32768),
        (np.int32([257, 256]), np.array([[1, -1]], jnp.bfloat16), 1),
    ],
)
def test_an_integer_is_not_rounded_before_its_product(x, weights, expected, route):
    result = jaxpad.window_sum(x, weights, axes=0, implementation=route)
    assert_equal(result, np.array([expected], weights.dtype))


def test_sub_byte_dtypes_take_the_xla_route():
    x, weights = jnp.array([3, 4, 5], jnp.int4), jnp.ones((1, 2), jnp.int4)
    assert jaxpad.window_sum(x, weights, axes=0).tolist() == [7, -7]
    with pytest.raises(ValueError, match="do not take int4"):
        jaxpad.window_sum(x, weights, axes=0, implementation="native")


@pytest.mark.parametrize(
    "case",
    [
        Case((0, 5), (1, 3, 3), (3,), (1,)),
        Case((0, 5), (0, 3), (3,), (1,), (0,)),
        Case((2, 0), (2, 2, 3), (3,), (1,), None, {"padding": [(2, 2)]}),
    ],
    ids=str,
)
def test_empty_arrays(case, route):
    check(case, route)


@both
@pytest.mark.parametrize("poisoned", range(3))
def test_an_infinity_reaches_only_its_own_sums(case, poisoned, route):
    arrays = [np.abs(array) + 1 for array in case.arrays(np.float32, small_integers)]
    arrays[poisoned].flat[0] = arrays[poisoned].flat[-1] = np.inf
    with np.errstate(invalid="ignore"):
        expected = case.expected(*arrays)
    for actual, wanted in zip(jitted(str(case), route)(*arrays), expected, strict=True):
        assert_equal(actual, wanted.astype(np.float32))


@functools.cache
def jitted(name, route):
    return jax.jit({str(SUM): SUM, str(DOT): DOT}[name].there_and_back(route))


@pytest.mark.parametrize(
    "case",
    [
        Case((3, 1000, 1001), (1, 1, 1, 2), (2,), (2,)),  # weights shared by every position
        Case((200_000, 3), (200_000, 2), (2,), (1,), (0,)),  # many channels
        Case((5020,), (21, 5000), (5000,), (0,)),  # a long window
        Case((1, 4), (100_000, 3, 2), (2,), (1,)),  # x shared by many filters
    ],
    ids=str,
)
def test_long_sums_stay_accurate(case, route):
    # Equal terms are the worst case: each addition then rounds the same way.
    arrays = case.arrays(make=lambda shape, dtype, seed: np.full(shape, 0.1 + seed, dtype))
    results = jax.jit(case.there_and_back(route))(*arrays)
    for actual, wanted in zip(results, case.expected(*arrays), strict=True):
        np.testing.assert_allclose(actual, wanted, rtol=1e-5)


@on_cpu_kernels
@pytest.mark.parametrize("dtype", [np.float32, jnp.bfloat16, np.float16, np.float64])
@pytest.mark.parametrize("case", [LARGE[1], LARGE[4], STRIDED], ids=str)
def test_instruction_sets_agree(case, dtype, x64):
    function, chosen = jax.jit(case.there_and_back("native")), _cpu.instruction_set()
    exact, inexact = case.arrays(dtype, small_integers), case.arrays(dtype, normal)
    results = {}
    try:
        for name in _cpu.supported_instruction_sets():
            _cpu.use_instruction_set(name)
            results[name] = jax.device_get([function(*exact), function(*inexact)])
    finally:
        _cpu.use_instruction_set(chosen)
    newest = results[name]
    for name, found in results.items():
        # The baseline of x86 has no fused multiply-add, and so rounds each product.
        count = 1 if name == "baseline" else 2
        jax.tree.map(assert_same_bits, found[:count], newest[:count])


@on_cpu_kernels
@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs to set the core count")
def test_bits_do_not_depend_on_the_core_count():
    script = """
import hashlib, os, sys
os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: int(sys.argv[1])])
import jax, jaxpad, numpy as np
rng = np.random.default_rng(0)
x, w = rng.random((4, 3, 300, 301), np.float32), rng.random((1, 1, 1, 1, 3, 3), np.float32)
for route in "native", "xla":
    f = lambda x, w: jaxpad.window_sum(x, w, axes=(2, 3), padding=1, implementation=route)
    results = jax.jit(lambda x, w: (f(x, w), *jax.vjp(f, x, w)[1](x)))(x, w)
    print([hashlib.sha256(np.asarray(result)).hexdigest() for result in results])
"""
    one, many = (
        subprocess.check_output([sys.executable, "-P", "-c", script, cores])
        for cores in ("1", "64")
    )
    assert one == many
    assert len(one.splitlines()) == 2


@pytest.mark.parametrize(
    ("case", "dtype"),
    [
        (
            same((2, 64, 48, 48), (2, 1, 7, 7, 48, 48), (7, 7), (2, 3), window_axis=2, mode="edge"),
            "float32",
        ),
        (same((2, 48, 48, 64), (1, 1, 1, 64, 7, 7), (7, 7), (1, 2)), "float32"),
        (same((2, 48, 48, 4, 32), (2, 48, 48, 4, 32), (7, 7), (1, 2), (4,)), "bfloat16"),
    ],
    ids=str,
)
def test_no_patches_in_memory(case, dtype, route):
    types = case.arrays(dtype, lambda shape, dtype, _: jax.ShapeDtypeStruct(shape, dtype))
    memory = jax.jit(case.there_and_back(route)).lower(*types).compile().memory_analysis()
    in_float32 = 4 * sum(array.size for array in types)
    assert memory.temp_size_in_bytes <= 2.5 * in_float32 < 4 * 49 * types[0].size / 5


@both
def test_only_the_inputs_are_saved(case, route):
    x, other, _ = map(jnp.asarray, case.arrays())
    _, pull_back = jax.vjp(functools.partial(case, implementation=route), x, other)
    assert sorted(leaf.shape for leaf in jax.tree.leaves(pull_back)) == sorted(
        [x.shape, other.shape]
    )


def test_the_xla_program_does_not_grow_with_the_window():
    def lines(k):
        case = same((4, 8, 8), (1, 8, 8, k, k), (k, k), (1, 2))
        lowered = jax.jit(case.there_and_back("xla")).lower(*case.arrays())
        return lowered.as_text().count("\n")

    assert lines(101) < 1.5 * lines(5)


def test_each_derivative_is_one_kernel():
    calls = kernel_calls(LARGE[0].there_and_back(None), *LARGE[0].arrays())
    assert calls == ["window_dot", "window_spread", "window_sum"]


def test_named_padding_and_negative_axes(route):
    x, weights = normal((5, 6, 2)), normal((3, 3, 1, 2, 3))
    options = {"axes": (-3, -2), "strides": 2, "padding": "same", "mode": "CIRCULAR"}
    patches = np.asarray(jaxpad.unfold(x, (2, 3), **options))
    summed = jaxpad.window_sum(x, weights, **options, implementation=route)
    np.testing.assert_allclose(summed, (patches * weights).sum((3, 4)), atol=1e-5)
    dot = jaxpad.window_dot(x, summed, (2, 3), channel_axis=-1, **options, implementation=route)
    np.testing.assert_allclose(dot, np.einsum("hwcij,hwc->hwij", patches, summed), atol=1e-5)


def test_more_axes_than_the_kernels_take():
    shape = (2,) * 12 + (3,)
    x, weights = np.ones(shape, np.float32), np.ones((1, 2) * 6 + (1, 2), np.float32)
    assert_equal(jaxpad.window_sum(x, weights, axes=-1), np.full((2,) * 13, 2, np.float32))
    with pytest.raises(ValueError, match="at most 12 axes"):
        jaxpad.window_sum(x, weights, axes=-1, implementation="native")


@pytest.mark.parametrize(
    ("shape", "options", "message"),
    [
        ((3, 3), {}, r"weights must have the patches' 3 axes.*size 1 on each axis"),
        (
            (2, 5, 3),
            {},
            r"axis 1 of x has 3 windows of 3, but axis 1 of weights has size 5.*padding",
        ),
        ((4, 3, 3), {}, r"axis 0 of x has size 2, but axis 0 of weights has size 4"),
        ((2, 3, 0), {}, r"the window's size in weights must be at least 1, got 0 for axis 1"),
        ((2, 1, 6), {}, r"a window of 6 with dilation 1 spans 6 elements"),
        ((2, 3, 3), {"window_axis": 3}, r"window_axis names axis 3"),
        ((2, 3, 3), {"mode": "mirror"}, r"mode must be one of"),
    ],
)
def test_window_sum_refuses(shape, options, message):
    with pytest.raises(ValueError, match=rf"^jaxpad\.window_sum: {message}"):
        jaxpad.window_sum(jnp.ones((2, 5)), jnp.ones(shape), axes=1, **options)


@pytest.mark.parametrize(
    ("shape", "channel_axis", "message"),
    [
        ((2, 3), 1, r"axis 1 is in both channel_axis and axes=1"),
        ((2, 3), 2, r"channel_axis names axis 2"),
        ((2, 3), (0, -2), r"channel_axis=\(0, -2\) names an axis twice"),
        ((2, 3, 1), 0, r"y must have the 2 axes of x"),
        ((2, 1), 0, r"axis 1 of x has 3 windows of 3, but axis 1 of y has size 1"),
        ((3, 3), 0, r"axis 0 of x has size 2, but axis 0 of y has size 3"),
    ],
)
def test_window_dot_refuses(shape, channel_axis, message):
    with pytest.raises(ValueError, match=rf"^jaxpad\.window_dot: {message}"):
        jaxpad.window_dot(jnp.ones((2, 5)), jnp.ones(shape), 3, axes=1, channel_axis=channel_axis)


def test_wrong_types_are_refused():
    x, weights = jnp.ones(5), jnp.ones((1, 3))
    with pytest.raises(TypeError, match="PRNG keys cannot be multiplied"):
        jaxpad.window_sum(jax.random.split(jax.random.key(0), 5), weights, axes=0)
    with pytest.raises(ValueError, match="does not promote float8_e5m2 and float32"):
        jaxpad.window_sum(x.astype(jnp.float8_e5m2), weights, axes=0)
    with pytest.raises(TypeError, match="window_shape must be static"):
        jax.jit(lambda k: jaxpad.window_dot(x, x, k, axes=0, channel_axis=()))(1)


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"target": 3}, "unknown target"),
        ({"windows": [0, 1, 6, 3, 3, 1, 1, 0, 0]}, "do not fit a window"),
        ({"windows": [0, 0, 5, 3, 3, 1, 1, 0, 0]}, "out of range or repeated"),
        ({"windows": [0, 1, 5, 3, 3, 0, 1, 0, 0]}, "must be positive"),
        ({"windows": [0, 1, 5, 3, 3, 2**62, 1, 0, 0]}, "would overflow"),
        ({"windows": [0, 1, 5, 3]}, "incomplete"),
        ({"windows": []}, "sizes differ"),
    ],
)
def test_the_handler_checks_its_call(attributes, message):
    backend = native.BACKENDS["cuda" if jax.default_backend() == "gpu" else "cpu"]
    good = {"target": backend.module.products["window_sum"], "windows": [0, 1, 5, 3, 3, 1, 1, 0, 0]}
    call = jax.ffi.ffi_call(
        backend.target("window_sum"), jax.ShapeDtypeStruct((3, 1, 1), "float32")
    )

    def run(numbers):
        numbers = {name: np.array(value, np.int64)[()] for name, value in numbers.items()}
        return call(jnp.ones((5, 1, 1)), jnp.ones((3, 3, 1)), **numbers).ravel().tolist()

    assert run(good) == [3, 3, 3]
    with pytest.raises((jax.errors.JaxRuntimeError, ValueError), match=message):
        run(good | attributes)
