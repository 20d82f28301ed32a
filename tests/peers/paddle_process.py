"""Serves calls to Paddle, which has no build for the Python that the tests run on.

Reads pickled `(function, arguments)` pairs, and answers each with `(result, error message)`.
"""

import inspect
import os
import pickle
import sys
import typing

# Paddle prints to the standard output, so the answers get a descriptor of their own.
ANSWERS = os.fdopen(os.dup(1), "wb")
os.dup2(2, 1)

import paddle  # noqa: E402
import paddle.nn.functional as F  # noqa: E402


def run(name, x, args, kwargs, cotangent):
    """The result, and the gradient if there is a cotangent."""
    leaf = paddle.to_tensor(x, stop_gradient=False)
    y = getattr(F, name)(leaf, *args, **kwargs)
    if cotangent is None:
        return y.numpy()
    y.backward(paddle.to_tensor(cotangent))
    return leaf.grad.numpy()


def signatures(name):
    function = getattr(F, name)
    spellings = map(inspect.signature, (function, *typing.get_overloads(function)))
    return [[(p.name, p.default) for p in each.parameters.values()] for each in spellings]


def evaluate(line, names, arrays):
    tensors = {name: paddle.to_tensor(array) for name, array in arrays.items()}
    return eval(line, {"F": F} | names | tensors).numpy()


if __name__ == "__main__":
    paddle.set_device("cpu")
    while sys.stdin.buffer.peek(1):
        function, arguments = pickle.load(sys.stdin.buffer)
        try:
            answer = globals()[function](*arguments), None
        except Exception as error:
            answer = None, f"{type(error).__name__}: {error}"
        pickle.dump(answer, ANSWERS)
        ANSWERS.flush()
