"""Prints a function of the loop IR as CUDA C++. A vector becomes one scalar for each lane."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence
from pathlib import Path

from glassnet.codegen.cuda.blocks import BlockBuilder
from glassnet.codegen.loops import Block, Branch, Kind, Loop, Reg
from glassnet.codegen.plan import Kernel, Named
from glassnet.codegen.target import THREADS, Target
from glassnet.graph.dtypes import BOOL, FLOAT16, FLOAT32, FLOAT64, UINT8, DType, is_bfloat16

_FLOATS = {FLOAT16: "f16", FLOAT32: "float", FLOAT64: "double"}
# In these forms, `s` is the cast that gives an operand its sign, and `f` the suffix for floats.
_FORMS = {
    "add": "{0} + {1}",
    "subtract": "{0} - {1}",
    "multiply": "{0} * {1}",
    "divide": "{s}{0} / {s}{1}",
    "divide_sizes": "{0} / {1}",
    "negative": "-{0}",
    "and": "{0} & {1}",
    "or": "{0} | {1}",
    "xor": "{0} ^ {1}",
    "shift_left": "{0} << {1}",
    "shift_right": "{0} >> {1}",
    "less": "{s}{0} < {s}{1}",
    "less_equal": "{s}{0} <= {s}{1}",
    "below": "{0} < {1}",
    "equal": "{0} == {1}",
    "not_equal": "{0} != {1}",
    "integer_maximum": "{s}{0} > {s}{1} ? {0} : {1}",
    "integer_minimum": "{s}{0} < {s}{1} ? {0} : {1}",
    "select": "{0} ? {1} : {2}",
    "offset": "{0} + (i64){1}",
    "get": "{0}",
    "abs": "fabs{f}({0})",
    "fma": "fma{f}({0}, {1}, {2})",
    "copysign": "copysign{f}({0}, {1})",
    **{name: name + "{f}({0})" for name in ("sqrt", "floor", "ceil", "trunc", "rint")},
}


@functools.cache
def prelude() -> str:
    """What every kernel's source starts with. It includes no header, which NVRTC lacks."""
    return Path(__file__).with_name("prelude.cuh").read_text("utf-8")


def print_cuda(kernel: Kernel | Named, target: Target) -> str:
    """Without the prelude."""
    builder = kernel.build(target)
    assert isinstance(builder, BlockBuilder)
    return _Printer(builder).kernel(kernel.name)


def _scalar(dtype: DType) -> str:
    return "bool" if dtype == BOOL else _FLOATS.get(dtype, f"u{8 * dtype.itemsize}")


def _stored(dtype: DType) -> str:
    return _scalar(UINT8 if dtype == BOOL else dtype)


def _type(kind: Kind) -> str:
    return f"{_stored(kind.dtype)}*" if kind.pointer else _scalar(kind.dtype)


def _sign(dtype: DType) -> str:
    return f"(i{8 * dtype.itemsize})" if dtype.kind == "i" else ""


def _constant(reg: Reg) -> str:
    value, dtype, bits = reg.literal, reg.dtype, int.from_bytes(reg.detail, "little")
    if dtype == BOOL:
        return str(value).lower()
    if dtype.kind != "f":
        is_plain = abs(value) < 2**31 and not is_bfloat16(dtype)
        return f"{_scalar(dtype)}({value if is_plain else hex(bits)})"
    if dtype == FLOAT16:
        return f"f16{{{bits:#x}}}"
    if not math.isfinite(value):
        return f"as<{_scalar(dtype)}>(u{8 * dtype.itemsize}({bits:#x}))"
    return f"({dtype.type(value)!s}{'f' * (dtype == FLOAT32)})"


def _conversion(old: DType, new: DType) -> str:
    if FLOAT16 in (old, new):
        return "widen({0})" if old == FLOAT16 else "narrow({0})"
    return f"({_scalar(new)}){_sign(new) if old.kind == 'f' else _sign(old)}{{0}}"


class _Printer:
    def __init__(self, function: BlockBuilder) -> None:
        self._function = function
        self._lines: list[str] = []
        self._names: dict[Reg, Sequence[str]] = {}
        self._numbers = itertools.count()
        self._depth = self._arguments = 0

    def kernel(self, name: str) -> str:
        self._block(self._function.body)
        parameters = ", ".join(f"u64 a{position}" for position in range(self._arguments))
        bounds = ", ".join(str(each) for each in (THREADS, self._function.resident) if each)
        header = f'extern "C" __global__ void __launch_bounds__({bounds}) {name}({parameters}) {{'
        return "\n".join([header, *self._lines, "}", ""])

    def _do(self, line: str) -> list[str]:
        self._lines.append("  " * self._depth + line)
        return []

    def _let(self, type: str, expression: str) -> str:
        name = f"v{next(self._numbers)}"
        self._do(f"{type} {name} = {expression};")
        return name

    def _block(self, block: Block) -> None:
        self._depth += 1
        for statement in block.statements:
            if isinstance(statement, Loop):
                self._loop(statement)
            elif isinstance(statement, Branch):
                self._branch(statement)
            else:
                self._names[statement] = self._operation(statement)
        self._depth -= 1

    def _loop(self, loop: Loop) -> None:
        assert loop.index is not None
        start, stop, step = (self._names[bound][0] for bound in loop.bounds)
        i = f"v{next(self._numbers)}"
        self._names[loop.index] = [i]
        self._do(f"#pragma unroll {self._function.unrolling.get(loop.index, 1)}")
        self._do(f"for (u64 {i} = {start}; (i64){i} < (i64){stop}; {i} += {step}) {{")
        self._block(loop.body)
        self._do("}")

    def _branch(self, branch: Branch) -> None:
        self._do(f"if ({self._names[branch.condition][0]}) {{")
        self._block(branch.then)
        if branch.otherwise is not None:
            self._do("} else {")
            self._block(branch.otherwise)
        self._do("}")

    def _each_lane(self, reg: Reg, form: str) -> list[str]:
        dtype = reg.operands[-1].dtype
        details = {"s": _sign(dtype), "f": "f" * (dtype == FLOAT32)}
        columns = (
            self._names[x] if x.lanes > 1 else [*self._names[x]] * reg.lanes for x in reg.operands
        )
        texts = [form.format(*lane, **details) for lane in zip(*columns)]
        names = {text: self._let(_type(reg.kind), text) for text in dict.fromkeys(texts)}
        return [names[text] for text in texts]

    def _pack(self, reg: Reg) -> str:
        if reg.lanes == 1:
            return self._names[reg][0]
        return f"Pack<{_stored(reg.dtype)}, {reg.lanes}>{{{{{', '.join(self._names[reg])}}}}}"

    def _unpacked(self, reg: Reg, pack: str) -> list[str]:
        if reg.lanes == 1:
            return [self._let(_type(reg.kind), pack)]
        name = self._let("auto", pack)
        return [self._let(_type(reg.kind), f"{name}.at[{lane}]") for lane in range(reg.lanes)]

    def _operation(self, reg: Reg) -> Sequence[str]:
        """Print `reg`, and return the texts that stand for its lanes."""
        type, names = _type(reg.kind), [self._names[operand] for operand in reg.operands]
        if reg.op in _FORMS:
            return self._each_lane(reg, _FORMS[reg.op])
        match reg.op:
            case "constant":
                return [_constant(reg)] * reg.lanes
            case "argument":
                self._arguments = max(self._arguments, reg.detail + 1)
                return [f"a{reg.detail}"]
            case "thread" | "block":
                return [self._let(type, f"{reg.op}Idx.x")]
            case "convert":
                return self._each_lane(reg, _conversion(reg.operands[0].dtype, reg.dtype))
            case "reinterpret":
                return self._each_lane(reg, f"as<{type}>({{0}})")
            case "library":
                return [self._let(type, f"{reg.detail}({', '.join(x for (x,) in names)})")]
            case "lane_numbers":
                return [f"{type}({lane})" for lane in range(reg.lanes)]
            case "splat":
                return [*names[0]] * reg.lanes
            case "shuffle":
                return [[*names[0], *names[1]][pick] for pick in reg.detail]
            case "vector":
                return [scalar for (scalar,) in names]
            case "pointer":  # so that the compiler need not allow for shared memory
                return self._each_lane(reg, f"({type})__cvta_global_to_generic({{0}})")
            case "launch_memory":
                return self._each_lane(reg, f"({type})(launch_memory + {{0}})")
            case "shared":
                name = f"v{next(self._numbers)}"
                self._do(f"__shared__ __align__(16) {_stored(reg.dtype)} {name}[{reg.detail}];")
                return [name]
            case "variable":
                return [self._let(type, "{}") for _ in range(reg.lanes)]
            case "set":
                return self._do(" ".join(f"{cell} = {value};" for cell, value in zip(*names)))
            case "load":
                return self._load(reg, *names)
            case "store":
                return self._store(reg, *names)
            case "exchange":
                return self._each_lane(reg, f"__shfl_xor_sync(~0u, {{0}}, {reg.detail})")
            case "intrinsic" | "procedure":
                call = f"{reg.detail}({', '.join(map(self._pack, reg.operands))})"
                return self._do(f"{call};") if reg.op == "procedure" else self._unpacked(reg, call)
        raise NotImplementedError(reg.op)

    def _load(self, reg: Reg, pointers: Sequence[str]) -> list[str]:
        if len(pointers) == reg.lanes:
            return [self._let(_type(reg.kind), f"*{pointer}") for pointer in pointers]
        return self._unpacked(reg, f"*(Pack<{_stored(reg.dtype)}, {reg.lanes}>*){pointers[0]}")

    def _store(self, reg: Reg, pointers: Sequence[str], values: Sequence[str]) -> list[str]:
        if len(pointers) == reg.lanes:
            return self._do(" ".join(f"*{p} = {value};" for p, value in zip(pointers, values)))
        pack = f"Pack<{_stored(reg.dtype)}, {reg.lanes}>"
        return self._do(f"*({pack}*){pointers[0]} = {self._pack(reg.operands[1])};")
