"""Many callers, many calls, and JAX's strict settings."""

import concurrent.futures
import functools
import gc
import os
import threading

import cases
import jax
import jax.numpy as jnp
import numpy as np
import oracle
import pytest
from checks import assert_equal, jaxpad_modules, normal, summable

import jaxpad

CALLERS = 8
# Large enough that each call asks the pool for help.
SHARED = cases.pad((8, 200, 300), [(2, 2)] * 2, "reflect", (1, 2))

needs_proc = pytest.mark.skipif(not os.path.exists("/proc/self/statm"), reason="reads /proc")


def there_and_back(case, route, x):
    return case.transpose(case.forward(x, implementation=route), implementation=route)


def expected_there_and_back(case, x):
    return oracle.add_back(oracle.take(x, case.sources), case.sources, case.shape).astype(x.dtype)


@pytest.mark.parametrize("devices", [1, CALLERS])
def test_threads_at_once(devices, route):
    start = threading.Barrier(CALLERS)

    def run(caller):
        x = summable(SHARED.shape, np.float32, seed=caller)
        on_device = jax.device_put(x, jax.devices()[caller % devices % jax.device_count()])
        start.wait()
        results = [there_and_back(SHARED, route, on_device) for _ in range(5)]
        expected = expected_there_and_back(SHARED, x)
        for result in results:
            assert_equal(result, expected)

    with concurrent.futures.ThreadPoolExecutor(CALLERS) as pool:
        list(pool.map(run, range(CALLERS)))


def test_one_program_on_every_device_at_once(route):
    mesh = jax.make_mesh((jax.device_count(),), ("batch",))
    x = summable((jax.device_count(), *SHARED.shape), np.float32)
    function = jax.vmap(functools.partial(there_and_back, SHARED, route))
    with jax.set_mesh(mesh):
        shards = jax.device_put(x, jax.P("batch"))
        result = jax.jit(jax.shard_map(function, out_specs=jax.P("batch")))(shards)
    assert_equal(result, np.stack([expected_there_and_back(SHARED, item) for item in x]))


def resident_bytes():
    gc.collect()
    with open("/proc/self/statm") as counts:
        return int(counts.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")


@needs_proc
def test_many_calls_leave_memory_flat():
    x, calls = jnp.ones((4, 5)), 100_000

    def resident_after(count):
        for _ in range(count):
            jaxpad.pad(x, 1, "edge", implementation="native").block_until_ready()
        return resident_bytes()

    before = resident_after(2000)
    assert resident_after(calls) - before < 16 * calls  # half of the smallest allocation


def test_every_python_cache_has_a_limit():
    limits = {
        value.__qualname__: value.cache_parameters()["maxsize"]
        for module in jaxpad_modules()
        for value in vars(module).values()
        if hasattr(value, "cache_parameters")
    }
    assert limits
    assert [name for name, limit in limits.items() if limit is None] == []


def test_a_donated_input_is_not_overwritten_while_it_is_read(route):
    case = cases.pad((300, 400), [(7, -7), (-9, 9)], "wrap", (0, 1))
    x = normal(case.shape)
    donated = jnp.array(x)
    result = jax.jit(functools.partial(case.forward, implementation=route), donate_argnums=0)(
        donated
    )
    assert donated.is_deleted()
    assert_equal(result, oracle.take(x, case.sources))


SETTINGS = {
    "disable_jit": jax.disable_jit,
    "debug_nans": functools.partial(jax.debug_nans, True),
    "strict_dtypes": functools.partial(jax.numpy_dtype_promotion, "strict"),
    "strict_ranks": functools.partial(jax.numpy_rank_promotion, "raise"),
    "x64": functools.partial(jax.enable_x64, True),
    "transfer_guard": functools.partial(jax.transfer_guard, "disallow"),
}


def everything(x, low, high, weights):
    """Every primitive, and every kind of rule and operand."""
    sliding = {"axes": (0, 1), "padding": 1, "mode": ("constant", "reflect")}
    patches = jaxpad.unfold(x, (2, 3), constant_values=(low, high), **sliding)
    x = jaxpad.fold(patches, x.shape, weights=weights, reduce="mean", **sliding)
    x = jaxpad.window_sum(x, jaxpad.window_dot(x, x, 1, axes=1, channel_axis=()), axes=1)
    x = jaxpad.resize(x, 9, "cubic", axes=1)
    x = jaxpad.resize_nearest(jaxpad.pad(x, 1, constant_values=low), (4, 10), axes=(0, 1))
    x = jaxpad.pixel_shuffle(x, 2, axes=1, channel_axis=0)
    x = jaxpad.upsample_nearest_transpose(x, 2, axes=1)
    return jaxpad.pad_transpose(x, (1, 1), "edge", axes=1)


def gradients(*arguments):
    result, pull_back = jax.vjp(everything, *arguments)
    return pull_back(result)


@pytest.mark.parametrize("setting", SETTINGS)
def test_a_setting_changes_no_result(setting, route):
    def run(*arguments):
        return everything(*arguments), *gradients(*arguments), *jax.jit(gradients)(*arguments)

    shapes = [(5, 6), (), (), (2, 3)]
    arguments = [jnp.array(2 + summable(s, np.float16, i)) for i, s in enumerate(shapes)]
    with jaxpad.default_implementation(route):
        expected = run(*arguments)
        with SETTINGS[setting]():
            actual = run(*arguments)
    for result, wanted in zip(actual, expected, strict=True):
        assert result.dtype == np.float16
        np.testing.assert_allclose(result, wanted, rtol=2e-3, atol=1e-3)
