"""The benchmark's PyTorch forms compute the same as its reference, so none is wrongly left out."""

import pytest

from benchmarks import cases, single_operations
from benchmarks.contest import Settings
from benchmarks.operations import Case, Fold, Interpolate, Resize, Unshuffle, Upsample
from benchmarks.timing import PYTORCH

OPERATIONS = (
    cases.even_pad(2, "reflect", 2),
    cases.even_windows(2, 3, stride=2, dilation=2, pad=1, mode="wrap"),
    Fold(cases.even_windows(2, 4, stride=2, pad=1), "mean", weighted=True),
    Unshuffle((2, 2)),
    Upsample((2, 3)),
    Resize((16, 4), "center"),
    Interpolate((16, 4), corners=True),
    Interpolate((16, 4), "cubic", antialias=True),
    Interpolate((3, 4), "pool"),
)


@pytest.mark.parametrize("channels", ["first", "last"])
@pytest.mark.parametrize("operation", OPERATIONS, ids=str)
def test_no_pytorch_form_is_left_out(operation, channels):
    case = Case(operation, (2, 6, 8, 10), "float32", channels)
    forward, backward = single_operations.measure(case, Settings(only=(PYTORCH,), rounds=1))
    assert forward.left_out == backward.left_out == {}
    assert forward.seconds[PYTORCH].keys() == backward.seconds[PYTORCH].keys()
