"""The command line. It imports JAX only after the allocator has been set up."""

import argparse
import os
import sys
from pathlib import Path

# Keep freed memory in one heap: page faults on fresh outputs would outweigh the kernels.
WARM_MALLOC = {
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_ARENA_MAX": "1",
    "MALLOC_TRIM_THRESHOLD_": str(16 << 30),
}
# Holds jaxpad, PyTorch and XLA to the same instruction set.
AVX2_ONLY = {
    "JAXPAD_MAX_CPU_ISA": "avx2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
}
SUITES = {
    "cases": "single operations on the shapes of real models (the default)",
    "extra": "mean and weighted folds, and nearest resizes",
    "resize": "smooth resizes on the shapes of real models",
    "random": "seeded random single operations",
    "products": "window products on the shapes of real models",
    "random-products": "seeded random window products",
    "random-resize": "seeded random smooth resizes",
    "blocks": "whole blocks of models; backward is the whole gradient",
    "overheads": "tiny calls, compile times, the ports",
    "tiles": "map_tiles beside a hand-written scan and MONAI",
    "sharded": "a data-parallel step and halo_pad, on all devices (a CPU poses as two)",
}
GROUPS = ("jaxpad", "plain", "pytorch")
ROUTES = ("default", "native", "xla")
OPTIONAL = ("ports", "lax patches", "torch.compile")


def _positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be at least 1, not {text}")
    return int(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description="Checks and times jaxpad and its peers on the device that JAX has.",
        epilog="suites:\n" + "\n".join(f"  {name:<14} {text}" for name, text in SUITES.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("suite", nargs="?", choices=SUITES, default="cases")
    add("--quick", action="store_true", help="every third case, and half the calls")
    add("-k", "--match", action="append", default=[], metavar="WORDS",
        help="only cases whose name holds all these words; repeat it for more cases")  # fmt: skip
    add("--rounds", type=_positive, help="turns of five calls for each contender (6, quick 3)")
    add("--direction", choices=("forward", "backward"), help="only this one")
    add("--only", nargs="+", default=[], choices=ROUTES + GROUPS, help="time just these")
    add("--also", nargs="+", default=[], choices=OPTIONAL, help="add contenders that are left out")
    add("--default-malloc", action="store_true", help="fresh pages for each output, as users run")
    add("--avx2", action="store_true", help="hold jaxpad and its peers to AVX2")
    add("--seed", type=int, default=0, help="random: the seed")
    add("--count", type=_positive, default=24, help="random: the number of cases")
    add("--megabytes", type=_positive, help="random: the size of a case (CPU 64, GPU 512)")
    add("--no-convolutions", action="store_true", help="blocks: leave out those that have one")
    add("--output", type=Path, default=Path("results"), help="the folder for the JSON and chart")
    return parser.parse_args()


def restart_with_allocator(default_malloc: bool) -> None:
    """The C library reads its variables once, as a process starts."""
    wanted = {name: value for name, value in os.environ.items() if name not in WARM_MALLOC}
    if not default_malloc:
        wanted |= WARM_MALLOC
    if wanted != dict(os.environ):
        os.execve(sys.executable, sys.orig_argv, wanted)


def main() -> None:
    arguments = parse_arguments()
    restart_with_allocator(arguments.default_malloc)
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # leave PyTorch some of a GPU
    os.environ.setdefault("TORCH_CPP_LOG_LEVEL", "ERROR")  # its vmap warns at every slow call
    if arguments.avx2:
        os.environ |= AVX2_ONLY
        os.environ["XLA_FLAGS"] = os.environ.get("XLA_FLAGS", "") + " --xla_cpu_max_isa=AVX2"
    if arguments.suite == "sharded":
        os.environ.setdefault("JAX_NUM_CPU_DEVICES", "2")
    from benchmarks import suites

    suites.run(arguments)


if __name__ == "__main__":
    main()
