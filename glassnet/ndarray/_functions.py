"""Operators as functions of NDArrays."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import Any

from glassnet import context as contexts
from glassnet._operators import casting, functions
from glassnet._support.errors import MXNetError
from glassnet.graph.dtypes import as_dtype
from glassnet.graph.operators.attributes import parser_for
from glassnet.graph.operators.control.ledger import Ledger, using
from glassnet.graph.operators.registry import Operator
from glassnet.ndarray import _eager, _host, _tape, _weights
from glassnet.runtime.memory.aliasing import may_overlap
from glassnet.runtime.memory.devices import Device
from glassnet.runtime.memory.storage import Array

from ._computation import Computation
from ._moving import MOST_COMPILED, MOVES
from ._tape import mode
from .ndarray import NDArray, _wrap

invoke_on_sparse: Callable[..., Any] = NotImplemented
"""Runs a call that has a sparse input or result. The package `sparse` sets it."""

_DENSE_CLASSES: set[type] = {NDArray}
"""`mx.np` adds its own."""

_parse_shape = parser_for(tuple[int, ...] | None)


def namespace(
    members: dict[str, Any], name: str
) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """The `__getattr__` and `__dir__` of a module of operator functions."""
    return functions.lazy_namespace(members, name, _function_for)


def call(name: str, /, *args: Any, out: Any = None, **kwargs: Any) -> Any:
    """Call an operator by its name."""
    return _invoke(_eager.operator_named(name), args, kwargs, out)


def _function_for(spelling: str, operator: Operator) -> functions.Function:
    def function(*args: Any, out: Any = None, name: str | None = None, **kwargs: Any) -> Any:
        return _invoke(operator, args, kwargs, out)

    return function


def _invoke(operator: Operator, args: Sequence[Any], attributes: dict[str, Any], out: Any) -> Any:
    """One NDArray, or a list for several outputs, or `out` if it is given."""
    if casting.active:
        args, attributes = casting.active.arguments(operator, args, attributes, out)
    is_special = mode.is_special
    inputs: Sequence[NDArray] = args
    names: tuple[str, ...] = ()
    # As in MXNet, a plain run of arrays fills the inputs that the attributes make present.
    listed = args and _DENSE_CLASSES.issuperset(map(type, args))
    if attributes or not listed:
        given = functions.Arguments(operator, () if listed else args, attributes, NDArray)
        inputs = [*(args if listed else given.listed), *given.named.values()]
        names, attributes = tuple(given.named), given.attributes
        is_sparse = (names or not listed) and any(each.stype != "default" for each in inputs)
        if is_sparse or attributes.get("forward_stype") not in (None, "default"):
            return invoke_on_sparse(operator, inputs, names, attributes, out)
    if (
        operator.name in MOVES
        and (moved := _moved(operator, inputs, names, attributes)) is not None
    ):
        return moved if out is None else deliver(operator, moved, out)
    if out is not None and type(out) is not NDArray and _has_sparse(out):
        named = dict(zip(names, inputs[len(inputs) - len(names) :]))
        if not inputs and "shape" in operator.signature.attributes:
            attributes = {"shape": out.shape, "dtype": out.dtype, **attributes}
        result = _invoke(operator, inputs[: len(inputs) - len(names)], named | attributes, None)
        return deliver(operator, result, out)
    targets = None if out is None else _targets(operator, out)
    if (spec := attributes.pop("ctx", None)) or not inputs:
        context = contexts._require_available(contexts._parse(spec or None))
        if inputs and context._device is not inputs[0]._context._device:
            raise MXNetError(
                f"{operator.name}: ctx is {context}, but its input is on {inputs[0].ctx}"
            )
    else:
        context = inputs[0]._context
    is_out_recorded = is_special and out is not None and _records_out(out, inputs)
    if not inputs and _fills_any_shape(operator):
        results = [_create(operator, attributes, targets, context._device)]
    else:
        texts, scalars = _eager.split_attributes(operator, attributes)
        prepared = _eager.prepare(operator, texts, len(inputs) - len(names), names)
        program, outputs, updated, computation = prepared
        if targets is not None and len(targets) != outputs:
            raise MXNetError(f"{operator.name} has {outputs} outputs, but out has {len(targets)}")
        for index in updated:
            inputs[index]._to_write()
        if not inputs:
            program = _eager.source(
                operator, texts, targets[0].device if targets else context._device
            )
        elif is_special:
            if out is None or is_out_recorded:
                return _run_special(operator, computation, inputs, scalars, out)
            program = computation.forward(mode.training, None)
        elif operator.name in _weights.PRODUCTS:
            program = _weights.program_for(computation, inputs) or program
        arrays = [each._array for each in inputs]
        if computation.network.runs_user_code:
            with using(Ledger(context, is_eager=True), computation.inputs, arrays):
                results = program.run(arrays, targets, scalars)
        else:
            results = program.run(arrays, targets, scalars)
    if out is not None:
        return out
    wrap = inputs[0]._wrap if inputs else _wrap
    if len(results) == 1:
        return wrap(results[0], context)
    return [wrap(result, context) for result in results]


def _records_out(out: Any, inputs: Sequence[NDArray]) -> bool:
    verdicts = [_tape.records_write(each, inputs) for each in _listed(out) if mode.recording]
    return any(verdicts)


def _run_special(
    operator: Operator,
    computation: Computation,
    inputs: Sequence[NDArray],
    scalars: Sequence[float],
    out: Any,
) -> Any:
    """Run in training mode, or while autograd records."""
    if out is not None:  # backward may need what is about to be overwritten
        targets = [each._array for each in _listed(out)]
        inputs = [each.copy() if may_overlap([each._array], targets) else each for each in inputs]
    results = computation.run(inputs, scalars, inputs[0])
    if out is not None:
        return deliver(operator, results, out)
    return results[0] if len(results) == 1 else results


def _moved(
    operator: Operator, inputs: Sequence[NDArray], names: tuple[str, ...], given: dict[str, Any]
) -> NDArray | None:
    is_variadic = operator.signature.variadic
    if "ctx" in given or (is_variadic and (names or len(inputs) <= MOST_COMPILED)):
        return None
    texts, _ = _eager.split_attributes(operator, given)
    listed = 1 if is_variadic else len(inputs) - len(names)
    instance, _ = _eager.instantiate(operator, texts, listed, names)
    return MOVES[operator.name](inputs, **instance.attributes)


def _has_sparse(out: Any) -> bool:
    return any(getattr(each, "stype", "default") != "default" for each in _listed(out))


def _listed(arrays: Any) -> Sequence[Any]:
    return arrays if isinstance(arrays, (list, tuple)) else [arrays]


def deliver(operator: Operator, results: Any, out: Any) -> Any:
    """Copy results that could not be computed in `out` into it."""
    sources, targets = _listed(results), _listed(out)
    if not all(isinstance(each, NDArray) for each in targets):
        raise MXNetError(f"{operator.name}: out must be an NDArray or a list of them")
    wanted, given = (
        ", ".join(f"{as_dtype(each.dtype)} {each.shape}" for each in side)
        for side in (sources, targets)
    )
    if wanted != given:
        raise MXNetError(f"{operator.name}: out should be {wanted}, but is {given}")
    for source, target in zip(sources, targets):
        source.copyto(target)
    return out


def _targets(operator: Operator, out: Any) -> list[Array]:
    listed = _listed(out)
    if not listed or not all(isinstance(each, NDArray) for each in listed):
        raise MXNetError(f"{operator.name}: out must be an NDArray or a list of them")
    return [each._to_write() for each in listed]


def _fills_any_shape(operator: Operator) -> bool:
    """Whether it has no inputs, and a shape that may be left for its destination to decide."""
    shape = operator.signature.attributes.get("shape")
    is_optional = shape is not None and shape.default is not inspect.Parameter.empty
    return is_optional and not operator.signature.inputs


def _create(
    operator: Operator, attributes: dict[str, Any], targets: list[Array] | None, device: Device
) -> Array:
    """Run an operator that has a shape in place of inputs. Here a 0 in it is an empty axis."""
    shape, dtype = attributes.pop("shape", None), attributes.pop("dtype", None)
    if isinstance(shape, str):
        shape = _parse_shape(shape)
    shape = None if shape is None else _host.as_shape(shape)
    dtype = None if dtype is None or str(dtype) == "None" else as_dtype(dtype)
    filler, scalars = _eager.filler(operator, attributes)
    if targets is None:
        dtype = filler.default_dtype if dtype is None else dtype
        target = Array((1,) if shape is None else shape, dtype, device=device)
    else:
        target = targets[0]
        if len(targets) > 1:
            raise MXNetError(f"{operator.name} has 1 output, but out has {len(targets)}")
        if shape not in (None, target.shape):
            raise MXNetError(f"{operator.name}: shape is {shape}, but out has {target.shape}")
        if dtype is not None and dtype != target.dtype:
            raise MXNetError(f"{operator.name}: dtype is {dtype}, but out has {target.dtype}")
    filler.fill(target, scalars)
    return target
