"""Runs the suite that the command line names, and saves its results."""

import dataclasses
import importlib.util
import json
import os
import platform
import sys
from argparse import Namespace
from collections.abc import Callable, Sequence
from importlib import metadata
from pathlib import Path
from typing import Any

import jax

import jaxpad
from benchmarks import (
    blocks,
    cases,
    overheads,
    products,
    random_cases,
    report,
    sharded,
    single_operations,
    tiles,
)
from benchmarks.contest import DIRECTIONS, ROUTES, Row, Settings
from benchmarks.timing import JAXPAD, PYTORCH, ROUNDS

_CHOOSING = ("match", "only", "also", "direction", "no_convolutions")
FIGURE_SUITES = {"overheads": overheads.PARTS, "sharded": sharded.PARTS, "tiles": tiles.PARTS}


def run(arguments: Namespace) -> None:
    settings = Settings(
        directions=(arguments.direction,) if arguments.direction else DIRECTIONS,
        only=tuple(arguments.only),
        also=tuple(arguments.also),
        rounds=arguments.rounds or (ROUNDS // 2 if arguments.quick else ROUNDS),
    )
    setup = _describe_setup(arguments, settings)
    print(", ".join(f"{name}: {value}" for name, value in setup.items()), end="\n\n")
    arguments.output.mkdir(parents=True, exist_ok=True)
    stem = arguments.output / _file_stem(arguments)

    results: dict[str, Any] = {"command": sys.argv[1:], "setup": setup}
    if parts := FIGURE_SUITES.get(arguments.suite):
        results["figures"] = overheads.run(_chosen(parts, arguments), settings.rounds)
    else:
        results |= _run_table(arguments, settings, setup["device"], stem.with_suffix(".png"))
    stem.with_suffix(".json").write_text(json.dumps(results, indent=1) + "\n")
    print("\nWrote", *sorted(stem.parent.glob(f"{stem.name}.*")))


def _file_stem(arguments: Namespace) -> str:
    """Differs between kinds of run, so that a trial does not overwrite the full figures."""
    suffixes = {
        f"seed{arguments.seed}-count{arguments.count}": arguments.suite.startswith("random"),
        "quick": arguments.quick,
        "partial": any(getattr(arguments, name) for name in _CHOOSING),
        "avx2": arguments.avx2,
        "default-malloc": arguments.default_malloc,
    }
    kinds = [suffix for suffix, applies in suffixes.items() if applies]
    return "-".join([arguments.suite, jax.default_backend(), *kinds])


def _usable_cores() -> int | None:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count()


def _describe_setup(arguments: Namespace, settings: Settings) -> dict[str, str]:
    device = jax.devices()[0].device_kind
    if jax.default_backend() == "cpu":
        device = f"{platform.machine()} CPU with {_usable_cores()} cores"
        device += f", on {jaxpad.info().cpu_instruction_set}"
    setup = {"device": device, "malloc": "default" if arguments.default_malloc else "warm"}
    setup |= {"jaxpad": jaxpad.__version__, "jax": jax.__version__}
    if arguments.suite not in ("blocks", *FIGURE_SUITES) and settings.wants(PYTORCH, PYTORCH):
        reason = single_operations.why_no_pytorch()
        setup["torch"] = f"left out, as {reason}" if reason else metadata.version("torch")
    return setup


def _chosen(items: Sequence[Any], arguments: Namespace) -> Sequence[Any]:
    patterns = [pattern.split() for pattern in arguments.match] or [[]]
    chosen = [i for i in items if any(all(w in i.name for w in words) for words in patterns)]
    if not chosen:
        names = "\n  ".join(item.name for item in items)
        sys.exit(f"Nothing matches {arguments.match}. The suite has:\n  {names}")
    return chosen[::3] if arguments.quick and arguments.suite not in FIGURE_SUITES else chosen


def _items(arguments: Namespace) -> Sequence[Any]:
    on_cpu = jax.default_backend() == "cpu"
    if arguments.suite == "blocks":
        every = blocks.all_blocks(1 if on_cpu else blocks.GPU_SCALE)
        return [block for block in every if not (block.convolves and arguments.no_convolutions)]
    if arguments.suite == "products":
        return [case.scaled(1 if on_cpu else products.GPU_SCALE) for case in products.CASES]
    if arguments.suite.startswith("random"):
        megabytes = arguments.megabytes or (64 if on_cpu else 512)
        if arguments.suite == "random-resize":
            return random_cases.generate(arguments.seed, arguments.count, megabytes, smooth=True)
        source = random_cases if arguments.suite == "random" else products
        return source.generate(arguments.seed, arguments.count, megabytes)
    fixed = {"cases": cases.CASES, "extra": cases.EXTRA_CASES, "resize": cases.RESIZE_CASES}
    listed = fixed[arguments.suite]
    return [case.shrunk(cases.CPU_DIVISOR) if on_cpu else case for case in listed]


def _run_table(
    arguments: Namespace, settings: Settings, device: str, chart_path: Path
) -> dict[str, Any]:
    items, are_blocks = _chosen(_items(arguments), arguments), arguments.suite == "blocks"
    if are_blocks and (PYTORCH in settings.only or {"ports", "torch.compile"} & set(settings.also)):
        sys.exit("The blocks compare jaxpad's routes with plain JAX, and take no other contender.")
    measure: Callable[..., list[Row]] = blocks.measure if are_blocks else single_operations.measure
    if arguments.suite.endswith("products"):
        measure = products.measure
    unit_name = "best plain JAX" if are_blocks else "memory floor"
    columns = [name for name in ROUTES if settings.wants(name, JAXPAD)]
    columns += ["ports"] * ("ports" in settings.also)
    table = report.Table((item.name for item in items), columns, unit_name)
    rows = []
    for item in items:
        for row in measure(item, settings):
            table.add(row)
            rows.append(row)
    if not rows:
        sys.exit("Nothing was timed: integers have no backward pass.")

    summaries = {"geometric means": report.summarise(rows)}
    if are_blocks:
        # On a CPU a convolution swamps everything else.
        light = {block.name for block in items if not block.convolves}
        if 0 < len(light) < len(items):
            summaries["no convolution"] = report.summarise([r for r in rows if r.name in light])
    for title, summary in summaries.items():
        report.print_summary(summary, title)
    # A machine with a GPU may be offline, and its timings are too dear to lose for a picture.
    if importlib.util.find_spec("matplotlib"):
        from benchmarks import chart

        chart.draw(rows, f"jaxpad on {device} (lower is faster)", unit_name, chart_path)
    else:
        print("\nThere is no chart, as matplotlib is not installed.")
    return {"summaries": summaries, "rows": [dataclasses.asdict(row) for row in rows]}
