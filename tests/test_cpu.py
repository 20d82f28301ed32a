"""The CPU kernels give the same bits whatever the instruction set, the threads or the batching."""

import functools
import os
import subprocess
import sys

import cases
import jax
import numpy as np
import oracle
import pytest
from checks import DTYPES, assert_equal, assert_same_bits, normal, random_bits, summable

from jaxpad import _cpu
from jaxpad._backends import native

pytestmark = pytest.mark.skipif(
    jax.default_backend() != "cpu" or native.BACKENDS["cpu"].module is not _cpu,
    reason="the suite is running on other kernels",
)

WINDOWS = cases.unfold(
    (3, 45, 67), (3, 4), (1, 2), strides=(1, 2), padding=[(2, 1), (1, 3)], mode=("edge", "constant")
)


def on_each_instruction_set(function, *arguments):
    chosen, results = _cpu.instruction_set(), []
    try:
        for name in _cpu.supported_instruction_sets():
            _cpu.use_instruction_set(name)
            results.append(jax.device_get(function(*arguments, implementation="native")))
    finally:
        _cpu.use_instruction_set(chosen)
    return results


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("case", [WINDOWS, cases.pad((9, 300), [(1, 2)], "wrap", (0,))], ids=str)
def test_every_instruction_set_matches_the_oracle(case, dtype, x64):
    x, g = random_bits(case.shape, dtype), summable(case.sources.shape, dtype)
    for result in on_each_instruction_set(case.forward, x):
        assert_same_bits(result, oracle.take(x, case.sources))
    for result in on_each_instruction_set(case.transpose, g):
        assert_equal(result, oracle.add_back(g, case.sources, case.shape).astype(dtype))


# Small calls never pay for prefetching, a second pass or another order of writing.
LARGE = [
    cases.unfold((2, 21, 23, 40), 5, (1, 2), padding=[(2, 2)] * 2),
    cases.unfold((3, 9001), 64, (1,), strides=16, window_axis=1),
    cases.unshuffle((2, 64, 72, 24), 4, (1, 2), 3, "CRD"),
    cases.unfold((333, 2100), 40, (0, 1), strides=(19, 20), window_axis=0),
    cases.unfold((2, 401, 803), (2, 5), (1, 2), strides=(2, 3), window_axis=1),
    cases.unfold((120_000,), 40_000, (0,), strides=20_000),
    cases.resize((100_003,), (250_007,), (0,), "center"),
    cases.resize((2, 70_001, 3), (50_021,), (1,), "floor"),
]


@pytest.mark.parametrize("dtype", ["uint8", "bfloat16", "float32"])
@pytest.mark.parametrize("case", LARGE, ids=str)
def test_large_calls_match_the_oracle(case, dtype):
    test_every_instruction_set_matches_the_oracle(case, np.dtype(dtype), None)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
@pytest.mark.parametrize(
    "options", [{}, {"weights": normal((3, 4)), "reduce": "mean"}], ids=["sum", "mean"]
)
def test_rounded_sums_have_the_same_bits_everywhere(dtype, options):
    fold = functools.partial(WINDOWS.transpose, **options)
    g = normal(WINDOWS.sources.shape, dtype)
    first, *others = on_each_instruction_set(fold, g)
    for axis in (0, 2, 4, 5):
        batched = jax.vmap(functools.partial(fold, implementation="native"), axis)
        others.append(batched(np.stack([g] * 3, axis))[1])
    for other in others:
        assert_same_bits(other, first)


# Each has elements with hundreds to millions of terms, along its last axis, an outer one or both.
LONG = [
    cases.upsample((2, 3), (1, 200_001), (0, 1)),
    cases.upsample((2, 3), (200_001, 2), (0, 1)),
    cases.upsample((1, 2, 3), (70, 70, 70), (0, 1, 2)),
    cases.pad((300, 3), [(100_000, 7)], "edge", (0,)),
    cases.pad((30_000,), [(9000, 0)], "edge", (0,)),
    cases.pad((7,), [(5, 500_000)], "reflect", (0,)),
    cases.pad((200,), [(50_000, 50_000)], "symmetric", (0,)),
    cases.unfold((1000, 2), 500, (0,), padding=[(20, 30)], mode="edge"),
    cases.unfold((2500,), 700, (0,), strides=3, window_axis=0),
    cases.unfold((60, 60), 30, (0, 1)),
]


@pytest.mark.parametrize("case", LONG, ids=str)
def test_long_sums_are_accurate_and_the_same_everywhere(case):
    # In float32, a term of 1 hides all those under 2**-24 that come after it.
    draws = np.random.default_rng(0).random(case.sources.shape, np.float32)
    g = np.where(draws < 0.003, 1 + draws, 5e-8).astype(np.float32)
    variants = [({}, oracle.add_back(g, case.sources, case.shape))]
    if case.window:
        weights = 0.1 + np.abs(normal(case.window, "float32"))
        cells = np.broadcast_to(weights.astype(np.float64), g.shape)
        total, divisor = (oracle.add_back(a, case.sources, case.shape) for a in (g * cells, cells))
        given = {"weights": weights.squeeze()}
        variants += [(given, total), (given | {"reduce": "mean"}, total / divisor)]
    for options, expected in variants:
        transpose = functools.partial(case.transpose, **options)
        first, *others = on_each_instruction_set(transpose, g)
        np.testing.assert_allclose(first, expected, rtol=1e-6)
        for axis in (0, g.ndim):
            batched = jax.vmap(functools.partial(transpose, implementation="native"), axis)
            others.append(batched(np.stack([g] * 3, axis))[1])
        for other in others:
            assert_same_bits(other, first)


@pytest.mark.skipif(sys.platform != "linux", reason="needs mprotect")
def test_a_mirrored_line_reads_nothing_before_the_source(tmp_path):
    program = """
import ctypes, mmap, jax, jaxpad, numpy as np
pages = np.frombuffer(mmap.mmap(-1, 1 << 20), np.float32)
assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(pages.ctypes.data), mmap.PAGESIZE, 0) == 0
for width in range(1001, 1017):
    x = pages[mmap.PAGESIZE // 4 :][: 64 * width].reshape(64, width)
    x[:] = np.arange(x.size).reshape(x.shape)
    shared = jax.dlpack.from_dlpack(x)
    assert shared.unsafe_buffer_pointer() == x.ctypes.data
    padded = jaxpad.pad(shared, 4, "symmetric", implementation="native")
    assert np.array_equal(padded, np.pad(x, 4, "symmetric"))
"""
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)


@pytest.mark.skipif(
    not hasattr(os, "sched_getaffinity") or len(os.sched_getaffinity(0)) < 2,
    reason="needs several cores, and CPU affinity",
)
def test_one_core_gives_the_same_bits_as_all(tmp_path):
    program = """
import hashlib, os, sys
os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: int(sys.argv[1])])
import jax, jaxpad, numpy as np
rng = np.random.default_rng(0)
x, weights = rng.standard_normal((300_000, 4), np.float32), rng.standard_normal(3, np.float32)
x[::2] *= 1e-38
for route in ("native", "xla"):
    def loss(x, fill, weights):
        options = dict(axes=1, padding=1, implementation=route)
        patches = jaxpad.unfold(x, 3, constant_values=fill, **options)
        return (jaxpad.fold(patches, 4, weights=weights, **options) * x).sum()
    for gradient in jax.jit(jax.grad(loss, (0, 1, 2)))(x, 1.0, weights):
        print(hashlib.sha256(np.asarray(gradient).tobytes()).hexdigest())
"""
    one, many = (
        subprocess.check_output([sys.executable, "-c", program, cores], cwd=tmp_path).split()
        for cores in ("1", "1024")
    )
    assert len(one) == 6
    assert one == many
