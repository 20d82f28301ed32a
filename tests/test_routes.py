"""The choice of route, and what `info` says of the backends."""

import logging
import os
import subprocess
import sys
import types

import jax
import jax.numpy as jnp
import jaxlib
import numpy as np
import pytest
from checks import kernel_calls

import jaxpad
from jaxpad._backends import native, routes

X = np.arange(4, dtype=np.float32)
PLATFORM = "cuda" if jax.default_backend() == "gpu" else "cpu"


def fold_border(g, implementation=None):
    return jaxpad.pad_transpose(g, 1, "edge", implementation=implementation)


@pytest.fixture
def replace_backend(monkeypatch):
    def replace(**attributes):
        module = types.SimpleNamespace(architectures="sm_90", **attributes) if attributes else None
        monkeypatch.setitem(native.BACKENDS, PLATFORM, native.Backend(PLATFORM, module))
        monkeypatch.setattr(routes, "_warned_of", set())
        jax.clear_caches()

    yield replace
    jax.clear_caches()


@pytest.mark.parametrize(
    ("attributes", "reason"),
    [
        ({}, "built without"),
        ({"jaxlib_version": "999.0.0"}, "built against jaxlib 999.0.0"),
        (
            {"jaxlib_version": jaxlib.__version__, "unavailable_reason": lambda: "an old driver"},
            "an old driver",
        ),
    ],
)
def test_an_unavailable_backend_warns_once_and_takes_xla(attributes, reason, replace_backend):
    replace_backend(**attributes)
    with pytest.warns(RuntimeWarning, match=reason) as warned:
        assert fold_border(X).tolist() == [1, 5]
        assert fold_border(X[:3]).tolist() == [3]
    assert len(warned) == 1
    with pytest.raises(ValueError, match=reason):
        fold_border(X, "native")
    report = jaxpad.info().backends[PLATFORM]
    assert (report.built, report.loaded) == (bool(attributes), False)
    assert reason in str(report)


@pytest.mark.parametrize(
    ("run", "reason"),
    [
        (lambda f: f(X.astype(jnp.int4)), "do not take int4"),
        (lambda f: jax.export.export(jax.jit(f))(X), "exported program"),
        (lambda f: jax.jit(f).trace(X).lower(lowering_platforms=("tpu",)), "no kernels for tpu"),
    ],
)
def test_native_raises_where_the_default_takes_xla(run, reason, caplog):
    with pytest.raises(ValueError, match=reason):
        run(lambda g: fold_border(g, "native"))
    with caplog.at_level(logging.DEBUG, "jaxpad"):
        run(fold_border)
    assert ": xla, because " in caplog.text
    assert reason in caplog.text


def test_more_spatial_axes_than_the_kernels_take():
    x = np.ones((1,) * 17, np.int8)
    assert np.asarray(jaxpad.pad(x, (0, 1))).sum() == 1
    with pytest.raises(ValueError, match="at most 16 spatial axes"):
        jaxpad.pad(x, (0, 1), implementation="native")


def test_the_default_runs_kernels_but_lets_xla_fuse_a_constant_pad(caplog):
    assert kernel_calls(fold_border, X) == ["sum"] * (PLATFORM == "cpu")
    assert kernel_calls(lambda x: jaxpad.pad(x, 1), X) == []
    with caplog.at_level(logging.DEBUG, "jaxpad"):
        jaxpad.pad(X, 13)  # an eager call has nothing to fuse with
    assert f"jaxpad_gather on {PLATFORM}: native" in caplog.text


def test_the_module_prints_a_report_and_import_starts_no_backend(tmp_path):
    def run(*arguments):
        command = [sys.executable, *arguments]
        return subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, text=True)

    report = run("-m", "jaxpad").stdout
    assert "cpu: built for baseline" in report
    assert "cuda: " in report
    # The device count can be set only while no backend has started.
    run("-c", "import jax, jaxpad; jax.config.update('jax_num_cpu_devices', 3)")


@pytest.mark.parametrize("limit", ["baseline", " AVX2 ", "", "sse9"])
def test_the_instruction_set_can_be_limited(limit, tmp_path):
    command, variables = [sys.executable, "-m", "jaxpad"], {"JAXPAD_MAX_CPU_ISA": limit}
    run = subprocess.run(command, cwd=tmp_path, env=os.environ | variables, capture_output=True)
    supported = native.CPU.supported_instruction_sets()
    if limit == "sse9":
        assert b"must be one of baseline, avx2, avx512, got 'sse9'" in run.stderr
    else:
        name = limit.strip().lower()
        assert f"in use: {name if name in supported else supported[-1]}" in run.stdout.decode()


def test_a_shuffle_into_one_channel_takes_no_extra_pass():
    def shuffle(x):
        return jaxpad.pixel_shuffle(x, 2, axes=(2, 3), channel_axis=1, implementation="native")

    x = np.zeros((3, 4, 8, 16), jnp.bfloat16)
    assert jax.jit(shuffle).lower(x).compile().memory_analysis().temp_size_in_bytes < x.nbytes
