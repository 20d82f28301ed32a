"""Times the CUDA kernels under other tuning values, one changed at a time, with no rebuild.

Run `python -m benchmarks.cuda.sweep` on a GPU. The values are in cpp/cuda/common/tuning.h.
"""

import argparse
import functools
import json
import os
import statistics
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

import jax
import jax.numpy as jnp

from benchmarks import cases, timing
from benchmarks.arrays import random_array
from benchmarks.operations import Case, Form, Upsample
from benchmarks.single_operations import floor
from jaxpad._backends import native

USUAL = "usual"
REHEARSED_CASE = Case(Upsample((2, 2)), (2, 8, 16, 16), cases.F32, "first")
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


def directions(case: Case) -> Iterator[tuple[str, Form, jax.Array]]:
    """The case's forward and backward kernels, each with an operand."""
    forward = jax.jit(case.mapped(lambda x: case.call(x, "native")))
    image = random_array(case.input_shape, jnp.dtype(case.dtype))
    yield "forward", forward, image
    if jnp.issubdtype(image.dtype, jnp.inexact):
        yield (
            "backward",
            jax.jit(lambda g: jax.linear_transpose(forward, image)(g)[0]),
            forward(image),
        )


def time_settings(
    function: Form, operand: jax.Array, kernels: ModuleType, rounds: int
) -> dict[str, float]:
    """Each setting's time over the floor."""
    usual = kernels.tuning()

    def call(changes: dict[str, int]) -> jax.Array:
        # XLA may launch after the call returns, so the values stay until the next contender's turn.
        for name, value in (usual | changes).items():
            kernels.set_tuning(name, value)
        return function(operand)

    settings = {
        f"{n}={value}": {n: value} for n, values in ALTERNATIVES.items() for value in values
    }
    contenders = [floor(operand.nbytes + function(operand).nbytes)]
    for name, changes in (settings | {USUAL: {}}).items():
        contenders.append(timing.Contender(name, timing.JAXPAD, functools.partial(call, changes)))
    seconds = timing.race(contenders, rounds)
    return {name: seconds[name] / seconds[timing.FLOOR] for name in (USUAL, *settings)}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.cuda.sweep", description=__doc__)
    parser.add_argument("-k", "--match", default="", help="only cases whose name has these words")
    parser.add_argument("--rounds", type=int, default=2, help="turns that each setting gets")
    parser.add_argument("--output", type=Path, default=Path("results"), help="a folder")
    parser.add_argument("--rehearse", action="store_true", help="on the replay: not real times")
    arguments = parser.parse_args()
    # A captured graph would keep the first setting's launch.
    os.environ["XLA_FLAGS"] = os.environ.get("XLA_FLAGS", "") + " --xla_gpu_enable_command_buffer="
    chosen = [c for c in cases.CASES if all(word in c.name for word in arguments.match.split())]
    if not chosen:
        raise SystemExit(f"No case's name has all of: {arguments.match}")
    kernels = native.BACKENDS["cuda"].module
    if arguments.rehearse:
        jax.config.update("jax_platforms", "cpu")
        native.BACKENDS["cpu"] = native.load("cuda_replay", "cpu")
        chosen, kernels = [REHEARSED_CASE], native.BACKENDS["cpu"].module
    if not kernels or not (arguments.rehearse or jax.default_backend() == "gpu"):
        raise SystemExit("The sweep needs a GPU, and jaxpad built with its CUDA kernels.")

    arguments.output.mkdir(parents=True, exist_ok=True)
    path, rows = arguments.output / f"sweep-{jax.default_backend()}.json", {}
    for case in chosen:
        for direction, function, operand in directions(case):
            name = f"{case.name}, {direction}"
            row = rows[name] = time_settings(function, operand, kernels, arguments.rounds)
            best = min(row, key=row.__getitem__)
            print(f"{name}: {row[USUAL]:.2f}; best {row[best]:.2f} with {best}", flush=True)
            path.write_text(json.dumps(rows, indent=1) + "\n")
    print("\nGeometric mean and worst time over the floor:")
    for setting in row:
        ratios = [row[setting] for row in rows.values()]
        print(f"  {setting:<36} {statistics.geometric_mean(ratios):.3f} {max(ratios):.2f}")


if __name__ == "__main__":
    main()
