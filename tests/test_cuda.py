"""The CUDA kernels, on a GPU or in the replay: every family, index width and tuning."""

import collections
import functools

import cases
import jax
import numpy as np
import oracle
import pytest
from checks import DTYPES, assert_equal, assert_same_bits, check_against_oracle, normal, summable
from cuda_tuning import AS_IF_LARGE, BACKEND, KERNELS, TUNINGS, needs_cuda_kernels, tuned

import jaxpad

pytestmark = needs_cuda_kernels
in_replay = pytest.mark.skipif(BACKEND.name != "cuda_replay", reason="the replay counts launches")

SAME = [(1, 1)] * 2
CASES = [
    cases.pad((37, 9, 14), [(1, 2), (2, 1)], "reflect", (1, 2)),
    cases.pad((3, 41, 6, 16), [(2, 1), (1, 1)], "edge", (1, 2)),
    cases.pad((35, 7, 9), [(1, 2), (2, -1)], "constant", (1, 2)),
    cases.pad((40, 4, 5), [(9, 7), (3, 12)], "reflect", (1, 2)),
    cases.pad((9, 12, 20), [(40, 3), (2, 50)], "edge", (1, 2)),
    cases.pad((3, 2, 3, 2, 3), [(1, 1)] * 5, "wrap", (0, 1, 2, 3, 4)),
    cases.unfold((19, 12, 20), 3, (1, 2), padding=SAME, window_axis=1),
    cases.unfold((2, 40, 9, 6), 3, (1, 2), padding=SAME, mode="wrap"),
    cases.unfold((5, 6, 7, 24), 3, (1, 2), padding=SAME, mode="edge"),
    cases.unfold((3, 3001), 9, (1,), strides=9, padding=[(4, 4)], window_axis=1),
    cases.unshuffle((3, 5, 24, 40), (2, 4), (2, 3), 1, "CRD"),
    cases.unshuffle((3, 21, 27, 5), 3, (1, 2), 3, "CRD"),
    cases.upsample((33, 5, 16), (3, 2), (1, 2)),
    cases.upsample((9, 2, 3), (24, 40), (1, 2)),
    cases.upsample((3, 2, 3, 16), (24, 40), (1, 2)),
]
FOLDS = [
    cases.unfold((12, 20, 8), 3, (0, 1), padding=SAME, mode="reflect", window_axis=2),
    cases.unfold((5, 30, 32), (4, 6), (1, 2), strides=(1, 2), window_axis=1),
    cases.unfold((2, 40, 36), (24, 25), (1, 2)),
    cases.unfold((2, 13, 17, 9), (3, 2), (1, 2), padding=SAME, mode="symmetric"),
    cases.unfold((17, 9, 11), 5, (1, 2), padding=[(2, 2)] * 2, mode="edge", window_axis=1),
    cases.unfold((9, 40, 28), 8, (1, 2), strides=4, window_axis=1),
]


@pytest.fixture(params=TUNINGS)
def tuning(request):
    with tuned(TUNINGS[request.param]):
        yield


def launched(function, shape):
    """The family of each kernel that a call launches."""
    before = collections.Counter(KERNELS.launch_counts())
    function(np.ones(shape, np.float32), implementation="native").block_until_ready()
    return [
        family for family, _ in (collections.Counter(KERNELS.launch_counts()) - before).elements()
    ]


def weights_for(case):
    """Small whole numbers, in the window's shape and in one that broadcasts against the cells."""
    weights = np.random.default_rng(1).integers(1, 5, case.window).astype(np.float32)
    return weights.reshape(case.window[:2]), weights


@pytest.mark.parametrize("dtype", ["bfloat16", "float32"])
@pytest.mark.parametrize("case", CASES, ids=str)
def test_each_family(case, dtype, tuning):
    check_against_oracle(case, np.dtype(dtype), "native")


@in_replay
@pytest.mark.parametrize("tuning", ["large"], indirect=True)
def test_a_call_is_one_launch_and_the_cases_reach_every_family(tuning):
    launches = [launched(case.forward, case.shape) for case in CASES]
    launches += [launched(case.transpose, case.sources.shape) for case in CASES]
    assert {len(families) for families in launches} == {1}
    every = {"copy", "staged_copy", "transpose", "sum", "staged_sum", "cooperative_sum"}
    assert {family for (family,) in launches} == every


@in_replay
def test_an_empty_result_launches_nothing():
    assert launched(CASES[0].forward, (0, 9, 14)) == []


@pytest.mark.parametrize("tuning", ["large", "wide"], indirect=True)
@pytest.mark.parametrize("seed", range(3 * len(DTYPES)))
def test_random_calls(seed, tuning, x64):
    case = cases.random_case(1000 + seed, largest=70)
    check_against_oracle(case, DTYPES[seed % len(DTYPES)], "native")


@pytest.mark.parametrize(
    "case",
    [
        cases.pad((1, 2101, 2203), [(3, 2), (1, 4)], "symmetric", (1, 2)),
        cases.unfold((67, 90, 94), 3, (1, 2), padding=SAME, window_axis=1),
        cases.unfold((9, 47, 48, 40), 3, (1, 2), padding=SAME),
        cases.unshuffle((3, 7, 402, 524), 2, (2, 3), 1, "CRD"),
    ],
    ids=str,
)
def test_arrays_that_fill_a_gpu(case):
    check_against_oracle(case, np.dtype("float16"), "native")


@pytest.mark.parametrize("dtype", ["bfloat16", "float32", "int16"])
@pytest.mark.parametrize("case", FOLDS, ids=str)
def test_each_family_with_weights(case, dtype, tuning):
    weights, per_cell = weights_for(case)
    g = (summable(case.sources.shape, "float32") * 256).astype(dtype)
    result = case.transpose(g, weights=weights, implementation="native")
    expected = oracle.add_back(g.astype(np.float32) * per_cell, case.sources, case.shape)
    assert_equal(result, expected.astype(result.dtype))


@pytest.mark.parametrize("dtype", ["bfloat16", "float32"])
@pytest.mark.parametrize("case", FOLDS, ids=str)
def test_each_family_spreads_a_gradient_by_weights(case, dtype, tuning):
    (weights, per_cell), g = weights_for(case), normal(case.shape)
    fold = functools.partial(case.transpose, weights=weights, implementation="native")
    (gradient,) = jax.vjp(fold, np.zeros(case.sources.shape, dtype))[1](g)
    assert_equal(gradient, (oracle.take(g, case.sources) * per_cell).astype(dtype))


@pytest.mark.parametrize(
    ("case", "options"),
    [(case, {}) for case in CASES + FOLDS] + [(case, {"reduce": "mean"}) for case in FOLDS],
    ids=str,
)
def test_neither_tuning_nor_batching_changes_the_bits_of_a_sum(case, options):
    transpose = functools.partial(case.transpose, implementation="native", **options)
    g = normal(case.sources.shape)
    usual = np.asarray(transpose(g))
    batched = [(jax.vmap(transpose, axis), np.stack([g] * 4, axis)) for axis in range(g.ndim + 1)]
    for changes in [*TUNINGS.values(), AS_IF_LARGE | {"stage_from_sectors": 1}]:
        with tuned(changes):
            assert_same_bits(transpose(g), usual)
            for function, batch in batched:
                assert_same_bits(np.asarray(function(batch))[1], usual)


def hard_terms(count):
    """Rows that drift when added one by one: equal terms, and tiny ones beside one large one."""
    terms = np.full((4, count), 0.99 * 2**-24, np.float32)
    terms[0] = 0.1
    terms[[1, 2, 3], [0, count // 2, -1]] = 1
    return terms


@pytest.mark.parametrize("tuning", ["usual", "large"], indirect=True)
@pytest.mark.parametrize("count", [160, 200, 512, 5000, 2**21])
@pytest.mark.parametrize("operation", ["upsample", "edge pad"])
def test_a_long_sum_is_accurate(operation, count, tuning):
    g = hard_terms(count)
    if operation == "upsample":
        total = jaxpad.upsample_nearest_transpose(g, count, axes=1, implementation="native")
    else:  # the other elements keep the average short
        padded = np.pad(g, [(0, 0), (0, 99)])
        total = jaxpad.pad_transpose(
            padded, [(count - 1, 0)], "edge", axes=1, implementation="native"
        )
    np.testing.assert_allclose(total[:, 0], g.sum(1, np.float64), rtol=1e-5)


@pytest.mark.parametrize("reduce", ["sum", "mean"])
@pytest.mark.parametrize("taps", [80, 160, 200, 1500])
@pytest.mark.parametrize("row", range(4))
def test_a_long_weighted_sum_is_accurate(row, taps, reduce):
    """The middle element lies in every window, each time under another tap."""
    weights, g = hard_terms(taps)[row], np.full((taps, taps), 0.7, np.float32)
    total = jaxpad.fold(
        g, 2 * taps - 1, axes=0, weights=weights, reduce=reduce, implementation="native"
    )
    exact = g[0, 0] * (1 if reduce == "mean" else weights.sum(dtype=np.float64))
    np.testing.assert_allclose(total[taps - 1], exact, rtol=1e-5)


def test_a_long_sum_keeps_infinities():
    g = np.ones((3, 50_000), np.float32)
    g[0, 7], g[1, -1], g[2, :2] = np.inf, -np.inf, (np.inf, -np.inf)
    total = jaxpad.upsample_nearest_transpose(g, 50_000, axes=1, implementation="native")
    assert_equal(total, np.float32([[np.inf], [-np.inf], [np.nan]]))


@pytest.mark.parametrize("case", CASES[::5], ids=str)
def test_calls_in_a_loop(case):
    """On a GPU, XLA captures these launches in a graph and replays it."""

    def step(x, _):
        for _ in range(3):
            x = case.transpose(case.forward(x, implementation="native"), implementation="native")
        return x, None

    run = jax.jit(lambda x: jax.lax.scan(step, x, length=2)[0])
    for seed in range(3):
        x = expected = summable(case.shape, "int32", seed)
        for _ in range(6):
            cells = oracle.take(expected, case.sources)
            expected = oracle.add_back(cells, case.sources, case.shape).astype(x.dtype)
        assert_equal(run(x), expected)


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [("speed", 1, "no tuning value named speed"), ("blocks_to_fill", 0, "must be positive")],
)
def test_bad_tuning_is_refused(name, value, message):
    with pytest.raises(ValueError, match=message):
        KERNELS.set_tuning(name, value)
