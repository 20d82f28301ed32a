"""The recipes of docs/window-products.md, against the usual PyTorch code for each."""

import re
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
import torch.nn.functional as F

import jaxpad

RECIPES = {"jax": jax, "jnp": jnp, "jaxpad": jaxpad}
PAGE = Path(__file__).parents[2] / "docs" / "window-products.md"
for code in re.findall(r"```python\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL):
    exec(code, RECIPES)


def convex_upsample(flow, mask):
    n, _, h, w = flow.shape
    weights = mask.view(n, 1, 9, 8, 8, h, w).softmax(2)
    patches = F.unfold(8 * flow, 3, padding=1).view(n, 2, 9, 1, 1, h, w)
    return (weights * patches).sum(2).permute(0, 1, 4, 2, 5, 3).reshape(n, 2, 8 * h, 8 * w)


def carafe(x, kernels):
    n, c, h, w = x.shape
    patches = F.interpolate(F.unfold(x, 5, padding=2).view(n, -1, h, w), scale_factor=2)
    return (patches.view(n, c, 25, 2 * h, 2 * w) * kernels[:, None]).sum(2)


def cost_volume(first, second):
    (h, w), padded = first.shape[2:], F.pad(second, [4] * 4)
    shifted = [padded[..., i : i + h, j : j + w] for i in range(9) for j in range(9)]
    return torch.stack([(first * each).mean(1) for each in shifted], 1)


def local_attention(q, k, v):
    """Attention over the whole picture, masked to the window."""
    places = torch.cartesian_prod(*map(torch.arange, q.shape[1:3]))
    near = (places[:, None] - places).abs().amax(-1) <= 3
    tokens = (x.flatten(1, 2).transpose(1, 2) for x in (q, k, v))
    return F.scaled_dot_product_attention(*tokens, attn_mask=near).transpose(1, 2).reshape(q.shape)


SHAPES = {
    convex_upsample: [(2, 2, 5, 6), (2, 576, 5, 6)],
    carafe: [(2, 3, 6, 7), (2, 25, 12, 14)],
    cost_volume: [(2, 5, 9, 11)] * 2,
    local_attention: [(2, 9, 11, 2, 8)] * 3,
}


@pytest.mark.parametrize("original", SHAPES, ids=lambda original: original.__name__)
def test_a_recipe_and_its_gradients_match_pytorch(original, route):
    rng = np.random.default_rng(0)
    arrays = [rng.standard_normal(shape, np.float32) for shape in SHAPES[original]]
    tensors = [torch.tensor(array, requires_grad=True) for array in arrays]
    wanted = original(*tensors)
    g = rng.standard_normal(wanted.shape, np.float32)
    gradients = torch.autograd.grad(wanted, tensors, torch.tensor(g))

    @jax.jit
    def there_and_back(*arrays):
        result, pull_back = jax.vjp(RECIPES[original.__name__], *arrays)
        return result, *pull_back(g)

    with jaxpad.default_implementation(route):
        results = there_and_back(*arrays)
    for ours, theirs in zip(results, [wanted, *gradients], strict=True):
        np.testing.assert_allclose(ours, theirs.detach().numpy(), 1e-4, 1e-4, strict=True)
