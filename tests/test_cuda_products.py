"""The CUDA kernels of the window products: every way to pack, repeat and share an item."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from checks import assert_equal
from cuda_tuning import TUNINGS, needs_cuda_kernels, tuned
from product_cases import Case, same, small_integers

pytestmark = needs_cuda_kernels


def planes(channels, size, **options):
    weights = (2, 1, size, size, 11, 37)
    return same((2, channels, 11, 37), weights, (size, size), (2, 3), window_axis=2, **options)


def pixels(channels, size, **options):
    weights = (9, 13, size, size, 2, 1)
    return same((9, 13, 2, channels), weights, (size, size), (0, 1), window_axis=2, **options)


# Each gradient is one of the other two products.
CASES = {
    "one channel": planes(1, 3, mode="edge"),
    "three repeats": planes(3, 3),
    "five repeats": planes(9, 5, dilation=2),
    "eight repeats": planes(15, 7, mode="reflect"),
    "packs, three taps": pixels(8, 3, mode="wrap"),
    "packs, five taps": pixels(24, 5),
    "packs, seven taps": pixels(128, 7),
    "channels that fill no pack": pixels(70, 3),
    "a filter for each channel": same((40, 50, 16), (1, 1, 16, 3, 3), (3, 3), (0, 1)),
    "packs of weights": same((9, 8, 16), (3, 3, 9, 8, 16), (3, 3), (0, 1), window_axis=0),
    "packs in parts": same((99, 98, 8), (3, 1, 1, 1, 8), (3, 1), (0, 1), window_axis=0),
    "packs of one tap": Case((50, 32), (50, 32), (1,), (0,), (1,)),
    "long strides": Case((3, 2000), (3, 49, 80), (80,), (1,), None, {"strides": 40}),
    "one term": Case((5, 40), (1, 40, 1), (1,), (1,)),
}
DTYPES = [
    (np.float32, np.float32),
    (jnp.bfloat16, jnp.bfloat16),
    (jnp.bfloat16, np.float32),
    (np.float32, np.float16),
]


@pytest.mark.parametrize("tuning", ["usual", "wide"])
@pytest.mark.parametrize("dtypes", DTYPES, ids=lambda pair: "-".join(t.__name__ for t in pair))
@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_each_family_of_products(case, dtypes, tuning):
    arrays = case.arrays(np.float32, small_integers)
    result = jnp.result_type(*dtypes)
    narrow = [x.astype(dtype) for x, dtype in zip(arrays, [*dtypes, result], strict=True)]
    with tuned(TUNINGS[tuning]):
        found = jax.block_until_ready(jax.jit(case.there_and_back("native"))(*narrow))
    for actual, exact, dtype in zip(found, case.expected(*arrays), [result, *dtypes], strict=True):
        assert_equal(actual, exact.astype(dtype))


def test_an_infinite_shared_weight_reaches_only_the_elements_that_its_tap_reads():
    case = Case((6,), (1, 3), (3,), (0,))
    x, weights, g = np.ones(6, "f4"), np.float32([[np.inf, 1, 1]]), np.ones(4, "f4")
    _, for_x, _ = case.there_and_back("native")(x, weights, g)
    assert_equal(for_x, np.float32([np.inf] * 4 + [2, 1]))
