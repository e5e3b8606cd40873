"""Interval arithmetic over primitives: for each element, every result that sound code may give.

What IEEE 754 defines, and all integer work, has one right answer. A library function may be off by
a few units in the last place, and a sum by what any order of its terms can cost. Where such an
error decides a comparison, an index or an overflow, the element is left open. A fast algorithm gets
no more room than the plain one.
"""

import itertools
import math
from typing import NamedTuple

import ml_dtypes
import numpy as np

from glassnet.graph.dtypes import FLOAT32, FLOAT64, extremes, is_real
from glassnet.graph.primitives.compound import CustomGradient, HostCall, Result
from glassnet.graph.primitives.contraction import (
    Convolution,
    MatMul,
    TransposedConvolution,
    WeightGradient,
)
from glassnet.graph.primitives.control import Branch, Scan
from glassnet.graph.primitives.elementwise import Cast, Map
from glassnet.graph.primitives.indexing import Gather, Scatter
from glassnet.graph.primitives.reductions import Reduce
from glassnet.graph.primitives.sequential import CumulativeSum, Sequential
from glassnet.graph.primitives.windows import ReduceWindows

_CORRECTLY_ROUNDED = (
    "add subtract multiply divide remainder sqrt negative abs maximum minimum floor ceil trunc rint"
    " nearest_within"
)
_SLACK = {**dict.fromkeys(_CORRECTLY_ROUNDED.split(), 0), "fma": 1, "gamma": 64, "log_gamma": 64}
_USUAL_SLACK = 6
"""In machine epsilons, for the errors of the kernel and of NumPy together."""


class Bounds(NamedTuple):
    """An element is NaN if both ends are. It is open, even to NaN, if they span its type."""

    low: np.ndarray
    high: np.ndarray

    @staticmethod
    def exactly(array):
        array = np.asarray(array)
        return Bounds(array, array)

    @staticmethod
    def between(low, high, open=False):
        low, high = np.asarray(low), np.asarray(high)
        differ = ~same(low, high)
        if is_real(low.dtype):
            open = open | (differ & ~(np.isfinite(low) & np.isfinite(high)))
        else:
            open = open | differ
        if np.any(open):
            lowest, highest = np.array(extremes(low.dtype), low.dtype)
            return Bounds(np.where(open, lowest, low), np.where(open, highest, high))
        return Bounds(low, high if differ.any() else low)

    @property
    def is_exact(self):
        return self.low is self.high

    @property
    def varies(self):
        return np.zeros(self.low.shape, bool) if self.is_exact else self.low < self.high

    @property
    def open(self):
        if self.is_exact or not is_real(self.low.dtype):
            return self.varies
        return self.varies & np.isinf(self.high)

    def admits(self, array):
        return same(array, self.low) | ((self.low <= array) & (array <= self.high)) | self.open

    def map(self, function):
        """For a function that only moves elements."""
        low = np.asarray(function(self.low))
        return Bounds(low, low if self.is_exact else np.asarray(function(self.high)))

    def centred(self):
        """In float64: the middle, and the distance to the ends. Open elements count as zero."""
        if self.is_exact:
            return self.low.astype(FLOAT64), 0.0
        low, high = (np.where(self.open, 0, end).astype(FLOAT64) for end in self)
        radius = np.where(self.varies, high - low, 0)
        return low + radius / 2, radius / 2 + np.where(self.varies, np.spacing(abs(high)), 0)


def same(left, right):
    return (left == right) | ((left != left) & (right != right))


class Interpreter:
    def __init__(self, size):
        self.size = size
        self.has_guessed = False
        """Whether a host call or a branch was skipped, because its operands were not certain."""

    def run(self, graph, inputs, observe=lambda value, bounds: bounds):
        """The outputs' bounds. `observe` may replace each value's by narrower ones."""
        known = {value: observe(value, each) for value, each in zip(graph.inputs, inputs)}
        with np.errstate(all="ignore"):
            for value in graph.values:
                if value not in known:
                    operands = [known[each] for each in value.operands]
                    known[value] = observe(value, self._evaluate(value, operands))
        return [known[value] for value in graph.outputs]

    def _evaluate(self, value, operands):
        def meaning(*arrays):
            return value.primitive.evaluate(self.size, *arrays)

        match primitive := value.primitive:
            case Result() | CustomGradient():
                return meaning(*operands)
            case Scan():
                return self._scan(primitive, operands)
            case Branch() if not operands[0].varies:
                return self.run(
                    primitive.then if operands[0].low else primitive.otherwise, operands[1:]
                )
            case HostCall() if not any(each.varies.any() for each in operands):
                return list(map(Bounds.exactly, meaning(*(each.low for each in operands))))
            case Branch() | HostCall():
                self.has_guessed = True
                return list(map(self._anything, primitive.result_types(*value.operands)))
            case Map("select"):
                return _select(*operands)
            case Map(function):
                return _map(function, meaning, operands)
            case Cast():
                return _cast(meaning, *operands)
            case Gather():
                moved = operands[0].map(lambda end: meaning(end, *(i.low for i in operands[1:])))
                return Bounds.between(*moved, _any(index.varies for index in operands[1:]))
            case Scatter() if any(index.varies.any() for index in operands[1:]):
                return self._anything(value.type)
            case Scatter(fold="maximum" | "minimum" | "multiply") | Sequential(chooses=True):
                if any(each.varies.any() for each in operands):
                    return self._anything(value.type)
            case CumulativeSum():
                return _sum(meaning, operands, longest=16 if value.dtype == FLOAT32 else math.inf)
            case Scatter():
                return _sum(lambda x: meaning(x, *(i.low for i in operands[1:])), operands[:1])
            case Reduce(fold="add"):
                return _sum(meaning, operands, longest=16 if value.dtype == FLOAT32 else math.inf)
            case MatMul() | ReduceWindows(fold="add"):
                return _sum(meaning, operands)
            case Convolution() | TransposedConvolution() | WeightGradient():
                return _convolution(meaning, *operands)
            case Reduce(fold="multiply"):
                return _product(meaning, *operands)
            case Reduce() | ReduceWindows():
                (data,) = operands
                sign = 1 if primitive.fold == "maximum" else -1
                return Bounds.between(
                    *data.map(meaning), sign * meaning(sign * 1.0 * data.open) > 0
                )
        if all(each.is_exact for each in operands):
            return Bounds.exactly(meaning(*(each.low for each in operands)))
        return Bounds(*(meaning(*ends) for ends in zip(*operands)))

    def _anything(self, type):
        zeros = np.zeros([self.size(dim) for dim in type.shape], type.dtype)
        return Bounds.between(zeros, zeros, open=True)

    def _scan(self, loop, operands):
        states, sequences, captured = loop.split(operands)
        length, collected = self.size(loop.length), []
        for value in loop.body.outputs[loop.states :]:
            shape = length, *map(self.size, value.shape)
            collected.append(Bounds(np.zeros(shape, value.dtype), np.zeros(shape, value.dtype)))
        for step in range(length):
            if loop.stops and not states[0].high:
                break
            items = [each.map(lambda end, step=step: end[step]) for each in sequences]
            results = self.run(loop.body, [*states, *items, *captured])
            states = results[: loop.states]
            for whole, result in zip(collected, results[loop.states :]):
                whole.low[step], whole.high[step] = result
        return [*states, *(Bounds.between(*each) for each in collected)]


def _convolution(meaning, data, weight):
    # A kernel may or may not multiply the zeros of the padding, which shows if that gives NaN.
    is_finite = all(np.isfinite(end).all() for end in weight)
    return Bounds.between(*_sum(meaning, [data, weight], padded=True), open=not is_finite)


def _any(masks):
    return sum(masks) > 0


def _magnitude(bounds):
    """The largest that each finite element may be."""
    ends = (np.where(np.isfinite(end), abs(end), 0).astype(FLOAT64) for end in bounds)
    return np.maximum(*ends)


def _select(condition, first, second):
    if condition.is_exact and first.is_exact and second.is_exact:
        return Bounds.exactly(np.where(condition.low, first.low, second.low))
    low, high = (np.where(condition.low, *ends) for ends in zip(first, second))
    low = np.where(condition.varies, np.minimum(first.low, second.low), low)
    high = np.where(condition.varies, np.maximum(first.high, second.high), high)
    both_nan = (first.low != first.low) & (second.low != second.low)
    return Bounds.between(low, high, condition.varies & (low != low) & ~both_nan)


def _cast(meaning, data):
    low, high = data.map(meaning)
    if data.is_exact:
        return Bounds(low, low)
    open = data.open
    if low.dtype.kind == "b":
        open = open | (data.varies & (data.low <= 0) & (data.high >= 0))
    elif not is_real(low.dtype):  # integers wrap, so ends that are far apart may still agree
        open = open | (data.varies & (np.trunc(data.low * 1.0) != np.trunc(data.high * 1.0)))
    return Bounds.between(low, high, open)


def _map(function, meaning, operands):
    """Most functions are monotonic on either side of zero, so their extremes lie at corners."""
    points = [
        [x.low] if x.is_exact else [x.low, x.high, np.clip(np.zeros_like(x.low), x.low, x.high)]
        for x in operands
    ]
    low = high = None
    open = _any(each.open for each in operands)
    for corner in itertools.product(*points):
        result = meaning(*corner)
        if low is None:
            low = high = result
        else:
            open = open | ((result != result) != (low != low))
            low, high = np.minimum(low, result), np.maximum(high, result)
    open = open | _is_irregular(function, operands, low, high)
    if not is_real(low.dtype) or not (slack := _SLACK.get(function, _USUAL_SLACK)):
        return Bounds.between(low, high, open)
    scale = np.maximum(abs(low), abs(high)).astype(FLOAT64)
    if function == "log_gamma":
        scale = scale + 8  # its zeros come from cancellation
    elif function == "fma" and low.dtype == FLOAT64:  # NumPy rounds the product
        scale = scale + _magnitude(operands[0]) * _magnitude(operands[1])
        open = open | np.isinf(_magnitude(operands[0]) * _magnitude(operands[1]))
    info = ml_dtypes.finfo(low.dtype)
    error = slack * (float(info.eps) * scale + float(info.smallest_subnormal))
    if function in ("sin", "cos"):
        error = error + 2 * operands[0].centred()[1]
    error = np.where(np.isfinite(low) & np.isfinite(high), error, 0)
    return Bounds.between((low - error).astype(low.dtype), (high + error).astype(low.dtype), open)


def _is_irregular(function, operands, low, high):
    """Where the corners do not tell what `function` does between them."""
    x, y = operands[0], operands[-1]
    varies = _any(each.varies for each in operands)
    match function:
        case "equal" | "not_equal":
            return varies & (x.low <= y.high) & (y.low <= x.high)
        case "divide":  # the sign of a zero may depend on the order of a sum or a maximum
            return (y.low == 0) & np.isinf(low)
        case "power":
            return ((x.low == 0) & np.isinf(low)) | (y.varies & (x.low < 0))
        case "remainder":
            quotients = [np.trunc(a / b.astype(FLOAT64)) for a in x for b in y]
            return varies & _any((each != quotients[0]) | (abs(each) > 2**40) for each in quotients)
        case "tan":
            return varies & ((x.high - x.low > 0.1) | ((low < -1) & (high > 1)))
        case "gamma" | "log_gamma":
            near_pole = (x.low <= 0) & (np.ceil(x.low) <= x.high)
            return (varies & (x.high - x.low > 1e-4)) | (near_pole & (varies | (x.low == 0)))
    return False


def _sum(meaning, operands, longest=math.inf, padded=False):
    """`meaning` adds up elements, or products of two. At most `longest` roundings pile up.

    If they are `padded`, all sums are as long as the longest.
    """
    dtype = operands[0].low.dtype
    ones = [np.ones(each.low.shape) for each in operands]
    open = False
    for position, operand in enumerate(operands):
        if operand.open.any():
            open |= meaning(*ones[:position], operand.open * 1.0, *ones[position + 1 :]) > 0
    if not is_real(dtype):
        result = meaning(*(each.low for each in operands))
        return Bounds.between(result, result, open)

    middles, radii = zip(*(each.centred() for each in operands))
    middle, magnitudes = meaning(*middles), list(map(_magnitude, operands))
    total, info = meaning(*magnitudes), ml_dtypes.finfo(dtype)
    terms = meaning(*ones)
    roundings = np.minimum(terms.max(initial=0) if padded else terms, longest) + 4
    rounding = roundings * (float(info.eps) * total + float(info.smallest_subnormal))
    if all(each.is_exact and same(np.trunc(each.low), each.low).all() for each in operands):
        rounding = np.where(total <= 2.0**info.nmant, 0, rounding)  # whole numbers add exactly
    error = rounding
    for position, operand in enumerate(operands):
        if not operand.is_exact:
            error = error + meaning(
                *magnitudes[:position], radii[position], *magnitudes[position + 1 :]
            )
            open |= ~np.isfinite(middle)  # an infinity may meet a factor of either sign
    open = open | ~(total + error < float(info.max))
    return Bounds.between((middle - error).astype(dtype), (middle + error).astype(dtype), open)


def _product(meaning, data):
    if not is_real(data.low.dtype):
        return Bounds.between(*[meaning(data.low)] * 2, meaning(1.0 - data.open) == 0)
    dtype, info = data.low.dtype, ml_dtypes.finfo(data.low.dtype)
    (factors, radius), largest = data.centred(), _magnitude(data)
    middle, count = meaning(factors), data.low.size / max(meaning(largest).size, 1)
    error = meaning(largest) * (1 + 2 * count * float(info.eps)) - abs(middle)
    smallest = np.where(largest > 0, np.maximum(largest - 2 * radius, 0), 1)
    in_range = meaning(np.maximum(largest, 1)) < float(info.max) / 2
    in_range &= meaning(np.minimum(smallest, 1)) > float(info.tiny) * 2
    open = ~in_range | (meaning(1.0 - data.open) == 0)
    error = np.where(np.isfinite(middle), error, 0)
    return Bounds.between((middle - error).astype(dtype), (middle + error).astype(dtype), open)
