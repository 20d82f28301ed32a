"""Runs both sides of each row in the tables of `docs/porting.md`."""

import functools
import re
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from frameworks import in_paddle, whole_numbers

import jaxpad

PAGE = Path(__file__).parents[2] / "docs" / "porting.md"
SHAPE = (2, 4, 6, 8)


def evaluate(convert, modules, line, names, arrays):
    return eval(line, modules | names | {name: convert(array) for name, array in arrays.items()})


in_jax = functools.partial(
    evaluate, jnp.asarray, {"jax": jax, "jnp": jnp, "lax": jax.lax} | vars(jaxpad)
)
SECTIONS = {
    "PyTorch": ("NCHW", functools.partial(evaluate, torch.tensor, {"F": torch.nn.functional})),
    "Paddle": ("NCHW", functools.partial(in_paddle, "evaluate")),
    "Plain JAX": ("NHWC", in_jax),
}


def rows(section):
    table = PAGE.read_text().split(f"### {section}\n")[1].split("\n#")[0]
    found = re.findall(r"^\| `(.+)` \| `(.+)` \|$", table, re.MULTILINE)
    assert len(found) == table.count("\n|") - 2
    return [(section, *row) for row in found]


@pytest.mark.parametrize(("section", "theirs", "ours"), [r for s in SECTIONS for r in rows(s)])
def test_row(section, theirs, ours):
    layout, in_framework = SECTIONS[section]
    names = dict(zip(layout, SHAPE, strict=True))
    arrays = {"x": whole_numbers(SHAPE), "columns": whole_numbers((2, 4 * 9, 6 * 8))}
    expected = np.array(in_framework(theirs, names, arrays).tolist())
    tolerance = 0.01 if ours.startswith("resize(") else 0  # of values up to 1000
    np.testing.assert_allclose(in_jax(ours, names, arrays), expected, 0, tolerance)


def test_the_grid_sample_recipe():
    names = {}
    exec(
        PAGE.read_text().split("### `grid_sample`")[1].split("```")[1].removeprefix("python"), names
    )
    plane, grid = whole_numbers((5, 7)), whole_numbers((4, 6, 2)) / 700
    tensors = torch.tensor(plane)[None, None], torch.tensor(grid)[None]
    expected = torch.nn.functional.grid_sample(*tensors, align_corners=False)[0, 0]
    np.testing.assert_allclose(names["grid_sample"](plane, grid), expected, atol=1e-2)
