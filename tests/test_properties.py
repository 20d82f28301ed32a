"""Random calls under random stacks of transforms, against the oracle.

`--examples` and `--seed` choose the cases. A transform turns a case into another case, so one check
serves for any stack.
"""

import dataclasses
import functools
import math

import cases
import hypothesis
import jax
import jax.numpy as jnp
import numpy as np
import oracle
import pytest
from checks import DTYPES, assert_equal, check_against_oracle, make_mesh, summable
from hypothesis import strategies as st
from jax.sharding import AxisType

import jaxpad

# A long run is cut into tests of this many cases, so that workers can share it.
EXAMPLES_PER_TEST = 25
MOST_CELLS = 200_000


def pytest_generate_tests(metafunc):
    """The two routes share the examples. The transforms get three times as many as the others."""
    share = 3 / 8 if "transforms" in metafunc.function.__name__ else 1 / 8
    parts = math.ceil(metafunc.config.getoption("examples") * share / EXAMPLES_PER_TEST)
    metafunc.parametrize("part", range(parts))


@pytest.fixture
def holds(request):
    """Checks a property, which takes a function `number(lo, hi)` for its choices."""

    def run(check):
        @hypothesis.seed(f"{request.config.getoption('seed')} {request.node.name}")
        @hypothesis.settings(
            max_examples=EXAMPLES_PER_TEST,
            deadline=None,
            database=None,
            suppress_health_check=[hypothesis.HealthCheck.too_slow],
        )
        @hypothesis.given(st.data())
        def test(data):
            check(lambda lo, hi: data.draw(st.integers(lo, hi)))

        test()
        jax.clear_caches()

    return run


def draw_case(number, family=None):
    case = cases.draw_case(number, 90 if number(0, 1) else 12, family)
    hypothesis.assume(case.sources.size <= MOST_CELLS)
    return case


def wrapped(case, name, forward, transpose=None, **changes):
    """Each wrapper takes the case's two functions, its own direction's first."""

    def call(wrapper, own, other, x, implementation):
        pair = (functools.partial(f, implementation=implementation) for f in (own, other))
        return wrapper(*pair)(x)

    return dataclasses.replace(
        case,
        name=f"{case.name} {name}",
        forward=functools.partial(call, forward, case.forward, case.transpose),
        transpose=functools.partial(call, transpose or forward, case.transpose, case.forward),
        **changes,
    )


def batched(case, name, mapper, size, axis, cell_axis):
    return wrapped(
        case,
        f"{name}{size, axis, cell_axis}",
        lambda f, _: mapper(f, axis, cell_axis),
        lambda f, _: mapper(f, cell_axis, axis),
        shape=(*case.shape[:axis], size, *case.shape[axis:]),
        reference=lambda x: np.stack(list(map(case.reference, np.moveaxis(x, axis, 0))), cell_axis),
    )


def vmap(case, number):
    axes = number(0, len(case.shape)), number(0, case.sources.ndim)
    return batched(case, "vmap", jax.vmap, number(1, 3), *axes)


def scan(case, number):
    return batched(case, "scan", lambda f, *_: functools.partial(jax.lax.map, f), 2, 0, 0)


def jit(case, number):
    return wrapped(case, "jit", lambda f, _: jax.jit(f))


def checkpoint(case, number):
    return wrapped(case, "checkpoint", lambda f, _: jax.checkpoint(f))


def jvp(case, number):
    return wrapped(case, "jvp", lambda f, _: lambda x: jax.jvp(f, (jnp.ones_like(x),), (x,))[1])


def vjp(case, number):
    """Each direction as the gradient of the other."""

    def gradient(shape):
        return lambda _, f: lambda x: jax.vjp(f, jnp.zeros(shape, x.dtype))[1](x)[0]

    return wrapped(case, "vjp", gradient(case.sources.shape), gradient(case.shape))


def test_any_call_under_any_transforms(part, route, holds, x64):
    @holds
    def _(number):
        case, dtype = draw_case(number), DTYPES[number(0, len(DTYPES) - 1)]
        transforms = [vmap, vmap, jit, checkpoint]
        if jnp.issubdtype(dtype, jnp.inexact):
            transforms += [jvp, vjp, vjp]
        if dtype.itemsize > 2:  # XLA's loops may change a narrow NaN's payload
            transforms += [scan]
        for _ in range(number(0, 3)):
            case = transforms[number(0, len(transforms) - 1)](case, number)
        hypothesis.note(f"{case} in {dtype}")
        check_against_oracle(case, dtype, route)


def test_any_fill_and_weights_with_their_gradients(part, route, holds):
    @holds
    def _(number):
        case = draw_case(number, cases.UNFOLD)
        hypothesis.note(str(case))
        # Small whole numbers, so that every sum is exact.
        x, g, weights = (
            np.round(summable(shape, np.float32, seed) * 3)
            for seed, shape in enumerate([case.shape, case.sources.shape, case.window])
        )
        fill, window = np.float32(number(1, 9)), case.forward.keywords["window_shape"]
        has_fill = "constant" in case.forward.keywords["mode"]

        def unfold(fill):
            return case.forward(x, constant_values=fill if has_fill else 0, implementation=route)

        def fold(g, weights):
            return case.transpose(g, weights=weights.reshape(window), implementation=route)

        @jax.jit
        def run():
            (cells, to_fill), (image, to_both) = jax.vjp(unfold, fill), jax.vjp(fold, g, weights)
            return cells, *to_fill(g), image, *to_both(x)

        read = oracle.take(x, case.sources)
        tap_axes = [g.ndim - weights.ndim + i for i in range(len(window))]
        others = tuple(axis for axis in range(g.ndim) if axis not in tap_axes)
        expected = (
            oracle.take(x, case.sources, fill),
            g[case.sources < 0].sum(),
            oracle.add_back(g * weights, case.sources, case.shape).astype(np.float32),
            read * weights,
            (read * g).sum(others).reshape(case.window),
        )
        for actual, wanted in zip(run(), expected, strict=True):
            assert_equal(actual, wanted)


def test_any_sharding_of_each_operand(part, route, holds):
    """The input, the cotangent, the fill and the weights are split independently, or on no mesh."""

    @holds
    def _(number):
        case = cases.draw_case(number, 8)
        case = vmap(case, lambda lo, hi: 2 if lo else number(lo, hi)) if number(0, 1) else case
        mesh = make_mesh({"a": 2, "b": 2}, [AxisType.Auto, AxisType.Explicit][min(number(0, 3), 1)])

        def placed(x):
            if number(0, 2) == 0:
                return x
            parts = [None] * x.ndim
            even = [axis for axis, size in enumerate(x.shape) if size % 2 == 0]
            for name in "ab" if even else "":
                parts[even[number(0, len(even) - 1)]] = name
            hypothesis.note(f"{x.shape} as {parts}")
            return jax.device_put(x, jax.NamedSharding(mesh, jax.P(*parts)))

        def check(function, arguments, cotangent, expected):
            """JAX wants a cotangent to be split as its primal is, unless that is on no mesh."""

            def run(cotangent, *arguments):
                result, pull_back = jax.vjp(function, *arguments)
                if (sharding := jax.typeof(result).sharding).mesh.explicit_axes:
                    cotangent = jax.sharding.reshard(cotangent, sharding)
                return result, *pull_back(cotangent)

            arrays = list(map(placed, [cotangent, *arguments]))
            with jax.set_mesh(mesh):
                results = (jax.jit(run) if number(0, 1) else run)(*arrays)
            for actual, wanted in zip(results, expected, strict=True):
                assert_equal(actual, np.asarray(wanted, np.float32))

        hypothesis.note(f"{case} on {mesh}")
        x, g, weights = (
            np.round(summable(shape, np.float32, seed) * 3)
            for seed, shape in enumerate([case.shape, case.sources.shape, case.window])
        )
        read, summed = oracle.take(x, case.sources), oracle.add_back(g, case.sources, case.shape)
        forward = functools.partial(case.forward, implementation=route)
        transpose = functools.partial(case.transpose, implementation=route)
        if not case.window or "vmap" in case.name:
            check(forward, [x], g, [read, summed])
            check(transpose, [g], x, [summed, read])
            return
        window = forward.keywords["window_shape"]
        others = [i for i in range(g.ndim) if i - g.ndim + weights.ndim not in range(len(window))]
        folded = oracle.add_back(g * weights, case.sources, case.shape)
        expected = [folded, read * weights, (read * g).sum(tuple(others)).reshape(window)]
        check(lambda g, w: transpose(g, weights=w), [g, weights.reshape(window)], x, expected)
        if "constant" in forward.keywords["mode"]:
            expected = [oracle.take(x, case.sources, 7), summed, g[case.sources < 0].sum()]
            check(lambda x, v: forward(x, constant_values=v), [x, np.float32(7)], g, expected)


def test_temporaries_stay_within_a_few_times_the_data(part, route, holds):
    """Only compiles, so the sizes, steps and paddings can be large."""

    @holds
    def _(number):
        def some(most):
            return number(1, (3, 30, most)[number(0, 2)])

        axes = tuple(range(number(1, 2)))
        most = 3000 if len(axes) == 1 else 200
        shape, window, strides, dilation = ([some(most) for _ in axes] for _ in range(4))
        spans = [(k - 1) * d + 1 for k, d in zip(window, dilation, strict=True)]
        padding = [
            (some(most), max(k - n, 0) + some(most)) for n, k in zip(shape, spans, strict=True)
        ]
        mode = cases.MODES[max(number(-2, 4), 0)]
        options = {"axes": axes, "strides": strides, "dilation": dilation, "padding": padding}
        options |= {"mode": mode, "window_axis": number(0, len(axes) + 1), "implementation": route}
        hypothesis.note(f"{shape} {window} {options}")

        def unfold(x, fills):
            return jaxpad.unfold(x, window, constant_values=fills * (mode == "constant"), **options)

        x = jax.ShapeDtypeStruct((*shape, 16), np.float32)
        function = functools.partial(unfold, fills=np.array([1, 2]))
        try:
            cells = jax.eval_shape(function, x)
        except ValueError as error:
            hypothesis.assume("too large" not in str(error))
            raise
        limit = 6 * 4 * (x.size + cells.size) + 4096
        for call, operand in [(function, x), (lambda g: jaxpad.fold(g, shape, **options), cells)]:
            memory = jax.jit(call).lower(operand).compile().memory_analysis()
            assert memory.temp_size_in_bytes <= limit
