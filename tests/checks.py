"""Inputs and assertions that many tests share."""

import functools
import importlib
import pkgutil
import re

import jax
import jax.numpy as jnp
import numpy as np
import oracle

import jaxpad

FLOAT8 = [
    jnp.float8_e3m4,
    jnp.float8_e4m3,
    jnp.float8_e4m3fn,
    jnp.float8_e4m3fnuz,
    jnp.float8_e4m3b11fnuz,
    jnp.float8_e5m2,
    jnp.float8_e5m2fnuz,
]
INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
FLOATS = ["float16", jnp.bfloat16, "float32", "float64", "complex64", "complex128"]
DTYPES = [np.dtype(dtype) for dtype in ["bool", *INTEGERS, *FLOAT8, *FLOATS]]


def normal(shape, dtype=np.float32, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


def random_bits(shape, dtype, seed=0):
    """Any bit pattern, so NaN payloads and denormals too."""
    dtype = np.dtype(dtype)
    size = (*shape, dtype.itemsize)
    data = np.random.default_rng(seed).integers(0, 2 if dtype.kind == "b" else 256, size, np.uint8)
    return data.view(dtype).reshape(shape)


def summable(shape, dtype, seed=0):
    """Numbers whose sums are exact in float32 in any order, or integers that wrap."""
    dtype, rng = np.dtype(dtype), np.random.default_rng(seed)
    if dtype.kind == "b":
        return rng.random(shape) < 0.2
    if dtype.kind in "iu":
        return random_bits(shape, dtype, seed)
    real, imaginary = rng.integers(-255, 256, (2, *shape)) / 256
    return np.asarray(real + 1j * imaginary if dtype.kind == "c" else real).astype(dtype)


def assert_same_bits(actual, expected):
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_array_equal(actual.ravel().view(np.uint8), expected.ravel().view(np.uint8))


def assert_equal(actual, expected):
    """Equal as numbers, in the same shape and dtype."""
    np.testing.assert_array_equal(np.asarray(actual), expected, strict=True)


def check_against_oracle(case, dtype, route):
    """Forward bit for bit; the transpose as if summed exactly and rounded once."""
    # A constant pad on the "xla" route is lax.pad, which may change a narrow NaN's payload.
    x = random_bits(case.shape, dtype)
    if route == "xla" and x.dtype.kind not in "biuc" and x.itemsize < 4 and case.is_constant_pad:
        x = summable(case.shape, dtype)
    g = summable(case.sources.shape, dtype)
    forward, transpose = (
        functools.partial(function, implementation=route)
        for function in (case.forward, case.transpose)
    )
    cells, image = jax.jit(lambda x, g: (forward(x), transpose(g)))(x, g)
    assert_same_bits(cells, oracle.take(x, case.sources))
    with np.errstate(over="ignore"):
        assert_equal(image, oracle.add_back(g, case.sources, case.shape).astype(dtype))


def jaxpad_modules():
    names = [info.name for info in pkgutil.walk_packages(jaxpad.__path__, "jaxpad.")]
    return [importlib.import_module(name) for name in names if name != "jaxpad.__main__"]


def make_mesh(sizes, axis_type=jax.sharding.AxisType.Auto):
    """A mesh of host devices, of which conftest.py asks for eight."""
    types = (axis_type,) * len(sizes)
    return jax.make_mesh(tuple(sizes.values()), tuple(sizes), types, devices=jax.devices("cpu"))


def compiled_text(function, *arguments):
    return jax.jit(function).lower(*arguments).compile().as_text()


def collectives(function, *arguments):
    pattern = r" (all-gather|all-reduce|all-to-all|collective-permute|reduce-scatter)(?:-start)?\("
    return set(re.findall(pattern, compiled_text(function, *arguments)))


def kernel_calls(function, *arguments):
    """The operations of our custom calls in the compiled program."""
    text = compiled_text(function, *arguments)
    pattern = r'custom_call_target="jaxpad_(?:cpu|cuda_replay|cuda)_(\w+)_v\d+"'
    return sorted(re.findall(pattern, text))
