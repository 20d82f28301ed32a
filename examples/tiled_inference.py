"""Runs a vessel detector over a large picture tile by tile, and blends the tiles without seams.

The picture is scikit-image's retina, by Mikael Häggström (CC0).
"""

import argparse
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import photo_files
import skimage.data
from jax import Array

import jaxpad

AXES = (0, 1)
REACH = 12  # how far from a pixel the model looks
FADE = 8


def model(image: Array) -> Array:
    """Scores dark ridges by their curvature. Like most networks, it pads its input with zeros."""
    offsets = np.arange(-REACH, REACH + 1)
    bell = np.exp(-np.square(offsets / 3) / 2)
    kernel = np.outer(bell, bell * (np.square(offsets / 3) - 1))
    kernel -= kernel.mean()
    across, down = (
        jax.scipy.signal.convolve(image, k, "same", precision="highest") for k in (kernel, kernel.T)
    )
    return jnp.tanh(jax.nn.relu(jnp.maximum(across, down)))


def abutting(image: Array, tile: int) -> Array:
    return jaxpad.map_tiles(model, image, tile, axes=AXES, weights=None)


def blended(image: Array, tile: int) -> Array:
    """Gives no weight to the pixels that saw past their tile, and cross-fades the rest."""
    from_edge = np.minimum(np.arange(tile), np.arange(tile)[::-1])
    fade = np.clip((from_edge + 1 - REACH) / FADE, 0, 1)
    # Each device takes one tile of a batch.
    split = {"batch_size": jax.device_count(), "axis_name": "tiles"}
    options = {"overlap": 2 * REACH + FADE, "weights": np.outer(fade, fade)}
    return jaxpad.map_tiles(model, image, tile, axes=AXES, **options, **split)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tile", type=int, default=128, help="a tile's side (default: 128)")
    tile = parser.parse_args().tile
    if tile <= 2 * REACH + FADE:
        parser.error(f"--tile must exceed the overlap, {2 * REACH + FADE}")

    jax.set_mesh(jax.make_mesh((jax.device_count(),), ("tiles",), (jax.sharding.AxisType.Auto,)))
    green = jnp.asarray(skimage.data.retina()[..., 1] / 255)
    # The picture's own rim needs surroundings too. A negative width takes them off again.
    extended = jaxpad.pad(green, REACH, "reflect")
    whole = jaxpad.pad(model(extended), -REACH)

    panels = {"input": green}
    for method in (abutting, blended):
        result = jaxpad.pad(jax.jit(method, static_argnums=1)(extended, tile), -REACH)
        error = jnp.abs(result - whole).max()
        print(f"{method.__name__} tiles: at most {error:.1e} from one pass over the whole picture")
        panels[f"{method.__name__} tiles"] = result

    output = Path("results/tiled_inference.png")
    close_ups = {name: np.stack([x[800:1180, 200:580]] * 3) for name, x in panels.items()}
    photo_files.write_side_by_side(output, close_ups)
    print("Wrote", output)


if __name__ == "__main__":
    main()
