"""Times a set of contenders side by side."""

import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jax

FLOOR, JAXPAD, PLAIN, PYTORCH = "floor", "jaxpad", "plain", "pytorch"
PEER_GROUPS = (PLAIN, PYTORCH)

# Six rounds of five: the heap takes about ten calls to settle, and twenty remain.
ROUNDS = 6
SAMPLES_PER_ROUND = 5
ROUND_SECONDS = 0.2
GPU_CALLS_PER_SAMPLE = 10
# A peer that is this slow, and this far behind the best of its group, cannot catch up.
HOPELESS_SECONDS = 0.02
HOPELESS_RATIO = 3


@dataclass(frozen=True)
class Contender:
    name: str
    group: str
    call: Callable[[], Any]
    wait: Callable[[Any], Any] = jax.block_until_ready
    to_jax: Callable[[Any], Any] = lambda result: result


def race(contenders: Sequence[Contender], rounds: int = ROUNDS, batch: int = 1) -> dict[str, float]:
    """Seconds per call: the best sample on a CPU, and the median one on an accelerator.

    The contenders take turns, because a machine's bandwidth drifts. Every other round runs
    backwards, because those that come late find the input in the cache. A sample is `batch` calls.
    """
    on_cpu = jax.default_backend() == "cpu"
    batch = batch if on_cpu else max(batch, GPU_CALLS_PER_SAMPLE)
    samples: dict[str, list[float]] = {contender.name: [] for contender in contenders}

    def is_hopeless(peer: Contender) -> bool:
        leader = min(min(samples[other.name]) for other in contenders if other.group == peer.group)
        return min(samples[peer.name]) > max(HOPELESS_SECONDS, HOPELESS_RATIO * leader)

    running = list(contenders)
    for _ in range(rounds):
        for contender in running:
            samples[contender.name] += _take_turn(contender, batch)
        running = [c for c in reversed(running) if c.group not in PEER_GROUPS or not is_hopeless(c)]
    summarise = min if on_cpu else statistics.median
    return {name: summarise(seconds) for name, seconds in samples.items()}


def _take_turn(contender: Contender, batch: int) -> list[float]:
    samples: list[float] = []
    while len(samples) < SAMPLES_PER_ROUND and sum(samples) * batch < ROUND_SECONDS:
        start = time.perf_counter()
        for _ in range(batch - 1):
            contender.call()
        contender.wait(contender.call())
        samples.append((time.perf_counter() - start) / batch)
    return samples
