"""Times the CUDA kernels under other tuning values, one changed at a time, with no rebuild.

Run `python -m benchmarks.cuda.sweep` on a GPU. The values are explained in cpp/cuda/tuning.h.
"""

import argparse
import functools
import json
import os
import statistics
from pathlib import Path
from types import ModuleType

import jax

from benchmarks import timing
from benchmarks.arrays import random_array
from benchmarks.cuda import workloads
from benchmarks.single_operations import floor
from jaxpad import _native

USUAL = "usual"
ALTERNATIVES = {
    "batches_per_thread": (1, 2, 8),
    "waits_per_thread": (8, 256),
    "blocks_to_fill": (132, 1056),
    "blocks_to_balance": (1056, 8448),
    "contiguous_threads": (32, 2048),
    "interleave_from_threads": (64, 2**30),
    "lane_spread": (2, 16),
    "lines_per_byte": (1, 32),
    "stage_from_lines": (4, 2**30),
    "stage_from_sectors": (2, 6),
    "instructions_per_byte": (5, 20),
    "transpose_below_bytes": (1, 256),
}


def time_settings(work: workloads.Workload, kernels: ModuleType, rounds: int) -> dict[str, float]:
    """Each setting's time over the floor."""
    operand, usual = random_array(work.operand.shape, work.operand.dtype), kernels.tuning()

    def call(changes: dict[str, int]) -> jax.Array:
        # XLA may launch after the call returns, so the values stay until the next contender's turn.
        for name, value in (usual | changes).items():
            kernels.set_tuning(name, value)
        return work.function(operand)

    settings = {
        f"{n}={value}": {n: value} for n, values in ALTERNATIVES.items() for value in values
    }
    contenders = [floor(operand.nbytes + work.result.size * work.result.dtype.itemsize)]
    for name, changes in (settings | {USUAL: {}}).items():
        contenders.append(timing.Contender(name, timing.JAXPAD, functools.partial(call, changes)))
    seconds = timing.race(contenders, rounds)
    return {name: seconds[name] / seconds[timing.FLOOR] for name in (USUAL, *settings)}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.cuda.sweep", description=__doc__)
    workloads.add_arguments(parser)
    parser.add_argument("--rounds", type=int, default=2, help="turns that each setting gets")
    parser.add_argument("--output", type=Path, default=Path("results"), help="a folder")
    parser.add_argument("--rehearse", action="store_true", help="on the replay: not real times")
    arguments = parser.parse_args()
    # A captured graph would keep the first setting's launch.
    os.environ["XLA_FLAGS"] = os.environ.get("XLA_FLAGS", "") + " --xla_gpu_enable_command_buffer="
    kernels = workloads.use_replay(1) if arguments.rehearse else _native.BACKENDS["cuda"].module
    if not kernels or not (arguments.rehearse or jax.default_backend() == "gpu"):
        raise SystemExit("The sweep needs a GPU, and jaxpad built with its CUDA kernels.")

    arguments.output.mkdir(parents=True, exist_ok=True)
    path, rows = arguments.output / f"sweep-{arguments.suite}-{jax.default_backend()}.json", {}
    for work in workloads.chosen(arguments):
        name = f"{work.name}, {work.direction}"
        row = rows[name] = time_settings(work, kernels, arguments.rounds)
        best = min(row, key=row.__getitem__)
        print(f"{name}: {row[USUAL]:.2f}; best {row[best]:.2f} with {best}", flush=True)
        path.write_text(json.dumps(rows, indent=1) + "\n")
    print("\nGeometric mean and worst time over the floor:")
    for setting in row:
        ratios = [row[setting] for row in rows.values()]
        print(f"  {setting:<36} {statistics.geometric_mean(ratios):.3f} {max(ratios):.2f}")


if __name__ == "__main__":
    main()
