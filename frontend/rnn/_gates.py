"""The arithmetic of one step, given what the input and the state contribute to the gates.

The nodes have MXNet's names, which monitors and `get_internals` show.
"""

from __future__ import annotations

from glassnet import symbol as sym
from glassnet.symbol import Symbol

from ._base import Activation, Step, activate

PLAIN, LSTM, GRU = ("",), ("_i", "_f", "_c", "_o"), ("_r", "_z", "_o")


def plain(name: str, i2h: Symbol, h2h: Symbol, activation: Activation) -> Step:
    output = activate(i2h + h2h, activation, name=f"{name}out")
    return output, [output]


def lstm(
    name: str, i2h: Symbol, h2h: Symbol, memory: Symbol, activation: Activation, axis: int = 1
) -> Step:
    gates = sym.SliceChannel(i2h + h2h, num_outputs=4, axis=axis, name=f"{name}slice")
    admit = activate(gates[0], "sigmoid", name=f"{name}i")
    keep = activate(gates[1], "sigmoid", name=f"{name}f")
    candidate = activate(gates[2], activation, name=f"{name}c")
    emit = activate(gates[3], "sigmoid", name=f"{name}o")
    memory = sym.elemwise_add(keep * memory, admit * candidate, name=f"{name}state")
    output = sym.elemwise_mul(emit, activate(memory, activation), name=f"{name}out")
    return output, [output, memory]


def gru(
    name: str, i2h: Symbol, h2h: Symbol, state: Symbol, activation: Activation, axis: int = 1
) -> Step:
    outer = sym.SliceChannel(i2h, num_outputs=3, axis=axis, name=f"{name}_i2h_slice")
    inner = sym.SliceChannel(h2h, num_outputs=3, axis=axis, name=f"{name}_h2h_slice")
    reset = activate(outer[0] + inner[0], "sigmoid", name=f"{name}_r_act")
    keep = activate(outer[1] + inner[1], "sigmoid", name=f"{name}_z_act")
    candidate = activate(outer[2] + reset * inner[2], activation, name=f"{name}_h_act")
    output = sym.elemwise_add((1.0 - keep) * candidate, keep * state, name=f"{name}out")
    return output, [output]
