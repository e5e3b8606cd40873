"""The colours by which all drawings tell families of operations apart."""

from __future__ import annotations

import re

from glassnet._inspection.dumps.description import Item

_VARIABLE, _OTHER = "#e5e7eb", "#ffffff"
_FAMILIES = {
    "convolution|fullyconnected|matmul|matrix product|dot$|gemm|embedding": "#c7dbf7",
    "rnn|scan|foreach|while_loop|cond$|branch|repeat |variant": "#e0d4f7",
    "norm|lrn": "#cdebd3",
    "pool|reduc|^(sum|mean|max|min)$": "#c8ecec",
    "activation|relu|sigmoid|tanh|softmax": "#fcdcc5",
    "reshape|flatten|transpos|concat|slice|split|crop|swapaxis|^broadcast$|copy": "#f3ecc8",
}


def color_of(item: Item) -> str:
    if item.role != "operation":
        return _VARIABLE
    found = (color for words, color in _FAMILIES.items() if re.search(words, item.op, re.I))
    return next(found, _OTHER)
