"""The ports, against values worked out by hand. `tests/peers` runs the real frameworks."""

import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import jaxpad
from jaxpad.compat import paddle, torch


def ramp(*shape):
    return jnp.arange(np.prod(shape), dtype=jnp.float32).reshape(shape)


def test_the_ports_come_with_jaxpad_and_import_neither_framework():
    program = (
        "import sys; sys.modules.update(torch=None, paddle=None)\n"
        "import jaxpad; jaxpad.compat.torch.pad, jaxpad.compat.paddle.pad"
    )
    assert subprocess.run([sys.executable, "-P", "-c", program]).returncode == 0


@pytest.mark.parametrize(
    ("port", "pad", "options", "widths"),
    [
        (torch, (1, 2), {}, [(0, 0), (0, 0), (0, 0), (1, 2)]),
        (torch, (), {}, 0),
        (torch, np.arange(8), {}, [(6, 7), (4, 5), (2, 3), (0, 1)]),
        (paddle, [1, 2, 3, 4], {}, [(0, 0), (0, 0), (3, 4), (1, 2)]),
        (paddle, [1, 2, 3, 4], {"data_format": "nhwc"}, [(0, 0), (3, 4), (1, 2), (0, 0)]),
        (paddle, [1, 2], {"data_format": "NHWC"}, [(0, 0), (0, 0), (0, 0), (1, 2)]),
        (paddle, range(8), {}, [(0, 1), (2, 3), (4, 5), (6, 7)]),
        (paddle, range(8), {"pad_from_left_axis": False}, [(6, 7), (4, 5), (2, 3), (0, 1)]),
    ],
)
def test_which_axes_a_flat_list_pads(port, pad, options, widths):
    x = ramp(2, 3, 4, 5)
    assert_array_equal(port.pad(x, pad, value=7, **options), np.pad(x, widths, constant_values=7))


@pytest.mark.parametrize(
    ("port", "mode", "expected"),
    [
        (torch, "reflect", [2, 3, 4, 3, 2, 1]),
        (torch, "replicate", [2, 3, 4, 4, 4, 4]),
        (torch, "circular", [2, 3, 4, 2, 3, 4]),
        (paddle, "circular", [2, 3, 4, 0, 1, 2]),
    ],
)
def test_crop_and_extend(port, mode, expected):
    assert_array_equal(port.pad(ramp(1, 1, 5), (-2, 3), mode)[0, 0], expected)


def test_only_paddle_ignores_a_value_that_the_mode_does_not_use():
    assert_array_equal(paddle.pad(ramp(1, 1, 2), [1, 0], "replicate", 5), [[[0, 0, 1]]])
    with pytest.raises(ValueError, match="constant"):
        torch.pad(ramp(1, 1, 2), [1, 0], "replicate", 5)


@pytest.mark.parametrize("port", [torch, paddle])
def test_the_fill_is_differentiable(port):
    assert jax.grad(lambda value: port.pad(ramp(1, 2, 3), [1, 2], value=value).sum())(0.5) == 6


def test_unfold_orders_its_rows_by_channel_then_tap():
    expected = [[0, 1], [1, 2], [3, 4], [4, 5], [6, 7], [7, 8], [9, 10], [10, 11]]
    assert_array_equal(torch.unfold(ramp(2, 2, 3), 2), expected)
    assert_array_equal(paddle.unfold(ramp(1, 2, 2, 3), 2), [expected])


def test_positional_arguments_follow_each_framework():
    x = ramp(1, 1, 1, 5)
    assert_array_equal(torch.unfold(x, (1, 2), 2), [[[0, 1, 2], [2, 3, 4]]])
    assert_array_equal(paddle.unfold(x, (1, 2), 2), [[[0, 2], [1, 3]]])


def test_paddles_four_paddings_are_top_left_bottom_right():
    x = ramp(1, 1, 2, 3) + 1
    columns = paddle.unfold(x, 1, paddings=[1, 2, 3, 4])
    assert_array_equal(columns[0, 0], np.pad(x[0, 0], [(1, 3), (2, 4)]).ravel())
    assert_array_equal(paddle.fold(columns, (2, 3), 1, paddings=[1, 2, 3, 4]), x)


@pytest.mark.parametrize(
    ("port", "shape"), [(torch, (3, 7, 8)), (torch, (2, 3, 7, 8)), (paddle, (2, 3, 7, 8))]
)
def test_fold_is_the_transpose_of_unfold(port, shape):
    arguments = ((3, 2), (1, 2), (1, 2), (2, 3))
    columns, pullback = jax.vjp(lambda x: port.unfold(x, *arguments), ramp(*shape))
    assert_array_equal(port.fold(columns, shape[-2:], *arguments), pullback(columns)[0])


@pytest.mark.parametrize("port", [torch, paddle])
def test_an_empty_batch_gets_the_right_shape(port):
    x = jnp.zeros((0, 1, 2, 2))
    assert port.pixel_unshuffle(x, 2).shape == (0, 4, 1, 1)
    assert port.fold(port.unfold(x, 2), 2, 2).shape == x.shape


def test_shuffles_put_the_channel_before_the_block_in_both_layouts():
    x = ramp(1, 2, 2, 2)
    deep = torch.pixel_unshuffle(x, 2)
    assert_array_equal(deep, ramp(1, 8, 1, 1))
    assert_array_equal(torch.pixel_shuffle(deep[0], 2), x[0])
    assert_array_equal(paddle.pixel_shuffle(deep, 2), x)
    last = x.transpose(0, 2, 3, 1)
    assert_array_equal(paddle.pixel_unshuffle(last, 2, "NHWC"), ramp(1, 1, 1, 8))
    assert_array_equal(paddle.pixel_shuffle(ramp(1, 1, 1, 8), 2, "NHWC"), last)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"size": 6}, [0, 0, 1, 2, 2, 3]),
        ({"size": np.array([6]), "mode": "nearest-exact"}, [0, 1, 1, 2, 3, 3]),
        ({"scale_factor": 1.7}, [0, 0, 1, 1, 2, 2]),
        ({"scale_factor": [1.7], "recompute_scale_factor": True}, [0, 0, 1, 2, 2, 3]),
        ({"scale_factor": 2.0}, [0, 0, 1, 1, 2, 2, 3, 3]),
        ({"scale_factor": np.float32(0.5)}, [0, 2]),
        ({"scale_factor": [jnp.bfloat16(0.5)]}, [0, 2]),
    ],
)
def test_interpolate_reads_by_size_or_by_scale(options, expected):
    assert_array_equal(torch.interpolate(ramp(1, 1, 4), **options)[0, 0], expected)
    if "mode" not in options:
        last = paddle.interpolate(ramp(1, 4, 1), data_format="NWC", **options)
        assert_array_equal(last[0, :, 0], expected)


@pytest.mark.parametrize("scale", [np.float32(0.7), [np.float32(0.7)]], ids=repr)
def test_a_size_is_scaled_in_double_precision(scale):
    assert torch.interpolate(ramp(1, 1, 10), scale_factor=scale).shape == (1, 1, 6)


def test_uint8_saturates_in_pytorch_and_is_rounded_down_in_paddle():
    x = np.uint8([[[[0, 0, 255, 255]]]])
    cubic, linear = (
        torch.interpolate(x, (1, 8), mode="bicubic"),
        paddle.interpolate(x, (1, 8), mode="bilinear"),
    )
    assert_array_equal(cubic[0, 0, 0], np.uint8([0, 0, 0, 58, 197, 255, 255, 255]), strict=True)
    assert_array_equal(linear[0, 0, 0], np.uint8([0, 0, 0, 63, 191, 255, 255, 255]), strict=True)
    assert (
        paddle.interpolate(np.full((1, 1, 7, 9), 255, "u1"), (31, 23), mode="bilinear") == 255
    ).all()


def test_adaptive_pooling_overlaps_its_windows_and_keeps_an_axis_given_as_none():
    x = ramp(1, 1, 2, 5)
    expected = [[0.5, 2, 3.5], [5.5, 7, 8.5]]
    np.testing.assert_allclose(torch.adaptive_avg_pool2d(x[0], (None, 3))[0], expected, 1e-6)
    last = paddle.adaptive_avg_pool2d(x.reshape(1, 2, 5, 1), [None, 3], "NHWC")
    np.testing.assert_allclose(last[0, ..., 0], expected, 1e-6)


def test_only_paddle_copies_when_the_scale_keeps_the_shape():
    x = ramp(1, 1, 4)
    assert_array_equal(paddle.interpolate(x, scale_factor=1.1), x)
    assert_array_equal(torch.interpolate(x, scale_factor=1.1)[0, 0], [0, 0, 1, 2])


def test_paddle_takes_pytorchs_names_and_order():
    x = ramp(1, 1, 4)
    assert_array_equal(paddle.pad(input=x, pad=[1, 0]), [[[0, 0, 1, 2, 3]]])
    assert_array_equal(paddle.fold(input=x, output_size=2, kernel_size=1), ramp(1, 1, 2, 2))
    recomputed = paddle.interpolate(x, None, 1.7, "NEAREST", False, True, False)
    assert_array_equal(recomputed[0, 0], [0, 0, 1, 2, 2, 3])


@pytest.mark.parametrize("kind", [np.int64, jnp.int32])
def test_an_array_as_align_mode_is_not_taken_for_recompute_scale_factor(kind):
    resized = paddle.interpolate(ramp(1, 1, 4), scale_factor=1.7, align_mode=kind(1))
    assert_array_equal(resized[0, 0], [0, 0, 1, 1, 2, 2])


@pytest.mark.parametrize("port", [torch, paddle])
def test_ports_follow_the_default_implementation_eagerly_and_under_jit(port):
    def program(x):
        return port.fold(port.unfold(x, 3), 5, 3)

    x = ramp(1, 2, 5, 5)
    for name in ("native", "xla"):
        with jaxpad.default_implementation(name):
            assert ("custom_call" in jax.jit(program).lower(x).as_text()) == (name == "native")
            assert program(x)[0, 0, 2, 2] == 9 * x[0, 0, 2, 2]


IMAGE = np.zeros((1, 4, 4, 4), np.float32)
COLUMNS = np.zeros((1, 4, 9), np.float32)


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda: torch.pad([1.0], (1, 1)), TypeError, "must be an array, got list"),
        (lambda: torch.pad(IMAGE, 1), TypeError, "pad must be a list"),
        (lambda: torch.pad(IMAGE, (1.0, 1)), TypeError, "pad must hold integers, got 1.0; write 1"),
        (lambda: torch.pad(IMAGE, [(1, 1)] * 2), TypeError, "pad must be a list of ints"),
        (lambda: torch.pad(IMAGE, (1, 2, 3)), ValueError, r"two widths .* got \(1, 2, 3\)"),
        (lambda: torch.pad(IMAGE, (1,) * 10), ValueError, "at most 4"),
        (lambda: torch.pad(IMAGE, (1, 1), "edge"), ValueError, "'replicate'.* got 'edge'"),
        (lambda: paddle.pad(IMAGE, [1, 1], "reflect"), ValueError, "two widths for each but"),
        (lambda: paddle.pad(IMAGE, [1] * 4, data_format="NCL"), ValueError, "'NCHW', 'NHWC'"),
        (lambda: paddle.pad(x=IMAGE, input=IMAGE, pad=[]), TypeError, "both x and its alias"),
        (lambda: torch.unfold(IMAGE[0, 0], 2), ValueError, "3 to 4 axes"),
        (lambda: paddle.unfold(IMAGE[0], 2), ValueError, "must have 4 axes"),
        (lambda: torch.unfold(IMAGE, (2, 2, 2)), ValueError, "kernel_size must be .* list of 2"),
        (lambda: paddle.unfold(IMAGE, 2, 1, [1] * 3), ValueError, "paddings .* list of 2 or 4"),
        (lambda: jax.jit(torch.unfold)(IMAGE, 2), TypeError, "kernel_size must be static"),
        (lambda: torch.fold(COLUMNS, 5, 2), ValueError, r"4 x 4 windows .* \(channels \* 4, 16\)"),
        (lambda: torch.fold(COLUMNS, 5, 3), ValueError, r"\(channels \* 9, 9\)"),
        (lambda: torch.fold(COLUMNS, -4, 2), ValueError, "must not be negative"),
        (lambda: paddle.fold(COLUMNS, 4, 2, 0), ValueError, "strides must be at least 1"),
        (lambda: torch.pixel_shuffle(IMAGE[0, 0], 2), ValueError, "3 or more axes"),
        (lambda: torch.interpolate(IMAGE, 8, mode="cubic"), ValueError, "must be one of"),
        (lambda: torch.interpolate(IMAGE, 8, mode="linear"), ValueError, "takes 1 spatial axes"),
        (lambda: torch.interpolate(IMAGE, 8, mode="lanczos"), ValueError, "needs antialias"),
        (lambda: torch.interpolate(IMAGE, 8, None, "area", True), ValueError, "align_corners"),
        (lambda: torch.adaptive_avg_pool2d(IMAGE, (1, 2, 3)), ValueError, "list of 2"),
        (lambda: paddle.interpolate(IMAGE, 8, align_mode="x"), ValueError, "must be 0 or 1"),
        (lambda: paddle.interpolate(IMAGE, 8, align_mode=2), ValueError, "must be 0 or 1"),
        (lambda: paddle.interpolate(IMAGE, 8, mode="nearest-exact"), ValueError, "must be one of"),
        (lambda: torch.interpolate(IMAGE, 8, align_corners=False), ValueError, "align_corners"),
        (lambda: paddle.interpolate(IMAGE, 8, antialias=True), ValueError, "antialias"),
        (lambda: torch.interpolate(IMAGE), ValueError, "exactly one of"),
        (lambda: torch.interpolate(IMAGE, 8, 2), ValueError, "exactly one of"),
        (lambda: torch.interpolate(IMAGE, 8, recompute_scale_factor=True), ValueError, "needs"),
        (lambda: torch.interpolate(IMAGE, scale_factor=0.1), ValueError, r"got \(0, 0\)"),
        (lambda: torch.interpolate(IMAGE, scale_factor=np.nan), ValueError, "positive and finite"),
        (lambda: torch.interpolate(IMAGE, scale_factor=(2,)), ValueError, "list of 2"),
        (lambda: torch.interpolate(IMAGE, scale_factor="2"), TypeError, "must hold numbers"),
        (lambda: torch.interpolate(IMAGE, 8 / 2), TypeError, "size .* divide with //"),
        (lambda: jax.jit(torch.interpolate)(IMAGE, None, 2.0), TypeError, "must be static"),
    ],
)
def test_errors_name_the_port_and_the_fault(call, kind, message):
    with pytest.raises(kind, match=rf"jaxpad\.compat\.(torch|paddle)\.\w+: .*{message}"):
        call()


@pytest.mark.parametrize(("n", "m"), [(26, 22), (224, 384), (448, 192), (720, 224), (2, 82)])
@pytest.mark.parametrize("port", [torch, paddle])
def test_interpolate_takes_the_originals_float32_indices(port, n, m, route):
    sources = (np.arange(m, dtype=np.float32) * (np.float32(n) / np.float32(m))).astype(int)
    assert (sources != np.arange(m) * n // m).any()
    g = np.arange(m, dtype=np.float32)
    with jaxpad.default_implementation(route):
        y, pull_back = jax.vjp(lambda x: port.interpolate(x, m)[0, 0], ramp(1, 1, n).astype("f4"))
    assert_array_equal(y, sources)
    assert_array_equal(pull_back(g)[0][0, 0], np.bincount(sources, g, n))
