"""Small Flax Linen and Equinox models that use jaxpad learn to sharpen pictures, with Optax."""

import equinox as eqx
import jax
import jax.numpy as jnp
import optax
from flax import linen

import jaxpad
from jaxpad.compat import torch as F

STEPS = 80
SHARP = jax.image.resize(jax.random.normal(jax.random.key(0), (8, 4, 4)), (8, 16, 16), "cubic")
COARSE = SHARP.reshape(8, 8, 2, 8, 2).mean(axis=(2, 4))


class FlaxModel(linen.Module):
    """Channels last, on a batch, with jaxpad's own functions."""

    @linen.compact
    def __call__(self, x):
        axes, stem, head = (1, 2), linen.Conv(8, (3, 3), padding="VALID"), linen.Dense(4)
        y = linen.gelu(stem(jaxpad.pad(x, 1, "REFLECT", axes=axes)))
        y = jaxpad.unfold(y, 3, axes=axes, padding="SAME", mode="edge", window_axis=-2)
        y = jaxpad.pixel_shuffle(head(jax.lax.collapse(y, 3)), 2, axes=axes, channel_axis=-1)
        return y + jaxpad.upsample_nearest(x, 2, axes=axes)


class EquinoxModel(eqx.Module):
    """Channels first, on one picture, with the PyTorch port."""

    stem: eqx.nn.Conv2d
    mix: jax.Array
    head: eqx.nn.Conv2d

    def __init__(self, key):
        keys = jax.random.split(key, 3)
        self.stem = eqx.nn.Conv2d(1, 4, 3, key=keys[0])
        self.mix = jax.random.normal(keys[1], (36, 36)) / 36
        self.head = eqx.nn.Conv2d(16, 4, 1, key=keys[2])

    def __call__(self, x):
        y = jax.nn.gelu(self.stem(F.pad(x, (1, 1, 1, 1), "replicate")))
        y = F.fold(self.mix @ F.unfold(y, 3, padding=1), 8, 3, padding=1)
        y = F.pixel_unshuffle(F.interpolate(y[None], scale_factor=2)[0], 2)
        return F.pixel_shuffle(self.head(y), 2) + F.interpolate(x[None], 16)[0]


def assert_learned(losses, stem_before, stem_after):
    # Repeating pixels, as the skip connection does, is the loss to beat.
    repeated = COARSE.repeat(2, axis=1).repeat(2, axis=2)
    assert losses[-1] < min(losses[0], jnp.square(repeated - SHARP).mean()) / 2
    # The first layer moves only if gradients pass through the operations after it.
    assert jnp.abs(stem_after - stem_before).max() > 0.01


def test_flax_model_learns():
    model, optimizer, pictures = FlaxModel(), optax.adam(0.01), COARSE[..., None]
    variables = model.init(jax.random.key(0), pictures)
    state, stem = optimizer.init(variables), variables["params"]["Conv_0"]["kernel"]

    @jax.jit
    def step(variables, state):
        loss, gradient = jax.value_and_grad(
            lambda variables: jnp.square(model.apply(variables, pictures)[..., 0] - SHARP).mean()
        )(variables)
        updates, state = optimizer.update(gradient, state)
        return optax.apply_updates(variables, updates), state, loss

    losses = []
    for _ in range(STEPS):
        variables, state, loss = step(variables, state)
        losses.append(loss)
    assert_learned(losses, stem, variables["params"]["Conv_0"]["kernel"])


def test_equinox_model_learns():
    model, optimizer = EquinoxModel(jax.random.key(0)), optax.adam(0.01)
    state, stem = optimizer.init(model), model.stem.weight

    @eqx.filter_jit
    def step(model, state):
        loss, gradient = eqx.filter_value_and_grad(
            lambda model: jnp.square(jax.vmap(model)(COARSE[:, None])[:, 0] - SHARP).mean()
        )(model)
        updates, state = optimizer.update(gradient, state)
        return eqx.apply_updates(model, updates), state, loss

    losses = []
    for _ in range(STEPS):
        model, state, loss = step(model, state)
        losses.append(loss)
    assert_learned(losses, stem, model.stem.weight)
