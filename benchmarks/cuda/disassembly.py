"""Reads the kernels' machine code and resources out of the built module."""

import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

ARCHITECTURE = "sm_90"


@dataclass(frozen=True)
class Instruction:
    guard: str
    opcode: str
    modifiers: tuple[str, ...]
    operands: tuple[str, ...]


@dataclass(frozen=True)
class Kernel:
    name: str  # of its C++ type
    registers: int
    local_bytes: int  # spills and stack
    code: list[Instruction]


def read_kernels(module: Path) -> dict[str, Kernel]:
    usage = dict(re.findall(r"Function (\S+):\s+(REG:.*)", _dump(module, "--dump-resource-usage")))
    if not usage:
        sys.exit(f"{module} has no {ARCHITECTURE} code: build with JAXPAD_CUDA_ARCHITECTURES=90")
    parts = re.split(r"Function : (\S+)", _dump(module, "--dump-sass"))
    kernels = {}
    for symbol, entry, text in zip(parts[1::2], demangle(*parts[1::2]), parts[2::2], strict=True):
        name = re.sub(r"^voidentry<(.*)>\(.*$", r"\1", entry)
        figures = {key: int(value) for key, value in re.findall(r"(\w+):(\d+)", usage[symbol])}
        code = [parse(line) for line in re.findall(r"/\*[0-9a-f]{4,}\*/\s+(.*?)\s*;", text)]
        kernels[name] = Kernel(name, figures["REG"], figures["STACK"] + figures["LOCAL"], code)
    return kernels


def demangle(*symbols: str) -> list[str]:
    """Without namespaces or spaces."""
    text = subprocess.check_output(["c++filt", "--types", *symbols], text=True)
    return re.sub(r"jaxpad::|cuda::| ", "", text).splitlines()


def parse(line: str) -> Instruction:
    found = re.fullmatch(r"(?:@(\S+)\s+)?(\S+)\s*(.*)", line.replace(".reuse", ""))
    assert found
    opcode, *modifiers = found[2].split(".")
    operands = tuple(operand.strip() for operand in found[3].split(",") if operand)
    return Instruction(found[1] or "PT", opcode, tuple(modifiers), operands)


def _dump(module: Path, option: str) -> str:
    folders = [os.environ["PATH"], *(f"{folder}/nvidia/cu13/bin" for folder in sys.path)]
    path = os.pathsep.join(folders)
    if not all(shutil.which(tool, path=path) for tool in ("cuobjdump", "nvdisasm")):
        sys.exit(
            "This needs NVIDIA's tools: pip install nvidia-cuda-cuobjdump nvidia-cuda-nvdisasm"
        )
    command = ["cuobjdump", "--gpu-architecture", ARCHITECTURE, option, str(module)]
    return subprocess.check_output(command, text=True, env=os.environ | {"PATH": path})
