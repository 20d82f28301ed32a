"""`halo_pad` gives each shard its part of the whole array's pad."""

import functools
import re

import cases
import jax
import jax.numpy as jnp
import numpy as np
import oracle
import pytest
from checks import assert_equal, assert_same_bits, compiled_text, make_mesh, random_bits, summable
from jax import P

import jaxpad


def on_shards(function, sizes, names, **options):
    mesh = make_mesh(sizes)
    return jax.jit(
        jax.shard_map(function, mesh=mesh, in_specs=P(*names), out_specs=P(*names), **options)
    )


def halo_sources(shape, widths, mode, sizes, names):
    """The padded shards' sources, side by side."""
    sources = oracle.pad(oracle.flat_indices(shape), widths, mode, range(len(shape)))
    for axis, (name, width) in enumerate(zip(names, widths, strict=True)):
        step = shape[axis] // sizes.get(name, 1)
        indices = np.add.outer(np.arange(0, shape[axis], step), np.arange(step + sum(width)))
        sources = np.take(sources, indices.ravel(), axis)
    return sources


LAYOUTS = [
    ((16, 3), [(1, 2), (4, 0)], {"a": 8}, ("a", None)),
    ((12, 6), [(2, 1), (0, 2)], {"a": 4, "b": 2}, ("a", "b")),
    ((4, 2, 6), [(2, 2), (1, 1), (3, 1)], {"a": 2, "b": 2, "c": 2}, ("c", "a", "b")),
    ((8, 3), [(1, 1), (5, 2)], {"a": 8, "b": 1}, ("a", "b")),
]


@pytest.mark.parametrize("mode", cases.MODES)
@pytest.mark.parametrize(("shape", "widths", "sizes", "names"), LAYOUTS, ids=str)
def test_values_and_gradients(shape, widths, sizes, names, mode):
    options = {"axes": range(len(shape)), "axis_names": names}
    function = on_shards(lambda x: jaxpad.halo_pad(x, widths, mode, **options), sizes, names)
    sources = halo_sources(shape, widths, mode, sizes, names)
    x, g = summable(shape, np.float32), summable(sources.shape, np.float32)
    padded, pull_back = jax.vjp(function, x)
    assert_equal(padded, oracle.take(x, sources))
    assert_equal(pull_back(g)[0], oracle.add_back(g, sources, shape).astype(np.float32))


@pytest.mark.parametrize("mode", cases.MODES)
@pytest.mark.parametrize("shape", [(12, 6), (64, 40)], ids=["small shards", "large shards"])
def test_a_narrow_gradient_is_rounded_once(shape, mode, route):
    _, widths, sizes, names = LAYOUTS[1]
    options = {"axes": (0, 1), "axis_names": names, "implementation": route}
    function = on_shards(lambda x: jaxpad.halo_pad(x, widths, mode, **options), sizes, names)
    sources = halo_sources(shape, widths, mode, sizes, names)
    g = summable(sources.shape, jnp.bfloat16)
    (actual,) = jax.linear_transpose(function, np.zeros(shape, g.dtype))(g)
    assert_equal(actual, oracle.add_back(g, sources, shape).astype(g.dtype))


@pytest.mark.parametrize("check_vma", [True, False])
def test_vmap_keeps_every_bit_and_transposes_twice(route, check_vma):
    shape, widths, sizes, names = LAYOUTS[1]
    options = {"axes": (0, 1), "axis_names": names, "implementation": route}
    pad = functools.partial(jaxpad.halo_pad, pad_width=widths, mode=("edge", "wrap"), **options)
    function = on_shards(jax.vmap(pad, 1, 1), sizes, ("a", None, "b"), check_vma=check_vma)
    xs = random_bits((50, *shape), jnp.bfloat16)
    sources = halo_sources(shape, widths, ("edge", "wrap"), sizes, names)
    wanted, xs = np.stack([oracle.take(x, sources) for x in xs], 1), np.moveaxis(xs, 0, 1)
    assert_same_bits(function(xs), wanted)
    twice = jax.linear_transpose(jax.linear_transpose(function, xs), wanted)
    assert_same_bits(twice((xs,))[0], wanted)


def test_fills_per_side_and_their_gradient():
    def padded(x, fills):
        function = functools.partial(jaxpad.halo_pad, axes=(0, 1), axis_names=("a", "b"))
        return on_shards(lambda x: function(x, 1, constant_values=fills), *LAYOUTS[1][2:])(x)

    x, fills = summable((4, 2), np.float32), np.array([[1, 2], [3, 4]], np.float32)
    whole = np.pad(x, 1, constant_values=fills)
    wanted = np.block([[whole[i : i + 3, j : j + 3] for j in range(2)] for i in range(4)])
    assert_equal(padded(x, fills), wanted)
    counts = [[(wanted == fill).sum() for fill in row] for row in fills]
    assert jax.grad(lambda fills: padded(x, fills).sum())(fills).tolist() == counts


def test_only_the_halos_travel_and_the_block_is_written_once():
    options = {"axes": (0, 1), "axis_names": ("a", "b"), "implementation": "native"}
    function = on_shards(lambda x: jaxpad.halo_pad(x, 1, "reflect", **options), *LAYOUTS[1][2:])
    x = np.zeros((400, 400), np.float32)
    text = compiled_text(function, x)
    sent = re.findall(r"= f32\[([\d,]+)\]\S* collective-permute\(", text)
    assert sorted(sent) == ["1,202", "1,202", "102,1", "102,1"]
    assert "all-gather" not in text
    assert function.lower(x).compile().memory_analysis().temp_size_in_bytes < x.nbytes / 8 / 4


def test_a_stencil_gives_the_single_device_result_and_gradient():
    def evolve(u, pad):
        def step(u, _):
            p = pad(u, 1, ("edge", "wrap"), axes=(0, 1))
            return jnp.tanh(p[:-2, :-2] + p[2:, 1:-1] - p[1:-1, 2:]), None

        return jax.lax.scan(step, u, length=4)[0]

    halo_pad = functools.partial(jaxpad.halo_pad, axis_names=("a", "b"))
    split = on_shards(functools.partial(evolve, pad=halo_pad), *LAYOUTS[1][2:])
    u = summable((8, 6), np.float32)
    actual, wanted = (
        jax.value_and_grad(lambda u, run=run: (run(u) ** 2).sum())(u)
        for run in (split, functools.partial(evolve, pad=jaxpad.pad))
    )
    for a, b in zip(actual, wanted, strict=True):
        np.testing.assert_allclose(a, b, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize(
    ("widths", "names", "message"),
    [
        ((1, -1), ("a", "b"), "must not be negative, got (1, -1) for axis 0"),
        (3, ("a", None), "reaches past the next shard, which has 2 elements on axis 0"),
        (1, ("a", "z"), "gives 'z' for axis 1"),
        (1, "a", "gives 'a' for two axes"),
    ],
)
def test_mistakes(widths, names, message):
    function = on_shards(
        lambda x: jaxpad.halo_pad(x, widths, axes=(0, 1), axis_names=names), *LAYOUTS[1][2:]
    )
    with pytest.raises(ValueError, match=re.escape(message)):
        function(np.zeros((8, 8)))
