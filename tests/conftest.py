"""Chooses the backend that the whole suite runs on."""

import itertools
import os

import jax
import pytest

from jaxpad._backends import native

HOST_DEVICES = 8


def pytest_addoption(parser):
    parser.addoption(
        "--backend",
        choices=["cpu", "cuda", "replay"],
        help="Default: the GPU if JAX has one, else the CPU. With 'cuda', having no GPU is a "
        "failure. 'replay' runs the CUDA kernels' code on the CPU.",
    )
    parser.addoption("--examples", type=int, default=200, help="Cases for the property tests.")
    parser.addoption("--all-blocks", action="store_true", help="In tests/h100: every variant.")
    parser.addoption("--seed", type=int, default=0, help="Seed of the property tests.")


def pytest_configure(config):
    # Hypothesis would otherwise leave a folder wherever pytest is started.
    os.environ.setdefault(
        "HYPOTHESIS_STORAGE_DIRECTORY", str(config.rootpath / ".hypothesis_cache")
    )
    backend = config.getoption("backend")
    jax.config.update("jax_num_cpu_devices", HOST_DEVICES)
    if backend in ("cpu", "replay"):
        jax.config.update("jax_platforms", "cpu")
    if backend == "replay":
        native.BACKENDS["cpu"] = native.load("cuda_replay", "cpu")
        if reason := native.BACKENDS["cpu"].unavailable_reason:
            raise pytest.UsageError(f"--backend=replay: {reason}")
    if backend == "cuda" and jax.default_backend() != "gpu":
        raise pytest.UsageError("--backend=cuda: JAX has no GPU")


def pytest_collection_modifyitems(config, items):
    if config.getoption("backend") == "replay":
        # The "xla" route runs no kernel, so the replay would only repeat the CPU suite.
        calls = [getattr(item, "callspec", None) for item in items]
        repeated = [bool(call and call.params.get("route") == "xla") for call in calls]
        config.hook.pytest_deselected(items=list(itertools.compress(items, repeated)))
        items[:] = [item for item, skip in zip(items, repeated, strict=True) if not skip]


def pytest_report_header():
    backend = native.BACKENDS["cuda" if jax.default_backend() == "gpu" else "cpu"]
    return f"JAX {jax.__version__} on {jax.devices()[0].device_kind}, {backend.name} kernels"


@pytest.fixture(params=["native", "xla"])
def route(request):
    return request.param


@pytest.fixture
def x64():
    with jax.enable_x64(True):
        yield
