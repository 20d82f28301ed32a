"""`jaxpad.compat.paddle` against Paddle: values and gradients, on seeded random arguments."""

import random

import pytest
from frameworks import (
    PAD_MODES,
    PADDLE,
    assert_same_nearest_indices,
    draw,
    in_paddle,
    int_or_pair,
    parameters,
    random_resize,
    whole_numbers,
)
from numpy.testing import assert_array_equal

seeds = pytest.mark.parametrize("seed", range(30))


def random_layout(rng, sizes):
    spatial = ("L", "HW", "DHW")[len(sizes) - 1]
    data_format = rng.choice((None, f"NC{spatial}", f"N{spatial}C", f"N{spatial}C"))
    is_last = data_format is not None and data_format.endswith("C")
    return data_format, (2, *sizes, 3) if is_last else (2, 3, *sizes)


@pytest.mark.parametrize("name", PADDLE.port.__all__)
def test_signature(name):
    assert parameters(getattr(PADDLE.port, name)) in in_paddle("signatures", name)


@seeds
@pytest.mark.parametrize("mode", PAD_MODES)
def test_pad_of_the_spatial_axes(seed, mode):
    rng = random.Random(seed)
    sizes = draw(rng, 5, 8, rng.randint(1, 3))
    data_format, shape = random_layout(rng, sizes)
    PADDLE.assert_agrees("pad", shape, draw(rng, -2, 4, 2 * len(sizes)), mode, 1.5, data_format)


@seeds
def test_constant_pad_of_any_axes(seed):
    rng = random.Random(seed)
    shape = draw(rng, 1, 4, rng.randint(1, 5))
    count = rng.choice((len(shape), rng.randint(1, len(shape))))
    from_left = rng.random() < 0.5
    PADDLE.assert_agrees("pad", shape, draw(rng, 0, 3, 2 * count), pad_from_left_axis=from_left)


@seeds
def test_unfold_and_fold(seed):
    rng = random.Random(seed)
    shape = draw(rng, 1, 3, 2) + draw(rng, 7, 12, 2)
    window, strides, paddings, dilations = (
        int_or_pair(rng, *bounds) for bounds in ((1, 4), (1, 3), (0, 3), (1, 2))
    )
    PADDLE.assert_agrees("unfold", shape, window, strides, draw(rng, 0, 3, 4), dilations)
    arguments = (window, strides, paddings, dilations)
    PADDLE.assert_agrees("unfold", shape, *arguments)
    columns = PADDLE.forward("unfold", whole_numbers(shape), *arguments).shape
    PADDLE.assert_agrees("fold", tuple(columns), shape[-2:], *arguments)


def test_fold_takes_pytorchs_names():
    names = {"kernel_size": 2, "stride": [2, 1], "padding": 1, "dilation": [1, 2]}
    PADDLE.assert_agrees("fold", (1, 8, 12), output_size=4, **names)


@pytest.mark.parametrize("data_format", ["NCHW", "NHWC"])
@pytest.mark.parametrize("factor", [1, 2, 3])
def test_shuffles(data_format, factor):
    PADDLE.assert_agrees("pixel_shuffle", (2, 36, 3, 72), factor, data_format)
    PADDLE.assert_agrees("pixel_unshuffle", (2, 6, 12, 18), factor, data_format)


@pytest.mark.parametrize("seed", range(60))
def test_interpolate(seed):
    rng = random.Random(seed)
    sizes = draw(rng, 4, 12, rng.randint(2, 3))
    (data_format, shape), options = random_layout(rng, sizes), random_resize(rng, sizes)
    if options.get("recompute_scale_factor"):  # see the test on channels last below
        data_format, shape = None, (2, 3, *sizes)
    PADDLE.assert_agrees("interpolate", shape, data_format=data_format, **options)


@pytest.mark.parametrize(
    ("mode", "rank", "antialias"),
    [
        ("linear", 1, False),
        ("trilinear", 3, False),
        *((mode, 2, each) for mode in ("bilinear", "bicubic") for each in (False, True)),
    ],
)
def test_smooth_interpolation(mode, rank, antialias):
    for seed in range(14):
        rng = random.Random(seed)
        sizes = draw(rng, 4, 24 // rank, rank)
        (data_format, shape), options = random_layout(rng, sizes), random_resize(rng, sizes)
        if options.get("recompute_scale_factor"):
            data_format, shape = None, (2, 3, *sizes)
        options |= {
            "align_corners": rng.random() < 0.3,
            "align_mode": rng.randint(0, 1),
            "antialias": antialias,
        }
        PADDLE.assert_close(
            "interpolate",
            shape,
            mode=mode,
            data_format=data_format and data_format.replace("L", "W"),
            **options,
        )


@pytest.mark.parametrize("mode", ["bilinear", "bicubic", "area"])
def test_an_axis_that_shrinks_to_one(mode):
    PADDLE.assert_close("interpolate", (1, 2, 5, 6), [1, 4], mode=mode)


def test_uint8_is_rounded_down():
    x = whole_numbers((2, 3, 9, 7)).astype(int).astype("u1")
    for size in [18, 14], [4, 14]:
        theirs = PADDLE.forward("interpolate", x, size, mode="bilinear")
        assert_array_equal(PADDLE.port.interpolate(x, size, mode="bilinear"), theirs, strict=True)


def test_adaptive_pooling():
    PADDLE.assert_close("adaptive_avg_pool1d", (2, 3, 11), 4)
    PADDLE.assert_close("adaptive_avg_pool2d", (2, 11, 7, 3), [4, None], "NHWC")
    PADDLE.assert_close("adaptive_avg_pool3d", (1, 2, 5, 6, 7), 4)


@pytest.mark.parametrize("scale", [1.1, [1.1, 2.0]])
def test_a_scale_is_ignored_only_if_no_size_changes(scale):
    PADDLE.assert_agrees("interpolate", (1, 2, 5, 6), scale_factor=scale)


def test_interpolate_takes_pytorchs_order():
    PADDLE.assert_agrees("interpolate", (1, 2, 4, 4), None, 1.7, "nearest", False, True, False)


def test_nearest_indices():
    assert_same_nearest_indices(PADDLE)


def test_paddle_recomputes_a_scale_from_the_wrong_axes_with_channels_last():
    x = whole_numbers((1, 4, 6, 3))
    options = {"scale_factor": 2, "data_format": "NHWC", "recompute_scale_factor": True}
    assert_array_equal(PADDLE.ported("interpolate", x, **options)[0], x.repeat(2, 1).repeat(2, 2))
    assert PADDLE.real("interpolate", x, **options)[0].shape == (1, 12, 6, 3)


def test_paddle_refuses_to_fold_uneven_paddings():
    x, paddings = whole_numbers((1, 2, 5, 6)), [2, 0, 0, 1]
    columns, gradient = PADDLE.real("unfold", x, 3, 1, paddings)
    cotangent = whole_numbers(columns.shape)
    assert_array_equal(PADDLE.port.fold(cotangent, [5, 6], 3, 1, paddings), gradient)
    with pytest.raises(ValueError, match="InvalidArgument"):
        PADDLE.real("fold", cotangent, [5, 6], 3, 1, paddings)
