"""Trains a kernel-predicting denoiser, and tests it on an unseen picture.

A small network turns each noisy pixel into a few features. `window_dot` compares them with those
of its 9 x 9 neighbours, and `window_sum` averages the neighbours' colours by that likeness.

The pictures ship with scikit-image: the coffee by Rachel Michetti and the cat by Stefan van der
Walt (CC0), the rocket by SpaceX and the astronaut by NASA (public domain).
"""

import argparse
from pathlib import Path

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import photo_files
import skimage.data
from jax import Array
from skimage.filters import gaussian
from skimage.metrics import peak_signal_noise_ratio

import jaxpad

NOISE, WINDOW, FEATURES, PATCH, BATCH = 25 / 255, 9, 8, 48, 8
WINDOWS = {"axes": (1, 2), "padding": "SAME", "mode": "reflect", "window_axis": 1}


class Denoiser(eqx.Module):
    """Works on `(3, height, width)`."""

    layers: list[eqx.nn.Conv2d]

    def __init__(self, key: Array) -> None:
        sizes = [(3, 2 * FEATURES), (2 * FEATURES, FEATURES)]
        keys = jax.random.split(key, len(sizes))
        self.layers = [eqx.nn.Conv2d(*s, 3, key=k) for s, k in zip(sizes, keys, strict=True)]

    def __call__(self, noisy: Array) -> Array:
        hidden = self.layers[0](jaxpad.pad(4 * (noisy - 0.5), 2, "reflect", axes=(1, 2)))
        features = 4 * self.layers[1](jax.nn.leaky_relu(hidden, 0.2))
        # -|a - b|^2 / 2 is a.b - |a|^2 / 2, but for a term that the softmax ignores.
        halves = jnp.square(features).sum(0, keepdims=True) / 2
        keys = jnp.concatenate([features, -halves])
        queries = jnp.concatenate([features, jnp.ones_like(halves)])
        likeness = jaxpad.window_dot(keys, queries, WINDOW, channel_axis=0, **WINDOWS)
        return jaxpad.window_sum(noisy, jax.nn.softmax(likeness, (0, 1))[None], **WINDOWS)


def to_planes(photo: np.ndarray) -> Array:
    return jnp.asarray(photo.transpose(2, 0, 1) / 255)


def cut_patches(image: Array) -> Array:
    patches = jaxpad.unfold(image, PATCH, axes=(1, 2), strides=PATCH // 2)
    return jnp.moveaxis(patches, 0, 2).reshape(-1, 3, PATCH, PATCH)


def add_noise(clean: Array, key: Array) -> Array:
    return clean + NOISE * jax.random.normal(key, clean.shape)


def train(patches: Array, steps: int) -> Denoiser:
    optimiser = optax.adam(optax.cosine_decay_schedule(1e-2, steps))

    def loss(network: Denoiser, clean: Array, key: Array) -> Array:
        return jnp.square(jax.vmap(network)(add_noise(clean, key)) - clean).mean()

    @jax.jit
    def step(network: Denoiser, state: optax.OptState, patches: Array, key: Array) -> tuple:
        choice_key, noise_key = jax.random.split(key)
        clean = jax.random.choice(choice_key, patches, (BATCH,))
        updates, state = optimiser.update(jax.grad(loss)(network, clean, noise_key), state)
        return optax.apply_updates(network, updates), state

    network = Denoiser(jax.random.key(0))
    state = optimiser.init(network)
    for key in jax.random.split(jax.random.key(1), steps):
        network, state = step(network, state, patches, key)
    return network


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=600, help="training steps (default: 600)")
    steps = parser.parse_args().steps
    if steps < 1:
        parser.error("--steps must be at least 1")

    photos = [skimage.data.coffee(), skimage.data.chelsea(), skimage.data.rocket()]
    network = train(jnp.concatenate([cut_patches(to_planes(photo)) for photo in photos]), steps)

    truth = to_planes(skimage.data.astronaut())
    noisy = add_noise(truth, jax.random.key(2))

    def psnr(image: Array | np.ndarray) -> float:
        return peak_signal_noise_ratio(np.asarray(truth), np.clip(image, 0, 1), data_range=1)

    blurs = [gaussian(np.asarray(noisy), s, channel_axis=0) for s in np.arange(0.5, 2, 0.1)]
    results = {"noisy": noisy, "best blur": max(blurs, key=psnr), "network": network(noisy)}
    panels = {}
    for name, result in results.items():
        print(f"{name}: {psnr(result):.2f} dB")
        panels[f"{name}, {psnr(result):.1f} dB"] = result
    panels["original"] = truth

    output = Path("results/denoising.png")
    close_ups = {caption: image[:, 30:230, 120:320] for caption, image in panels.items()}
    photo_files.write_side_by_side(output, close_ups)
    print("Wrote", output)


if __name__ == "__main__":
    main()
