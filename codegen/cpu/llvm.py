"""Prints a function of the loop IR as LLVM IR. No fast-math flag is ever set."""

from __future__ import annotations

import functools
import itertools
import struct

import numpy as np

from glassnet.codegen.loops import INDEX, PREDICATES, Block, Branch, Builder, Kind, Loop, Reg
from glassnet.codegen.plan import ENTRY
from glassnet.codegen.target import Target
from glassnet.graph.dtypes import BOOL, FLOAT16, UINT8, is_bfloat16

# For each operation: LLVM's instruction for floats, for signed and for unsigned integers.
_INSTRUCTIONS = {
    "add": ("fadd", "add", "add"),
    "subtract": ("fsub", "sub", "sub"),
    "multiply": ("fmul", "mul", "mul"),
    "divide": ("fdiv", "sdiv", "udiv"),
    "divide_sizes": ("", "udiv", "udiv"),
    "and": ("", "and", "and"),
    "or": ("", "or", "or"),
    "xor": ("", "xor", "xor"),
    "shift_left": ("", "shl", "shl"),
    "shift_right": ("", "lshr", "lshr"),
    "less": ("fcmp olt", "icmp slt", "icmp ult"),
    "less_equal": ("fcmp ole", "icmp sle", "icmp ule"),
    "below": ("", "icmp ult", "icmp ult"),
    "equal": ("fcmp oeq", "icmp eq", "icmp eq"),
    "not_equal": ("fcmp une", "icmp ne", "icmp ne"),
}
_INTRINSICS = {
    "integer_maximum": ("", "smax", "umax"),
    "integer_minimum": ("", "smin", "umin"),
    "abs": ("fabs",),
    "rint": ("roundeven",),
    **{name: (name,) for name in ("fma", "sqrt", "floor", "ceil", "trunc", "copysign")},
}
_SPIN_HINTS = {"x86_64": ("llvm.x86.sse2.pause", []), "aarch64": ("llvm.aarch64.hint", ["i32 1"])}
_FLOATS = {2: "half", 4: "float", 8: "double"}


def print_llvm(function: Builder, target: Target) -> str:
    return _Printer(target).module(function)


@functools.cache
def _type(kind: Kind) -> str:
    dtype = kind.dtype
    if kind.pointer:
        element = "ptr"
    elif dtype.kind == "f":
        element = _FLOATS[dtype.itemsize]
    else:
        element = "i1" if dtype == BOOL else f"i{8 * dtype.itemsize}"
    return element if kind.lanes == 1 else f"<{kind.lanes} x {element}>"


@functools.cache
def _suffix(kind: Kind) -> str:
    """How an overloaded intrinsic's name spells a type."""
    element = "p0" if kind.pointer else f"{'fi'[kind.dtype.kind != 'f']}{8 * kind.dtype.itemsize}"
    return element if kind.lanes == 1 else f"v{kind.lanes}{element}"


def _in_memory(kind: Kind) -> Kind:
    return Kind(UINT8 if kind.dtype == BOOL else kind.dtype, kind.lanes)


def _column(reg: Reg) -> int:
    return {"f": 0, "i": 1}.get(reg.dtype.kind, 2)


def _constant(reg: Reg) -> str:
    if reg.dtype == FLOAT16:
        text = f"0xH{int(np.frombuffer(reg.detail, np.uint16)[0]):04X}"
    elif is_bfloat16(reg.dtype):
        text = str(int(np.frombuffer(reg.detail, np.uint16)[0]))
    elif reg.dtype.kind == "f":
        text = f"0x{struct.pack('>d', reg.literal).hex().upper()}"
    else:
        text = str(reg.literal).lower()
    return text if reg.lanes == 1 else f"splat ({_type(Kind(reg.dtype))} {text})"


class _Printer:
    def __init__(self, target: Target) -> None:
        self._target = target
        self._lines: list[str] = []
        self._allocations: list[str] = []
        self._declarations: dict[str, None] = {}
        self._names: dict[Reg, str] = {}
        self._numbers = itertools.count()
        self._exits: list[str] = []

    def module(self, function: Builder) -> str:
        self._names = {reg: f"%p{reg.detail}" for reg in function.parameters}
        self._block(function.body)
        bits = 8 * self._target.vector_bytes
        widths = f'"min-legal-vector-width"="{bits}" "prefer-vector-width"="{bits}"'
        # `optsize` keeps LLVM from duplicating blocks and from branching around each division,
        # which cost an eighth of the compile time and make no kernel faster.
        attributes = f"nounwind optsize {widths}"
        parameters = ", ".join(map(self._typed, function.parameters))
        header = f"define i64 @{ENTRY}({parameters}) {attributes} {{"
        body = [*self._allocations, *self._lines, "  ret i64 0"]
        return "\n".join([header, *body, "}", *self._declarations, ""])

    def _typed(self, reg: Reg) -> str:
        return f"{_type(reg.kind)} {self._names[reg]}"

    def _do(self, instruction: str) -> str:
        self._lines.append(f"  {instruction}")
        return ""

    def _let(self, instruction: str) -> str:
        name = f"%v{next(self._numbers)}"
        self._lines.append(f"  {name} = {instruction}")
        return name

    def _call(self, result: str, name: str, arguments: list[str]) -> str:
        types = (a[: a.index(">") + 1] if a[0] == "<" else a.split()[0] for a in arguments)
        self._declarations[f"declare {result} @{name}({', '.join(types)})"] = None
        call = f"call {result} @{name}({', '.join(arguments)})"
        return self._do(call) if result == "void" else self._let(call)

    def _allocate(self, what: str) -> str:
        name = f"%v{next(self._numbers)}"
        self._allocations.append(f"  {name} = alloca {what}")
        return name

    def _labels(self, count: int) -> list[str]:
        return [f"b{next(self._numbers)}" for _ in range(count)]

    def _branch(self, instruction: str, following: str) -> None:
        self._lines += [f"  {instruction}", f"{following}:"]

    def _block(self, block: Block) -> None:
        for statement in block.statements:
            if isinstance(statement, Loop):
                self._loop(statement)
            elif isinstance(statement, Branch):
                self._conditional(statement)
            else:
                self._names[statement] = self._operation(statement)

    def _loop(self, loop: Loop) -> None:
        body, done = self._labels(2)
        self._exits.append(done)
        if loop.index is None:
            self._branch(f"br label %{body}", body)
            self._block(loop.body)
            self._branch(f"br label %{body}", done)
        else:
            start, stop, step = (self._names[bound] for bound in loop.bounds)
            cell = self._allocate("i64")

            def enter_with(index: str, following: str) -> None:
                self._do(f"store i64 {index}, ptr {cell}")
                more = self._let(f"icmp slt i64 {index}, {stop}")
                self._branch(f"br i1 {more}, label %{body}, label %{done}", following)

            enter_with(start, body)
            index = self._names[loop.index] = self._get(INDEX, cell)
            self._block(loop.body)
            enter_with(self._let(f"add nsw i64 {index}, {step}"), done)
        self._exits.pop()

    def _get(self, kind: Kind, cell: str) -> str:
        """Read a variable, and hide from LLVM's strength reduction that it may count or step.

        Templates step their own pointers where that matters, and the search for more such chances
        would be a third of the compile time.
        """
        value = self._let(f"load {_type(kind)}, ptr {cell}")
        may_step = kind.lanes == 1 and (kind.pointer or kind.dtype.kind == "i")
        return self._let(f"freeze {_type(kind)} {value}") if may_step else value

    def _conditional(self, branch: Branch) -> None:
        then, otherwise, done = self._labels(3)
        self._branch(f"br {self._typed(branch.condition)}, label %{then}, label %{otherwise}", then)
        self._block(branch.then)
        self._branch(f"br label %{done}", otherwise)
        self._block(branch.otherwise or Block(0))
        self._branch(f"br label %{done}", done)

    def _operation(self, reg: Reg) -> str:
        """Print `reg`, and return the text that stands for its result."""
        result, typed = _type(reg.kind), list(map(self._typed, reg.operands))
        names = [self._names[operand] for operand in reg.operands]
        if reg.op in _INSTRUCTIONS:
            column = _column(reg.operands[0] if reg.op in PREDICATES else reg)
            return self._let(f"{_INSTRUCTIONS[reg.op][column]} {typed[0]}, {names[1]}")
        if reg.op in _INTRINSICS:
            name = f"llvm.{_INTRINSICS[reg.op][_column(reg)]}.{_suffix(reg.kind)}"
            return self._call(result, name, typed)
        match reg.op:
            case "constant":
                return _constant(reg)
            case "negative":
                return self._let(
                    f"fneg {typed[0]}"
                    if _column(reg) == 0
                    else f"sub {result} zeroinitializer, {names[0]}"
                )
            case "select":
                return self._let(f"select {', '.join(typed)}")
            case "convert":
                instruction = _conversion(reg.operands[0], reg)
                return self._let(f"{instruction} {typed[0]} to {result}")
            case "reinterpret":
                return self._let(f"bitcast {typed[0]} to {result}")
            case "library":
                return self._call(result, reg.detail, typed)
            case "lane_numbers":
                element = _type(Kind(reg.dtype))
                return f"<{', '.join(f'{element} {lane}' for lane in range(reg.lanes))}>"
            case "splat":
                first = self._let(f"insertelement {result} poison, {typed[0]}, i32 0")
                picks = f"<{reg.lanes} x i32> zeroinitializer"
                return self._let(f"shufflevector {result} {first}, {result} poison, {picks}")
            case "shuffle" if reg.lanes == 1:
                return self._let(f"extractelement {typed[0]}, i32 {reg.detail[0]}")
            case "shuffle":
                picks = f"<{reg.lanes} x i32> <{', '.join(f'i32 {pick}' for pick in reg.detail)}>"
                return self._let(f"shufflevector {typed[0]}, {typed[1]}, {picks}")
            case "vector":
                vector = "poison"
                for lane, scalar in enumerate(typed):
                    vector = self._let(f"insertelement {result} {vector}, {scalar}, i32 {lane}")
                return vector
            case "pointer":
                return self._let(f"inttoptr {typed[0]} to ptr")
            case "address":
                return self._let(f"ptrtoint {typed[0]} to i64")
            case "offset":
                element = _type(_in_memory(Kind(reg.dtype)))
                return self._let(f"getelementptr {element}, {typed[0]}, {typed[1]}")
            case "stack":
                return self._allocate(f"[{reg.detail * reg.dtype.itemsize} x i8], align 64")
            case "variable":
                return self._allocate(result)
            case "get":
                return self._get(reg.kind, names[0])
            case "set":
                return self._do(f"store {typed[1]}, ptr {names[0]}")
            case "load":
                return self._load(reg, typed)
            case "store":
                return self._store(reg, typed)
            case "prefetch":
                options = ["i32 0", f"i32 {4 - reg.detail}", "i32 1"]  # read, locality, data
                return self._call("void", "llvm.prefetch.p0", [typed[0], *options])
            case "atomic":
                return self._atomic(reg.detail, typed)
            case "instruction":
                return self._call("void", reg.detail, typed)
            case "spin":
                return self._call("void", *_SPIN_HINTS[self._target.architecture])
            case "call" if reg.detail:
                return self._call("i64", reg.detail, typed)
            case "call":
                return self._let(f"call i64 {names[0]}({', '.join(typed[1:])})")
            case "leave":
                (stay,) = self._labels(1)
                self._branch(f"br {typed[0]}, label %{self._exits[-1]}, label %{stay}", stay)
                return ""
            case "return":
                self._branch(f"ret {typed[0]}", *self._labels(1))
                return ""
        raise NotImplementedError(reg.op)

    def _load(self, reg: Reg, typed: list[str]) -> str:
        stored, pointer, align = _in_memory(reg.kind), reg.operands[0], reg.dtype.itemsize
        if len(typed) == 1 and pointer.lanes == 1:
            loaded = self._let(f"load {_type(stored)}, {typed[0]}, align {align}")
        else:
            how = "load" if pointer.lanes == 1 else "gather"
            name = f"llvm.masked.{how}.{_suffix(stored)}.{_suffix(pointer.kind)}"
            mask = typed[1] if typed[1:] else f"<{reg.lanes} x i1> splat (i1 true)"
            arguments = [typed[0], f"i32 {align}", mask, f"{_type(stored)} zeroinitializer"]
            loaded = self._call(_type(stored), name, arguments)
        if reg.dtype == BOOL:
            return self._let(f"icmp ne {_type(stored)} {loaded}, zeroinitializer")
        return loaded

    def _store(self, reg: Reg, typed: list[str]) -> str:
        stored, pointer, align = _in_memory(reg.kind), reg.operands[0], reg.dtype.itemsize
        value = typed[1]
        if reg.dtype == BOOL:
            value = f"{_type(stored)} {self._let(f'zext {value} to {_type(stored)}')}"
        if len(typed) == 2 and pointer.lanes == 1:
            return self._do(f"store {value}, {typed[0]}, align {align}")
        how = "store" if pointer.lanes == 1 else "scatter"
        name = f"llvm.masked.{how}.{_suffix(stored)}.{_suffix(pointer.kind)}"
        mask = typed[2] if typed[2:] else f"<{reg.lanes} x i1> splat (i1 true)"
        return self._call("void", name, [value, typed[0], f"i32 {align}", mask])

    def _atomic(self, op: str, typed: list[str]) -> str:
        if op == "load":
            return self._let(f"load atomic i64, {typed[0]} seq_cst, align 8")
        if op == "compare_exchange":
            pair = self._let(f"cmpxchg {', '.join(typed)} seq_cst seq_cst")
            return self._let(f"extractvalue {{i64, i1}} {pair}, 0")
        return self._let(f"atomicrmw {op} {', '.join(typed)} seq_cst")


def _conversion(source: Reg, result: Reg) -> str:
    old, new = source.dtype, result.dtype
    if old.kind == "f" and new.kind == "f":
        return "fpext" if new.itemsize > old.itemsize else "fptrunc"
    if old.kind == "f":
        return "fptosi"
    if new.kind == "f":
        return "sitofp" if old.kind == "i" else "uitofp"
    if new.itemsize > old.itemsize or old == BOOL:
        return "sext" if old.kind == "i" else "zext"
    return "trunc" if new.itemsize < old.itemsize else "bitcast"
