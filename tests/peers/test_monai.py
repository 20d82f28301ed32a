"""`map_tiles` against MONAI's `sliding_window_inference`."""

import warnings

import numpy as np
import pytest
import torch

import jaxpad

# MONAI decorates its networks with this, which PyTorch no longer has.
torch.jit.interface = lambda cls: cls
with warnings.catch_warnings(action="ignore"):  # of PyTorch's deprecations
    from monai.inferers import sliding_window_inference

MODELS = {
    "same size": lambda t: t * t - t.mean(),
    "shrinking": lambda t: t[..., ::2, ::2] - t.mean(),
    "enlarging": lambda t: t[..., np.arange(2 * t.shape[-1]) // 2] - t.mean(),
}


@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
@pytest.mark.parametrize("weights", ["gaussian", None])
@pytest.mark.parametrize("shape", [(42, 26), (12, 40), (18, 20, 34)], ids=str)
def test_equal_arguments_give_the_same(shape, weights, model):
    x = np.random.default_rng(0).standard_normal((1, 2, *shape), np.float32)
    expected = sliding_window_inference(
        torch.tensor(x), 16, 1, model, 0.25, weights or "constant", padding_mode="reflect"
    )
    actual = jaxpad.map_tiles(model, x, 16, axes=range(2, x.ndim), overlap=4, weights=weights)
    np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-5)
