"""`pad` takes the rest of what `jnp.pad` takes."""

import jax
import numpy as np
import pytest
from checks import assert_equal, make_mesh

import jaxpad

X = np.arange(24, dtype=np.float32).reshape(2, 3, 4) ** 2
WIDTHS = ((1, 0), (2, 3), (0, 2))


@pytest.mark.parametrize(
    ("mode", "options"),
    [
        ("linear_ramp", {}),
        ("linear_ramp", {"end_values": ((1, 2), (3, 4), (5, 6))}),
        ("MAXIMUM", {"stat_length": 2}),
        ("minimum", {"stat_length": None}),
        ("mean", {"stat_length": np.array([1, 2])}),
        ("median", {}),
        ("reflect", {"reflect_type": "odd"}),
        ("symmetric", {"reflect_type": "odd"}),
    ],
    ids=str,
)
def test_computed_modes_with_crops_and_axes(mode, options):
    expected = np.pad(X, WIDTHS, mode.lower(), **options)
    np.testing.assert_allclose(jaxpad.pad(X, WIDTHS, mode, **options), expected, rtol=1e-6)
    cropped = jaxpad.pad(X, ((1, 0), (2, 3), (-1, 2)), mode, **options)
    np.testing.assert_allclose(cropped, expected[..., 1:], rtol=1e-6)


def test_options_follow_the_order_of_axes():
    actual = jaxpad.pad(X, 2, "linear_ramp", axes=(2, 0), end_values=((8, 4), (2, 6)))
    ends = ((2, 6), (0, 0), (8, 4))
    assert_equal(actual, np.pad(X, ((2, 2), (0, 0), (2, 2)), "linear_ramp", end_values=ends))


def test_an_odd_reflection_beside_other_modes():
    modes = ("constant", "reflect")
    actual = jaxpad.pad(X[0], 1, modes, reflect_type="odd", constant_values=7)
    rows = np.pad(X[0], ((1, 1), (0, 0)), constant_values=7)
    assert_equal(actual, np.pad(rows, ((0, 0), (1, 1)), "reflect", reflect_type="odd"))


def test_empty_and_a_function():
    assert_equal(jaxpad.pad(X, 1, "empty")[1:-1, 1:-1, 1:-1], X)

    def mark(row, widths, axis, keywords):
        return row.at[: widths[0]].set(keywords["marks"][axis])

    expected = np.pad(X, (1, 2), constant_values=((5, 0), (6, 0), (7, 0)))
    actual = jaxpad.pad(X, (1, 2), mark, marks={0: 5, 1: 6, 2: 7})
    assert_equal(actual[:-2, :-2, :-2], expected[:-2, :-2, :-2])


def test_a_function_leaves_the_other_axes_alone():
    def mark(row, widths, axis, keywords):
        return row.at[: widths[0]].set(9).at[-widths[1] :].set(9)

    expected = np.pad(X, ((0, 0), (1, 2), (0, 0)), constant_values=9)
    assert_equal(jaxpad.pad(X, (1, 2), mark, axes=1), expected)


@pytest.mark.parametrize("widths", [{2: 1, 0: 1}, {1: 1}], ids=str)
def test_fills_beside_a_dict_cover_all_axes(widths):
    fills = {"constant_values": ((1, 2), (3, 4), (5, 6))}
    assert_equal(jaxpad.pad(X, widths, **fills), np.pad(X, widths, **fills))


@pytest.mark.parametrize("widths", [{}, {1: 2}, {-1: (1, 2), 0: 1}], ids=str)
@pytest.mark.parametrize("mode", ["wrap", "maximum"])
def test_a_dict_of_widths(widths, mode):
    assert_equal(jaxpad.pad(X, widths, mode), np.pad(X, widths, mode))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: jaxpad.pad(x, 1, "reflect"),
        lambda x: jaxpad.pad(x, ((-1, 2), (1, 1)), ("edge", "constant"), constant_values=(0, 3)),
        lambda x: jaxpad.pad(x, (0, x.shape[0]), axes=1),
        lambda x: jaxpad.upsample_nearest(x, (2, 3), axes=(0, 1)),
    ],
)
def test_a_symbolic_axis(function):
    shape = jax.export.symbolic_shape("n, 4", constraints=["n >= 2"])
    exported = jax.export.export(jax.jit(function))(jax.ShapeDtypeStruct(shape, np.float32))
    for x in (X[0], X[:, 0]):
        assert_equal(exported.call(x), np.asarray(function(x)))


@pytest.mark.parametrize(
    ("mode", "options"), [("mean", {"stat_length": 2}), ("maximum", {}), ("linear_ramp", {})]
)
def test_a_computed_mode_leaves_the_other_axes_alone(mode, options):
    def pad(x):
        return jaxpad.pad(x, 2, mode, axes=1, **options)

    expected = np.pad(X, ((0, 0), (2, 2), (0, 0)), mode, **options)
    with jax.set_mesh(make_mesh({"a": 2}, jax.sharding.AxisType.Explicit)):
        result = pad(jax.device_put(X, jax.P("a")))
    assert result.sharding.spec == jax.P("a", None, None)
    assert_equal(result, expected)
    like = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n, 3, 4"), X.dtype)
    assert_equal(jax.export.export(jax.jit(pad))(like).call(X), expected)
    assert pad(X[:0]).shape == (0, 7, 4)


def test_an_option_that_no_axis_takes_is_refused():
    with pytest.raises(ValueError, match="reflect_type"):
        jaxpad.pad(X, 1, ("edge", "wrap"), axes=(0, 1), reflect_type="odd")


def test_the_transpose_takes_a_dict_of_widths():
    assert_equal(jaxpad.pad_transpose(X, {2: 1}), X[..., 1:-1])
