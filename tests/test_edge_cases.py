"""Inputs that break libraries of this kind, with their right results."""

from fractions import Fraction

import cases
import jax
import jax.numpy as jnp
import numpy as np
import oracle
import pytest
from checks import assert_equal, assert_same_bits, check_against_oracle

import jaxpad


@pytest.fixture(autouse=True)
def on_each_route(route):
    with jaxpad.default_implementation(route):
        yield


@pytest.mark.parametrize(
    ("size", "widths", "mode", "expected"),
    [
        (5, (-2, 3), "reflect", [2, 3, 4, 3, 2, 1]),
        (5, (-2, 3), "edge", [2, 3, 4, 4, 4, 4]),
        (5, (-2, 3), "wrap", [2, 3, 4, 0, 1, 2]),
        (5, (-6, 3), "constant", [0, 0]),
        (5, (3, -6), "edge", [0, 0]),
        (5, (-7, 4), "reflect", [1, 0]),
        (4, (5, 2), "wrap", [3, 0, 1, 2, 3, 0, 1, 2, 3, 0, 1]),
        (1, (2, 3), "reflect", [0] * 6),
        (0, (2, 1), "constant", [0] * 3),
        (4, (-4, 0), "reflect", []),
        (4, (2**62 + 1, -(2**62) - 1), "wrap", [3, 0, 1, 2]),
        (4, (-(2**70), 2**70 - 2), "edge", [3, 3]),
        (4, (2**63, -(2**63)), "constant", [0] * 4),
    ],
)
def test_crops_and_long_widths(size, widths, mode, expected):
    x = jnp.arange(size, dtype=jnp.float32)
    padded, pull_back = jax.vjp(lambda x: jaxpad.pad(x, widths, mode), x)
    assert padded.tolist() == expected
    readers = np.bincount(expected if mode != "constant" else [], minlength=size)
    assert pull_back(jnp.ones_like(padded))[0].tolist() == readers.tolist()


def test_gradient_of_a_crop_at_the_high_end():
    image = jaxpad.pad_transpose(np.array([[1, 2], [3, 4]]), (0, -1), axes=-1)
    assert image.tolist() == [[1, 2, 0], [3, 4, 0]]


def test_an_empty_axis_takes_the_fill():
    padded = jaxpad.pad(np.zeros((0, 2)), ((1, 1), (1, 0)), ("constant", "wrap"), constant_values=7)
    assert padded.tolist() == [[7] * 3] * 2
    assert jaxpad.unfold(np.zeros(0), 2, axes=0, padding=1, constant_values=7).tolist() == [[7, 7]]


@pytest.mark.parametrize(
    "case",
    [
        cases.unshuffle((0, 1, 2, 2), 2, (2, 3), 1, "CRD"),
        cases.unshuffle((2, 0, 2, 2), 2, (2, 3), 1, "DCR"),
        cases.unshuffle((2, 1, 0, 2), 2, (2, 3), 1, "CRD"),
        cases.pad((0, 4), [(1, 2)], "reflect", (1,)),
        cases.pad((4, 4), [(-4, 0)] * 2, "reflect", (0, 1)),
        cases.unfold((4, 0), 2, (0,), padding=[(1, 1)]),
        cases.upsample((0, 3), 2, (0, 1)),
        cases.resize((2, 3), (0,), (1,), "center"),
    ],
    ids=str,
)
def test_empty_arrays(case, route):
    check_against_oracle(case, np.float32, route)


def test_infinity_does_not_spread():
    x = jnp.array([jnp.inf, 1])
    patches, pull_back = jax.vjp(lambda x: jaxpad.unfold(x, 2, axes=0), x)
    assert patches.tolist() == [[np.inf, 1]]
    assert pull_back(patches)[0].tolist() == [np.inf, 1]
    patches = jnp.ones((5, 2)).at[0].set(jnp.nan)
    assert np.isnan(jaxpad.fold(patches, 6, axes=0)).tolist() == [True] * 2 + [False] * 4


@pytest.mark.parametrize("case", cases.FAMILIES, ids=str)
def test_a_move_keeps_negative_zero_and_denormals(case):
    x = np.resize(np.array([-0.0, 1e-40, -1e-45], np.float32), case.shape)
    assert_same_bits(case.forward(x), oracle.take(x, case.sources))


def test_half_precision_sums_do_not_stall():
    ones = jnp.ones(512, jnp.bfloat16)
    assert jaxpad.pad_transpose(ones, (511, 0), "edge").tolist() == [512]
    assert jaxpad.upsample_nearest_transpose(ones, 512, axes=0).tolist() == [512]


@pytest.mark.parametrize(
    ("shape", "call"),
    [
        ((2048, 2048), lambda g: jaxpad.upsample_nearest_transpose(g, 2048, axes=(0, 1))),
        ((2**24 + 2**22,), lambda g: jaxpad.pad_transpose(g, (0, g.size - 1), "edge")),
        ((600_000,), lambda g: jaxpad.pad_transpose(g, (0, g.size - 2), "reflect")),
        ((1500, 1500), lambda g: jaxpad.fold(g, 1, axes=0, padding=1499, mode="wrap")),
    ],
    ids=["block", "edge", "reflect", "windows"],
)
def test_long_sums_do_not_drift(shape, call):
    sums = np.asarray(call(jnp.full(shape, 0.1)))
    np.testing.assert_allclose(sums, 0.1 * np.prod(shape) / sums.size, rtol=1e-5)


@pytest.mark.parametrize(("reduce", "expected"), [("sum", 0.03 * 1500**2), ("mean", 0.1)])
def test_long_weighted_sums_do_not_drift(reduce, expected):
    options = {"padding": 1499, "mode": "wrap", "weights": np.full(1500, 0.3), "reduce": reduce}
    actual = jaxpad.fold(jnp.full((1500, 1500), 0.1), 1, axes=0, **options)
    np.testing.assert_allclose(actual, expected, rtol=1e-5)


def test_reads_past_the_end_are_rounded_once(route):
    case = cases.resize((3, 4), (40, 50), (0, 1), "floor", [Fraction(3, 2), Fraction(1, 3)])
    check_against_oracle(case, jnp.bfloat16, route)


@pytest.mark.parametrize(("stride", "dilation"), [(2, 3), (3, 2), (4, 6), (201, 2), (2, 201)])
@pytest.mark.parametrize("window_axis", [0, 1, 2])
def test_a_dilation_that_does_not_divide_the_stride(stride, dilation, window_axis, route):
    options = {"strides": stride, "dilation": dilation, "window_axis": window_axis}
    check_against_oracle(cases.unfold((2, 2100), 11, (1,), **options), np.float32, route)


def test_negative_padding_with_a_stride(route):
    case = cases.unfold((9,), 2, (0,), strides=2, padding=[(-1, -1)])
    check_against_oracle(case, np.float32, route)


def test_a_huge_stride_or_dilation_that_is_never_taken():
    x = np.arange(4, dtype=np.int32)
    assert jaxpad.unfold(x, 2, axes=0, strides=2**63 - 1).tolist() == [[0, 1]]
    assert jaxpad.unfold(x, 1, axes=0, dilation=2**64).tolist() == [[0], [1], [2], [3]]
    assert jaxpad.fold(np.array([[5, 6]]), 4, axes=0, strides=2**63).tolist() == [5, 6, 0, 0]


@pytest.mark.parametrize("mode", cases.MODES)
def test_windows_far_sparser_than_their_padding(mode, route):
    options = {"strides": 400, "dilation": 3, "padding": [(400, 403)] * 2, "mode": mode}
    check_against_oracle(cases.unfold((2, 3, 4), 2, (1, 2), **options), np.float32, route)


@pytest.mark.parametrize(("size", "factor"), [(2, 41), (4_000_000, 3), (1, 65_536)])
def test_the_nearest_rule_is_exact(size, factor):
    x = np.arange(size, dtype=np.int32)
    for actual in (
        jaxpad.upsample_nearest(x, factor, axes=0),
        jaxpad.resize_nearest(x, size * factor, axes=0, rule="floor"),
    ):
        assert np.array_equal(actual, np.repeat(x, factor))
    summed = jaxpad.upsample_nearest_transpose(np.ones(size * factor, np.int32), factor, axes=0)
    assert np.array_equal(summed, np.full(size, factor))


@pytest.mark.parametrize(("n", "m"), [(48_000, 44_101), (148_000, 144_101)])
def test_the_nearest_rule_does_not_overflow_int32(n, m):
    x, sources = np.arange(n, dtype=np.float32), (2 * np.arange(m) + 1) * n // (2 * m)
    actual, pull_back = jax.vjp(lambda x: jaxpad.resize_nearest(x, m, axes=0), x)
    assert_equal(actual, x[sources])
    assert_equal(pull_back(actual)[0], np.where(np.isin(x, sources), x, 0))


@pytest.mark.parametrize(
    "case",
    [
        cases.pad((70_000, 2, 2), [(1, 0)] * 2, "wrap", (1, 2)),
        cases.unfold((70_000, 3), 2, (0, 1), window_axis=0),
        cases.pad((2, 3), [(500, 500)] * 2, "edge", (0, 1)),
        cases.pad((3,), [(1000, 1000)], "reflect", (0,)),
    ],
    ids=str,
)
def test_many_planes_rows_or_terms(case, route):
    check_against_oracle(case, np.int32, route)


@pytest.mark.parametrize(
    "make",
    [
        lambda n: lambda x: jaxpad.pad(x[:3, :3], n, "reflect"),
        lambda n: lambda x: jaxpad.pad(x, n, "edge"),
        lambda n: lambda x: jaxpad.unfold(x, n, axes=(0, 1), padding="SAME"),
    ],
    ids=["reflect", "edge", "window"],
)
def test_the_program_grows_at_most_with_a_logarithm(make):
    def length(n):
        gradient = jax.jit(jax.grad(lambda x: (make(n)(x) ** 2).sum()))
        return gradient.lower(np.zeros((8, 8), np.float32)).as_text().count("\n")

    assert length(32**2) <= 2.5 * length(32)
