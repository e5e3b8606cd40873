"""Elementwise functions and products that follow NumPy where MXNet's do not."""

from __future__ import annotations

import functools
from typing import Literal

from glassnet._support.errors import MXNetError
from glassnet.graph import dims, sizes
from glassnet.graph import primitives as p
from glassnet.graph.dtypes import INT64
from glassnet.graph.ir import Value
from glassnet.graph.operators.registry import Index, operator
from glassnet.graph.operators.tensor.matrix import product


@operator("_onnx_where", moves_data=True)
def where(condition: Index, x: Value, y: Value) -> Value:
    """`x` where `condition` is not zero, else `y`, with broadcasting."""
    return p.where(condition, x, y)


@operator("_onnx_round", same_shape=True)
def round_half_to_even(data: Value) -> Value:
    """The nearest integer to each element. Halves go to the even one."""
    return p.apply("rint", data)


@operator("_onnx_remainder")
def remainder(lhs: Value, rhs: Value, *, sign_of: Literal["dividend", "divisor"]) -> Value:
    """What is left after division, with broadcasting. For reals, division by 0 leaves NaN."""
    rest = p.apply("remainder", lhs, rhs)
    if sign_of == "dividend":
        return rest
    signed = p.where(p.not_equal(rest < 0, rhs < 0), rest + rhs, rest)
    return p.where(p.equal(rest, 0), p.where(rhs < 0, -abs(rest), abs(rest)), signed)


@operator("_onnx_bitwise")
def bitwise(lhs: Value, rhs: Value, *, function: Literal["and", "or", "xor"]) -> Value:
    """Combine the bits of integers, with broadcasting."""
    lhs, rhs = lhs.astype(INT64), rhs.astype(INT64)
    return (lhs | rhs) - (lhs & rhs) if function == "xor" else p.apply(function, lhs, rhs)


@operator("_onnx_matmul")
def matmul(lhs: Value, rhs: Value) -> Value:
    """NumPy's `matmul`: stacks of matrices broadcast, and a vector is a row or a column."""
    if 0 in (lhs.ndim, rhs.ndim):
        raise MXNetError("a matrix product needs arrays with at least one axis")
    if rhs.ndim == 1:
        return p.squeeze(lhs @ p.expand_dims(rhs, 1), -1)
    if rhs.ndim == 2:
        return lhs @ rhs
    left = lhs if lhs.ndim > 1 else p.expand_dims(lhs, 0)
    batch = p.broadcast_shapes(left.shape[:-2], rhs.shape[:-2])
    result = product(*(p.broadcast_to(each, (*batch, *each.shape[-2:])) for each in (left, rhs)))
    return result if lhs.ndim > 1 else p.squeeze(result, -2)


class _Term:
    """An array with a letter for each axis."""

    def __init__(self, value: Value, letters: str) -> None:
        if len(letters) != value.ndim:
            raise MXNetError(f"{letters!r} does not name the {value.ndim} axes of its array")
        while twice := next((each for each in letters if letters.count(each) > 1), None):
            first, last = letters.index(twice), letters.rindex(twice)
            size = sizes.require_equal(value.shape[first], value.shape[last], "sizes {}, {} differ")
            diagonal = p.along(p.iota(size), first, value.ndim)
            value = p.squeeze(p.take_along_axis(value, diagonal, last), last)
            letters = letters[:last] + letters[last + 1 :]
        self.value, self.letters = value, letters

    def arranged(self, letters: str) -> Value:
        """The sum over all other axes, with these in this order."""
        kept = [each for each in self.letters if each in letters]
        total = self.value.sum([at for at, each in enumerate(self.letters) if each not in kept])
        return p.transpose(total, [kept.index(each) for each in letters])

    def times(self, other: _Term, wanted: str) -> _Term:
        """The product, summed over the letters that are not `wanted`, as one batched matmul."""
        shared = "".join(each for each in self.letters if each in other.letters)
        batch, rows, columns = (
            "".join(each for each in letters if each in wanted and (each in shared) == is_shared)
            for letters, is_shared in (
                (shared, True),
                (self.letters, False),
                (other.letters, False),
            )
        )
        inner = "".join(each for each in shared if each not in batch)
        left, right = self.arranged(rows + batch + inner), other.arranged(columns + batch + inner)
        heights, widths = left.shape[: len(rows)], right.shape[: len(columns)]
        both = p.broadcast_shapes(left.shape[len(rows) :], right.shape[len(columns) :])
        stack, depth = both[: len(batch)], dims.product(both[len(batch) :])
        left, right = (
            p.broadcast_to(each, (*own, *both)).reshape(dims.product(own), *stack, depth)
            for each, own in ((left, heights), (right, widths))
        )
        result = product(p.move_axis(left, 0, -2), p.move_axis(right, 0, -1))
        return _Term(result.reshape(*stack, *heights, *widths), batch + rows + columns)


@operator("_onnx_einsum")
def einsum(*operands: Value, equation: str) -> Value:
    """Einstein summation. `equation` has `->` and a letter for every axis, as in `ij,jk->ik`."""
    sources, arrow, result = equation.partition("->")
    names = sources.split(",")
    is_sound = len(set(result)) == len(result) and set(result) <= set(sources) - {","}
    if not (arrow and is_sound and len(names) == len(operands)):
        raise MXNetError(f"{equation!r} is no equation for {len(operands)} arrays")

    def multiply(total: _Term, position: int) -> _Term:
        wanted = "".join([result, *names[position + 1 :]])
        return total.times(_Term(operands[position], names[position]), wanted)

    first = _Term(operands[0], names[0])
    return functools.reduce(multiply, range(1, len(operands)), first).arranged(result)
