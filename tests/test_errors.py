"""Bad arguments give an error that names the function, the argument and the values."""

import functools
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from checks import assert_equal

import jaxpad

X = np.arange(48, dtype=np.float32).reshape(2, 4, 6)
PATCHES = np.zeros((2, 4, 3), np.float32)  # windows of 3 along the last axis of (2, 6)
KEYS = jax.random.split(jax.random.key(0), 4)
SHUFFLE = {"axes": (1, 2), "channel_axis": 0}


def mistake(kind, message, function, *arguments, **options):
    call = functools.partial(getattr(jaxpad, function), *arguments, **options)
    return pytest.param(kind, function, message, call, id=f"{function}: {message}")


value = functools.partial(mistake, ValueError)
kind = functools.partial(mistake, TypeError)

# fmt: off
MISTAKES = [
    kind("x must be an array, got list", "pad", [1, 2], 1),
    kind("pad_width must hold integers, got 1.0; write 1", "pad", X, (1, 1.0)),
    kind("pad_width must hold integers, got 1.5; round it", "pad", X, 1.5),
    kind("pad_width must hold integers, got True; pass an int", "pad", X, True),
    kind("got 'reflect'; write mode='reflect'", "pad", X, "reflect", 1),
    value("got an array of shape (2, 4, 6); the data goes in the first argument", "pad", 1, X),
    value("constant_values must be a number, or", "pad", X, 1, constant_values=np.ones((900, 900))),
    value("got an array of shape (900,)", "pad", X, 1, constant_values=np.ones(900)),
    value("got (1, 1, 2, 2). For PyTorch's flat list", "pad", X, (1, 1, 2, 2)),
    value("name them in axes=", "pad", X, ((1, 1), (2, 2))),
    value("(-3, -2) removes more than the 4 elements of axis 1", "pad", X, (-3, -2), axes=1),
    value("mode must be one of 'constant'", "pad", X, 1, "mirror"),
    kind("got 0", "pad", X, 1, 0),
    value("mode 'median' computes new values; only pad", "unfold", X, 1, axes=0, mode="median"),
    value("only copies values", "pad", X, 1, "median", implementation="native"),
    value("unsupported keyword arguments for mode 'constant'", "pad", X, 1, reflect_type="odd"),
    value("unsupported keyword arguments for mode 'edge'", "pad", X, 1, "edge", stat_length=2),
    value("reflect_type must be one of 'even', 'odd'", "pad", X, 1, "reflect", reflect_type="no"),
    value("(-9, 1) removes more than all of axis 1", "pad", X, (-9, 1), "mean", axes=1),
    value("does not fit", "pad", X[0].astype("int8"), 1, ("reflect", "constant"),
          reflect_type="odd", constant_values=1.5),
    value("names its own axes", "pad", X, {1: 2}, axes=1),
    value("5 or more in all, got shape (18, 4, 4, 3)", "fold", np.ones((18, 4, 4, 3)), 12,
          axes=(1, 2)),
    kind("f must be a function", "map_tiles", X, abs, 2, axes=1),
    value("overlap 2 must be less than the tile's 2", "map_tiles", abs, X, 2, axes=1, overlap=2),
    value("batch_size must be one number", "map_tiles", abs, X, 2, axes=1, batch_size=0),
    value("'d' is not in the mesh", "map_tiles", abs, X, 2, axes=1, axis_name="d"),
    value("with the 3 axes of x, got shape ()", "map_tiles", jnp.sum, X, 2, axes=1),
    value("into 2, which is no whole factor", "map_tiles", lambda t: t[:, 1:], X, 3, axes=1),
    value("shrinks axis 1 by 2, which must divide", "map_tiles", lambda t: t[:, ::2], X, 2, axes=1,
          overlap=1),
    value("result's tile shape (2,), got (3,)", "map_tiles", abs, X, 2, axes=1, weights=[1, 2, 1]),
    value("one for each of the axes (0, 1, 2), got (edge, wrap)", "pad", X, 1, ("edge", "wrap")),
    value("axes names axis 3, which is not in range(-3, 3)", "pad", X, 1, axes=3),
    value("axes=(2, -1) names an axis twice", "pad", X, 1, axes=(2, -1)),
    value("axis 1 is empty", "pad", X[:, :0], 2, "wrap"),
    value('constant_values needs mode="constant"', "pad", X, 1, "edge", constant_values=1),
    kind("constant_values must hold numbers, got None", "pad", X, 1, constant_values=None),
    value("got (v, v, v). For a fill per channel", "pad", X, 1, constant_values=(1, 2, 3)),
    kind("got {1: 2}; list the values in order, and name their axes", "upsample_nearest", X, {1: 2},
         axes=1),
    value("has no zero, so constant_values must be given", "pad", KEYS, 1),
    value("has no zero, so constant_values must be given", "pad", X.astype(jnp.float8_e8m0fnu), 1),
    kind("cannot fill an array of key", "pad", KEYS, 1, constant_values=1),
    value("too large to address", "pad", X, 2**62),
    value('must be None, "native" or "xla", got \'cuda\'', "pad", X, 1, implementation="cuda"),
    value("(3, 3) removes more than the 4 elements of axis 1", "pad_transpose", X, 3, axes=1),
    kind("PRNG keys cannot be summed", "pad_transpose", KEYS, 1, "edge"),
    value("element 0 of axis 0, and key<fry> has no zero", "pad_transpose", KEYS, (-1, 0)),
    value("spans 3 elements, but axis 0 has 2", "unfold", X, 3, axes=0, strides=2),
    value("window_shape must be at least 1, got 0 for axis 2", "unfold", X, (1, 0), axes=(1, 2)),
    value("strides must be at least 1, got -1 for axis 1", "unfold", X, 2, axes=1, strides=-1),
    value("dilation must be at least 1", "unfold", X, 2, axes=1, dilation=0),
    value("window_shape must be one value, or one for each", "unfold", X, (2, 2), axes=1),
    value("padding must be one of 'VALID'", "unfold", X, 2, axes=1, padding="FULL"),
    value("'CIRCULAR' are that name as mode=", "unfold", X, 2, axes=1, padding="CIRCULAR"),
    value("axes (1, 2), got (1, 2, 3)", "unfold", X, 2, axes=(1, 2), padding=(1, 2, 3)),
    kind("got None; pass one axis", "unfold", X, 2, axes=1, window_axis=None),
    value("window_axis names axis 4", "unfold", X, 2, axes=1, window_axis=4),
    kind("got None; name the spatial axes, such as", "unfold", X, 2, axes=None),
    value("too large", "unfold", X, 2, axes=1, padding=2**62, strides=2**62),
    value("too large for the data", "unfold", X, 1, axes=(0, 1, 2), padding=2**18, strides=2**18),
    value("too large for the data", "fold", PATCHES[..., :1], 2, axes=1, padding=2**24,
          strides=2**24),
    value("element 3 of axis 1 (size 68719476736) lies in none", "fold", PATCHES[:, :1], 2**36,
          axes=1, strides=2**41, reduce="mean"),
    kind("keys cannot be multiplied", "fold", PATCHES, 6, axes=1, weights=KEYS[:3]),
    value("has 5 windows of 3, but patches of shape (2, 4, 3) hold 4", "fold", PATCHES, 7, axes=1),
    value("a position axis and a window axis for each", "fold", PATCHES, 6, axes=(0, 1)),
    value("shape must be one value, or one for each", "fold", PATCHES, (2, 6), axes=1),
    value("reduce must be one of 'sum', 'mean'", "fold", PATCHES, 6, axes=1, reduce="max"),
    value("window's shape (3,), got (4,)", "fold", PATCHES, 6, axes=1, weights=np.ones(4)),
    value('element 9 of axis 1 (size 10) lies in none: the windows stop short of the tail; use '
          'padding="COVER"', "fold", PATCHES, 10, axes=1, strides=2, reduce="mean"),
    value("element 3 of axis 1 (size 15) lies in none: stride 4 and dilation 1 leave gaps",
          "fold", PATCHES, 15, axes=1, strides=4, reduce="mean"),
    value("negative padding", "fold", PATCHES, 7, axes=1, padding=(-1, 0), reduce="mean"),
    value("factor 4 does not divide the size 6 of axis 2", "pixel_unshuffle", X, 4, **SHUFFLE),
    value("order must be one of 'CRD', 'DCR'", "pixel_unshuffle", X, 2, **SHUFFLE, order="NCHW"),
    value("spatial axes (1, 2). NCHW takes", "pixel_unshuffle", X, 2, axes=(1, 2), channel_axis=-1),
    value("2 channels on axis 0 of shape (2, 4, 6) are not a multiple of 4", "pixel_shuffle", X, 2,
          **SHUFFLE),
    kind("got 1.5; use jaxpad.resize_nearest", "upsample_nearest", X, 1.5, axes=1),
    value("factor must be at least 1, got 0", "upsample_nearest", X, 0, axes=1),
    value("too large to address", "upsample_nearest", X, 65536, axes=(0, 1, 2)),
    value("does not divide the size 5", "upsample_nearest_transpose", np.ones(5), 2, axes=0),
    value("shape must be one value, or one for each", "resize_nearest", X, (2, 8, 9), axes=(1, 2)),
    value("axis 1 is empty", "resize_nearest", X[:, :0], 3, axes=1),
    value("scale must be positive and finite", "resize_nearest", X, 3, axes=1, scale=np.nan),
    value("rule must be one of", "resize_nearest", X, 3, axes=1, rule="round"),
    value("got 'fast'", "default_implementation", "fast"),
]
# fmt: on


@pytest.mark.parametrize(("error", "function", "message", "call"), MISTAKES)
def test_mistakes(error, function, message, call):
    with pytest.raises(error, match=rf"^jaxpad\.{function}: .*{re.escape(message)}"):
        call()


@pytest.mark.parametrize(
    "call",
    [
        lambda n: jaxpad.pad(X, (1, n)),
        lambda n: jaxpad.unfold(X, 2, axes=1, strides=n),
        lambda n: jaxpad.upsample_nearest(X, n, axes=1),
        lambda n: jaxpad.resize_nearest(X, 3, axes=1, scale=n),
    ],
)
def test_a_traced_number_must_be_static(call):
    with pytest.raises(TypeError, match="must be static"):
        jax.jit(call)(2)


@pytest.mark.parametrize(
    ("function", "shape", "message"),
    [
        (jax.vmap(lambda x: jaxpad.pad(x, (0, 2**44), "wrap")), (2**20, 2), "too large to address"),
        (jax.vmap(lambda g: jaxpad.pad_transpose(g, (0, -(2**44)))), (2**20, 2), "to address"),
        (
            lambda x: jaxpad.resize_nearest(x, (2**20, 2**20, 1), axes=(0, 1, 2)),
            (1, 1, 2**30),
            "too large for the data",
        ),
    ],
)
def test_a_size_that_would_overflow_in_xla_is_refused_while_tracing(function, shape, message):
    with pytest.raises(ValueError, match=message):
        jax.eval_shape(function, jax.ShapeDtypeStruct(shape, np.float32))


def test_an_unfolded_axis_cannot_be_symbolic():
    x = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n, 4"), np.float32)
    assert jax.eval_shape(lambda x: jaxpad.pad(x, ((0, 0), (1, 1))), x).shape[1] == 6
    with pytest.raises(TypeError, match="axis 0 is spatial, so its size must be static"):
        jax.eval_shape(lambda x: jaxpad.unfold(x, 1, axes=0), x)


@pytest.mark.parametrize(
    "spelling",
    [
        {"axes": [-2, np.int64(-1)]},
        {"axes": range(1, 3)},
        {"axes": np.array([1, 2], np.uint8)},
        {"strides": jnp.array([2, 2])},
        {"strides": (2,)},
        {"padding": [(1, 1), (2, 2)]},
        {"padding": [1, (2, 2)]},
        {"mode": "REPLICATE"},
        {"mode": ["Edge", "edge"]},
        {"mode": np.array("edge")},
        {"constant_values": 0.0},
    ],
    ids=str,
)
def test_ordinary_spellings_give_the_clean_result(spelling):
    clean = {"axes": (1, 2), "strides": 2, "padding": (1, 2), "mode": "edge"}
    expected = np.asarray(jaxpad.unfold(X, 3, **clean))
    assert expected.shape == (2, 2, 4, 3, 3)
    assert_equal(jaxpad.unfold(X, 3, **clean | spelling), expected)


def test_a_bare_pair_on_one_axis_is_its_two_sides():
    assert jaxpad.unfold(np.array([5]), 1, axes=0, padding=(1, 2)).tolist() == [[0], [5], [0], [0]]


def test_scalars_pass_through():
    assert jaxpad.pad(3, 1).tolist() == 3
    assert jaxpad.upsample_nearest(np.float32(2), 2, axes=()).tolist() == 2
