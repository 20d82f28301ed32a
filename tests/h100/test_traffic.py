"""By default, no block moves more bytes on an H100 than it does in plain JAX."""

import pytest

from benchmarks import blocks, cases
from benchmarks.contest import DIRECTIONS
from benchmarks.h100 import traffic
from benchmarks.operations import Case

# The forms that move least for some block. `python -m benchmarks.h100` tries all of them.
PEERS = {
    "pad": {"jnp.pad", "take"},
    "unfold": {"gather", "slices"},
    "fold": {"gather", "axis slices"},
    "unshuffle": {"transpose"},
    "upsample": {"repeat", "broadcast"},
    "interpolate": {"take", "dense"},
}


# Where the limit of 1.05 is missed: words of a block's name. docs/performance.md has the causes.
LIMITS = {
    "pyramid: upsample first backward": 1.35,
    "residual: first forward": 1.08,
    "decoder: interpolate f32 forward": 1.14,
}


def pytest_generate_tests(metafunc):
    """A compile takes a second, so by default a block is tried in bfloat16 and by one mode."""
    if "block" in metafunc.fixturenames:
        chosen = blocks.all_blocks(blocks.GPU_SCALE)
        if not metafunc.config.getoption("all_blocks"):
            chosen = [block for block in chosen if is_usual(block)]
        metafunc.parametrize("block", chosen, ids=lambda block: block.name)


def is_usual(block):
    is_repeat = block.title == "residual" and block.case.operation.mode != "reflect"
    is_deep = block.title == "stack" and block.case.rank == 3
    return block.case.dtype == cases.BF16 and not (is_repeat or is_deep)


@pytest.mark.parametrize("direction", DIRECTIONS)
def test_a_block_moves_no_more_than_plain_jax(block, direction):
    found = traffic.measure(block, direction, {"default", *PEERS[block.case.family]})
    ours = found.pop("default")
    words = {*block.name.split(), direction}
    limit = next((most for name, most in LIMITS.items() if words >= set(name.split())), 1.05)
    assert ours.nbytes <= limit * min(peer.nbytes for peer in found.values()), (ours, found)
    assert ours.scatters == 0


def test_a_racing_scatter_is_seen():
    assert traffic.measure(cases.CASES[0], "backward", {"take"})["take"].scatters > 0


def test_a_sum_that_would_take_many_passes_keeps_its_kernel():
    case = Case(cases.even_windows(3, 8, stride=2), (2, 4, 48, 48, 48), cases.BF16, "first")
    found = traffic.measure(case, "backward", {"default", "xla"})
    assert found["default"].nbytes < found["xla"].nbytes / 2
