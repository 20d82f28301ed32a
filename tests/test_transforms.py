"""JAX's transforms, alone and stacked, and what they lower to."""

import functools

import cases
import jax
import jax.numpy as jnp
import numpy as np
import oracle
import pytest
from checks import assert_equal, assert_same_bits, kernel_calls, normal, summable
from jax.experimental import jet
from jax.test_util import check_grads

import jaxpad

pytestmark = pytest.mark.parametrize("case", cases.FAMILIES, ids=str)


def directions(case, route):
    """The operation and its transpose, each with its input's shape and its oracle."""
    return [
        (
            functools.partial(case.forward, implementation=route),
            case.shape,
            lambda x: oracle.take(x, case.sources),
        ),
        (
            functools.partial(case.transpose, implementation=route),
            case.sources.shape,
            lambda g: oracle.add_back(g, case.sources, case.shape).astype(g.dtype),
        ),
    ]


def test_adjoint_identity(case, route, x64):
    x, g = normal(case.shape, np.float64), normal(case.sources.shape, np.float64, seed=1)
    cells, pull_back = jax.vjp(functools.partial(case.forward, implementation=route), x)
    for image in (pull_back(g)[0], case.transpose(g, implementation=route)):
        assert np.vdot(cells, g) == pytest.approx(np.vdot(x, image), rel=1e-12)


@pytest.mark.parametrize("dtype", [np.float64, np.complex128])
def test_derivatives_to_second_order(case, dtype, route, x64):
    def function(x):
        cells = case.forward(jnp.sin(x), implementation=route)
        return case.transpose(cells**2, implementation=route)

    check_grads(jax.jit(function), (summable(case.shape, dtype),), order=2)


def test_linear_transpose_twice(case, route):
    (forward, shape, reference), (_, cell_shape, transposed) = directions(case, route)
    x, g = summable(shape, np.float32), summable(cell_shape, np.float32)
    once = jax.linear_transpose(forward, x)
    assert_equal(once(g)[0], transposed(g))
    assert_equal(jax.linear_transpose(once, g)((x,))[0], reference(x))


def test_vmap_over_every_axis(case, route):
    for function, shape, reference in directions(case, route):
        batch = summable((3, *shape), np.float32)
        expected = np.stack([reference(item) for item in batch])
        for axis in range(len(shape) + 1):
            assert_equal(jax.vmap(function, axis)(np.moveaxis(batch, 0, axis)), expected)


def test_nested_vmap_is_one_kernel_call_and_no_loop(case):
    for function, shape, reference in directions(case, "native"):
        batch = summable((3, 2, *shape), np.float32)
        expected = np.array([[reference(item) for item in row] for row in batch])
        nested = jax.vmap(jax.vmap(function, in_axes=1), in_axes=-1)
        batch = np.moveaxis(batch, (0, 1), (-1, 1))
        assert_equal(jax.jit(nested)(batch), expected)
        assert len(kernel_calls(nested, batch)) == 1
        assert "while" not in jax.jit(nested).lower(batch).as_text()


def test_vmap_over_any_axis_takes_no_extra_pass(case):
    for function, shape, _ in directions(case, "native"):
        rank = min(len(shape), jax.eval_shape(function, normal(shape)).ndim)
        # An unfold's two arrays number their axes alike only up to the window's.
        for axis in (0, 1, -1) if case.window else range(rank + 1):
            batch = np.moveaxis(normal((3, *shape)), 0, axis)
            program = jax.jit(jax.vmap(function, axis, axis)).lower(batch).compile()
            assert program.memory_analysis().temp_size_in_bytes < batch.nbytes / 3


def test_an_unmapped_argument_stays_unmapped(case):
    x = normal(case.shape)
    mapped = jax.vmap(lambda scale: (scale, case.forward(jnp.asarray(x))), out_axes=(0, None))
    assert_equal(mapped(jnp.ones(3))[1], oracle.take(x, case.sources))


def test_a_gradient_runs_the_backward_kernel(case):
    def loss(x, route):
        return (case.forward(x, implementation=route) ** 2).sum()

    x = normal(case.shape)
    backward = "place" if case.name.startswith("unshuffle") else "sum"
    assert kernel_calls(jax.grad(functools.partial(loss, route="native")), x) == [
        "gather",
        backward,
    ]
    assert kernel_calls(jax.grad(functools.partial(loss, route="xla")), x) == []


def test_no_residuals_are_saved(case):
    _, pull_back = jax.vjp(case.forward, normal(case.shape))
    assert jax.tree.leaves(pull_back) == []


def test_checkpoint_scan_vmap_and_hessian_compose(case, route):
    scales = np.array([0.5, -1, 2], np.float32)

    def loss(x):
        @jax.checkpoint
        def step(total, scale):
            return total + (case.forward(scale * x, implementation=route) ** 2).sum(), None

        return jax.lax.scan(step, 0.0, scales)[0]

    # The loss is a sum of squares, each counted once for every cell that reads it.
    readers = oracle.add_back(np.ones(case.sources.shape), case.sources, case.shape)
    curvature = 2 * (scales**2).sum() * readers
    batch = normal((2, *case.shape))
    for gradient in (
        jax.jit(jax.vmap(jax.grad(loss))),
        jax.grad(lambda batch: jax.vmap(jax.jit(loss))(batch).sum()),
    ):
        np.testing.assert_allclose(gradient(batch), curvature * batch, rtol=1e-5)
    hessian = jax.jit(jax.hessian(loss))(batch[0]).reshape(readers.size, -1)
    np.testing.assert_allclose(hessian, np.diag(curvature.ravel()), rtol=1e-5)


def test_export_is_plain_stablehlo_with_a_symbolic_batch(case):
    def function(batch):
        cells, pull_back = jax.vjp(jax.vmap(case.forward), batch)
        return cells, pull_back(cells)[0]

    shape = (*jax.export.symbolic_shape("n"), *case.shape)
    platforms = ["cpu", "cuda", "tpu"]
    exported = jax.export.export(jax.jit(function), platforms=platforms)(
        jax.ShapeDtypeStruct(shape, np.float32)
    )
    assert "custom_call @jaxpad" not in exported.mlir_module()
    batch = summable((3, *case.shape), np.float32)
    for actual, expected in zip(exported.call(batch), function(batch), strict=True):
        assert_equal(actual, np.asarray(expected))


def test_default_implementation_is_part_of_the_cache_key(case):
    x = normal(case.shape)
    for route, calls in [("native", ["gather"]), ("xla", []), ("native", ["gather"])]:
        with jaxpad.default_implementation(route):
            assert kernel_calls(case.forward, x) == calls
            assert kernel_calls(functools.partial(case.forward, implementation="xla"), x) == []


def test_jet(case, route):
    for function, shape, reference in directions(case, route):
        x, *series = summable((4, *shape), np.float32)
        value, terms = jet.jet(function, (x,), (series,))
        for actual, given in zip([value, *terms], [x, *series], strict=True):
            np.testing.assert_allclose(actual, reference(given), rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("dtype", [np.float64, np.int64])
def test_64_bits_inside_a_32_bit_program(case, dtype, route):
    @jax.jit
    def function(x):
        with jax.enable_x64(True):
            wide = x.astype(dtype) + 2**40
            cells = case.forward(wide, implementation=route)
            return cells, case.transpose(cells, implementation=route)

    x = oracle.flat_indices(case.shape).astype(np.int32)
    cells = oracle.take(x.astype(dtype) + 2**40, case.sources)
    actual = function(x)
    assert_equal(actual[0], cells)
    assert_equal(actual[1], oracle.add_back(cells, case.sources, case.shape))


def test_a_gradient_through_64_bits_inside_a_32_bit_program(case, route):
    def loss(x):
        with jax.enable_x64(True):
            cells = case.forward(x.astype(np.float64), implementation=route)
            return cells.astype(np.float32)

    g = summable(case.sources.shape, np.float32)
    (actual,) = jax.jit(lambda x: jax.vjp(loss, x)[1](g))(normal(case.shape))
    assert_equal(actual, oracle.add_back(g, case.sources, case.shape).astype(np.float32))


@pytest.mark.parametrize("dtype", [jnp.float6_e2m3fn, jnp.float6_e3m2fn])
def test_float6(case, dtype):
    def there_and_back(x):
        cells = case.forward(x.astype(dtype))
        return cells.astype(np.float32), case.transpose(cells).astype(np.float32)

    x = np.resize(np.array([-0.0, 0.25, -0.5, 0], np.float32), case.shape)
    cells, image = jax.device_get(jax.jit(there_and_back)(x))
    assert_same_bits(cells, oracle.take(x, case.sources))
    assert_equal(image, oracle.add_back(cells, case.sources, case.shape).astype(dtype).astype("f4"))
