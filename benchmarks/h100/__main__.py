"""Compiles for an H100, and reports the bytes, kernels and scatters of each route and form."""

import argparse
import statistics

from benchmarks import blocks, cases
from benchmarks.contest import DIRECTIONS, ROUTES
from benchmarks.h100 import traffic

parser = argparse.ArgumentParser(prog="python -m benchmarks.h100", description=__doc__)
parser.add_argument("suite", nargs="?", choices=("blocks", "cases"), default="blocks")
parser.add_argument("-k", "--match", default="", help="only names that hold all these words")
parser.add_argument("--only", nargs="+", help="just these routes and plain forms")
arguments = parser.parse_args()

is_blocks = arguments.suite == "blocks"
items = blocks.all_blocks(blocks.GPU_SCALE) if is_blocks else cases.CASES + cases.EXTRA_CASES
ratios: dict[str, list[float]] = {name: [] for name in ROUTES}
print("megabytes/kernels, and /scatters that may race if there are any")
for item in (i for i in items if all(word in i.name for word in arguments.match.split())):
    for direction in DIRECTIONS:
        found = traffic.measure(item, direction, arguments.only)
        print(
            f"{item.name}, {direction}:",
            ", ".join(f"{n} {t}" for n, t in found.items()),
            flush=True,
        )
        if plain := [t.nbytes for name, t in found.items() if name not in ROUTES]:
            for name in found.keys() & ROUTES.keys():
                ratios[name].append(found[name].nbytes / min(plain))
print("\nBytes over those of the best plain form: geometric mean, and worst")
for name, values in ratios.items():
    if values:
        print(f"  {name:<8} {statistics.geometric_mean(values):.2f} {max(values):.2f}")
