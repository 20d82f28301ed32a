"""The examples, run as a user runs them."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def run(tmp_path):
    def figures_of(name, *arguments):
        """The number on each `label: ...` line that the example prints."""
        command = [sys.executable, EXAMPLES / f"{name}.py", *arguments]
        printed = subprocess.check_output(command, cwd=tmp_path, text=True)
        with Image.open(tmp_path / "results" / f"{name}.png") as picture:
            picture.verify()
        lines = re.findall(r"^(.+): \D*(\d\S*)", printed, re.MULTILINE)
        return {label: float(number) for label, number in lines}

    return figures_of


def test_blending_removes_the_seams(run):
    errors = run("tiled_inference", "--tile", "150")
    assert errors["abutting tiles"] > 0.5
    assert errors["blended tiles"] < 1e-3


def test_the_network_beats_bicubic_interpolation(run):
    psnr = run("super_resolution", "--steps", "400")
    assert psnr["network"] > psnr["bicubic"] > psnr["nearest"]


def test_the_denoiser_beats_the_best_blur(run):
    psnr = run("denoising", "--steps", "60")
    assert psnr["network"] > psnr["best blur"] > psnr["noisy"]


def test_the_stft_and_its_inverse_agree_with_scipy(run):
    errors = run("stft")
    for check in ("STFT against SciPy", "inverse against SciPy", "round trip"):
        assert errors[check] < 1e-5, check
