"""Spells an index map as the call that cpp/ffi/request.h reads."""

from types import ModuleType

import numpy as np
from jax import Array

from jaxpad._backends import custom_call
from jaxpad._backends.routes import Target
from jaxpad._core.dtypes import DType
from jaxpad._core.index_map import IndexMap
from jaxpad._core.rules import FloatNearest, Nearest, Rule, Window

# As in cpp/ffi/request.h.
_MAY_BE_SPLIT, _PLACEHOLDER = -1, -2


def run(
    target: Target,
    operation: str,
    index_map: IndexMap,
    source: Array,
    extra: Array | None = None,
    dtype: DType | None = None,
) -> Array:
    """Runs one of the operations of cpp/core/plan.h. `extra` is the fill or the weights."""
    assert target.kernels and target.kernels.module
    module, gathers = target.kernels.module, operation.endswith("gather")
    result_shape = (index_map.cell_shape if gathers else index_map.image_shape)(source.shape)
    shape, split_image = result_shape, []
    if target.devices > 1:
        # Axes of size 1, which cost nothing, bring the pass-through axes of both arrays into line.
        image, cells = (source.shape, shape) if gathers else (shape, source.shape)
        image = (*(1 if is_tap else image[axis] for axis, is_tap in index_map.cell_axes), 1)
        index_map, _ = index_map.with_cell_axis(len(cells))
        source = source.reshape(image if gathers else (*cells, 1))
        shape = (*cells, 1) if gathers else image
        for axis, is_tap in index_map.cell_axes:
            rule = index_map.rules[axis]
            split_image.append(_PLACEHOLDER if is_tap else rule.size if rule else _MAY_BE_SPLIT)
    may_split = [size == _MAY_BE_SPLIT for size in split_image[:-1]] + [False] * bool(split_image)

    fields = []
    for axis, rule in enumerate(index_map.rules):
        kind, *numbers = _fields(module, rule)
        tap_axis = index_map.tap_axis(axis)
        fields += [kind, -1 if tap_axis is None else tap_axis, *numbers]
    attributes = {"map": fields, "split_image": split_image}
    attributes["operation"] = module.operations[operation]
    # With a lower rank than the result, the fill or the weights go whole to each device.
    operands = source, np.zeros((), source.dtype) if extra is None else extra.ravel()
    dtype = source.dtype if dtype is None else dtype
    result = custom_call.call(target, operation, operands, shape, dtype, attributes, may_split)
    return result.reshape(result_shape)


def _fields(module: ModuleType, rule: Rule | None) -> tuple[int, ...]:
    """A rule's kind and its four numbers."""
    match rule:
        case Window():
            mode = module.modes[rule.mode.value]
            return module.kinds["window"], rule.stride, rule.dilation, rule.lo, mode
        case Nearest():
            return module.kinds["nearest"], rule.numerator, rule.offset, rule.denominator, 0
        case FloatNearest():
            bits = int(np.float32(rule.step).view(np.uint32))
            return module.kinds["float_nearest"], bits, rule.centred, 0, 0
    return module.kinds["through"], 0, 0, 0, 0
