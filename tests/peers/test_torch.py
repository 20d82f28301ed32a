"""`jaxpad.compat.torch` against PyTorch: values and gradients, on seeded random arguments."""

import random

import numpy as np
import pytest
import torch
from frameworks import (
    PAD_MODES,
    TORCH,
    assert_same_nearest_indices,
    draw,
    int_or_pair,
    parameters,
    random_resize,
)
from numpy.testing import assert_array_equal

seeds = pytest.mark.parametrize("seed", range(30))


@pytest.mark.parametrize(
    "name", ["pad", "unfold", "fold", "interpolate", "adaptive_avg_pool2d", "adaptive_avg_pool3d"]
)
def test_signature(name):
    assert parameters(getattr(TORCH.port, name)) == parameters(getattr(torch.nn.functional, name))


@seeds
@pytest.mark.parametrize("mode", PAD_MODES)
def test_pad(seed, mode):
    rng = random.Random(seed)
    rank = rng.randint(1, 3)
    leading = rng.randint(0, 3) if mode == "constant" else rng.randint(1, 2)
    shape = draw(rng, 1, 3, leading) + draw(rng, 5, 8, rank)
    value = rng.choice((None, -2.5)) if mode == "constant" else None
    TORCH.assert_agrees("pad", shape, draw(rng, -2, 3, 2 * rank), mode, value)


@seeds
def test_unfold_and_fold(seed):
    rng = random.Random(seed)
    shape = draw(rng, 1, 3, rng.randint(1, 2)) + draw(rng, 7, 12, 2)
    arguments = [int_or_pair(rng, *bounds) for bounds in ((1, 4), (1, 2), (0, 3), (1, 3))]
    TORCH.assert_agrees("unfold", shape, *arguments)
    columns = torch.nn.functional.unfold(torch.zeros(shape), *arguments).shape
    TORCH.assert_agrees("fold", columns, shape[-2:], *arguments)


@pytest.mark.parametrize("batch", [(), (2,), (2, 1, 3)])
@pytest.mark.parametrize("factor", [1, 2, 3])
def test_shuffles(batch, factor):
    TORCH.assert_agrees("pixel_shuffle", (*batch, 2 * factor**2, 3, 4), upscale_factor=factor)
    TORCH.assert_agrees("pixel_unshuffle", (*batch, 2, 6, 12), downscale_factor=factor)


@seeds
@pytest.mark.parametrize("mode", ["nearest", "nearest-exact"])
def test_interpolate(seed, mode):
    rng = random.Random(seed)
    sizes = draw(rng, 4, 12, rng.randint(1, 3))
    TORCH.assert_agrees("interpolate", (2, 3, *sizes), mode=mode, **random_resize(rng, sizes))


SMOOTH_MODES = [
    ("linear", 1, False),
    ("trilinear", 3, False),
    *((mode, 2, antialias) for mode in ("bilinear", "bicubic") for antialias in (False, True)),
    ("lanczos", 2, True),
    ("inter-area", 2, False),
    *(("area", rank, False) for rank in (1, 2, 3)),
]


def random_smooth_resize(rng, mode, rank, antialias):
    sizes = draw(rng, 4, 24 // rank, rank)
    options = {"mode": mode, "antialias": antialias, **random_resize(rng, sizes)}
    if mode.endswith(("linear", "cubic")):
        options["align_corners"] = rng.choice((None, False, True))
    return (2, 3, *sizes), options


@pytest.mark.parametrize(("mode", "rank", "antialias"), SMOOTH_MODES)
def test_smooth_interpolation(mode, rank, antialias):
    for seed in range(14):
        shape, options = random_smooth_resize(random.Random(seed), mode, rank, antialias)
        TORCH.assert_close("interpolate", shape, has_gradient=mode != "inter-area", **options)


@pytest.mark.parametrize(("mode", "rank", "antialias"), SMOOTH_MODES[2:8])
def test_uint8_is_within_the_rounding_of_pytorchs_fixed_point_weights(mode, rank, antialias):
    for seed in range(3):
        shape, options = random_smooth_resize(random.Random(seed), mode, rank, antialias)
        x = np.random.default_rng(seed).integers(0, 256, shape, np.uint8)
        ours, theirs = (
            TORCH.port.interpolate(x, **options),
            TORCH.forward("interpolate", x, **options),
        )
        assert ours.dtype == np.uint8
        assert np.abs(np.asarray(ours, int) - theirs).max() <= 1 + (mode in ("bicubic", "lanczos"))


@pytest.mark.parametrize("mode", ["bilinear", "bicubic", "inter-area"])
@pytest.mark.parametrize(
    "options",
    [
        {"scale_factor": (1.1, 2.0)},
        {"scale_factor": (1.1, 0.6)},
        {"scale_factor": 1.1},
        {"size": 1},
    ],
    ids=str,
)
def test_axes_that_keep_their_size_or_shrink_to_one(mode, options):
    TORCH.assert_close("interpolate", (1, 2, 5, 6), mode=mode, has_gradient=False, **options)


@pytest.mark.parametrize(
    ("shape", "size"),
    [
        ((2, 3, 11), 4),
        ((3, 5), [8]),
        ((2, 3, 11, 7), (4, None)),
        ((3, 9, 7), 1),
        ((2, 5, 6, 7), (3, 8, 2)),
    ],
)
def test_adaptive_pooling(shape, size):
    rank = len(size) if isinstance(size, (tuple, list)) else 1 + (size == 1)
    TORCH.assert_close(f"adaptive_avg_pool{rank}d", shape, size)


def test_a_scale_gives_the_same_size_where_its_product_rounds_down():
    x = np.zeros((1, 1, 90), np.float32)
    for run in (TORCH.real, TORCH.ported):
        assert run("interpolate", x, scale_factor=0.7)[0].shape == (1, 1, 62)


@pytest.mark.parametrize("mode", ["nearest", "nearest-exact"])
def test_nearest_indices(mode):
    assert_same_nearest_indices(TORCH, mode=mode)


def test_pytorchs_gradient_ignores_a_scale_that_keeps_the_size():
    x = np.arange(4, dtype=np.float32).reshape(1, 1, -1)
    ours, our_gradient = TORCH.ported("interpolate", x, scale_factor=1.1)
    theirs, their_gradient = TORCH.real("interpolate", x, scale_factor=1.1)
    assert_array_equal(ours, [[[0, 0, 1, 2]]])
    assert_array_equal(theirs, ours)
    # Nothing reads the last element.
    assert our_gradient[0, 0, 3] == 0
    assert their_gradient[0, 0, 3] != 0


def test_pytorch_does_not_unshuffle_an_empty_batch():
    x = np.zeros((0, 1, 2, 2), np.float32)
    assert TORCH.port.pixel_unshuffle(x, 2).shape == (0, 4, 1, 1)
    assert torch.nn.functional.pixel_unshuffle(torch.tensor(x), 2).shape == x.shape


def test_pytorch_truncates_a_fill_that_does_not_fit():
    assert torch.nn.functional.pad(torch.zeros(1, dtype=torch.int32), (1, 0), value=1.5)[0] == 1
    with pytest.raises(ValueError, match=r"1\.5"):
        TORCH.port.pad(np.zeros(1, np.int32), (1, 0), value=1.5)
