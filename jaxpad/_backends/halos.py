"""Exchanges the borders of padded shards, in place.

Each shard is padded as if it were the whole array. Its inner borders are then overwritten with its
neighbours' cells, one axis after another, so that a later axis carries the corners.
"""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxpad._backends import xla
from jaxpad._core import dtypes
from jaxpad._core.boundary import Mode
from jaxpad._core.index_map import IndexMap


class _Transfer(NamedTuple):
    """Copies `width` cells along `axis`, from a sender's `source` to its receiver's `target`."""

    axis: int
    mesh_axis: str
    pairs: Sequence[tuple[int, int]]  # (sender, receiver); the receivers are consecutive
    source: int
    target: int
    width: int

    def cut(self, x: Array, start: int) -> Array:
        return lax.slice_in_dim(x, start, start + self.width, axis=self.axis)

    def on_receivers(self, cells: Array, elsewhere: Array) -> Array:
        receivers = [receiver for _, receiver in self.pairs]
        if len(receivers) == lax.axis_size(self.mesh_axis):
            return cells
        shard = lax.axis_index(self.mesh_axis)
        return jnp.where((shard >= min(receivers)) & (shard <= max(receivers)), cells, elsewhere)


def _stages(index_map: IndexMap) -> Iterator[list[_Transfer]]:
    """The transfers of a stage have targets that do not overlap, so they can run together."""
    for axis, rule in index_map.windows.items():
        if not rule.mesh_axis:
            continue
        size, lo, hi, count = rule.size, rule.lo, rule.hi, lax.axis_size(rule.mesh_axis)
        upward = [(i, (i + 1) % count) for i in range(count - (rule.mode is not Mode.WRAP))]
        downward = [(to, source) for source, to in upward]
        transfer = functools.partial(_Transfer, axis, rule.mesh_axis)
        stages = [[transfer(upward, size, 0, lo), transfer(downward, lo, lo + size, hi)]]
        if rule.mode is Mode.REFLECT and size in (lo, hi):
            # A mirror image as wide as a shard ends on the next shard's nearest element.
            first = transfer(downward[:1], lo, 0, int(lo == size))
            last = transfer(upward[-1:], lo + size - 1, lo + size + hi - 1, int(hi == size))
            stages.append([first, last])
        yield from ([t for t in stage if t.width] for stage in stages)


def send(index_map: IndexMap, padded: Array) -> Array:
    def move(x: Array) -> Array:
        for stage in _stages(index_map):
            parts = {}
            for t in stage:
                received = lax.ppermute(t.cut(x, t.source), t.mesh_axis, t.pairs)
                parts[t.target] = t.on_receivers(received, t.cut(x, t.target))
            x = _paste(x, stage[0].axis, parts)
        return x

    return padded if index_map == index_map.on_one_shard else xla.move_exactly(move, padded)


def add_back(index_map: IndexMap, g: Array, transpose: Callable[[IndexMap, Array], Array]) -> Array:
    """The transpose of padding and sending. `transpose` is that of the padding alone."""

    def widely(index_map: IndexMap, g: Array) -> Array:
        wide = _send_back(index_map, g.astype(dtypes.accumulator(g.dtype)))
        return transpose(index_map.on_one_shard, wide).astype(g.dtype)

    rules = index_map.windows
    depths = {axis: max(rule.lo, rule.hi) + 1 for axis, rule in rules.items()}
    if dtypes.accumulator(g.dtype) == g.dtype or any(rules[a].size < 4 * depths[a] for a in rules):
        return widely(index_map, g)
    # A narrow float is rounded once, but only the strips along the borders have anything to sum.
    image = g
    for axis, rule in rules.items():
        image = lax.slice_in_dim(image, rule.lo, rule.lo + rule.size, axis=axis)
    for axis, rule in rules.items():
        depth = depths[axis]
        ends = [(0, rule.lo + depth), (-rule.hi - depth, None)]
        strips = lax.concatenate([lax.slice_in_dim(g, *end, axis=axis) for end in ends], axis)
        short = dataclasses.replace(rule, size=2 * depth, positions=strips.shape[axis])
        sums = widely(IndexMap.build(g.ndim, rules | {axis: short}), strips)
        for start, part in zip((0, rule.size - depth), jnp.split(sums, 2, axis), strict=True):
            paste = functools.partial(lax.dynamic_update_slice_in_dim, start_index=start, axis=axis)
            image = xla.move_exactly(paste, image, part)
    return image


def _send_back(index_map: IndexMap, g: Array) -> Array:
    for stage in reversed(list(_stages(index_map))):
        own = [(t, t.cut(g, t.target)) for t in stage]
        kept = {t.target: t.on_receivers(jnp.zeros_like(part), part) for t, part in own}
        g = _paste(g, stage[0].axis, kept)
        for t, part in own:
            # A shard that gets nothing back gets zeros.
            returned = lax.ppermute(part, t.mesh_axis, [pair[::-1] for pair in t.pairs])
            g = _paste(g, t.axis, {t.source: t.cut(g, t.source) + returned})
    return g


def _paste(x: Array, axis: int, parts: dict[int, Array]) -> Array:
    """Writes in place. XLA would copy `x` if it fused the reads behind `parts` into the writes."""
    x, parts = lax.optimization_barrier((x, parts))
    for start, part in parts.items():
        x = lax.dynamic_update_slice_in_dim(x, part, start, axis)
    return lax.optimization_barrier(x)
