"""A smooth resize in plain JAX, in every form that wins somewhere."""

import functools

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.operations import Case, Form, Interpolate

# Beyond these, a form takes minutes and never wins.
MOST_TAPS = 64
MOST_MATRIX_ENTRIES = 1 << 24


def _taps(op: Interpolate, n: int, m: int) -> tuple[np.ndarray, np.ndarray]:
    """Each output's inputs and their weights."""
    i = np.arange(m)[:, None]
    if op.method == "pool":
        start, stop = i * n // m, -(-(i + 1) * n // m)
        inputs = start + np.arange((stop - start).max())
        weights = 1.0 * (inputs < stop)
    else:
        position = i * (n - 1) / (m - 1) if op.corners else (i + 0.5) * n / m - 0.5
        width = max(n / m, 1) if op.antialias else 1
        reach = width * (1 if op.method == "linear" else 2)
        inputs = (
            np.floor(position - reach).astype(int) + 1 + np.arange(np.ceil(2 * reach), dtype=int)
        )
        x, a = abs(inputs - position) / width, op.options["cubic_coefficient"]
        cubic = np.where(
            x < 1, ((a + 2) * x - (a + 3)) * x * x + 1, a * (x - 1) * (x - 2) ** 2 * (x < 2)
        )
        weights = np.maximum(1 - x, 0) if op.method == "linear" else cubic
        if op.antialias:
            weights *= (inputs >= 0) & (inputs < n)
    return inputs.clip(0, n - 1), weights / weights.sum(1, keepdims=True)


def forms(case: Case, op: Interpolate) -> dict[str, Form]:
    per_axis = zip(case.axes, case.sizes, op.sizes, strict=True)
    tables = [(axis, n, *_taps(op, n, m)) for axis, n, m in per_axis]

    def take(order: int, x: jax.Array) -> jax.Array:
        y = x.astype(jnp.promote_types(x.dtype, jnp.float32))
        for axis, _, inputs, weights in tables[::order]:
            factors = weights.T.reshape(*weights.T.shape, *[1] * (x.ndim - 1 - axis)).astype(
                y.dtype
            )
            before = (slice(None),) * axis
            terms = [y.at[(*before, tap)].get(mode="promise_in_bounds") for tap in inputs.T]
            y = functools.reduce(jnp.add, map(jnp.multiply, terms, factors))
        return y.astype(x.dtype)

    def dense(x: jax.Array) -> jax.Array:
        for axis, n, inputs, weights in tables:
            matrix = np.zeros((len(inputs), n))
            np.add.at(matrix, (np.arange(len(inputs))[:, None], inputs), weights)
            x = jnp.moveaxis(
                jnp.tensordot(x, matrix.astype(x.dtype), (axis, 1), precision="highest"), -1, axis
            )
        return x

    found: dict[str, Form] = {}
    if all(inputs.shape[1] <= MOST_TAPS for _, _, inputs, _ in tables):
        found["take"] = functools.partial(take, 1)
        if case.rank > 1:
            found["take, last axis first"] = functools.partial(take, -1)
    if all(n * len(inputs) <= MOST_MATRIX_ENTRIES for _, n, inputs, _ in tables):
        found["dense"] = dense
        if op.method != "pool" and not op.corners:
            name = "linear" if op.method == "linear" else "cubic-pytorch"
            shape = case.with_sizes(op.sizes)
            found["image.resize"] = lambda x: jax.image.resize(x, shape, name, op.antialias)
    return found
