"""The handlers check each call again, and return an error for one that the buffers contradict."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxpad._backends import native

OPERATIONS, KINDS, MODES = native.CPU.operations, native.CPU.kinds, native.CPU.modes
THROUGH = [KINDS["through"], -1, 0, 0, 0, 0]


def window(tap_axis=2, stride=1, dilation=1, lo=1, mode=MODES["wrap"], kind=KINDS["window"]):
    return [kind, tap_axis, stride, dilation, lo, mode]


def nearest(numerator=1, offset=0, tap_axis=-1):
    return [KINDS["nearest"], tap_axis, numerator, offset, 1, 0]


GOOD = {
    "operation": OPERATIONS["gather"],
    "map": [*THROUGH, *window()],  # windows of 2 on a wrapped last axis
    "source": np.arange(6, dtype=np.float32).reshape(2, 3),
    "extra": np.float32(0),
    "shape": (2, 3, 2),
    "dtype": np.float32,
}
BACKWARD = {"source": np.zeros((2, 3, 2), np.float32), "shape": (2, 3)}
WEIGHTED = BACKWARD | {"operation": OPERATIONS["weighted_sum"], "extra": np.ones(2, np.float32)}
SCALED = {"operation": OPERATIONS["weighted_gather"], "extra": np.ones(2, np.float32)}


def call(operation, map, source, extra, shape, dtype, split_image=()):
    backend = native.BACKENDS["cuda" if jax.default_backend() == "gpu" else "cpu"]
    kernel = jax.ffi.ffi_call(backend.target("gather"), jax.ShapeDtypeStruct(shape, dtype))
    attributes = {"operation": np.int64(operation), "map": np.array(map, np.int64)}
    attributes["split_image"] = np.array(split_image, np.int64)
    return jax.jit(lambda *arrays: kernel(*arrays, **attributes))(source, extra).tolist()


def of_dtype(dtype):
    return {"source": np.ones((2, 3), dtype), "extra": np.ones((), dtype), "dtype": dtype}


def test_a_good_call_runs():
    assert call(**GOOD)[1] == [[5, 3], [3, 4], [4, 5]]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"operation": len(OPERATIONS)}, "unknown operation"),
        ({"operation": -1}, "unknown operation"),
        ({"map": THROUGH}, "rank differs from the image's"),
        ({"shape": (2, 3, 2, 1)}, "rank differs from the map's"),
        ({"shape": (2, 3)}, "tap axis is out of range"),
        ({"shape": (3, 3, 2)}, "pass-through axis changes its size"),
        ({"map": [*THROUGH, 99, 2, 1, 1, 1, 4]}, "unknown kind"),
        ({"map": [*THROUGH, *nearest(tap_axis=2)]}, "only a window has taps"),
        ({"map": [*THROUGH, *window(stride=0)]}, "must be positive"),
        ({"map": [*THROUGH, *window(mode=len(MODES))]}, "unknown boundary mode"),
        ({"map": [*THROUGH, *window(lo=-(2**63))]}, "too large"),
        ({"map": [*THROUGH, *window(stride=2**60)]}, "would overflow"),
        ({"map": [*window(dilation=2**58), *THROUGH]}, "an offset would overflow"),
        ({"map": [*THROUGH, 3, -1, 0, 0, 0, 0], "shape": (2, 3)}, "positive, normal float32"),
        ({"map": [*THROUGH, *nearest(offset=-1)], "shape": (2, 3)}, "start inside the axis"),
        ({"source": np.zeros((2, 0), np.float32)}, "empty axis cannot be extended"),
        ({"split_image": [-1, 6]}, "split a spatial axis"),
        ({"split_image": [-1]}, "split a spatial axis"),
        ({"split_image": [-2, 3]}, "split a spatial axis"),
        ({"dtype": np.float16}, "dtype differs"),
        ({"extra": np.zeros(0, np.float32)}, "the fill must be one element"),
        ({"extra": np.int8(0)}, "the fill must be one element"),
        (of_dtype(jnp.int4), "do not take this dtype"),
        (of_dtype(jnp.float8_e8m0fnu) | {"operation": OPERATIONS["sum"]}, "cannot be summed"),
        (WEIGHTED | {"extra": np.ones(1, np.float32)}, "one weight per tap"),
        (WEIGHTED | {"extra": np.ones(2, np.float16)}, "accumulator's dtype"),
        (WEIGHTED | {"dtype": np.int8}, "a weighted result must have"),
        (SCALED | {"source": np.ones((2, 3), np.float16)}, "must read the accumulator's dtype"),
        (SCALED | {"dtype": np.complex64}, "must read the accumulator's dtype"),
        (SCALED | {"dtype": np.int8}, "cannot be weighted"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_call_is_an_error(change, message):
    with pytest.raises((jax.errors.JaxRuntimeError, ValueError), match=message):
        call(**GOOD | change)


def test_a_result_in_an_operands_memory_is_an_error():
    backend = native.BACKENDS["cuda" if jax.default_backend() == "gpu" else "cpu"]
    x = jnp.ones(3)
    kernel = jax.ffi.ffi_call(backend.target("gather"), x, input_output_aliases={0: 0})
    attributes = {"map": np.array(window(tap_axis=-1)), "split_image": np.array([], np.int64)}
    with pytest.raises((jax.errors.JaxRuntimeError, ValueError), match="overlaps an operand"):
        kernel(x, x[0], operation=np.int64(OPERATIONS["gather"]), **attributes).tolist()
