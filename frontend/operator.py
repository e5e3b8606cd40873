"""Operators that users write in Python, for `mx.sym.Custom` and `mx.nd.Custom`."""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from glassnet._errors import ArgumentError
from glassnet._inference import as_sizes
from glassnet.context import Context, cpu
from glassnet.graph.dtypes import BY_CODE, DType, Tensor, as_dtype
from glassnet.graph.errors import MXNetError
from glassnet.graph.operators import registry
from glassnet.graph.operators.control import custom
from glassnet.ndarray import NDArray, _eager
from glassnet.runtime.storage import Array

__all__ = ["CustomOp", "CustomOpProp", "get_all_registered_operators", "register"]

_Prop = TypeVar("_Prop", bound="type[CustomOpProp]")


class CustomOp:
    """Computes a custom operator. `backward` may use whatever `forward` has kept on `self`."""

    def forward(
        self,
        is_train: bool,
        req: list[str],
        in_data: list[NDArray],
        out_data: list[NDArray],
        aux: list[NDArray],
    ) -> None:
        """Fill `out_data`, which starts as zeros. It may also change the states in `aux`."""

    def backward(
        self,
        req: list[str],
        out_grad: list[NDArray],
        in_data: list[NDArray],
        out_data: list[NDArray],
        in_grad: list[NDArray],
        aux: list[NDArray],
    ) -> None:
        """Fill `in_grad`, which starts as zeros. Arrays that it did not declare are empty."""

    def assign(self, dst: NDArray, req: str, src: Any) -> None:
        """Put `src` into `dst` in the way that `req` asks for."""
        if req in ("write", "inplace"):
            dst[:] = src
        elif req == "add":
            dst[:] += src
        elif req != "null":
            raise ArgumentError(f"req must be write, inplace, add or null, not {req!r}")


class CustomOpProp:
    """Describes a custom operator. A subclass is made with a node's attributes, all as text.

    A loss, whose gradient does not depend on its outputs', passes `need_top_grad=False`.
    """

    def __init__(self, need_top_grad: bool = True) -> None:
        self.need_top_grad_ = need_top_grad

    def list_arguments(self) -> Sequence[str]:
        return ["data"]

    def list_outputs(self) -> Sequence[str]:
        return ["output"]

    def list_auxiliary_states(self) -> Sequence[str]:
        return []

    def infer_shape(self, in_shape: list[list[int]]) -> Sequence[Sequence[Sequence[int]]]:
        """The shapes of the arguments, the outputs and the states. An unknown one comes as `[]`."""
        return in_shape, (in_shape[0],) * len(self.list_outputs()), ()

    def infer_type(self, in_type: list[Any]) -> Sequence[Sequence[Any]]:
        """The dtypes of the arguments, the outputs and the states. An unknown one comes as None."""
        first = in_type[:1] or [np.float32]
        return in_type, first * len(self.list_outputs()), first * len(self.list_auxiliary_states())

    def declare_backward_dependency(
        self, out_grad: list[int], in_data: list[int], out_data: list[int]
    ) -> Sequence[int]:
        """Which of these arrays `backward` reads. The others need not be kept."""
        return [*(out_grad if self.need_top_grad_ else ()), *in_data, *out_data]

    def create_operator(
        self, ctx: Context, in_shapes: list[list[int]], in_dtypes: list[int]
    ) -> CustomOp:
        """The operator for arguments and states of these shapes, and dtypes in MXNet's codes."""
        return CustomOp()


def register(reg_name: str) -> Callable[[_Prop], _Prop]:
    """A class decorator that makes a `CustomOpProp` the meaning of `op_type=reg_name`."""

    def decorate(prop_cls: _Prop) -> _Prop:
        if reg_name in custom.registered:
            _eager.prepare.cache_clear()  # its programs would go on calling the former class
        make: Callable[..., CustomOpProp] = prop_cls
        custom.registered[reg_name] = lambda attributes: _Description(make(**attributes))
        return prop_cls

    return decorate


def get_all_registered_operators() -> list[str]:
    """Every name of every built-in operator."""
    return sorted(registry.names())


class _Description:
    """A `CustomOpProp`, as the compiler asks for it."""

    def __init__(self, prop: CustomOpProp) -> None:
        self._prop = prop
        self.arguments, self.outputs = prop.list_arguments(), prop.list_outputs()
        self.states = prop.list_auxiliary_states()
        if not self.outputs:
            raise MXNetError("list_outputs must name at least one output")

    def infer_shapes(self, arguments: tuple[custom.Sizes, ...]) -> list[custom.Sizes]:
        answer = self._prop.infer_shape([list(shape) for shape in arguments])
        return [as_sizes(name, shape) for name, shape in self._named("infer_shape", answer)]

    def infer_dtypes(self, arguments: Sequence[DType | None]) -> list[DType | None]:
        answer = self._prop.infer_type([getattr(dtype, "type", None) for dtype in arguments])
        return [d if d is None else as_dtype(d) for _, d in self._named("infer_type", answer)]

    def _named(self, method: str, answer: Any) -> list[tuple[str, Any]]:
        """The items of an inference method's answer, which may leave out the list of states."""
        names = self.arguments, self.outputs, self.states
        lists = [*answer, ()][:3] if isinstance(answer, (list, tuple)) else []
        if list(map(len, lists)) != list(map(len, names)):
            raise MXNetError(
                f"{method} must return lists for {len(self.arguments)} arguments, "
                f"{len(self.outputs)} outputs and {len(self.states)} states, not {answer!r}"
            )
        return [pair for some, items in zip(names, lists) for pair in zip(some, items)]

    def needed_by_backward(self) -> set[int]:
        first, last = len(self.outputs), len(self.outputs) + len(self.arguments)
        offered = list(range(first + last))
        needed = set(
            self._prop.declare_backward_dependency(
                offered[:first], offered[first:last], offered[last:]
            )
        )
        if not needed.issubset(offered):
            raise MXNetError(
                "declare_backward_dependency must pick from the lists that it is given"
            )
        return needed

    def implement(self, types: custom.Types) -> _Implementation:
        first, last = len(self.arguments), len(self.arguments) + len(self.outputs)
        inputs = types[:first] + types[last:]
        shapes = [list(shape) for shape, _ in inputs]
        with cpu() as context:
            op = self._prop.create_operator(context, shapes, [BY_CODE.index(d) for _, d in inputs])
        return _Implementation(op, types[:first], types[first:last])


class _Implementation:
    """A `CustomOp`, on NumPy arrays. It gets copies, so it may keep them.

    They are on the CPU, and so are the arrays that it makes, whatever its caller's context is.
    """

    def __init__(self, op: CustomOp, arguments: custom.Types, outputs: custom.Types) -> None:
        self._op, self._arguments, self._outputs = op, arguments, outputs

    def forward(
        self, training: bool, arguments: Sequence[Tensor], states: Sequence[Tensor]
    ) -> list[Tensor]:
        inputs, outputs, aux = _copies(arguments), _zeros(self._outputs), _copies(states)
        req = ["write"] * len(outputs)
        with cpu(), self._noticing_writes(inputs, "forward"):
            self._op.forward(
                is_train=training, req=req, in_data=inputs, out_data=[*outputs], aux=[*aux]
            )
        return [each.asnumpy() for each in (*outputs, *aux)]

    def backward(self, needed: Mapping[int, Tensor], states: Sequence[Tensor]) -> list[Tensor]:
        first, last = len(self._outputs), len(self._outputs) + len(self._arguments)
        given = _copies([needed.get(i, np.empty(0, np.float32)) for i in range(first + last)])
        gradients, aux = _zeros(self._arguments), _copies(states)
        # The compiled code around the call does whatever `grad_req` asks for.
        with cpu(), self._noticing_writes(given[first:last], "backward"):
            self._op.backward(
                req=["write"] * len(gradients), out_grad=given[:first], in_data=given[first:last],
                out_data=given[last:], in_grad=[*gradients], aux=[*aux],
            )  # fmt: skip
        return [each.asnumpy() for each in (*gradients, *aux)]

    @contextlib.contextmanager
    def _noticing_writes(self, inputs: Sequence[NDArray], method: str) -> Iterator[None]:
        """Only a warning, since an operator may well use its inputs as scratch space."""
        storages = [each._array.storage for each in inputs]
        before = [storage.last_write for storage in storages]
        yield
        for index, (storage, then) in enumerate(zip(storages, before)):
            if storage.last_write != then:
                warnings.warn(
                    f"{type(self._op).__name__}.{method} wrote to in_data[{index}], which is a "
                    "copy: unlike in MXNet, nothing else sees the change. Keep what must last in "
                    "an auxiliary state, or on the operator",
                    stacklevel=1,
                )


def _copies(arrays: Sequence[Tensor]) -> list[NDArray]:
    return [NDArray._wrap(Array.from_numpy(array), cpu()) for array in arrays]


def _zeros(types: custom.Types) -> list[NDArray]:
    return _copies([np.zeros(shape, dtype) for shape, dtype in types])
