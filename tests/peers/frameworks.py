"""Runs one call through a real framework and through its port, and compares the two."""

import atexit
import functools
import inspect
import itertools
import os
import pickle
import subprocess
from pathlib import Path

import jax
import numpy as np
import torch

from jaxpad.compat import paddle as paddle_port
from jaxpad.compat import torch as torch_port

PAD_MODES = ("constant", "reflect", "replicate", "circular")
SCALES = (0.5, 0.75, 1 / 3, 1.0, 1.25, 1.5, 1.7, 2, 2.0, 2.3, 3)


def whole_numbers(shape):
    """Sums of these are exact in any order, so results can be compared bit for bit."""
    return np.random.default_rng(0).integers(-999, 1000, shape).astype(np.float32)


@functools.cache
def _paddle_process():
    python = os.environ["PADDLE_PYTHON"]  # `make test-peers` sets it
    command = [python, "-W", "ignore", Path(__file__).with_name("paddle_process.py")]
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    atexit.register(process.communicate)
    return process


def in_paddle(function, *arguments):
    """Calls one of the functions of paddle_process.py."""
    process = _paddle_process()
    pickle.dump((function, arguments), process.stdin)
    process.stdin.flush()
    result, error = pickle.load(process.stdout)
    if error:
        raise ValueError(error)
    return result


def _run_in_torch(name, x, args, kwargs, cotangent):
    leaf = torch.tensor(x, requires_grad=cotangent is not None)
    y = getattr(torch.nn.functional, name)(leaf, *args, **kwargs)
    if cotangent is None:
        return y.detach().numpy()
    y.backward(torch.tensor(cotangent))
    return leaf.grad.numpy()


class Framework:
    def __init__(self, port, run):
        self.port, self._run = port, run

    def forward(self, name, x, /, *args, **kwargs):
        return self._run(name, x, args, kwargs, None)

    def real(self, name, x, /, *args, **kwargs):
        """The result, and the gradient for a fixed cotangent."""
        y = self.forward(name, x, *args, **kwargs)
        return y, self._run(name, x, args, kwargs, whole_numbers(y.shape))

    def ported(self, name, x, /, *args, **kwargs):
        @jax.jit
        def run(x):
            y, pullback = jax.vjp(lambda x: getattr(self.port, name)(x, *args, **kwargs), x)
            return y, *pullback(whole_numbers(y.shape))

        return jax.device_get(run(x))

    def assert_agrees(self, name, shape, /, *args, **kwargs):
        x, call = whole_numbers(shape), f"{name} of {shape} with {args} {kwargs}"
        results = self.ported(name, x, *args, **kwargs), self.real(name, x, *args, **kwargs)
        for ours, theirs in zip(*results, strict=True):
            np.testing.assert_array_equal(ours, theirs, call, strict=True)

    def assert_close(self, name, shape, /, *args, has_gradient=True, **kwargs):
        """For a smooth resize, whose positions the frameworks work out in float32."""
        x, call = whole_numbers(shape), f"{name} of {shape} with {args} {kwargs}"
        ours = self.ported(name, x, *args, **kwargs)
        theirs = (
            self.real(name, x, *args, **kwargs)
            if has_gradient
            else [self.forward(name, x, *args, **kwargs)]
        )
        for actual, expected in zip(ours, theirs, strict=False):
            tolerance = 1e-5 * max(np.abs(expected).max(), 1000)
            np.testing.assert_allclose(actual, expected, 0, tolerance, err_msg=call, strict=True)


TORCH = Framework(torch_port, _run_in_torch)
PADDLE = Framework(paddle_port, functools.partial(in_paddle, "run"))


def parameters(function):
    return [(p.name, p.default) for p in inspect.signature(function).parameters.values()]


def draw(rng, low, high, count):
    return [rng.randint(low, high) for _ in range(count)]


def int_or_pair(rng, low, high):
    return rng.randint(low, high) if rng.random() < 0.4 else draw(rng, low, high, 2)


def random_resize(rng, sizes):
    if rng.random() < 0.3:
        return {"size": draw(rng, 1, 20, len(sizes))}
    scales = [rng.choice(SCALES) for _ in sizes]
    recompute = rng.choice((None, False, True))
    scale = scales[0] if rng.random() < 0.4 else scales
    return {"scale_factor": scale, "recompute_scale_factor": recompute}


def assert_same_nearest_indices(framework, **options):
    """On common sizes, some of whose indices float32 rounds to a neighbour."""
    sizes = (14, 26, 82, 192, 224, 384, 448, 720)
    for n, m in itertools.permutations(sizes, 2):
        x = np.arange(n, dtype=np.float32).reshape(1, 1, 1, n)
        theirs = framework.forward("interpolate", x, [1, m], **options)
        np.testing.assert_array_equal(framework.port.interpolate(x, [1, m], **options), theirs)
