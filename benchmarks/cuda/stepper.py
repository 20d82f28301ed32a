"""Counts what a kernel's sm_90 machine code issues, by stepping through it for a few blocks.

Only integer instructions are evaluated, because no address or loop depends on the data. The
threads at the lowest address always go next, which stands in for a warp's reconvergence. NVIDIA
does not document the instructions, so callers compare the addresses with the replay's.
It also finds what the replay cannot: a race in shared memory, and a barrier that threads miss.
"""

import functools
import operator
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from benchmarks.cuda.disassembly import Instruction

WARP_THREADS, BLOCK_THREADS = 32, 256
LINE_BYTES, BANKS = 128, 32
PARAMETERS_AT, INSTRUCTION_BYTES = 0x210, 16
WORD = 0xFFFFFFFF
SHARED_BYTES = 64 * 1024
EXITED = 1 << 30
NOBODY, SEVERAL = -1, -2  # in place of a thread's number

Words = NDArray[np.uint64]  # one per thread
Flags = NDArray[np.bool_]

_ON_DATA = re.compile(r"[FD](ADD|MUL|FMA|SEL|SETP)|F2FP|FCHK|HADD2|MUFU")
_NO_EFFECT = re.compile(r"BMOV|BREAK|BSSY|BSYNC|CALL|NOP|WARPSYNC")
_PREDICATE = re.compile(r"!?U?P[0-9T]")
_RELATIONS = {n: getattr(operator, n.lower()) for n in ("EQ", "NE", "LT", "LE", "GT", "GE")}
_CONNECTIVES = {"AND": operator.and_, "OR": operator.or_, "XOR": operator.xor}


class HazardError(Exception):
    """What a block does would depend on the timing of its threads."""


@dataclass
class Counts:
    instructions: int = 0  # one for each warp that issues it
    # A cycle of L1 for each cache line of a global access, and each bank conflict of a shared one.
    wavefronts: int = 0
    accesses: list[tuple[Words, int]] = field(default_factory=list)  # global: addresses and width

    def traffic(self, begin: int, size: int) -> tuple[int, dict[int, int]]:
        """One buffer's `checksum` and `accesses`, as in cpp/cuda/replay/traffic.h."""
        checksum, by_width = 0, Counter[int]()
        for addresses, width in self.accesses:
            inside = addresses[(addresses >= begin) & (addresses < begin + size)]
            checksum += int(inside.sum())
            by_width += Counter({width: inside.size})
        return checksum % 2**64, by_width


def step_through(code: Sequence[Instruction], parameters: bytes, blocks: Sequence[int]) -> Counts:
    threads = _Threads(parameters, blocks)
    while threads.next.min() != EXITED:
        ready = np.where(threads.waiting, EXITED, threads.next)
        if (address := int(ready.min())) == EXITED:
            threads.pass_barrier()
        else:
            threads.execute(code[address], ready == address)
    return threads.counts


def _signed(words: Words) -> NDArray[np.int64]:
    return words.astype(np.int32).astype(np.int64)


def _look_up(table: int, a: Words, b: Words, c: Words) -> Words:
    rows = [
        (a if row & 4 else ~a) & (b if row & 2 else ~b) & (c if row & 1 else ~c)
        for row in range(8)
        if table >> row & 1
    ]
    return functools.reduce(operator.or_, rows, np.zeros_like(a))


def _distinct(keys: NDArray[np.int64]) -> tuple[NDArray[np.int64], Flags]:
    """Each warp's keys in order, and which come first among their equals. Negative is none."""
    keys = np.sort(keys.reshape(-1, WARP_THREADS), axis=1)
    return keys, np.diff(keys, axis=1, prepend=-1) > 0


class _Threads:
    """The registers of all threads. Each method that starts with `_` is an opcode."""

    def __init__(self, parameters: bytes, blocks: Sequence[int]) -> None:
        self.size = len(blocks) * BLOCK_THREADS
        self.constants = np.frombuffer(bytes(PARAMETERS_AT) + parameters + bytes(16), np.uint8)
        self.zero = np.zeros(self.size, np.uint64)
        self.registers: dict[str, Words] = {
            "SR_TID.X": np.arange(self.size, dtype=np.uint64) % BLOCK_THREADS,
            "SR_CTAID.X": np.repeat(np.array(blocks, np.uint64), BLOCK_THREADS),
            "PT": self.zero + 1,
            "UPT": self.zero + 1,
        }
        self.next = np.zeros(self.size, np.int64)
        self.waiting = np.zeros(self.size, np.bool_)  # at a barrier
        self.block = np.arange(self.size) // BLOCK_THREADS
        self.shared = np.zeros((len(blocks), SHARED_BYTES), np.uint8)
        # Who has touched each byte since the last barrier.
        self.reader, self.writer = np.full((2, *self.shared.shape), NOBODY, np.int16)
        self.counts = Counts()

    def pass_barrier(self) -> None:
        places = self.next.reshape(-1, BLOCK_THREADS)
        if (places != places[:, :1]).any():
            raise HazardError("a block's threads do not all reach the same barrier")
        self.waiting[:] = False
        self.reader[:] = self.writer[:] = NOBODY

    def execute(self, instruction: Instruction, here: Flags) -> None:
        self.counts.instructions += int(here.reshape(-1, WARP_THREADS).any(axis=1).sum())
        self.next[here] += 1
        self.active = here & self.flag(instruction.guard)
        self.modifiers = instruction.modifiers
        opcode = instruction.opcode.removeprefix("U")  # a uniform register is just one more
        if _NO_EFFECT.fullmatch(opcode) or not self.active.any():
            return
        if _ON_DATA.fullmatch(opcode):
            return self.write(instruction.operands[0], self.zero)
        method: Callable[..., None] | None = getattr(self, f"_{opcode.lower()}", None)
        if method is None:
            raise NotImplementedError(f"cannot step through {instruction}")
        method(*instruction.operands)

    def word(self, operand: str) -> Words:
        """A negated zero is 2**32, which gives a subtraction its carry."""
        if operand[0] == "-":
            return WORD + 1 - self.word(operand[1:])
        if operand[0] == "~":
            return WORD - self.word(operand[1:])
        if operand.startswith("0x"):
            return self.zero + int(operand, 16)
        if operand.startswith("c["):
            return self.constant(operand, 4)
        return self.registers.get(operand, self.zero)

    def pair(self, operand: str) -> Words:
        return self.word(operand) | self.word(self.after(operand, 1)) << 32

    def flag(self, operand: str) -> Flags:
        return (self.word(operand.lstrip("!")) != 0) ^ (operand[0] == "!")

    def number(self, operand: str) -> NDArray[np.int64]:
        word = self.word(operand) & WORD
        return word.astype(np.int64) if "U32" in self.modifiers else _signed(word)

    def address(self, operand: str) -> Words:
        terms = operand[operand.rindex("[") + 1 : -1].split("+")
        total = self.zero
        for term in terms:
            if term.endswith(".64"):
                total = total + self.pair(term[:-3])
            else:
                total = total + _signed(self.word(term)).astype(np.uint64)
        return total

    def constant(self, operand: str, width: int, skip: int = 0) -> Words:
        start = np.where(self.active, self.address(operand), 0) + skip
        found = (self.constants[start + i].astype(np.uint64) << 8 * i for i in range(width))
        return functools.reduce(operator.or_, found)

    @staticmethod
    def after(register: str, count: int) -> str:
        return re.sub(r"\d+$", lambda number: str(int(number[0]) + count), register)

    def write(self, register: str, value: NDArray) -> None:
        if not register.endswith(("RZ", "PT")):
            value = value.astype(np.uint64) & WORD
            self.registers[register] = np.where(self.active, value, self.word(register))

    def write_sum(self, target: str, carries: Sequence[str], total: Words) -> None:
        self.write(target, total)
        for i, carry in enumerate(carries):
            self.write(carry, total >> 32 > i)

    def split(self, operands: Sequence[str]) -> tuple[list[str], list[str], Words]:
        """Into the carries out, the inputs, and the sum of the carries in."""
        inputs = [operand for operand in operands if not _PREDICATE.fullmatch(operand)]
        first = operands.index(inputs[0])
        carried = sum(
            (self.flag(operand) for operand in operands[first + len(inputs) :]), self.zero
        )
        return list(operands[:first]), inputs, carried

    def width(self) -> int:
        bits = [int(m.lstrip("US")) for m in self.modifiers if m.lstrip("US").isdigit()]
        return bits[0] // 8 if bits else 4

    def _exit(self) -> None:
        self.next[self.active] = EXITED

    def _bra(self, *operands: str) -> None:
        taken = self.active & self.flag(operands[0] if len(operands) == 2 else "PT")
        self.next[taken] = int(operands[-1], 16) // INSTRUCTION_BYTES

    def _bar(self, _: str, vote: str = "!PT") -> None:
        self.waiting |= self.active
        self.write("vote", self.flag(vote))

    def _b2r(self, _: str, target: str) -> None:
        self.write(target, self.flag("vote").reshape(-1, BLOCK_THREADS).any(axis=1)[self.block])

    def _mov(self, target: str, source: str) -> None:
        self.write(target, self.word(source))

    _s2r = _s2ur = _r2ur = _mov

    def _cs2r(self, target: str, _: str) -> None:
        self.write(target, self.zero)
        self.write(self.after(target, 1), self.zero)

    def _hfma2(self, target: str, _a: str, _b: str, high: str, low: str) -> None:
        # The compiler's way to load a constant on an idle pipe.
        self.write(target, self.zero + np.array([low, high], np.float16).view(np.uint32))

    def _ldc(self, target: str, source: str) -> None:
        width = self.width()
        words = [self.constant(source, min(width, 4), skip) for skip in range(0, width, 4)]
        for i, word in enumerate(words):
            self.write(self.after(target, i), word)

    def _iadd3(self, target: str, *operands: str) -> None:
        carries, inputs, carried = self.split(operands)
        self.write_sum(target, carries, sum(map(self.word, inputs), carried))

    _viadd = _iadd3

    def _imad(self, target: str, *operands: str) -> None:
        carries, (a, b, c), carried = self.split(operands)
        product = (self.number(a) * self.number(b)).astype(np.uint64) + carried
        if not {"WIDE", "HI"} & set(self.modifiers):
            return self.write(target, product + self.word(c))
        total = product + self.pair(c)
        for carry in carries:
            self.write(carry, total < product)
        self.write(self.after(target, "WIDE" in self.modifiers), total >> 32)
        if "WIDE" in self.modifiers:
            self.write(target, total)

    def _lea(self, target: str, *operands: str) -> None:
        carries, (a, b, *high, shift), carried = self.split(operands)
        low = self.word(a) & WORD
        whole = low | self.word(high[0]) << 32 if high else _signed(low).astype(np.uint64)
        shifted = whole << self.word(shift) >> (32 if "HI" in self.modifiers else 0) & WORD
        self.write_sum(target, carries, shifted + self.word(b) + carried)

    def _shf(self, target: str, low: str, shift: str, high: str) -> None:
        direction, kind = self.modifiers[:2]
        whole = self.word(low) | self.word(high) << 32
        count = np.minimum(self.word(shift), min(int(kind[1:]), 63))
        if kind[0] == "S":
            whole, count = whole.astype(np.int64), count.astype(np.int64)
        shifted = whole << count if direction == "L" else whole >> count
        self.write(target, shifted >> 32 if "HI" in self.modifiers else shifted)

    def _lop3(self, *operands: str) -> None:
        *targets, a, b, c, table, _ = operands
        result = _look_up(int(table, 16), self.word(a), self.word(b), self.word(c)) & WORD
        for target in targets:
            self.write(target, result != 0 if _PREDICATE.fullmatch(target) else result)

    def _plop3(self, target: str, _: str, a: str, b: str, c: str, table: str, _2: str) -> None:
        self.write(target, _look_up(int(table, 16), self.flag(a), self.flag(b), self.flag(c)))

    def _isetp(self, target: str, opposite: str, a: str, b: str, other: str, *low: str) -> None:
        holds = _RELATIONS[self.modifiers[0]](self.number(a), self.number(b))
        if low:  # the high halves of a 64-bit comparison
            holds = np.where(self.number(a) == self.number(b), self.flag(low[0]), holds)
        join = next(_CONNECTIVES[m] for m in self.modifiers if m in _CONNECTIVES)
        results = join(holds, self.flag(other)), join(~holds, self.flag(other))
        self.write(target, results[0])
        self.write(opposite, results[1])

    def _sel(self, target: str, a: str, b: str, choice: str) -> None:
        self.write(target, np.where(self.flag(choice), self.word(a), self.word(b)))

    def _vimnmx(self, target: str, a: str, b: str, least: str) -> None:
        x, y = self.number(a), self.number(b)
        self.write(target, np.where(self.flag(least) == (x < y), x, y))

    def _viaddmnmx(self, target: str, a: str, b: str, c: str, least: str) -> None:
        self.write("sum", self.word(a) + self.word(b))
        self._vimnmx(target, "sum", c, least)

    def _prmt(self, target: str, a: str, selector: str, b: str) -> None:
        whole, choices = self.word(a) | self.word(b) << 32, self.word(selector)
        chosen = ((whole >> 8 * (choices >> 4 * i & 7) & 0xFF) << 8 * i for i in range(4))
        self.write(target, sum(chosen, self.zero))

    def _p2r(self, target: str, file: str, rest: str, mask: str) -> None:
        flags = sum((self.word(f"{file[:-1]}{i}") << i for i in range(7)), self.zero)
        self.write(target, flags & self.word(mask) | self.word(rest) & ~self.word(mask))

    _p2ur = _p2r

    def _r2p(self, _: str, source: str, mask: str) -> None:
        for i in range(7):
            if int(mask, 16) >> i & 1:
                self.write(f"P{i}", self.word(source) >> i & 1)

    def _stg(self, address: str, _: str) -> None:
        addresses = self.address(address)
        self.counts.accesses.append((addresses[self.active], self.width()))
        lines = np.where(self.active, (addresses // LINE_BYTES).astype(np.int64), -1)
        self.counts.wavefronts += int(_distinct(lines)[1].sum())

    def _ldg(self, target: str, address: str) -> None:
        self._stg(address, target)
        self.write(target, self.zero)

    def access_shared(self, address: str, writes: bool) -> tuple[NDArray, NDArray]:
        """Counts the conflicts, and gives the place in `shared` of each active thread's bytes."""
        starts = (self.address(address) & WORD).astype(np.int64)
        # A wider access takes neighbouring banks, so its first word tells the conflicts.
        words, is_new = _distinct(np.where(self.active, starts // 4, -1))
        in_bank = (words[..., None] % BANKS == np.arange(BANKS)) & is_new[..., None]
        self.counts.wavefronts += int(in_bank.sum(axis=1).max(axis=1).sum())
        place = self.block[self.active, None], starts[self.active, None] + np.arange(self.width())

        thread = np.flatnonzero(self.active)[:, None] % BLOCK_THREADS
        users = self.writer if writes else self.reader
        is_shared = (users[place] != NOBODY) & (users[place] != thread)
        users[place] = thread
        is_shared |= users[place] != thread  # with another thread of this instruction
        users[tuple(np.broadcast_to(part, is_shared.shape)[is_shared] for part in place)] = SEVERAL
        writer, reader = self.writer[place], self.reader[place]
        is_private = (writer == thread) & ((reader == thread) | (reader == NOBODY))
        if not (is_private | (writer == NOBODY)).all():
            raise HazardError("threads race on shared memory")
        return place

    def _sts(self, address: str, source: str) -> None:
        words = np.stack([self.word(self.after(source, i)) for i in range(4)], axis=1)
        data = words[self.active].astype(np.uint32).view(np.uint8)
        self.shared[self.access_shared(address, writes=True)] = data[:, : self.width()]

    def _lds(self, target: str, address: str) -> None:
        data = np.zeros((self.size, max(self.width(), 4)), np.uint8)
        data[self.active, : self.width()] = self.shared[self.access_shared(address, writes=False)]
        for i, word in enumerate(data.view(np.uint32).T):
            self.write(self.after(target, i), word)
