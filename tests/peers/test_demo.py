"""The demo, run as a user runs it."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import skimage.data
from PIL import Image

EXAMPLES = Path(__file__).parents[2] / "examples"
read = runpy.run_path(str(EXAMPLES / "photo_files.py"))["read"]


def demo(folder, *arguments):
    command = [sys.executable, EXAMPLES / "restore_photo.py", *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def test_a_photo_of_odd_size_is_restored(tmp_path):
    Image.fromarray(skimage.data.chelsea()[40:181, 100:305]).save(tmp_path / "cat.png")
    run = demo(tmp_path, "cat.png", "--steps", "80")
    assert run.returncode == 0, run.stderr
    assert float(re.search(r"a gain of (\S+) dB", run.stdout)[1]) > 6
    assert re.search(r"jaxpad_gather_transpose on \w+: (native|xla), because", run.stdout)
    with Image.open(tmp_path / "results" / "restored.png") as sheet:
        assert sheet.width > 3 * 205


def test_a_file_that_is_no_image_gives_one_line(tmp_path):
    (tmp_path / "notes.png").write_text("not a picture")
    run = demo(tmp_path, "notes.png")
    assert run.returncode == 1
    assert "Cannot read notes.png as an image" in run.stderr
    assert "Traceback" not in run.stderr


def test_a_tilde_that_the_shell_left_to_make_is_expanded(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    Image.new("RGB", (4, 2)).save(tmp_path / "small.png")
    assert read(Path("~/small.png"), 512).shape == (3, 2, 4)


def test_a_thin_photo_keeps_one_row(tmp_path):
    Image.new("RGB", (3000, 2)).save(tmp_path / "strip.png")
    assert read(tmp_path / "strip.png", 512).shape == (3, 1, 512)


@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "RGBA", "CMYK", "I;16", "I", "F"])
def test_every_colour_mode_is_read_and_shrunk(tmp_path, mode):
    ramp = np.tile(np.linspace(0, 1, 200), (100, 1))
    deep = {"I;16": np.uint16(ramp * 65535), "I": np.int32(ramp * 1e6), "F": np.float32(ramp)}
    Image.fromarray(deep.get(mode, np.uint8(ramp * 255))).convert(mode).save(tmp_path / "ramp.tif")
    photo = read(tmp_path / "ramp.tif", 50)
    assert photo.shape == (3, 25, 50)
    np.testing.assert_allclose(photo.mean(axis=(0, 1)), np.linspace(0, 1, 50), atol=0.05)
