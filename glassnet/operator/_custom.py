"""Operators that users write in Python, for `mx.sym.Custom` and `mx.nd.Custom`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from glassnet._support.errors import ArgumentError, MXNetError, running_user_code
from glassnet._support.semantics import as_asked
from glassnet.context import Context, cpu
from glassnet.graph.dtypes import DType, Tensor, as_dtype, code_of
from glassnet.graph.network.queries import as_sizes
from glassnet.graph.operators.control import custom
from glassnet.graph.operators.control.ledger import Outcome, Sizes, Types
from glassnet.ndarray import NDArray, _eager
from glassnet.runtime.memory.storage import Array

__all__ = ["CustomOp", "CustomOpProp", "register"]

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
        custom.registered[reg_name] = lambda texts: _Description(functools.partial(make, **texts))
        return prop_cls

    return decorate


class _Description:
    """A `CustomOpProp`, as the compiler asks for it."""

    def __init__(self, make: Callable[[], CustomOpProp]) -> None:
        self._make = make
        self._prop = prop = make()
        self.arguments, self.outputs = prop.list_arguments(), prop.list_outputs()
        self.states = prop.list_auxiliary_states()
        if not self.outputs:
            raise MXNetError("list_outputs must name at least one output")

    def infer_shapes(self, arguments: tuple[Sizes, ...]) -> list[Sizes]:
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

    def implement(self, types: Types, context: Context | None) -> _Implementation:
        first, last = len(self.arguments), len(self.arguments) + len(self.outputs)
        # Inference is cached, but `create_operator` may count on what it leaves on the object.
        self.infer_shapes(tuple(shape for shape, _ in types[:first]))
        self.infer_dtypes([dtype for _, dtype in types[:first]])
        inputs = types[:first] + types[last:]
        shapes = [list(shape) for shape, _ in inputs]
        place = context if context and context.device_type == "cpu" else cpu()
        with place:
            op = self._prop.create_operator(place, shapes, [code_of(d) for _, d in inputs])
        return _Implementation(op, types[:first], types[first:last], place)

    def renewed(self) -> _Description:
        return _Description(self._make)


class _Implementation:
    """A `CustomOp`, on NumPy arrays. It gets copies, so it may keep them.

    They are on a CPU's context, and so are the arrays that it makes, even if its caller's is not.
    """

    def __init__(self, op: CustomOp, arguments: Types, outputs: Types, context: Context) -> None:
        self._op, self._arguments, self._outputs, self._context = op, arguments, outputs, context

    def forward(
        self, training: bool, arguments: Sequence[Tensor], states: Sequence[Tensor]
    ) -> Outcome:
        inputs, aux = self._copies(arguments), self._copies(states)
        outputs = self._zeros(self._outputs)
        with self._context, running_user_code():
            self._op.forward(
                is_train=training, req=["write"] * len(outputs), in_data=[*inputs],
                out_data=[*outputs], aux=[*aux],
            )  # fmt: skip
        return _outcome([*outputs, *aux], inputs, arguments)

    def backward(self, needed: Mapping[int, Tensor], states: Sequence[Tensor]) -> Outcome:
        first, last = len(self._outputs), len(self._outputs) + len(self._arguments)
        offered = [needed.get(i, np.empty(0, np.float32)) for i in range(first + last)]
        given, aux = self._copies(offered), self._copies(states)
        gradients = self._zeros(self._arguments)
        # The compiled code around the call does whatever `grad_req` asks for.
        with self._context, running_user_code():
            self._op.backward(
                req=["write"] * len(gradients), out_grad=given[:first], in_data=given[first:last],
                out_data=given[last:], in_grad=[*gradients], aux=[*aux],
            )  # fmt: skip
        return _outcome([*gradients, *aux], given[first:last], offered[first:last])

    def _copies(self, arrays: Sequence[Tensor]) -> list[NDArray]:
        return [as_asked(NDArray._wrap(Array.from_numpy(x), self._context)) for x in arrays]

    def _zeros(self, types: Types) -> list[NDArray]:
        return self._copies([np.zeros(shape, dtype) for shape, dtype in types])


def _outcome(
    results: Sequence[NDArray], inputs: Sequence[NDArray], originals: Sequence[Tensor]
) -> Outcome:
    written = {
        position: array.asnumpy()
        for position, (array, original) in enumerate(zip(inputs, originals))
        if array._array.read().tobytes() != original.tobytes()
    }
    return Outcome([each.asnumpy() for each in results], written)
