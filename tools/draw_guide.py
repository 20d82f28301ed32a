"""Draws the guide's pictures into a folder. jaxpad itself works out what each cell holds."""

import sys
from pathlib import Path
from string import ascii_lowercase

import matplotlib as mpl
import numpy as np
from jax.typing import ArrayLike
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

import jaxpad

FILL = -1
INCHES_PER_CELL = 0.3
COLOURS = mpl.colormaps["Set3"].colors


class Sheet:
    """A picture measured in cells, from its top left corner."""

    def __init__(self, width: float, height: float) -> None:
        self.figure = Figure(figsize=(width * INCHES_PER_CELL, height * INCHES_PER_CELL))
        self.axes = self.figure.add_axes((0, 0, 1, 1), xlim=(0, width), ylim=(height, 0))
        self.axes.set_axis_off()

    def text(self, x: float, y: float, text: str) -> None:
        self.axes.text(x, y, text, ha="center", va="center", fontsize=10)

    def frame(self, x: float, y: float, width: int, height: int) -> None:
        self.axes.add_patch(Rectangle((x, y), width, height, fill=False, linewidth=1.8, zorder=2))

    def arrow(self, start: float, end: float, y: float, label: str) -> None:
        self.axes.annotate("", (end, y), (start, y), arrowprops={"arrowstyle": "->"})
        self.text((start + end) / 2, y - 0.6, label)

    def cells(self, x: float, y: float, sources: ArrayLike, copies: ArrayLike = 1) -> None:
        """Each element has its own letter and colour. A sum is labelled with its count of terms."""
        sources, copies = np.broadcast_arrays(sources, copies)
        for (row, column), source in np.ndenumerate(sources):
            colour, letter = COLOURS[source], ascii_lowercase[source]
            if source == FILL:
                colour, letter = "white", "0"
            self.axes.add_patch(Rectangle((x + column, y + row), 1, 1, fc=colour, ec="#888888"))
            count = copies[row, column]
            self.text(x + column + 0.5, y + row + 0.5, f"{count if count > 1 else ''}{letter}")


def numbered(*shape: int) -> np.ndarray:
    return np.arange(np.prod(shape)).reshape(shape)


def modes() -> Sheet:
    sheet = Sheet(27, 18)
    for number, mode in enumerate(["constant", "edge", "wrap", "reflect", "symmetric"]):
        x, y = 0.5 + 9 * (number % 3), 1.5 + 9 * (number // 3)
        fill = FILL if mode == "constant" else 0
        sheet.text(x + 4, y - 0.7, f'"{mode}"')
        sheet.cells(x, y, jaxpad.pad(numbered(3, 4), 2, mode, constant_values=fill))
        sheet.frame(x + 2, y + 2, 4, 3)
    return sheet


def windows() -> Sheet:
    sheet, image = Sheet(27, 7), numbered(3, 4)
    patches = jaxpad.unfold(image, 2, axes=(0, 1))
    sheet.text(2.5, 0.8, "(3, 4)")
    sheet.cells(0.5, 2.3, image)
    sheet.frame(0.5, 2.3, 2, 2)
    sheet.arrow(5.2, 9.2, 3.8, "unfold")
    sheet.text(13.5, 0.8, str(patches.shape))
    for row, column in np.ndindex(patches.shape[:2]):
        sheet.cells(9.9 + 2.6 * column, 1.5 + 2.6 * row, patches[row, column])
    sheet.frame(9.9, 1.5, 2, 2)
    sheet.arrow(17.8, 21.8, 3.8, "fold")
    sheet.text(24.5, 0.8, "(3, 4)")
    sheet.cells(22.5, 2.3, image, jaxpad.fold(np.ones_like(patches), image.shape, axes=(0, 1)))
    return sheet


def shuffle() -> Sheet:
    sheet, image = Sheet(27, 4.5), numbered(1, 2, 6)
    channels = jaxpad.pixel_unshuffle(image, 2, axes=(1, 2), channel_axis=0)
    sheet.text(3.5, 0.8, str(image.shape))
    sheet.cells(0.5, 1.5, image[0])
    sheet.frame(0.5, 1.5, 2, 2)
    sheet.arrow(7, 12.2, 1.8, "pixel_unshuffle")
    sheet.arrow(12.2, 7, 3.4, "pixel_shuffle")
    sheet.text(19.6, 0.8, str(channels.shape))
    for number, channel in enumerate(channels):
        x = 12.7 + 3.6 * number
        sheet.cells(x, 2, channel)
        sheet.frame(x, 2, 1, 1)
        sheet.text(x + 1.5, 3.6, f"channel {number}")
    return sheet


def resize() -> Sheet:
    sheet, row = Sheet(27, 3), numbered(1, 3)
    results = {
        "input": row,
        "factor 2": jaxpad.upsample_nearest(row, 2, axes=1),
        'to 5, "center"': jaxpad.resize_nearest(row, 5, axes=1),
        'to 5, "floor"': jaxpad.resize_nearest(row, 5, axes=1, rule="floor"),
    }
    x = 0.5
    for caption, result in results.items():
        sheet.text(x + result.size / 2, 0.8, caption)
        sheet.cells(x, 1.5, result)
        x += result.size + 2.3
    return sheet


def filters() -> Sheet:
    sheet, samples = Sheet(27, 11.5), np.float32([0, 0, 1, 0.2, 0.8, 0.8])
    for number, method in enumerate(["linear", "cubic", "lanczos3", "area"]):
        left = 0.5 + 6.7 * number
        outputs = jaxpad.resize(samples, 27, method, axes=0)
        sheet.text(left + 3, 0.8, f'"{method}"')
        for values, style in (outputs, {"ms": 3, "c": "C0"}), (samples, {"mfc": "none", "c": "k"}):
            centres = (np.arange(values.size) + 0.5) * 6 / values.size
            sheet.axes.plot(left + centres, 5.5 - 3.5 * values, "o", **style)
    for number, align in enumerate(["center", "corners", "origin"]):
        left = 0.5 + 9 * number
        sheet.text(left + 3.75, 8.3, f'4 to 6, "{align}"')
        # A ramp that goes on past both ends would be resized to the positions themselves.
        options = {"axes": 0, "align": align, "mode": "constant"}
        inside = jaxpad.resize(np.ones(4), 6, **options)
        beyond = np.where(np.arange(6) < 3, -1, 4) * (1 - inside)
        positions = jaxpad.resize(np.arange(4.0), 6, **options) + beyond
        for cell in range(4):
            sheet.axes.add_patch(
                Rectangle((left + 1.8 * cell, 9.2), 1.8, 1.8, fc=COLOURS[cell], ec="#888888")
            )
        sheet.axes.plot(left + 1.8 * (np.arange(4) + 0.5), [9.7] * 4, "ko", mfc="none")
        sheet.axes.plot(left + 1.8 * (positions + 0.5), [10.5] * 6, "o", ms=3, c="C0")
    return sheet


def main() -> None:
    for picture in (modes, windows, shuffle, resize, filters):
        picture().figure.savefig(Path(sys.argv[1], f"{picture.__name__}.png"), dpi=170)


if __name__ == "__main__":
    main()
