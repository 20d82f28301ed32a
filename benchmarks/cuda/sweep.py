"""Times the CUDA kernels under other tuning values, one changed at a time, with no rebuild.

Run `python -m benchmarks.cuda.sweep` on a GPU. The values are in cpp/cuda/common/tuning.h.
"""

import argparse
import functools
import itertools
import json
import os
import statistics
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import jax
import jax.numpy as jnp

from benchmarks import cases, products, timing
from benchmarks.arrays import random_array
from benchmarks.operations import Case, Upsample
from benchmarks.single_operations import floor
from jaxpad._backends import native

USUAL = "usual"
REHEARSED_CASE = Case(Upsample((2, 2)), (2, 8, 16, 16), cases.F32, "first")
Alternatives = dict[str, tuple[int, ...]]
MAP_ALTERNATIVES: Alternatives = {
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
RESIZE_ALTERNATIVES: Alternatives = {
    "resize_tile": (8 << 10, 16 << 10, 64 << 10),
    "resize_tiles": (4096,),
    "resize_outputs_per_thread": (1, 2, 32),
    "resize_repeat_from": (32, 512, 2**30),
}
PRODUCT_ALTERNATIVES: Alternatives = {"tap_run": (64, 256), "channel_run": (32, 64)}
SUITES = [
    (cases.CASES, MAP_ALTERNATIVES),
    (cases.RESIZE_CASES, RESIZE_ALTERNATIVES),
    ([case.scaled(products.GPU_SCALE) for case in products.CASES], PRODUCT_ALTERNATIVES),
]


def directions(case: Case | products.Product) -> Iterator[tuple[str, Callable[[], Any], int]]:
    """The case's forward and backward calls, each with the bytes of its floor."""
    if isinstance(case, Case):
        forward = case.mapped(lambda x: case.call(x, "native"))
        shapes = [case.input_shape]
    else:
        forward, shapes = functools.partial(case.call, "native"), case.shapes[:2]
    operands = [random_array(shape, jnp.dtype(case.dtype)) for shape in shapes]
    result = jax.jit(forward)(*operands)
    total_bytes = sum(x.nbytes for x in (*operands, result))
    yield "forward", functools.partial(jax.jit(forward), *operands), total_bytes
    if jnp.issubdtype(result.dtype, jnp.inexact):
        backward = jax.jit(lambda g, *xs: jax.vjp(forward, *xs)[1](g))
        yield "backward", functools.partial(backward, result, *operands), total_bytes


def time_settings(
    function: Callable[[], Any],
    total_bytes: int,
    alternatives: Alternatives,
    kernels: ModuleType,
    rounds: int,
) -> dict[str, float]:
    """Each setting's time over the floor."""
    usual = kernels.tuning()

    def call(changes: dict[str, int]) -> Any:
        # XLA may launch after the call returns, so the values stay until the next contender's turn.
        for name, value in (usual | changes).items():
            kernels.set_tuning(name, value)
        return function()

    settings = {
        f"{n}={value}": {n: value} for n, values in alternatives.items() for value in values
    }
    contenders = [floor(total_bytes)]
    for name, changes in (settings | {USUAL: {}}).items():
        contenders.append(timing.Contender(name, timing.JAXPAD, functools.partial(call, changes)))
    jax.block_until_ready([contenders[0].call(), call({})])  # compiles them
    seconds = timing.race(contenders, rounds)
    call({})  # the next case reads the usual values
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
    chosen = [
        (case, alternatives)
        for listed, alternatives in SUITES
        for case in listed
        if all(word in case.name for word in arguments.match.split())
    ]
    if not chosen:
        raise SystemExit(f"No case's name has all of: {arguments.match}")
    kernels = native.BACKENDS["cuda"].module
    if arguments.rehearse:
        jax.config.update("jax_platforms", "cpu")
        native.BACKENDS["cpu"] = native.load("cuda_replay", "cpu")
        chosen, kernels = [(REHEARSED_CASE, MAP_ALTERNATIVES)], native.BACKENDS["cpu"].module
    if not kernels or not (arguments.rehearse or jax.default_backend() == "gpu"):
        raise SystemExit("The sweep needs a GPU, and jaxpad built with its CUDA kernels.")

    arguments.output.mkdir(parents=True, exist_ok=True)
    path, rows = arguments.output / f"sweep-{jax.default_backend()}.json", {}
    for case, alternatives in chosen:
        for direction, *timed in directions(case):
            name = f"{case.name}, {direction}"
            row = rows[name] = time_settings(*timed, alternatives, kernels, arguments.rounds)
            best = min(row, key=row.__getitem__)
            print(f"{name}: {row[USUAL]:.2f}; best {row[best]:.2f} with {best}", flush=True)
            path.write_text(json.dumps(rows, indent=1) + "\n")
    print("\nGeometric mean and worst time over that with the usual values:")
    for setting in dict.fromkeys(itertools.chain(*rows.values())):
        ratios = [row[setting] / row[USUAL] for row in rows.values() if setting in row]
        print(f"  {setting:<36} {statistics.geometric_mean(ratios):.3f} {max(ratios):.2f}")


if __name__ == "__main__":
    main()
