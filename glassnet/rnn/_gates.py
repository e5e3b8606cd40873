"""The arithmetic of one step, given what the input and the state contribute to the gates.

The nodes have MXNet's names, which monitors and `get_internals` show. Gluon's cells take the same
steps, on arrays as well as on symbols.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

from glassnet import ndarray as nd
from glassnet import symbol as sym
from glassnet.ndarray import NDArray
from glassnet.symbol import Symbol

T = TypeVar("T", Symbol, NDArray)
Activation: TypeAlias = str | Callable[..., Any]

PLAIN, LSTM, GRU = ("",), ("_i", "_f", "_c", "_o"), ("_r", "_z", "_o")


def namespace(value: Symbol | NDArray) -> Any:
    return sym if isinstance(value, Symbol) else nd


def activate(inputs: T, activation: Activation, **kwargs: Any) -> T:
    result: T = (
        namespace(inputs).Activation(inputs, act_type=activation, **kwargs)
        if isinstance(activation, str)
        else activation(inputs, **kwargs)
    )
    return result


def plain(name: str, i2h: T, h2h: T, activation: Activation) -> tuple[T, list[T]]:
    output = activate(i2h + h2h, activation, name=f"{name}out")
    return output, [output]


def lstm(
    name: str,
    i2h: T,
    h2h: T,
    memory: T,
    activation: Activation,
    axis: int = 1,
    gate: Activation = "sigmoid",
    output_name: str = "out",
) -> tuple[T, list[T]]:
    F = namespace(i2h)
    gates = F.SliceChannel(i2h + h2h, num_outputs=4, axis=axis, name=f"{name}slice")
    admit = activate(gates[0], gate, name=f"{name}i")
    keep = activate(gates[1], gate, name=f"{name}f")
    candidate = activate(gates[2], activation, name=f"{name}c")
    emit = activate(gates[3], gate, name=f"{name}o")
    memory = F.elemwise_add(keep * memory, admit * candidate, name=f"{name}state")
    output = F.elemwise_mul(emit, activate(memory, activation), name=name + output_name)
    return output, [output, memory]


def gru(
    name: str, i2h: T, h2h: T, state: T, activation: Activation, axis: int = 1, joint: str = "_"
) -> tuple[T, list[T]]:
    """`joint` follows `name` in the names of the inner nodes."""
    F, stem = namespace(i2h), name + joint
    outer = F.SliceChannel(i2h, num_outputs=3, axis=axis, name=f"{stem}i2h_slice")
    inner = F.SliceChannel(h2h, num_outputs=3, axis=axis, name=f"{stem}h2h_slice")
    reset = activate(outer[0] + inner[0], "sigmoid", name=f"{stem}r_act")
    keep = activate(outer[1] + inner[1], "sigmoid", name=f"{stem}z_act")
    candidate = activate(outer[2] + reset * inner[2], activation, name=f"{stem}h_act")
    output = F.elemwise_add((1.0 - keep) * candidate, keep * state, name=f"{name}out")
    return output, [output]
