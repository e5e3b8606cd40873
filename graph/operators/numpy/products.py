"""NumPy's products, as matrix products and Einstein sums."""

from __future__ import annotations

import collections
import string

from glassnet._support.errors import MXNetError
from glassnet.graph import dims, sizes
from glassnet.graph import primitives as p
from glassnet.graph.ir import Value
from glassnet.graph.operators.attributes import Ints
from glassnet.graph.operators.numpy.promotion import arithmetic
from glassnet.graph.operators.registry import formula_of, operator


@operator("_npi_matmul")
def matmul(a: Value, b: Value) -> Value:
    """The matrix product. Stacks of matrices broadcast, and a vector is a row or a column."""
    return formula_of("_onnx_matmul")(arithmetic(a), arithmetic(b))


def _contracted(a: Value, b: Value, a_axes: Ints, b_axes: Ints) -> Value:
    summed = p.normalize_axes(a_axes, a.ndim), p.normalize_axes(b_axes, b.ndim)
    rows, columns = ([n for n in range(x.ndim) if n not in s] for x, s in zip((a, b), summed))
    left, right = (
        arithmetic(a).transpose(*rows, *a_axes),
        arithmetic(b).transpose(*b_axes, *columns),
    )
    heights, widths = left.shape[: len(rows)], right.shape[len(b_axes) :]
    complaint = "the axes to be summed have the sizes {} and {}"
    inner = sizes.require_same_shape(left.shape[len(rows) :], right.shape[: len(b_axes)], complaint)
    if not inner:
        return left.reshape(*heights, *[1] * len(widths)) * right
    depth = dims.product(inner)
    result = left.reshape(dims.product(heights), depth) @ right.reshape(depth, dims.product(widths))
    return result.reshape(*heights, *widths)


@operator("_np_dot")
def dot(a: Value, b: Value) -> Value:
    """Sum products over the last axis of `a` and the last but one, or only one, of `b`."""
    if 0 in (a.ndim, b.ndim):
        return _contracted(a, b, (), ())
    return _contracted(a, b, (-1,), (max(b.ndim - 2, 0),))


@operator("_npi_tensordot")
def tensordot(a: Value, b: Value, *, a_axes_summed: Ints, b_axes_summed: Ints) -> Value:
    """Sum products over pairs of axes."""
    return _contracted(a, b, a_axes_summed, b_axes_summed)


@operator("_npi_tensordot_int_axes")
def tensordot_int_axes(a: Value, b: Value, *, axes: int) -> Value:
    """Sum products over the last `axes` axes of `a` and as many first ones of `b`."""
    if axes < 0:
        raise MXNetError(f"axes cannot be negative, but is {axes}")
    return _contracted(a, b, tuple(range(-axes, 0)), tuple(range(axes)))


def _spelt_out(subscripts: str, ranks: list[int]) -> str:
    """The equation with its result, and with letters in the place of each `...`."""
    sources, arrow, result = subscripts.replace(" ", "").partition("->")
    terms = sources.split(",")
    if len(terms) != len(ranks) or not set(subscripts.replace("...", "")) <= {
        *string.ascii_letters,
        *" ,->",
    }:
        raise MXNetError(f"{subscripts!r} is no equation for {len(ranks)} arrays")
    spare = "".join(letter for letter in string.ascii_letters if letter not in subscripts)
    hidden = [max(n - len(term) + 3, 0) if "..." in term else 0 for term, n in zip(terms, ranks)]
    batch = spare[: max(hidden)]
    if not arrow:
        counts = collections.Counter(filter(str.isalpha, sources))
        result = "..." + "".join(sorted(letter for letter in counts if counts[letter] == 1))
    if batch and "..." not in result:
        raise MXNetError(f"the result of {subscripts!r} has no place for the axes of `...`")
    terms = [term.replace("...", batch[len(batch) - n :]) for term, n in zip(terms, hidden)]
    return f"{','.join(terms)}->{result.replace('...', batch)}"


@operator("_npi_einsum", ignored=["optimize"])
def einsum(*data: Value, subscripts: str) -> Value:
    """Einstein summation, as matrix products from left to right."""
    equation = _spelt_out(subscripts, [each.ndim for each in data])
    return formula_of("_onnx_einsum")(*map(arithmetic, data), equation=equation)
