"""Every family and its transpose against the oracle."""

from fractions import Fraction

import cases
import jax
import jax.numpy as jnp
import numpy as np
import oracle
import pytest
from checks import DTYPES, FLOAT8, assert_equal, assert_same_bits, check_against_oracle, random_bits

import jaxpad
from jaxpad import _jax

SAME = [(1, 1)] * 2

CASES = [
    *(cases.pad((2, 3, 4, 5, 6), [(2, 0), (1, 3), (1, 1)], m, (2, 3, 4)) for m in cases.MODES),
    *(cases.pad((2, 4, 5, 6, 3), [(2, 0), (1, 3), (1, 1)], m, (1, 2, 3)) for m in cases.MODES),
    *(cases.pad((3, 4), [(11, 7), (-2, 30)], mode, (0, 1)) for mode in cases.MODES),
    cases.pad((3, 2, 4, 3, 2, 3), [(1, 2)] * 6, (*cases.MODES, "edge"), (5, 0, 3, 1, 2, 4)),
    cases.pad((2, 1) * 8, [(1, 0), (0, 0)] * 8, "wrap", tuple(range(16))),
    *(cases.unfold((2, 7, 8, 3), (3, 2), (1, 2), window_axis=axis) for axis in range(-5, 5, 2)),
    *(
        cases.unfold((2, 3, 7, 8), 3, (2, 3), padding=SAME, mode=m, window_axis=2)
        for m in cases.MODES
    ),
    cases.unfold(
        (2, 9, 11), (2, 3), (2, 1), strides=(3, 2), dilation=(2, 3), padding=[(2, 0), (-1, 4)]
    ),
    cases.unfold((23, 2), 5, (0,), strides=4, dilation=6, padding=[(9, 8)], mode="reflect"),
    cases.unfold((2, 4, 5, 6, 2), 2, (1, 2, 3), strides=(1, 2, 3), window_axis=-2),
    cases.unfold((3, 4, 3, 4), 2, (0, 1, 2, 3), padding=[(1, 0)] * 4, mode="wrap", window_axis=0),
    cases.unfold((2, 300), 100, (1,), strides=7),
    cases.unfold((4, 5), (4, 5), (0, 1)),
    cases.unfold((4, 5), 1, (0, 1)),
    *(cases.unshuffle((2, 3, 4, 6), 2, (2, 3), 1, order) for order in ("CRD", "DCR")),
    *(cases.unshuffle((2, 4, 6, 3), (2, 3), (1, 2), -1, order) for order in ("CRD", "DCR")),
    cases.unshuffle((2, 4, 3, 6), (3, 1, 2), (3, 2, 1), 0, "DCR"),
    cases.upsample((2, 3, 2, 4, 5), (1, 2, 3), (2, 3, 4)),
    cases.upsample((2, 3, 4, 5, 2), 2, (1, 2, 3)),
    cases.upsample((3, 2), 41, (0,)),
    *(cases.resize((26, 3, 9), (22, 31), (0, 2), rule) for rule in ("center", "floor")),
    cases.resize((2, 10), (17,), (1,), "floor", Fraction(17, 10)),
    cases.resize((2, 10), (9,), (1,), "center", Fraction(1, 2)),
    *(
        cases.resize((4, 5), (1000, 3), (0, 1), rule, Fraction(1, divisor))
        for rule in ("center", "floor")
        for divisor in (3, 9, 10**300)
    ),
    cases.resize((100,), (3,), (0,), "center"),
    cases.resize((100,), (1,), (0,), "floor"),
]

# Large enough for threads, repeated lines, long runs, and sums of several passes.
LARGE_CASES = [
    cases.pad((3, 130, 517), [(3, 2), (2, 5)], "reflect", (1, 2)),
    cases.pad((2, 40, 41, 67), [(2, 2), (1, 0)], ("edge", "wrap"), (1, 2)),
    cases.pad((300_001,), [(-1000, 70_000)], "symmetric", (0,)),
    cases.pad((300_001,), [(100_000, -100_000)], "wrap", (0,)),
    cases.pad((100,), [(5, 400_000)], "wrap", (0,)),
    cases.pad((1000,), [(200_000, 300_000)], "constant", (0,)),
    cases.pad((4, 5, 40), [(150, 200), (100, 300)], "edge", (0, 1)),
    cases.pad((2, 3), [(0, 60_000)], "edge", (1,)),
    cases.unfold((5, 70, 90), 3, (1, 2), padding=SAME, window_axis=1),
    cases.unfold((3, 61, 83), (5, 3), (1, 2), strides=(2, 3), padding=SAME, window_axis=1),
    cases.unfold((2, 40, 50, 3), 7, (1, 2), padding=[(3, 3)] * 2, mode="reflect"),
    cases.unfold((2, 30, 30, 40), 3, (1, 2), dilation=2, padding=SAME, window_axis=-2),
    cases.unfold((40, 40), 21, (0, 1), padding=[(10, 10)] * 2),
    cases.unfold((2, 100_000), 400, (1,), strides=160, padding=[(200, 200)], mode="reflect"),
    cases.unshuffle((3, 200, 300), 4, (1, 2), 0, "CRD"),
    cases.unshuffle((100, 120, 24), 2, (0, 1), 2, "CRD"),
    cases.upsample((5, 100, 130), (2, 3), (1, 2)),
    cases.upsample((3, 2), (40_000,), (1,)),
    cases.resize((2, 300, 200), (211, 457), (1, 2), "center"),
    cases.resize((48_000,), (44_101,), (0,), "floor"),
]


@pytest.mark.parametrize("case", CASES, ids=lambda case: str(case)[:100])
def test_cases(case, route):
    check_against_oracle(case, np.float32, route)


@pytest.mark.parametrize("dtype", ["uint8", "bfloat16", "float32"])
@pytest.mark.parametrize("case", LARGE_CASES, ids=str)
def test_large_cases(case, dtype):
    check_against_oracle(case, dtype, "native")


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("case", cases.FAMILIES[:4], ids=str)
def test_dtypes(case, dtype, route, x64):
    check_against_oracle(case, dtype, route)


@pytest.mark.parametrize("dtype", [d for d in DTYPES if d.kind not in "biu"], ids=str)
def test_a_one_to_one_transpose_keeps_every_bit(dtype, route, x64):
    case = cases.unshuffle((2, 16, 18), 2, (1, 2), 0, "DCR")
    x = random_bits(case.shape, dtype)
    x[0, 0, 0] = -0.0
    assert_same_bits(case.transpose(oracle.take(x, case.sources), implementation=route), x)


@pytest.mark.parametrize("dtype", [*FLOAT8, jnp.float16, jnp.bfloat16])
def test_narrow_sums_round_as_numpy_does_for_every_code(dtype, route):
    bits = np.dtype(f"uint{8 * np.dtype(dtype).itemsize}")
    codes = np.arange(2**16)
    pairs = np.stack([codes, codes // 256 + codes * 256], -1).astype(bits).view(dtype)
    with np.errstate(all="ignore"):
        terms = pairs.astype(np.float32)
        expected = terms.sum(-1, keepdims=True).astype(dtype).astype(np.float32)
    actual = jaxpad.upsample_nearest_transpose(pairs, 2, axes=1, implementation=route)
    flushes = np.finfo(np.float32).tiny * 2**9  # a sum may flush float32's denormals
    exempt = ((np.abs(terms) < flushes) & (terms != 0)).any(-1)
    with np.errstate(invalid="ignore"):
        assert_equal(np.asarray(actual).astype(np.float32)[~exempt], expected[~exempt])


@pytest.mark.parametrize("dtype", [jnp.int4, jnp.uint4, jnp.int2, jnp.float4_e2m1fn])
@pytest.mark.parametrize("case", cases.FAMILIES[:4], ids=str)
def test_sub_byte_dtypes(case, dtype):
    rng = np.random.default_rng(0)
    x, g = (rng.integers(0, 2, shape) for shape in (case.shape, case.sources.shape))
    assert_equal(case.forward(x.astype(dtype)), oracle.take(x, case.sources).astype(dtype))
    expected = oracle.add_back(g, case.sources, case.shape).astype(dtype)
    assert_equal(case.transpose(g.astype(dtype)), expected)


def test_prng_keys_move():
    keys = jax.random.split(jax.random.key(0), (4, 2))
    words = np.asarray(jax.random.key_data(keys))
    padded = jaxpad.pad(keys, (1, 2), ("wrap", "constant"), constant_values=keys[3, 1])
    sources = oracle.pad(oracle.flat_indices((4, 2)), [(1, 2)] * 2, ("wrap", "constant"), (0, 1))
    assert_equal(jax.random.key_data(padded), words.reshape(8, 2)[sources])
    arguments = {"factor": 2, "axes": 0, "channel_axis": 1}
    back = jaxpad.pixel_shuffle(jaxpad.pixel_unshuffle(keys, **arguments), **arguments)
    assert_equal(jax.random.key_data(back), words)


def test_a_dtype_with_no_zero(route):
    dtype = jnp.float8_e8m0fnu
    x = np.array([1, 2, 4], dtype)
    padded = jaxpad.pad(x, 1, constant_values=8, implementation=route)
    assert_equal(padded, np.array([8, 1, 2, 4, 8], dtype))
    summed = jaxpad.pad_transpose(np.array([1, 1, 2, 4, 4], dtype), 1, "edge", implementation=route)
    assert_equal(summed, np.array([2, 2, 8], dtype))


@pytest.mark.parametrize("padding", ["VALID", "SAME", "SAME_LOWER"])
@pytest.mark.parametrize(
    ("size", "taps", "stride", "dilation"), [(9, 4, 2, 1), (10, 2, 3, 3), (8, 1, 3, 1)]
)
def test_named_padding_is_that_of_lax(padding, size, taps, stride, dilation):
    widths = jax.lax.padtype_to_pads([size], [(taps - 1) * dilation + 1], [stride], padding)
    x = np.arange(size, dtype=np.int32)
    options = {"strides": stride, "dilation": dilation}
    actual = jaxpad.unfold(x, taps, axes=0, padding=padding, constant_values=-1, **options)
    assert_equal(actual, oracle.unfold(x, taps, [0], padding=widths, **options))


@pytest.mark.parametrize(
    ("size", "taps", "stride", "hi"), [(10, 4, 3, 0), (11, 4, 3, 2), (2, 5, 3, 3)]
)
def test_cover_pads_the_least_that_reaches_the_end(size, taps, stride, hi):
    x = np.arange(size, dtype=np.int32)
    actual = jaxpad.unfold(x, taps, axes=0, strides=stride, padding="COVER", constant_values=-1)
    assert_equal(actual, oracle.unfold(x, taps, [0], stride, [(0, hi)]))


def test_the_centre_rule_is_that_of_jax_image_resize():
    x = np.arange(35, dtype=np.float32).reshape(5, 7)
    expected = np.asarray(jax.image.resize(x, (12, 3), "nearest"))
    assert_equal(jaxpad.resize_nearest(x, (12, 3), axes=(0, 1)), expected)


@pytest.mark.parametrize(
    ("scale", "meant"),
    [(1.7, Fraction(17, 10)), (np.float32(1.7), Fraction(17, 10)), (7 / 3, Fraction(7, 3)), (2, 2)],
)
def test_a_float_scale_means_its_simplest_fraction(scale, meant):
    x = np.arange(40, dtype=np.int32)
    actual = jaxpad.resize_nearest(x, 60, axes=0, rule="floor", scale=scale)
    assert_equal(actual, oracle.resize_nearest(x, [60], [0], "floor", Fraction(meant)))


LARGE_WINDOWS = [
    cases.unfold((2, 30, 33), (8, 9), (1, 2), strides=(4, 6), dilation=(1, 2), window_axis=1),
    cases.unfold((31, 2, 30), 9, (2, 0), strides=4, padding=[(3, 4)] * 2, mode="reflect"),
    cases.unfold((400, 3), 60, (0,), strides=25, dilation=3),
]


@pytest.mark.parametrize(
    "case", [*cases.FAMILIES, *LARGE_WINDOWS, *map(cases.random_case, range(16))], ids=str
)
def test_the_forms_that_the_xla_route_takes_on_a_gpu(case, monkeypatch):
    monkeypatch.setattr(_jax, "platform", lambda _: "cuda")
    check_against_oracle(case, [np.float32, jnp.bfloat16][len(case.shape) % 2], "xla")
