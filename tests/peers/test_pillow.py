"""`resize` against Pillow, whose filters are those of the defaults."""

import numpy as np
import pytest
from PIL import Image

import jaxpad

FILTERS = {"linear": "BILINEAR", "cubic": "BICUBIC", "lanczos3": "LANCZOS"}


@pytest.mark.parametrize("shape", [(9, 14), (61, 50), (1, 80)], ids=str)
@pytest.mark.parametrize(("method", "name"), FILTERS.items())
def test_filters(method, name, shape):
    x = np.random.default_rng(0).random((31, 43), np.float32)
    theirs = Image.fromarray(x).resize(shape[::-1], Image.Resampling[name])
    np.testing.assert_allclose(jaxpad.resize(x, shape, method, axes=(0, 1)), theirs, atol=1e-6)
