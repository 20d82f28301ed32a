"""The CUDA kernels, on a GPU or in the replay: every family, index width and tuning."""

import collections
import functools

import cases
import jax
import jax.numpy as jnp
import numpy as np
import oracle
import pytest
from checks import DTYPES, assert_equal, assert_same_bits, check_against_oracle, normal, summable

from jaxpad._backends import native

BACKEND = native.BACKENDS["cuda" if jax.default_backend() == "gpu" else "cpu"]
KERNELS = BACKEND.module

pytestmark = pytest.mark.skipif(BACKEND.name == "cpu", reason="needs a GPU or --backend=replay")
in_replay = pytest.mark.skipif(BACKEND.name != "cuda_replay", reason="the replay counts launches")

# Small arrays then take the paths of large ones.
AS_IF_LARGE = {
    "blocks_to_fill": 1,
    "blocks_to_balance": 1,
    "contiguous_threads": 1,
    "interleave_from_threads": 1,
    "instructions_per_byte": 10_000,
}
TUNINGS = {"usual": {}, "large": AS_IF_LARGE, "wide": AS_IF_LARGE | {"narrow_index_limit": 1}}

SAME, STAGED = [(1, 1)] * 2, ["staged_copy"] * 2
# Each call, with the families of its forward and backward kernels.
CALLS = [
    (cases.pad((37, 9, 14), [(1, 2), (2, 1)], "reflect", (1, 2)), "copy", "sum"),
    (cases.pad((3, 41, 6, 16), [(2, 1), (1, 1)], "edge", (1, 2)), "copy", "sum"),
    (cases.pad((35, 7, 9), [(1, 2), (2, -1)], "constant", (1, 2)), "copy", "copy"),
    (cases.unfold((19, 12, 20), 3, (1, 2), padding=SAME, window_axis=1), "copy", "sum"),
    (cases.unfold((2, 40, 9, 6), 3, (1, 2), padding=SAME, mode="wrap"), "copy", "staged_sum"),
    (cases.upsample((33, 5, 16), (3, 2), (1, 2)), "copy", "sum"),
    (cases.unshuffle((3, 5, 24, 40), (2, 4), (2, 3), 1, "CRD"), "transpose", "transpose"),
    (cases.unshuffle((3, 21, 27, 5), 3, (1, 2), 3, "CRD"), "transpose", "transpose"),
    (
        cases.unfold((5, 6, 7, 24), 3, (1, 2), padding=SAME, mode="edge"),
        "staged_copy",
        "staged_sum",
    ),
    (cases.unfold((3, 3001), 9, (1,), strides=9, padding=[(4, 4)], window_axis=1), *STAGED),
    (cases.pad((9, 12, 20), [(40, 3), (2, 50)], "edge", (1, 2)), "copy", "cooperative_sum"),
    (cases.upsample((9, 2, 3), (24, 40), (1, 2)), "copy", "cooperative_sum"),
    (cases.pad((3, 2, 3, 2, 3), [(1, 1)] * 5, "wrap", (0, 1, 2, 3, 4)), "copy", "cooperative_sum"),
    (cases.upsample((3, 2, 3, 16), (24, 40), (1, 2)), "copy", "cooperative_sum"),
    (cases.pad((40, 4, 5), [(9, 7), (3, 12)], "reflect", (1, 2)), "copy", "sum"),
]
CASES = [case for case, _, _ in CALLS]
FOLDS = [
    cases.unfold((12, 20, 8), 3, (0, 1), padding=SAME, mode="reflect", window_axis=2),
    cases.unfold((5, 30, 32), (4, 6), (1, 2), strides=(1, 2), window_axis=1),
    cases.unfold((2, 60, 56), (24, 25), (1, 2)),
    cases.unfold((2, 13, 17, 9), (3, 2), (1, 2), padding=SAME, mode="symmetric"),
    cases.unfold((9, 40, 28), 8, (1, 2), strides=4, window_axis=1),
]


@pytest.fixture(params=TUNINGS)
def tuning(request):
    usual = KERNELS.tuning()
    for name, value in TUNINGS[request.param].items():
        KERNELS.set_tuning(name, value)
    yield request.param
    for name, value in usual.items():
        KERNELS.set_tuning(name, value)


def launched(function, shape):
    """The family and the mangled name of the one kernel that a call launches."""
    before = collections.Counter(KERNELS.launch_counts())
    function(np.ones(shape, np.float32), implementation="native").block_until_ready()
    (launch,) = (collections.Counter(KERNELS.launch_counts()) - before).elements()
    return launch


@pytest.mark.parametrize("dtype", ["bfloat16", "float32"])
@pytest.mark.parametrize("case", CASES, ids=str)
def test_each_family(case, dtype, tuning):
    check_against_oracle(case, np.dtype(dtype), "native")


@in_replay
@pytest.mark.parametrize(("case", "forward", "backward"), CALLS, ids=str)
def test_a_call_is_one_launch_of_its_family(case, forward, backward, tuning):
    launches = launched(case.forward, case.shape), launched(case.transpose, case.sources.shape)
    if tuning == "wide":  # the staged families have 32-bit indices only
        forward, backward = (name.removeprefix("staged_") for name in (forward, backward))
    if tuning == "usual":  # too few boxes to fill a GPU
        backward = backward.replace("staged_sum", "sum")
    assert [family for family, _ in launches] == [forward, backward]
    for _, kernel in launches:
        # The index type is the last template argument, and "l" is long.
        is_wide = tuning == "wide" or len(case.shape) > 4
        assert kernel.endswith("lEE") == is_wide


@in_replay
def test_an_empty_result_launches_nothing():
    before = KERNELS.launch_counts()
    CASES[0].forward(jnp.ones((0, 9, 14)), implementation="native").block_until_ready()
    assert KERNELS.launch_counts() == before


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
    window = case.forward.keywords["window_shape"]
    weights = np.full(np.broadcast_to(window, 2), 2, np.float32)
    g = (summable(case.sources.shape, "float32") * 256).astype(dtype)
    result = case.transpose(g, weights=weights, implementation="native")
    expected = 2 * oracle.add_back(g.astype(np.float32), case.sources, case.shape)
    assert_equal(result, expected.astype(result.dtype))


@pytest.mark.parametrize("dtype", ["bfloat16", "float32"])
@pytest.mark.parametrize("case", FOLDS, ids=str)
def test_each_family_spreads_a_gradient_by_weights(case, dtype, tuning):
    window = np.broadcast_to(case.forward.keywords["window_shape"], 2)
    weights, g = normal(tuple(window)), normal(case.shape)
    fold = functools.partial(case.transpose, weights=weights)
    patches = np.zeros(case.sources.shape, dtype)
    native, plain = (
        jax.vjp(functools.partial(fold, implementation=route), patches)[1](g)[0]
        for route in ("native", "xla")
    )
    assert_equal(native, np.asarray(plain))


@in_replay
@pytest.mark.parametrize("tuning", ["large"], indirect=True)
@pytest.mark.parametrize("reduce", ["sum", "mean"])
@pytest.mark.parametrize("case", FOLDS[3:], ids=str)
def test_staging_keeps_the_bits_of_a_sum(case, reduce, tuning):
    fold, results = functools.partial(case.transpose, reduce=reduce), []
    for family, sectors in ("staged_sum", 1), ("sum", 100):
        KERNELS.set_tuning("stage_from_sectors", sectors)
        assert launched(fold, case.sources.shape)[0] == family
        results.append(fold(normal(case.sources.shape), implementation="native"))
    assert_same_bits(*results)


@pytest.mark.parametrize("case", [*FOLDS, *(CASES[i] for i in (1, 5, 10, 11, 14))], ids=str)
def test_batching_keeps_the_bits_of_a_sum(case, tuning):
    transpose = functools.partial(case.transpose, implementation="native")
    g = normal(case.sources.shape)
    alone = transpose(g)
    for axis in range(g.ndim + 1):
        assert_same_bits(jax.vmap(transpose, axis)(np.stack([g] * 4, axis))[1], alone)


@pytest.mark.parametrize("case", [CASES[0], CASES[6], CASES[10]], ids=str)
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
