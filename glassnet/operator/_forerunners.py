"""The forerunners of `CustomOp`: one object that both describes an operator and computes it."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

from glassnet import symbol
from glassnet.ndarray import NDArray

from ._custom import CustomOp, CustomOpProp, register

__all__ = ["NDArrayOp", "NumpyOp", "PythonOp"]

_serial_numbers = itertools.count()


class PythonOp:
    """Calling it on symbols adds a node that runs `forward` and `backward`."""

    def __init__(self, need_top_grad: bool = True) -> None:
        self.need_top_grad_ = need_top_grad

    def __call__(self, *args: Any, **kwargs: Any) -> symbol.Symbol:
        return self.get_symbol(*args, **kwargs)

    def get_symbol(self, *args: Any, **kwargs: Any) -> symbol.Symbol:
        op_type = f"{type(self).__name__}_{next(_serial_numbers)}"
        register(op_type)(type(op_type, (_Prop,), {"op": self}))
        node: symbol.Symbol = symbol.Custom(*args, op_type=op_type, **kwargs)
        return node

    def forward(self, in_data: list[Any], out_data: list[Any]) -> None:
        """Fill `out_data`."""
        out_data[0][:] = in_data[0]

    def backward(
        self, out_grad: list[Any], in_data: list[Any], out_data: list[Any], in_grad: list[Any]
    ) -> None:
        """Fill `in_grad`."""
        in_grad[0][:] = 1

    def infer_shape(self, in_shape: list[list[int]]) -> Sequence[Sequence[Sequence[int]]]:
        """The shapes of the arguments and of the outputs."""
        return in_shape, in_shape[:1]

    def list_arguments(self) -> Sequence[str]:
        return ["data"]

    def list_outputs(self) -> Sequence[str]:
        return ["output"]

    def need_top_grad(self) -> bool:
        """Whether `backward` reads `out_grad`, as that of a loss does not."""
        return self.need_top_grad_

    def _needed(self, out_grad: list[int], in_data: list[int], out_data: list[int]) -> list[int]:
        return [*(out_grad if self.need_top_grad() else ()), *in_data, *out_data]

    def _run(self, method: str, **lists: list[NDArray]) -> None:
        getattr(self, method)(**lists)


class NumpyOp(PythonOp):
    """Its methods get NumPy arrays."""

    def _run(self, method: str, **lists: list[NDArray]) -> None:
        copies = {name: [each.asnumpy() for each in arrays] for name, arrays in lists.items()}
        getattr(self, method)(**copies)
        results = "out_data" if method == "forward" else "in_grad"
        for array, copy in zip(lists[results], copies[results]):
            array[:] = copy


class NDArrayOp(PythonOp):
    """Its methods get NDArrays."""

    def declare_backward_dependency(
        self, out_grad: list[int], in_data: list[int], out_data: list[int]
    ) -> Sequence[int]:
        """Which of these arrays `backward` reads."""
        return super()._needed(out_grad, in_data, out_data)

    def _needed(self, out_grad: list[int], in_data: list[int], out_data: list[int]) -> list[int]:
        return list(self.declare_backward_dependency(out_grad, in_data, out_data))


class _Prop(CustomOpProp, CustomOp):
    """A `PythonOp` as a custom operator."""

    op: PythonOp

    def __init__(self) -> None:
        super().__init__()
        vars(self).update(
            list_arguments=self.op.list_arguments,
            list_outputs=self.op.list_outputs,
            infer_shape=self.op.infer_shape,
            declare_backward_dependency=self.op._needed,
            create_operator=lambda *types: self,
        )

    def forward(self, is_train: bool, req: Any, in_data: Any, out_data: Any, aux: Any) -> None:
        self.op._run("forward", in_data=in_data, out_data=out_data)

    def backward(
        self, req: Any, out_grad: Any, in_data: Any, out_data: Any, in_grad: Any, aux: Any
    ) -> None:
        lists = {"out_grad": out_grad, "in_data": in_data, "out_data": out_data, "in_grad": in_grad}
        self.op._run("backward", **lists)
