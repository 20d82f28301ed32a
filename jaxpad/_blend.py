"""The primitives with a weight per tap, which XLA could not fuse into a kernel.

`blend` is a weighted `gather_transpose`, and `weighted_gather` is its transpose. Weights have the
cells' rank, broadcast against them, and vary along a pass-through axis only under `vmap`. They
have the precision in which the work is done, and each primitive rounds once, to its `dtype`.
"""

from typing import Any

from jax import Array
from jax.extend.core import Primitive
from jax.interpreters import ad

from jaxpad import _dtypes, _lowering, _primitives, _sharding, _xla
from jaxpad._index_map import IndexMap
from jaxpad._routes import Preference

blend_p = Primitive("jaxpad_blend")
weighted_gather_p = Primitive("jaxpad_weighted_gather")


def blend(
    cells: Array,
    weights: Array,
    index_map: IndexMap,
    wish: Preference,
    *,
    mean: bool,
    dtype: _dtypes.DType,
) -> Array:
    """The weighted sum or mean of each element's readers."""
    operands = _sharding.vary_alike(cells, weights)
    return _primitives.bind_on_cells(
        blend_p, *operands, index_map=index_map, wish=wish, mean=mean, dtype=dtype
    )


def _blend_weights_jvp(
    tangent: Array, cells: Array, weights: Array, *, mean: bool, dtype: _dtypes.DType, **params: Any
) -> Array:
    wide, index_map = _dtypes.accumulator(dtype), params["index_map"]
    change = blend_p.bind(cells, tangent, mean=False, dtype=wide, **params)
    if mean:
        image = blend_p.bind(cells, weights, mean=True, dtype=wide, **params)
        change = change - image * _summed(tangent, index_map).astype(wide)
        change = _xla.divide(change, _summed(weights, index_map))
    return change.astype(dtype)


def _summed(weights: Array, index_map: IndexMap) -> Array:
    # "xla" fuses the broadcasts, which a kernel would need written out.
    def transpose(cells: Array, index_map: IndexMap) -> Array:
        return _primitives.gather_transpose_p.bind(cells, index_map=index_map, wish=Preference.XLA)

    return _xla.summed_weights(weights, index_map, transpose)


def _blend_transpose(
    cotangent: Array, cells: Any, weights: Any, *, mean: bool, dtype: _dtypes.DType, **params: Any
) -> list[Any]:
    image = cotangent.astype(_dtypes.accumulator(dtype))
    if ad.is_undefined_primal(weights):
        if mean:
            raise TypeError("jaxpad.fold: a mean is not linear in its weights")
        return [None, _weights_cotangent(image, cells, weights, **params)]
    if mean and params["index_map"].is_one_to_one:
        weights = _xla.divide(weights, weights)  # each is its element's whole sum
    elif mean:
        image = _xla.divide(image, _summed(weights, params["index_map"]))
    wanted = cells.aval.dtype
    rounded = wanted if _dtypes.accumulator(wanted) == image.dtype else image.dtype
    spread = weighted_gather_p.bind(image, weights, dtype=rounded, **params)
    return [_dtypes.demote(spread, wanted), None]


def _weighted_gather_transpose(
    cotangent: Array, image: Any, weights: Any, *, dtype: _dtypes.DType, **params: Any
) -> list[Any]:
    if ad.is_undefined_primal(weights):
        return [None, _weights_cotangent(image, cotangent, weights, **params)]
    return [blend_p.bind(cotangent, weights, mean=False, dtype=image.aval.dtype, **params), None]


def _weights_cotangent(image: Array, cells: Array, weights: Any, **params: Any) -> Array:
    index_map = params["index_map"]
    products = _xla.multiply_cells(_primitives.gather_p.bind(image, **params), cells, index_map)
    return _primitives.sum_to(products, weights.aval, index_map)


_primitives.define(blend_p, _lowering.blend, _blend_transpose, gathers=False)
ad.defjvp(
    blend_p,
    lambda tangent, _, weights, **params: blend_p.bind(tangent, weights, **params),
    _blend_weights_jvp,
)

_primitives.define(
    weighted_gather_p, _lowering.weighted_gather, _weighted_gather_transpose, gathers=True
)
ad.defjvp(
    weighted_gather_p,
    lambda tangent, _, weights, **params: weighted_gather_p.bind(tangent, weights, **params),
    lambda tangent, image, _, **params: weighted_gather_p.bind(image, tangent, **params),
)
