"""The primitives, and the NumPy-like functions with which operators are written on them."""

import sys

from glassnet.graph import ir
from glassnet.graph.primitives import views
from glassnet.graph.primitives.compound import (
    host_call,
    stop_gradient,
    with_gradient,
    with_gradients,
)
from glassnet.graph.primitives.contraction import convolve, convolve_transposed, matmul
from glassnet.graph.primitives.control import branch, scan
from glassnet.graph.primitives.elementwise import (
    apply,
    broadcast_shapes,
    cast,
    clip,
    equal,
    erf,
    exp,
    floor,
    fma,
    log,
    maximum,
    minimum,
    not_equal,
    sigmoid,
    sqrt,
    tanh,
    where,
)
from glassnet.graph.primitives.indexing import gather, scatter, take, take_along_axis
from glassnet.graph.primitives.reductions import mean, reduce
from glassnet.graph.primitives.repetition import if_true, repeat
from glassnet.graph.primitives.sequential import cumulative_sum, sorting_order
from glassnet.graph.primitives.sources import constant, iota, placeholder, scalar
from glassnet.graph.primitives.views import (
    along,
    broadcast_to,
    concatenate,
    expand_dims,
    flip,
    full,
    move_axis,
    narrow,
    normalize_axes,
    normalize_axis,
    pad,
    reshape,
    split,
    squeeze,
    stack,
    strided_slice,
    transpose,
)
from glassnet.graph.primitives.windows import Window, reduce_windows

__all__ = [
    "Window",
    "along",
    "apply",
    "branch",
    "broadcast_shapes",
    "broadcast_to",
    "cast",
    "clip",
    "concatenate",
    "constant",
    "convolve",
    "convolve_transposed",
    "cumulative_sum",
    "equal",
    "erf",
    "exp",
    "expand_dims",
    "flip",
    "floor",
    "fma",
    "full",
    "gather",
    "host_call",
    "if_true",
    "iota",
    "log",
    "matmul",
    "maximum",
    "mean",
    "minimum",
    "move_axis",
    "narrow",
    "normalize_axes",
    "normalize_axis",
    "not_equal",
    "pad",
    "placeholder",
    "reduce",
    "reduce_windows",
    "repeat",
    "reshape",
    "scalar",
    "scan",
    "scatter",
    "sigmoid",
    "sorting_order",
    "split",
    "sqrt",
    "squeeze",
    "stack",
    "stop_gradient",
    "strided_slice",
    "take",
    "take_along_axis",
    "tanh",
    "transpose",
    "views",
    "where",
    "with_gradient",
    "with_gradients",
]  # fmt: skip

vars(ir)["p"] = sys.modules[__name__]  # for the operators of `Value`
