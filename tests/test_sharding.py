"""Sharded arrays, on eight host devices: the right values, and no collective that is not needed."""

import functools

import cases
import jax
import jax.numpy as jnp
import numpy as np
import oracle
import pytest
from checks import assert_equal, collectives, kernel_calls, make_mesh, summable
from jax import P
from jax.sharding import AxisType, NamedSharding

import jaxpad

PADDING = [(1, 2), (2, 1)]
# Each with its channel axis in the image. The batch is first on both sides.
CASES = [
    (cases.pad((8, 4, 4, 6), PADDING, ("reflect", "constant"), (2, 3)), 1),
    (cases.pad((8, 4, 6, 2), PADDING, "wrap", (1, 2)), 3),
    (
        cases.unfold((8, 4, 6, 2), (2, 3), (1, 2), strides=(1, 2), padding=PADDING, window_axis=-2),
        3,
    ),
    (cases.unfold((8, 2, 12), 9, (2,), mode="edge", padding=[(20, 1)], window_axis=1), 1),
    (cases.unshuffle((8, 4, 6, 2), 2, (1, 2), 3, "CRD"), 3),
    (cases.upsample((8, 4, 6, 2), 2, (1, 2)), 3),
    (cases.resize((8, 2, 4, 6), (6, 4), (2, 3), "center"), 1),
]
every_case = pytest.mark.parametrize(("case", "channel_axis"), CASES, ids=str)
both_meshes = pytest.mark.parametrize("axis_type", [AxisType.Auto, AxisType.Explicit], ids=str)


def there_and_back(case, route):
    def function(x):
        cells, pull_back = jax.vjp(functools.partial(case.forward, implementation=route), x)
        return cells, pull_back(2 * cells)[0]

    return function


def expected(case, x):
    cells = oracle.take(x, case.sources)
    return cells, oracle.add_back(2 * cells, case.sources, case.shape).astype(x.dtype)


def place(x, mesh, **names):
    """Splits the axis given for each mesh axis."""
    parts = [next((name for name, at in names.items() if at == i), None) for i in range(x.ndim)]
    return jax.device_put(x, NamedSharding(mesh, P(*parts)))


def check_local(function, x, results, route):
    """Right, split as finely as `x`, with no collective, and on the route asked for."""
    for actual, wanted in zip(jax.jit(function)(x), results, strict=True):
        assert_equal(actual, wanted)
        assert actual.addressable_shards[0].data.size * 8 == actual.size
    assert collectives(function, x) == set()
    assert len(kernel_calls(function, x)) == (2 if route == "native" else 0)


@every_case
@both_meshes
def test_batch_and_channels_stay_sharded(case, channel_axis, axis_type, route):
    mesh, x = make_mesh({"a": 4, "b": 2}, axis_type), summable(case.shape, np.float32)
    with jax.set_mesh(mesh):
        sharded = place(x, mesh, a=0, b=channel_axis)
        check_local(there_and_back(case, route), sharded, expected(case, x), route)


@every_case
@both_meshes
def test_vmap_over_a_sharded_axis(case, channel_axis, axis_type):
    mesh, xs = make_mesh({"a": 4, "b": 2}, axis_type), summable((4, *case.shape), np.float32)
    results = [np.stack(part) for part in zip(*(expected(case, x) for x in xs), strict=True)]
    name = "a" if axis_type is AxisType.Auto else None
    function = jax.vmap(there_and_back(case, "native"), in_axes=2, spmd_axis_name=name)
    with jax.set_mesh(mesh):
        check_local(function, place(np.moveaxis(xs, 0, 2), mesh, a=2, b=0), results, "native")


@every_case
@pytest.mark.parametrize(
    ("manual", "axis_type"),
    [({"a", "b"}, AxisType.Explicit), ({"a", "b"}, AxisType.Auto), ({"a"}, AxisType.Auto)],
    ids=["explicit", "auto", "partly manual"],
)
def test_inside_shard_map(case, channel_axis, manual, axis_type):
    mesh, x = make_mesh({"a": 4, "b": 2}, axis_type), summable(case.shape, np.float32)
    spec = P(("a", "b")) if "b" in manual else P("a")
    function = jax.shard_map(
        there_and_back(case, "native"), in_specs=spec, out_specs=spec, axis_names=manual
    )
    with jax.set_mesh(mesh):
        sharded = jax.device_put(x, spec) if "b" in manual else place(x, mesh, a=0, b=channel_axis)
        check_local(function, sharded, expected(case, x), "native")


def test_pmap(route):
    case = cases.FAMILIES[1]
    xs = summable((8, *case.shape), np.float32)
    function = jax.pmap(there_and_back(case, route), devices=jax.devices("cpu"))
    for actual, *wanted in zip(function(xs), *(expected(case, x) for x in xs), strict=True):
        assert_equal(actual, np.stack(wanted))


def test_data_parallel_training_takes_the_kernels_by_default():
    case, mesh = CASES[1][0], make_mesh({"a": 8})
    x = summable(case.shape, np.float32)
    check_local(there_and_back(case, None), place(x, mesh, a=0), expected(case, x), "native")
    # Here only jit knows of the mesh.
    function = jax.jit(there_and_back(case, None), in_shardings=NamedSharding(mesh, P("a")))
    text = function.lower(x).compile().as_text()
    assert "all-gather" not in text
    assert text.count("custom-call(") == 2
    assert " copy(" not in text


def test_an_uneven_split_of_the_batch():
    case, mesh = cases.pad((6, 5), [(1, 2)], "edge", (1,)), make_mesh({"a": 4, "b": 2})
    x = summable(case.shape, np.float32)

    @jax.jit
    def function(x):
        x = jax.lax.with_sharding_constraint(x, NamedSharding(mesh, P("a")))
        return there_and_back(case, "native")(x)

    for actual, wanted in zip(function(x), expected(case, x), strict=True):
        assert_equal(actual, wanted)


@every_case
@both_meshes
def test_a_sharded_spatial_axis_gives_the_right_values(case, channel_axis, axis_type, route):
    mesh, x = make_mesh({"a": 4, "b": 2}, axis_type), summable(case.shape, np.float32)
    with jax.set_mesh(mesh):
        results = jax.jit(there_and_back(case, route))(place(x, mesh, a=0, b=2))
    for actual, wanted in zip(results, expected(case, x), strict=True):
        assert_equal(actual, wanted)


@both_meshes
@pytest.mark.parametrize(("order", "channels"), [("DCR", 2), ("CRD", 1)])
def test_a_shuffle_that_must_move_data_between_shards(order, channels, axis_type, route):
    case, mesh = (
        cases.unshuffle((4, channels, 4, 4), 2, (2, 3), 1, order),
        make_mesh({"a": 4, "b": 2}, axis_type),
    )
    x = summable(case.shape, np.float32)
    cells = oracle.take(x, case.sources)
    with jax.set_mesh(mesh):
        image = case.transpose(place(cells, mesh, a=0, b=1), implementation=route)
        assert_equal(image, x)
        assert_equal(case.forward(image, implementation=route), cells)
    assert image.sharding.spec[0] == "a"


@pytest.mark.parametrize("mode", ["auto", "explicit", "shard_map"])
def test_a_fill_and_weights_need_only_an_all_reduce(mode, route):
    def loss(x, fill, weights):
        options = {"axes": 1, "padding": 1, "window_axis": 2, "implementation": route}
        patches = jaxpad.unfold(x, 3, constant_values=fill, **options)
        return (
            jaxpad.fold(patches**2, 5, weights=weights, reduce="mean", **options) ** 2
        ).sum() + (patches**3).sum()

    arguments = summable((8, 5, 2), np.float32), np.float32(2), np.array([1, 2, 4], np.float32)
    wanted = jax.grad(loss, (0, 1, 2))(*arguments)
    mesh = make_mesh({"a": 4, "b": 2}, AxisType.Explicit if mode == "explicit" else AxisType.Auto)
    function = loss
    if mode == "shard_map":
        function = jax.shard_map(
            lambda *arguments: jax.lax.psum(loss(*arguments), ("a", "b")),
            in_specs=(P("a", None, "b"), P(), P()),
            out_specs=P(),
        )
    gradient = jax.grad(function, (0, 1, 2))
    with jax.set_mesh(mesh):
        sharded = place(arguments[0], mesh, a=0, b=2), *arguments[1:]
        for actual, value in zip(jax.jit(gradient)(*sharded), wanted, strict=True):
            np.testing.assert_allclose(actual, value, rtol=1e-5, atol=1e-4)
        assert collectives(gradient, *sharded) == {"all-reduce"}


@both_meshes
def test_vmap_over_sharded_fills(axis_type, route):
    mesh, fills = make_mesh({"a": 8}, axis_type), np.arange(8, dtype=np.float32)
    function = jax.vmap(
        lambda v: jaxpad.pad(jnp.ones(2), 1, constant_values=v, implementation=route)
    )
    with jax.set_mesh(mesh):
        sharded = place(fills, mesh, a=0)
        assert jax.jit(function)(sharded).tolist() == [[v, 1, 1, v] for v in fills]
        gradient = jax.grad(lambda fills: function(fills).sum())
        assert jax.jit(gradient)(sharded).tolist() == [2] * 8
        assert collectives(gradient, sharded) == set()


def test_an_unreduced_operand(route):
    mesh = make_mesh({"a": 4, "b": 2}, AxisType.Explicit)
    left, right = summable((4, 2), np.float32), summable((2, 6), np.float32, seed=1)

    @functools.partial(jax.jit, static_argnums=2)
    def function(left, right, fill):
        partial_sums = jnp.dot(left, right, out_sharding=P("a", None, unreduced={"b"}))
        options = {"axes": 1, "constant_values": fill, "implementation": route}
        return jax.sharding.reshard(jaxpad.pad(partial_sums, 1, **options), P("a"))

    with jax.set_mesh(mesh):
        sharded = place(left, mesh, a=0, b=1), place(right, mesh, b=0)
        for fill in (0, 5):
            wanted = np.pad(left @ right, ((0, 0), (1, 1)), constant_values=fill)
            assert_equal(function(*sharded, fill), wanted)


@pytest.mark.parametrize(
    "transform", [lambda f: f, jax.jit, jax.checkpoint], ids=["", "jit", "remat"]
)
@every_case
def test_a_split_cotangent_for_an_input_on_no_mesh(case, channel_axis, transform, route):
    mesh, g = make_mesh({"a": 2}, AxisType.Explicit), summable(case.sources.shape, np.float32)
    forward = transform(functools.partial(case.forward, implementation=route))
    gradient = jax.grad(lambda x, g: (forward(x) * g).sum())
    wanted = oracle.add_back(g, case.sources, case.shape).astype(np.float32)
    axis = max(axis for axis, size in enumerate(g.shape[:-1]) if size % 2 == 0)
    with jax.set_mesh(mesh):
        assert_equal(gradient(np.ones(case.shape, "f4"), place(g, mesh, a=axis)), wanted)


def test_a_split_cotangent_of_a_shuffle(route):
    def loss(x, y):
        options = {"channel_axis": 1, "order": "DCR", "implementation": route}
        return (jaxpad.pixel_unshuffle(x, 2, axes=0, **options) * y).sum()

    with jax.set_mesh(make_mesh({"d": 2}, AxisType.Explicit)):
        y = jax.device_put(np.arange(4, dtype="f4")[None], P(None, "d"))
        assert jax.grad(loss)(np.ones((2, 2), "f4"), y).tolist() == [[0, 1], [2, 3]]
