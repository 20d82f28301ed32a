"""Reads optimised HLO text: its kernels, and the bytes that they move.

The count assumes that a kernel reads nothing twice, and that no cache outlives a kernel. It is
blind to index arithmetic, so a timing on a GPU overrules it.
"""

import collections
import dataclasses
import math
import re
from collections.abc import Iterator

_LINE = re.compile(r"\s+(?:ROOT )?%(\S+) = (.*?) ([a-z][\w-]*)\((.*?)\)(.*)")
_VIEWS = {"parameter", "constant", "bitcast", "tuple", "get-tuple-element", "opt-barrier"}
# A result's element may need many of an operand's. With any other opcode it needs at most one.
_READ_MANY = {"reduce", "reduce-window", "scatter", "select-and-scatter", "sort", "dot", "scan"}
_READ_MANY |= {"convolution", "custom-call", "fusion", "tuple", "bitcast-convert"}


@dataclasses.dataclass(eq=False)
class Op:
    opcode: str
    arrays: list[tuple[int, float]]  # the elements and the bytes of one, for each result
    operands: list["Op"]
    attributes: str
    body: list["Op"]  # of a fusion, a call or a loop; the root is last
    parameter: int | None

    @property
    def nbytes(self) -> float:
        return sum(count * width for count, width in self.arrays)

    def behind(self, *views: str) -> "Op":
        """The instruction whose memory this one is a view of."""
        return self.operands[0].behind(*views) if self.opcode in ("bitcast", *views) else self


def _parse(text: str) -> list[Op]:
    """The entry computation. Whatever a line names has been printed before it."""
    bodies: dict[str, list[Op]] = {}
    ops: dict[str, Op] = {}
    for line in text.splitlines():
        if header := re.match(r"(ENTRY )?%(\S+) .*\{$", line):
            body = bodies["ENTRY" if header[1] else header[2]] = []
        elif match := _LINE.match(line):
            name, shape, opcode, inside, attributes = match.groups()
            arrays = [
                (math.prod(map(int, re.findall(r"\d+", sizes))), int(bits or 8) / 8)
                for bits, sizes in re.findall(r"\b[a-z]+(\d*)\w*\[([\d,]*)\]", shape)
            ]
            operands = [ops[operand] for operand in re.findall(r"%([\w.-]+)", inside)]
            callee = re.search(r"\b(?:calls|body|to_apply)=%([\w.-]+)", attributes)
            inner = bodies[callee[1]] if callee else []
            if opcode in ("fusion-start", "copy-start"):  # their shapes list the operands too
                opcode, arrays = opcode.removesuffix("-start"), (inner or operands)[-1].arrays
            number = int(inside) if opcode == "parameter" else None
            ops[name] = Op(opcode, arrays, operands, attributes, inner, number)
            body.append(ops[name])
    return bodies["ENTRY"]


def kernels(text: str) -> list[tuple[Op, int]]:
    """Each kernel or copy, with how often it runs. A loop of unknown length counts once."""

    def flatten(ops: list[Op], runs: int) -> Iterator[tuple[Op, int]]:
        for op in ops:
            assert op.opcode != "conditional", "the branch that runs is unknown"
            if op.opcode in ("while", "call"):
                trips = re.search(r'"known_trip_count":\{"n":"(\d+)"', op.attributes)
                yield from flatten(op.body, runs * int(trips[1] if trips else 1))
            elif op.opcode not in _VIEWS and not op.opcode.endswith("-done"):
                yield op, runs

    return list(flatten(_parse(text), 1))


def _kernel_bytes(kernel: Op) -> float:
    if kernel.opcode != "fusion":
        return sum(op.nbytes for op in {kernel, *kernel.operands})
    # From the root down, how many elements of each instruction are read.
    total, reads = kernel.nbytes, collections.Counter({kernel.body[-1]: math.inf})
    for op in reversed(kernel.body):
        count, operands = min(reads[op], sum(n for n, _ in op.arrays)), op.operands
        if op.opcode == "parameter":
            total += count * op.arrays[0][1]
        if op.opcode == "dynamic-update-slice" and operands[0].behind().opcode == "parameter":
            total -= op.nbytes - operands[1].nbytes  # in place
            operands = operands[1:]
        for operand in operands:
            reads[operand] += math.inf if op.opcode in _READ_MANY else count
    return total


def bytes_moved(text: str) -> int:
    return int(sum(runs * _kernel_bytes(kernel) for kernel, runs in kernels(text)))


def racing_scatters(text: str) -> int:
    """Those whose indices may repeat. They add with atomics, in no fixed order."""
    return sum("unique_indices=true" not in line for line in re.findall(r" scatter\(.*", text))


def writes_where_it_reads(text: str) -> bool:
    """True if a fusion hands a custom call two slices of one buffer, to read and to write."""
    for kernel, _ in kernels(text):
        outer = {op: kernel.operands[op.parameter].behind() for op in kernel.body
                 if kernel.opcode == "fusion" and op.parameter is not None}  # fmt: skip
        for op in kernel.body if outer else []:
            if op.opcode == "dynamic-update-slice":
                buffer, update = op.operands[0].behind(), op.operands[1].behind("get-tuple-element")
                sources = [outer.get(x.behind("slice", "dynamic-slice")) for x in update.operands]
                if update.opcode == "custom-call" and outer[buffer] in sources:
                    return True
    return False
