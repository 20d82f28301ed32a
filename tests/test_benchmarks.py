"""The benchmark's own logic. Nothing here depends on how long a call takes."""

import importlib.util
import json
import math
import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from benchmarks import cases, plain_jax, products, random_cases, report, single_operations
from benchmarks.arrays import random_array, relative_error, rounding_tolerance
from benchmarks.contest import Row, Settings, WrongResultError, hold_contest, port_form
from benchmarks.operations import Case
from benchmarks.timing import FLOOR, JAXPAD, PLAIN, PYTORCH, Contender

SMALL_CASES = random_cases.generate(seed=1, count=16, megabytes=0.05)
SMALL_CASES += random_cases.generate(seed=1, count=4, megabytes=0.05, smooth=True)


@pytest.mark.parametrize("case", SMALL_CASES, ids=lambda case: case.name)
def test_every_plain_form_and_port_computes_what_jaxpad_does(case):
    with jax.enable_x64(True):
        x = random_array(case.input_shape, case.dtype)
        expected = case.mapped(case.call)(x)
        assert expected.size == case.output_size() * (case.vmap or (0, 1))[1]
        tolerance = rounding_tolerance(case.dtype) if case.family in ("fold", "interpolate") else 0
        for name, form in (plain_jax.forms(case) | {"port": port_form(case)}).items():
            if not form or (name, case.family) == ("image.resize", "resize"):
                continue  # it rounds its indices in float32
            actual = jax.jit(case.mapped(form))(x)
            assert relative_error(actual, expected) <= tolerance, name


@pytest.mark.parametrize("kind", ["sum", "dot"])
@pytest.mark.parametrize("channels", ["first", "last"])
def test_every_peer_of_a_window_product_computes_what_jaxpad_does(kind, channels):
    case = products.Product(kind, (2, 5, 3, 6), "float32", channels, 3, "reflect", 2, 2)
    settings = Settings(("forward",), only=("native", PLAIN), rounds=1)
    (row,) = products.measure(case, settings)
    assert list(row.seconds[PLAIN]) == ["slices", "patches"]


def test_random_cases_follow_their_seed_and_cover_the_interface():
    many = random_cases.generate(seed=0, count=200, megabytes=64)
    assert many == random_cases.generate(seed=0, count=200, megabytes=64)
    assert many != random_cases.generate(seed=1, count=200, megabytes=64)
    assert {c.family for c in many} == {"pad", "unfold", "fold", "unshuffle", "upsample", "resize"}
    assert {jnp.dtype(case.dtype).itemsize for case in many} == {1, 2, 4, 8, 16}
    assert {case.vmap[0] for case in many if case.vmap} == {2, -1}


@pytest.mark.parametrize(
    ("shape", "expected"),
    [((8, 4, 5), (2, 4, 5)), ((2, 8, 4), (2, 2, 4)), ((2, 3, 8), (2, 3, 8))],
)
def test_shrinking_takes_the_batch_then_the_channels(shape, expected):
    case = Case(cases.even_pad(1, "wrap", 1), shape, "float32", "first")
    assert case.shrunk(4).shape == expected


def _contest(*contenders):
    expected = jnp.ones(3)
    return hold_contest(
        Row("case", "forward"), contenders, lambda y: float(relative_error(y, expected)), 0.01, 1
    )


@pytest.mark.parametrize("wrong", [1.5, np.nan])
def test_a_wrong_peer_is_left_out_and_a_wrong_jaxpad_stops_the_run(wrong):
    def bad():
        return jnp.array([1, wrong, 1])

    row = _contest(Contender("good", PLAIN, lambda: jnp.ones(3)), Contender("bad", PLAIN, bad))
    assert list(row.seconds[PLAIN]) == ["good"]
    assert "relative error" in row.left_out["bad"]
    with pytest.raises(WrongResultError, match="case, forward, native"):
        _contest(Contender("native", JAXPAD, bad))


@pytest.mark.parametrize("direction", ["forward", "backward"])
def test_a_wrong_operation_is_caught_in_either_direction(monkeypatch, direction):
    case = Case(cases.even_pad(1, "reflect", 2), (2, 2, 9), "bfloat16", "first")
    monkeypatch.setattr(Case, "call", lambda _, x, route: jnp.pad(x, [(0, 0), (0, 0), (2, 2)]))
    with pytest.raises(WrongResultError):
        single_operations.measure(case, Settings((direction,), only=("xla",), rounds=1))


def test_summary_takes_geometric_means_against_the_best_peer_of_each_row():
    def row(direction, ours, pad, take, torch):
        peers = {PLAIN: {"jnp.pad": pad, "take": take}, PYTORCH: {"F.pad": torch}}
        return Row("case", direction, {FLOOR: {FLOOR: 2}, JAXPAD: {"xla": ours}} | peers)

    summary = report.summarise([row("forward", 2, 16, 4, 8), row("backward", 8, 32, 64, 4)])
    assert summary["xla: time over floor"]["both"] == pytest.approx(2)
    assert summary["xla: lead over best plain JAX"]["both"] == pytest.approx(math.sqrt(2 * 4))
    assert summary["xla: lead over usual idiom"]["forward"] == pytest.approx(8)
    assert summary["xla: lead over best peer"] == {
        "forward": pytest.approx(2),
        "backward": pytest.approx(0.5),
        "both": pytest.approx(1),
        "worst": pytest.approx(0.5),
        "worst case": "case, backward",
    }


@pytest.mark.skipif(not importlib.util.find_spec("matplotlib"), reason="needs the bench extra")
@pytest.mark.parametrize(
    "arguments",
    [
        ["random", "--count", "1", "--megabytes", "1"],
        ["blocks", "-k", "pyramid upsample bf16 last"],
    ],
    ids=lambda arguments: arguments[0],
)
def test_command_writes_its_results(tmp_path, arguments):
    options = ["--quick", "--only", "default", "plain", "--output", tmp_path]
    command = [sys.executable, "-m", "benchmarks", *arguments, *options]
    # From the repository's root, the sources would shadow an installed jaxpad.
    (tmp_path / "benchmarks").symlink_to(Path(cases.__file__).parent)
    subprocess.run(command, cwd=tmp_path, check=True)
    (results,) = tmp_path.glob("*.json")
    rows = json.loads(results.read_text())["rows"]
    assert [row["direction"] for row in rows] == ["forward", "backward"]
    assert all(list(row["seconds"][JAXPAD]) == ["default"] for row in rows)
    assert results.with_suffix(".png").read_bytes().startswith(b"\x89PNG")
