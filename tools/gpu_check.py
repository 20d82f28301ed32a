"""Builds jaxpad for this machine's GPU, then tests and times it. Needs no network.

It installs into the current Python environment, which must hold JAX with its CUDA plugin,
scikit-build-core, nanobind, CMake and the packages of jaxpad's `test` extra. Each
stage writes its log to the output folder as it goes.
"""

import argparse
import dataclasses
import importlib.util
import os
import re
import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PYTHON = [sys.executable, "-u", "-m"]
TESTS_PASSED = r"^\d+ passed"  # the sanitizer can exit with 0 when its program dies
SUITE_WORKERS = 8  # each holds a CUDA context
REHEARSED_BENCHMARK = ["-k", "upsample 8x256x64x64", "--quick"]  # a CPU runs a quarter of it


@dataclasses.dataclass
class Command:
    words: list[str]
    variables: dict[str, str] = dataclasses.field(default_factory=dict)
    must_print: str = ""  # a pattern, where a status of 0 is no proof of success


Commands = Iterator[Command]


class MissingToolError(Exception):
    """A stage cannot run here."""


def build(options: argparse.Namespace) -> Commands:
    architectures = "90" if options.rehearse else "native"
    settings = [
        "-Cbuild-dir=build/gpu-check",
        f"-Ccmake.define.JAXPAD_CUDA_REPLAY={options.rehearse}",
    ]
    offline = ["--no-build-isolation", "--no-deps", "--no-index"]
    offline.append("--ignore-requires-python")  # a GPU machine may have Python 3.12
    yield Command(
        [*PYTHON, "pip", "install", *offline, *settings, "--editable", "."],
        {"JAXPAD_CUDA": "ON", "JAXPAD_CUDA_ARCHITECTURES": architectures},
    )
    yield Command([*PYTHON, "jaxpad"])


def _pytest(options: argparse.Namespace) -> list[str]:
    return [*PYTHON, "pytest", "-q", f"--backend={'replay' if options.rehearse else 'cuda'}"]


def suite(options: argparse.Namespace) -> Commands:
    yield Command([*_pytest(options), "-n", "auto", f"--maxprocesses={SUITE_WORKERS}"])


def sanitizer(options: argparse.Namespace) -> Commands:
    files = [f"tests/test_{name}.py" for name in ("cuda", "cuda_products", "resize")]
    tests = [*_pytest(options), *files, "-k", "test_each_family and float32 and not float16"]
    if options.rehearse:  # the sanitizer starts no program without a GPU
        yield Command(tests, must_print=TESTS_PASSED)
        return
    program = shutil.which("compute-sanitizer")
    program = program or shutil.which("/usr/local/cuda/bin/compute-sanitizer")
    if not program:
        raise MissingToolError("compute-sanitizer is not on the PATH")
    # XLA probes the driver with calls that fail on purpose.
    flags = ["--error-exitcode=1", "--report-api-errors=no", "--kernel-name", "kns=jaxpad"]
    # With an allocation for each buffer, an access past its end does not land in a pool.
    for tool in ("memcheck", "racecheck", "synccheck"):
        yield Command(
            [program, "--tool", tool, *flags, *tests],
            {"XLA_PYTHON_CLIENT_ALLOCATOR": "platform"},
            must_print=TESTS_PASSED,
        )


def _benchmark(options: argparse.Namespace, folder: str, *arguments: str) -> Commands:
    few = REHEARSED_BENCHMARK if options.rehearse else []
    yield Command(
        [*PYTHON, "benchmarks", *arguments, *few, "--output", str(options.output / folder)]
    )


def floor(options: argparse.Namespace) -> Commands:
    yield from _benchmark(options, "floor", "--only", "native")


def benchmark(options: argparse.Namespace) -> Commands:
    yield from _benchmark(options, "peers")
    for name in () if options.rehearse else ("extra", "resize", "products", "blocks"):
        yield from _benchmark(options, "peers", name)


def sweep(options: argparse.Namespace) -> Commands:
    few = ["--rounds=1", "--rehearse"] if options.rehearse else []
    yield Command([*PYTHON, "benchmarks.cuda.sweep", *few, "--output", str(options.output)])


def compiled(options: argparse.Namespace) -> Commands:
    if not importlib.util.find_spec("torch"):
        raise MissingToolError("PyTorch is not installed")
    yield from _benchmark(
        options, "compiled", "--only", "native", "pytorch", "--also", "torch.compile"
    )


STAGES: dict[str, Callable[[argparse.Namespace], Commands]] = {
    stage.__name__: stage for stage in (build, suite, sanitizer, floor, benchmark, sweep, compiled)
}


def run_command(command: Command, say: Callable[[str], None]) -> str | None:
    """Returns what went wrong, if anything."""
    say(f"$ {shlex.join(command.words)}\n")
    environment = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"} | os.environ | command.variables
    pipe = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    printed = not command.must_print
    with subprocess.Popen(command.words, cwd=ROOT, env=environment, **pipe) as process:
        for line in process.stdout:
            say(line)
            printed = printed or bool(re.search(command.must_print, line))
    if process.returncode:
        return f"status {process.returncode}"
    return None if printed else f"no line matches {command.must_print!r}"


def run_stage(name: str, options: argparse.Namespace) -> str:
    """Returns "passed", or what went wrong."""
    with (options.output / f"{name}.log").open("w", buffering=1) as log:

        def say(line: str) -> None:
            print(line, end="", flush=True)
            log.write(line)

        try:
            for command in STAGES[name](options):
                if failure := run_command(command, say):
                    return f"FAILED: {failure}"
        except MissingToolError as missing:
            say(f"{missing}\n")
            return f"NOT RUN: {missing}"
    return "passed"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stages", nargs="*", help=f"any of {', '.join(STAGES)} (default: all)")
    parser.add_argument("--output", type=Path, default=ROOT / "results/gpu-check")
    parser.add_argument("--rehearse", action="store_true", help="try every command with no GPU")
    options = parser.parse_args()
    if unknown := [name for name in options.stages if name not in STAGES]:
        parser.error(f"there is no stage {unknown[0]!r}; the stages are {', '.join(STAGES)}")
    options.output = options.output.resolve()
    options.output.mkdir(parents=True, exist_ok=True)

    outcomes, summary = [], []
    for name in options.stages or STAGES:
        start = time.monotonic()
        outcomes.append(run_stage(name, options))
        summary.append(f"{name}: {outcomes[-1]} ({time.monotonic() - start:.0f} s)")
        if name == "build" and outcomes[-1] != "passed":
            break
    print("", *summary, f"Logs and results are in {options.output}", sep="\n")
    return int(any(outcome != "passed" for outcome in outcomes))


if __name__ == "__main__":
    sys.exit(main())
