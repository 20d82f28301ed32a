"""Programs that XLA's GPU compiler builds for H100s reach the CUDA handlers, and safely."""

import functools
import re

import cases
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import P, lax
from jax.sharding import AxisType, Mesh, NamedSharding

import jaxpad
from benchmarks.h100 import compiler, hlo
from jaxpad import _jax

WINDOWS = cases.unfold((5, 6, 2), (2, 3), (0, 1), padding=[(1, 1), (1, 1)])
# Each with its input's shape, and the handlers that it and its gradient call.
OPERATIONS = {
    str(case): (case.forward, case.shape, ["gather", "place" if "shuffle" in case.name else "sum"])
    for case in cases.FAMILIES
} | {
    reduce: (
        functools.partial(WINDOWS.transpose, weights=np.ones((2, 3), "f4"), reduce=reduce),
        WINDOWS.sources.shape,
        ["weighted_gather", f"weighted_{reduce}"],
    )
    for reduce in ("sum", "mean")
}
OPERATIONS["attention"] = (
    lambda x, **route: jaxpad.window_sum(
        x,
        jaxpad.window_dot(x, x, 3, axes=0, channel_axis=1, padding=1, **route)[:, None],
        axes=0,
        padding=1,
        **route,
    ),
    (9, 4),
    ["window_dot"] * 2 + ["window_spread"] * 2 + ["window_sum"] * 2,
)
OPERATIONS["smooth resize"] = (
    functools.partial(jaxpad.resize, shape=(9, 4), axes=(0, 1)),
    (5, 6, 2),
    ["resize"] * 2,
)
every_operation = pytest.mark.parametrize(
    ("function", "shape", "expected"), OPERATIONS.values(), ids=OPERATIONS
)


def handlers(text):
    return sorted(re.findall(r'custom_call_target="jaxpad_cuda_(\w+)_v\d+"', text))


def gradient(function, route):
    return jax.grad(lambda x: jnp.square(function(x, implementation=route)).sum())


@every_operation
@pytest.mark.parametrize("batch", [(), (3,)], ids=["jit", "vmap"])
def test_an_operation_and_its_gradient_reach_the_handlers(function, shape, expected, batch):
    step = gradient(function, "native")
    x = jax.ShapeDtypeStruct((*batch, *shape), np.float32)
    assert handlers(compiler.compile_text(jax.vmap(step) if batch else step, x)) == expected


@every_operation
@pytest.mark.parametrize("route", ["native", None])
@pytest.mark.parametrize("axis_type", [AxisType.Auto, AxisType.Explicit], ids=str)
def test_a_sharded_batch_needs_no_collective(function, shape, expected, route, axis_type):
    mesh = Mesh(np.array(compiler.devices(8)), ("batch",), axis_types=(axis_type,))
    x = jax.ShapeDtypeStruct((16, *shape), np.float32, sharding=NamedSharding(mesh, P("batch")))
    text = compiler.compile_text(jax.vmap(gradient(function, route)), x)
    assert "num_partitions=8" in text
    assert not re.search("all-gather|all-reduce|all-to-all|collective-permute", text)
    assert route is None or handlers(text) == expected


def roll(plane):
    return jaxpad.pad(plane, ((3, -3), (5, -5)), "wrap", axes=(-2, -1), implementation="native")


def update_at(x, i):
    return lax.dynamic_update_index_in_dim(x, roll(lax.dynamic_index_in_dim(x, i)), i, 0)


WRITE_BACKS = {
    "index": lambda x, i: x.at[2].set(roll(x[2])),
    "range": lambda x, i: x.at[1:3].set(roll(x[1:3])),
    "overlapping ranges": lambda x, i: x.at[1:3].set(roll(x[:2])),
    "traced index": lambda x, i: x.at[i].set(roll(x[i])),
    "dynamic slice": update_at,
    "fori_loop": lambda x, i: lax.fori_loop(0, 4, lambda i, x: update_at(x, i), x),
    "scan": lambda x, i: lax.scan(lambda x, i: (update_at(x, i), None), x, jnp.arange(4))[0],
    "gradient": lambda x, i: x.at[2].set(jax.linear_transpose(roll, x[2])(x[2])[0]),
}


def compile_write_back(function):
    arguments = jnp.zeros((4, 64, 64)), jnp.int32(1)
    return compiler.compile_text(function, *arguments, donate_argnums=0)


@pytest.mark.parametrize("function", WRITE_BACKS.values(), ids=WRITE_BACKS)
def test_a_kernel_never_writes_the_buffer_that_it_reads(function):
    text = compile_write_back(function)
    assert handlers(text)
    assert not hlo.writes_where_it_reads(text)


def test_without_the_barrier_it_would(monkeypatch):
    monkeypatch.setattr(_jax, "in_own_buffer", lambda result: result)
    assert hlo.writes_where_it_reads(compile_write_back(lambda x, i: x.at[3].set(roll(x[3]))))
