"""Gradients of NDArray code: `mx.autograd`. Each thread has its own mode."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from glassnet import ndarray
from glassnet._support.errors import ArgumentError, MXNetError
from glassnet.graph.dtypes import as_dtype
from glassnet.ndarray import NDArray, _tape
from glassnet.ndarray._backward import Sweep, conformed
from glassnet.ndarray._tape import Gradients, ModeChange, TapeNode, Variable, mode
from glassnet.runtime.memory.aliasing import Witness
from glassnet.runtime.memory.storage import Array

if TYPE_CHECKING:
    from glassnet.symbol import Symbol

__all__ = [
    "Function", "NDArray", "backward", "get_symbol", "grad", "is_recording", "is_training",
    "mark_variables", "pause", "predict_mode", "record", "set_recording", "set_training",
    "train_mode",
]  # fmt: skip


def is_recording() -> bool:
    """Whether operations are being recorded for `backward`."""
    return mode.recording


def is_training() -> bool:
    """Whether operators such as Dropout and BatchNorm work as they do in training."""
    return mode.training


def set_recording(is_recording: bool) -> bool:
    """Start or stop recording. Returns the setting before."""
    before = mode.recording
    mode.set(bool(is_recording), mode.training)
    return before


def set_training(train_mode: bool) -> bool:
    """Choose between training and prediction. Returns the setting before."""
    before = mode.training
    mode.set(mode.recording, bool(train_mode))
    return before


def record(train_mode: bool = True) -> ModeChange:
    """A `with` block whose operations are recorded for `backward`."""
    return ModeChange(True, train_mode)


def pause(train_mode: bool = False) -> ModeChange:
    """A `with` block whose operations are not recorded."""
    return ModeChange(False, train_mode)


def train_mode() -> ModeChange:
    """A `with` block in which operators work as in training, recorded or not."""
    return ModeChange(None, True)


def predict_mode() -> ModeChange:
    """A `with` block in which operators work as in prediction, recorded or not."""
    return ModeChange(None, False)


def mark_variables(variables: Any, gradients: Any, grad_reqs: Any = "write") -> None:
    """Have `backward` `write` or `add` the gradient of each variable to the given array."""
    arrays, buffers = _listed(variables, "variables"), _listed(gradients, "gradients")
    requests = [grad_reqs] * len(arrays) if isinstance(grad_reqs, str) else list(grad_reqs)
    if not len(arrays) == len(buffers) == len(requests):
        counts = f"{len(buffers)} gradients and {len(requests)} requests"
        raise ArgumentError(f"{len(arrays)} variables are given {counts}")
    for array, buffer in zip(arrays, buffers):
        if (array.shape, array.dtype) != (buffer.shape, buffer.dtype):
            kinds = (f"{as_dtype(each.dtype)} {each.shape}" for each in (array, buffer))
            raise ArgumentError("a variable is {}, but its gradient is {}".format(*kinds))
    for array, variable in zip(arrays, list(map(Variable, buffers, requests))):
        array._source = variable, 0


def backward(
    heads: Any, head_grads: Any = None, retain_graph: bool = False, train_mode: bool = True
) -> None:
    """Compute the gradients of `heads` into the `grad` of every variable that they depend on.

    Args:
        head_grads: the gradient of each head. A missing one is all ones.
        retain_graph: keep the record, for another backward pass.
        train_mode: the mode in which a `Function`'s backward runs. Operators are always
            differentiated as they ran.
    """
    _sweep(heads, head_grads, train_mode).accumulate(retain_graph)


def grad(
    heads: Any,
    variables: Any,
    head_grads: Any = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    train_mode: bool = True,
) -> list[NDArray]:
    """Like `backward`, but returns the gradients of `variables` and leaves every `grad` alone.

    With `create_graph` they are recorded, and can be differentiated in turn. `retain_graph` is by
    default the same as `create_graph`.
    """
    arrays, sources = _listed(variables, "variables"), []
    sweep = _sweep(heads, head_grads, train_mode, create_graph)
    for position, array in enumerate(arrays):
        if array._source is None or array._source[0] not in sweep.variables:
            raise MXNetError(
                f"variable {position} has no gradient: it needs attach_grad before recording, and "
                "the heads must be computed from it"
            )
        sources.append(array._source)
    retain = create_graph if retain_graph is None else retain_graph
    # A new record points into the old one, which therefore cannot be released.
    found = sweep.gradients(sources, retain or create_graph)
    with ModeChange(create_graph, train_mode):
        return [
            array.zeros_like() if each is None else _like(array._is_numpy, each.copy())
            for array, each in zip(arrays, found)
        ]


def _like(is_numpy: bool, gradient: NDArray) -> NDArray:
    return gradient.as_np_ndarray() if is_numpy else gradient.as_nd_ndarray()


def get_symbol(x: NDArray) -> Symbol:
    """The recorded operations that gave `x`. Its inputs are called `var0`, `var1`, ..."""
    from glassnet import symbol

    if (head := _tape.source_of(x)) is None:
        raise MXNetError("get_symbol needs an array that was computed inside autograd.record()")
    steps, stack = {head[0]}, [head[0]]
    while stack:
        earlier = {source[0] for source in stack.pop().sources if source} - steps
        steps |= earlier
        stack += earlier
    inputs: list[Symbol] = []
    made: dict[TapeNode, Sequence[Symbol]] = {}

    def new_input() -> Symbol:
        inputs.append(symbol.var(f"var{len(inputs)}"))
        return inputs[-1]

    for step in sorted(steps, key=lambda each: each.serial):
        if isinstance(step, Variable) or step.is_released:
            made[step] = [new_input() for _ in range(step.count)]
        else:
            made[step] = step.rebuild(
                [made[s[0]][s[1]] if s else new_input() for s in step.sources]
            )
    return made[head[0]][head[1]]


class Function:
    """An operation with a gradient of your own. A subclass defines `forward` and `backward`.

    An instance serves one recorded call.
    """

    saved_tensors: tuple[Any, ...] = ()
    _used = False

    def save_for_backward(self, *args: Any) -> None:
        """Keep arrays for `backward`, as `saved_tensors`."""
        self.saved_tensors = args

    def __call__(self, *inputs: Any) -> Any:
        if not mode.recording:
            return self.forward(*inputs)
        if self._used:
            raise MXNetError(f"this {type(self).__name__} was recorded already; make a new one")
        self._used = True
        arrays = _listed(inputs, f"the inputs of {type(self).__name__}")
        with ModeChange(False, None):
            result = self.forward(*inputs)
            # New objects, as forward may return its input, and may have saved its output.
            outputs = [each.detach() for each in _listed(result, "the result of forward")]
        _FunctionNode(self, arrays, outputs)
        return outputs[0] if isinstance(result, NDArray) else tuple(outputs)

    def forward(self, *inputs: Any) -> Any:
        """The output, or a tuple of them. It is not recorded."""
        raise NotImplementedError(f"{type(self).__name__} must define forward")

    def backward(self, *output_grads: Any) -> Any:
        """The gradient of each input, from that of each output."""
        raise NotImplementedError(f"{type(self).__name__} must define backward")


class _FunctionNode(TapeNode):
    """A recorded call of a `Function`."""

    __slots__ = ("_function", "_inputs", "_is_numpy", "_outputs", "_saved")

    def __init__(
        self, function: Function, inputs: Sequence[NDArray], outputs: Sequence[NDArray]
    ) -> None:
        super().__init__(inputs)
        self._function = function
        self._inputs = [(each.shape, each.context, each.dtype) for each in inputs]
        self._outputs = [(each.shape, each.context, each.dtype) for each in outputs]
        self._is_numpy = outputs[0]._is_numpy
        saved = (each for each in function.saved_tensors if isinstance(each, NDArray))
        self._saved = [Witness(each._array) for each in saved if each.stype == "default"]
        self.produce(outputs)

    def release(self) -> None:
        super().release()
        del self._function, self._saved

    def pull(self, gradients: Gradients, targets: Sequence[Array | None]) -> Gradients:
        if all(each is None for each in gradients):
            return ()
        name = type(self._function).__name__
        if mode.recording:
            raise MXNetError(f"{name}: create_graph is not supported yet for autograd.Function")
        if any(map(Witness.saw_change, self._saved)):
            raise _tape.overwritten(f"an array that {name} saved")
        # Copies, as other steps may share a gradient and backward may write to it.
        given = [
            _like(self._is_numpy, ndarray.zeros(*kind) if each is None else each.copy())
            for each, kind in zip(gradients, self._outputs)
        ]
        found = _listed(self._function.backward(*given), f"the result of {name}.backward")
        if len(found) != len(self._inputs):
            counts = f"{len(found)} gradients for {len(self._inputs)} inputs"
            raise MXNetError(f"{name}.backward returned {counts}")
        what = f"{name}.backward: the gradient of input"
        return [conformed(f"{what} {i}", found[i], *self._inputs[i]) for i in self.wanted]


def _listed(arrays: Any, what: str) -> list[NDArray]:
    listed = list(arrays) if isinstance(arrays, (list, tuple)) else [arrays]
    for each in listed:
        if not isinstance(each, NDArray):
            raise ArgumentError(f"{what} must be NDArrays, not {type(each).__name__}")
    return listed


def _sweep(heads: Any, given: Any, train_mode: bool, create_graph: bool = False) -> Sweep:
    outputs = _listed(heads, "heads")
    if not isinstance(given, (list, tuple)):
        given = [None] * len(outputs) if given is None else [given]
    if len(given) != len(outputs):
        raise ArgumentError(f"{len(given)} head gradients are given for {len(outputs)} heads")
    _listed([each for each in given if each is not None], "a head gradient")
    return Sweep(outputs, given, train_mode, create_graph)
