"""The built CUDA module, with no GPU: what it says of a driver, and what it loads."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from jaxpad._backends import native

MODULE = native.BACKENDS["cuda"].module
ROOT = Path(__file__).parent.parent

pytestmark = pytest.mark.skipif(not MODULE, reason="jaxpad was built without its CUDA kernels")


@pytest.fixture(scope="module")
def ask(tmp_path_factory):
    """Gives `unavailable_reason()` in a process that has a stub for a driver."""
    folder = tmp_path_factory.mktemp("driver")
    compiler = shutil.which("c++") or pytest.skip("needs a C++ compiler")
    source, library = ROOT / "tests/cuda/stub_driver.cc", folder / "libcuda.so.1"
    subprocess.run([compiler, "-shared", "-fPIC", source, "-o", library], check=True)

    def run(version=13000, cards=(), error=0):
        settings = {"VERSION": version, "INIT_ERROR": error, "CARDS": len(cards)}
        settings |= {f"CARD{number}": card for number, card in enumerate(cards)}
        environment = {f"STUB_{name}": str(value) for name, value in settings.items()}
        environment |= {"LD_LIBRARY_PATH": folder, "PYTHONPATH": Path(MODULE.__file__).parent}
        command = [sys.executable, "-c", "import _cuda; print(_cuda.unavailable_reason())"]
        return subprocess.check_output(command, env=os.environ | environment, text=True).strip()

    return run


def built(prefix):
    names = MODULE.architectures.split()
    return [int(name.removeprefix(prefix)) for name in names if name.startswith(prefix)]


def test_an_old_driver_is_named_with_both_versions_and_the_mend(ask):
    major = MODULE.cuda_version // 1000
    reason = ask(version=12000, cards=built("sm_"))
    assert f"supports CUDA 12.0 but jaxpad was built with CUDA {major}." in reason
    assert reason.endswith("update the driver")
    reason = ask(version=12040, cards=built("sm_"))
    assert reason.endswith("None" if major == 12 else "JAXPAD_CUDA_VERSION=12")


def test_cards_that_were_built_for_are_served(ask):
    assert ask(cards=[*built("sm_"), built("sm_")[0] + 1]) == "None"


def test_a_card_that_was_not_built_for_is_named_with_the_mend(ask):
    unserved = next((card for card in (75, 90, 110) if card not in built("sm_")), None)
    reason = ask(cards=[built("sm_")[0], unserved or pytest.skip("this build serves every card")])
    assert reason.startswith("GPU 1 is sm_")
    assert "reinstall jaxpad with JAXPAD_CUDA_ARCHITECTURES=" in reason
    assert "CUDA_VISIBLE_DEVICES" in ask(cards=[70])


def test_only_ptx_serves_a_future_card(ask):
    assert (ask(version=99000, cards=[150]) == "None") == bool(built("compute_"))


def test_a_driver_that_does_not_start(ask):
    assert ask(error=100) == "no NVIDIA GPU is visible"
    assert ask(error=999) == "the NVIDIA driver's cuInit failed with CUDA error 999"


def test_every_handler_loads_every_kernel_before_a_program_runs():
    assert {tuple(stages) for stages in MODULE.handlers.values()} == {("initialize", "execute")}
    # The CUDA runtime registers each kernel in the binary by its mangled name.
    names = re.findall(rb"(_ZN6jaxpad4cuda5entry\w+)\0", Path(MODULE.__file__).read_bytes())
    assert len(set(names)) == MODULE.kernel_count > 0
