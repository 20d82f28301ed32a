"""Reads a photograph as `(3, height, width)` floats in [0, 1], and writes the comparison."""

from pathlib import Path

import numpy as np
import skimage.data
from PIL import Image, ImageDraw, ImageOps

_CAPTION_HEIGHT = 28
_LEAST_PANEL_WIDTH = 200


def read(path: Path | None, longest_side: int) -> np.ndarray:
    """Reads `path`, or else scikit-image's astronaut, and shrinks it to `longest_side`."""
    if path is None:
        photo = Image.fromarray(skimage.data.astronaut())
    else:
        with Image.open(path.expanduser()) as file:
            photo = _as_rgb(ImageOps.exif_transpose(file))
    scale = min(longest_side / max(photo.size), 1)
    width, height = (max(round(side * scale), 1) for side in photo.size)
    photo = photo.resize((width, height), Image.Resampling.LANCZOS)
    return np.asarray(photo, np.float32).transpose(2, 0, 1) / 255


def _as_rgb(photo: Image.Image) -> Image.Image:
    if photo.mode.startswith(("I", "F")):
        # Pillow would clip these deep grey modes to 255, so stretch them over that range.
        values = np.nan_to_num(np.asarray(photo, np.float64), posinf=0, neginf=0)
        values -= values.min()
        photo = Image.fromarray(np.uint8(255 * values / (values.max() or 1)))
    if photo.has_transparency_data:
        photo = Image.alpha_composite(Image.new("RGBA", photo.size, "white"), photo.convert("RGBA"))
    return photo.convert("RGB")


def write_side_by_side(path: Path, panels: dict[str, np.ndarray]) -> None:
    _, height, width = next(iter(panels.values())).shape
    step = max(width, _LEAST_PANEL_WIDTH) + 8
    sheet = Image.new("RGB", (step * len(panels) - 8, height + _CAPTION_HEIGHT), "white")
    for number, (caption, image) in enumerate(panels.items()):
        pixels = np.uint8(np.round(255 * np.clip(image, 0, 1))).transpose(1, 2, 0)
        sheet.paste(Image.fromarray(pixels), (number * step, _CAPTION_HEIGHT))
        ImageDraw.Draw(sheet).text((number * step + 4, 5), caption, "black", font_size=16)
    path.parent.mkdir(parents=True, exist_ok=True)
    sheet.save(path, "PNG")
