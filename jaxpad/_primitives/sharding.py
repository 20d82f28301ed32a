"""Keeps sharded arrays sharded in an Explicit mesh, and whole where a primitive needs them so."""

import math
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from typing import NamedTuple

import jax
from jax import Array, lax
from jax.core import ShapedArray
from jax.sharding import AbstractMesh, Mesh, NamedSharding

# The mesh axes that split one axis of an array.
type Partition = str | tuple[str, ...] | None


class Axes(NamedTuple):
    """A label for each axis of a primitive's arrays, as in `einsum`.

    Axes with one label are split alike, unless it is in `whole`. Any other label that the result
    lacks is summed over, across the shards too.
    """

    operands: Sequence[Sequence[Hashable]]
    result: Sequence[Hashable]
    whole: Collection[Hashable] = ()


def partitions(aval: ShapedArray) -> list[Partition]:
    return list(aval.sharding.spec.partitions)


def shard_count(mesh: Mesh | AbstractMesh, part: Partition) -> int:
    return math.prod(mesh.shape[name] for name in _names(part))


def _names(part: Partition) -> tuple[str, ...]:
    return () if part is None else part if isinstance(part, tuple) else (part,)


def common_mesh(avals: Sequence[ShapedArray]) -> Mesh | AbstractMesh:
    """An array that was made outside the mesh has an empty one."""
    meshes = [aval.sharding.mesh for aval in avals]
    return next((mesh for mesh in meshes if not mesh.empty), meshes[0])


def _splits(axes: Axes, avals: Sequence[ShapedArray]) -> dict[Hashable, Partition]:
    """How each label is split: as in the first operand that splits it by unused mesh axes."""
    found = [
        pair
        for labels, aval in zip(axes.operands, avals, strict=True)
        for pair in zip(labels, partitions(aval), strict=True)
    ]
    splits: dict[Hashable, Partition] = {}
    for label, part in sorted(found, key=lambda pair: pair[0] in axes.whole):
        used = {name for other in splits.values() for name in _names(other)}
        if part and label not in splits and used.isdisjoint(_names(part)):
            splits[label] = part
    return splits


def reshard(x: Array, mesh: Mesh | AbstractMesh, parts: Iterable[Partition]) -> Array:
    """Also adds up any partial sums. An axis that does not divide is left whole."""
    aval = jax.typeof(x)
    pairs = zip(aval.shape, parts, strict=True)
    new = [None if not part or size % shard_count(mesh, part) else part for size, part in pairs]
    if new == partitions(aval) and not (aval.sharding.spec.unreduced or aval.sharding.spec.reduced):
        return x
    return jax.sharding.reshard(x, NamedSharding(mesh, jax.P(*new)))


def call_aligned(function: Callable[..., Array], axes: Axes, operands: Sequence[Array]) -> Array:
    """Reshards the operands as `axes` demands. The result's whole axes are split again."""
    avals = list(map(jax.typeof, operands))
    mesh, splits = common_mesh(avals), _splits(axes, avals)
    aligned = [
        reshard(x, mesh, (None if label in axes.whole else splits.get(label) for label in labels))
        for x, labels in zip(operands, axes.operands, strict=True)
    ]
    result = function(*(vary(aligned) if len(aligned) > 1 else aligned))
    return reshard(result, mesh, map(splits.get, axes.result))


def result_sharding(axes: Axes, avals: Sequence[ShapedArray]) -> NamedSharding:
    return NamedSharding(common_mesh(avals), jax.P(*map(_splits(axes, avals).get, axes.result)))


def vary(arrays: Sequence[Array], names: Iterable[str] = ()) -> list[Array]:
    """Inside `shard_map`, marks each array as varying over `names`, and wherever another does."""
    types = [jax.typeof(array).manual_axis_type for array in arrays]
    if len(arrays) > 1 and any(kind.unreduced for kind in types):
        raise ValueError("jaxpad: an unreduced array takes no fill or weights; psum it first")
    union = frozenset(names).union(*(kind.varying for kind in types))
    return [
        lax.pcast(array, tuple(sorted(union - kind.varying, key=str)), to="varying")
        for array, kind in zip(arrays, types, strict=True)
    ]


def summed_mesh_axes(axes: Axes, avals: Sequence[ShapedArray]) -> tuple[str, ...]:
    """Those over which the shards' results are added."""
    splits = _splits(axes, avals).items()
    return tuple(
        name for label, part in splits if label not in axes.result for name in _names(part)
    )


def per_shard(
    function: Callable[..., Array], axes: Axes, avals: Sequence[ShapedArray]
) -> Callable[..., Array]:
    """Maps `function` over the explicit mesh axes."""
    mesh, summed = common_mesh(avals), summed_mesh_axes(axes, avals)
    return jax.shard_map(
        lambda *shards: lax.psum(function(*shards), summed),
        mesh=mesh,
        in_specs=tuple(aval.sharding.spec for aval in avals),
        out_specs=result_sharding(axes, avals).spec,
        axis_names=set(mesh.explicit_axes),
        check_vma=False,
    )
