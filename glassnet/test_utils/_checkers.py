"""Checks of a symbol against expected values, finite differences, or itself in other dtypes.

A `location` gives the arguments' values, by name or in the symbol's order.
"""

from __future__ import annotations

import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from glassnet import context, ndarray
from glassnet._support.errors import ArgumentError, listing, require_known
from glassnet.context import _Spec
from glassnet.executor import Executor
from glassnet.graph.dtypes import Tensor, is_real
from glassnet.ndarray import NDArray
from glassnet.symbol import Symbol

from ._comparison import Tolerance, as_numpy, assert_almost_equal, default_numeric_eps

__all__ = [
    "check_consistency", "check_numeric_gradient", "check_speed", "check_symbolic_backward",
    "check_symbolic_forward", "numeric_grad", "simple_forward",
]  # fmt: skip

Values: TypeAlias = Mapping[str, Any] | Sequence[Any]


def simple_forward(
    sym: Symbol, ctx: _Spec = None, is_train: bool = False, **inputs: Any
) -> Tensor | list[Tensor]:
    """The output for these inputs as a NumPy array, or a list if there are several."""
    outputs = [each.asnumpy() for each in _bind(sym, inputs, None, ctx).forward(is_train)]
    return outputs[0] if len(outputs) == 1 else outputs


def check_symbolic_forward(
    sym: Symbol, location: Values, expected: Values, rtol: Tolerance = None, atol: Tolerance = None,
    aux_states: Values | None = None, ctx: _Spec = None, equal_nan: bool = False,
    dtype: Any = np.float32,
) -> list[NDArray]:  # fmt: skip
    """Fail unless inference gives the `expected` outputs. Returns the outputs."""
    outputs, names = _bind(sym, location, aux_states, ctx, dtype).forward(), sym.list_outputs()
    if isinstance(expected, Mapping):
        require_known(expected, names, "output")
        expected = list(map(expected.get, names))
    for name, output, wanted in zip(names, outputs, expected):
        if wanted is not None:
            assert_almost_equal(output, wanted, rtol, atol, (name, "its expectation"), equal_nan)
    return outputs


def check_symbolic_backward(
    sym: Symbol, location: Values, out_grads: Values | None, expected: Values,
    rtol: Tolerance = None, atol: Tolerance = None, aux_states: Values | None = None,
    grad_req: str | Values = "write", ctx: _Spec = None,
    grad_stypes: Mapping[str, str] | None = None, equal_nan: bool = False, dtype: Any = np.float32,
) -> dict[str, NDArray]:  # fmt: skip
    """Fail unless the arguments get the `expected` gradients. Returns the gradients by name.

    The gradients' arrays start with noise, which `write` must replace and `add` must add to.
    """
    names = sym.list_arguments()
    expected = _by_name(expected, names)
    asked = dict.fromkeys(names, grad_req) if isinstance(grad_req, str) else grad_req
    requests = {name: _by_name(asked, names).get(name, "null") for name in expected}
    executor = _bind(sym, location, aux_states, ctx, dtype, requests, grad_stypes)
    gradients = {name: executor.grad_dict[name] for name in expected}
    for name, gradient in gradients.items():
        if gradient is not None and gradient.stype == "default":
            gradient[...] = noise = np.random.standard_normal(gradient.shape).astype(gradient.dtype)
            if requests[name] == "add":
                expected[name] = noise + as_numpy(expected[name])
    executor.forward(is_train=True)
    if isinstance(out_grads, (list, tuple)):  # tests written for MXNet list some for no output
        out_grads = out_grads[: len(executor.outputs)]
    executor.backward(out_grads)
    found = {name: gradient for name, gradient in gradients.items() if gradient is not None}
    for name, gradient in found.items():
        labels = f"the gradient of {name}", "its expectation"
        assert_almost_equal(gradient, expected[name], rtol, atol, labels, equal_nan)
    return found


def numeric_grad(
    executor: Executor, location: Mapping[str, Any], aux_states: Mapping[str, Any] | None = None,
    eps: float = 1e-4, use_forward_train: bool = True, dtype: Any = np.float32,
) -> dict[str, Tensor]:  # fmt: skip
    """The gradients of the first output's sum, by central differences of width `eps`."""
    executor.copy_params_from(location, aux_states)

    def total() -> float:
        return float(executor.forward(use_forward_train)[0].asnumpy().sum(dtype=float))

    return {name: _slopes(total, executor.arg_dict[name], eps).astype(dtype) for name in location}


def check_numeric_gradient(
    sym: Symbol, location: Values, aux_states: Values | None = None,
    numeric_eps: float | None = None, rtol: Tolerance = None, atol: Tolerance = None,
    grad_nodes: Sequence[str] | Mapping[str, str] | None = None, use_forward_train: bool = True,
    ctx: _Spec = None, grad_stype_dict: Mapping[str, str] | None = None, dtype: Any = np.float32,
) -> None:  # fmt: skip
    """Fail unless the gradients of a random weighting of the outputs match finite differences.

    `grad_nodes` names the arguments to check, or gives each its `grad_req`. The default is all.
    """
    if not isinstance(grad_nodes, Mapping):
        checked = sym.list_arguments() if grad_nodes is None else grad_nodes
        grad_nodes = dict.fromkeys(checked, "write")
    executor = _bind(sym, location, aux_states, ctx, dtype, grad_nodes, grad_stype_dict)
    weights = [np.random.uniform(0.1, 1, out.shape).astype(out.dtype) for out in executor.outputs]

    def total() -> float:
        outputs = (each.asnumpy().astype(float) for each in executor.forward(use_forward_train))
        return float(sum(map(np.vdot, outputs, weights)))

    gradients = {name: array for name, array in executor.grad_dict.items() if array is not None}
    # The differences come first, because a backward pass changes the auxiliary states.
    slopes = {name: _slopes(total, executor.arg_dict[name], numeric_eps) for name in gradients}
    executor.forward(use_forward_train)
    executor.backward([ndarray.array(w, dtype=w.dtype) for w in weights], use_forward_train)
    for name, gradient in gradients.items():
        labels = f"the gradient of {name}", "its finite differences"
        assert_almost_equal(gradient, slopes[name], rtol, atol, labels)


def check_consistency(
    sym: Symbol | Sequence[Symbol], ctx_list: Sequence[Mapping[str, Any]], scale: float = 1.0,
    grad_req: str | Values = "write", arg_params: Mapping[str, Any] | None = None,
    aux_params: Mapping[str, Any] | None = None, rtol: Tolerance = None, atol: Tolerance = None,
    raise_on_err: bool = True, ground_truth: Mapping[str, Any] | None = None,
    equal_nan: bool = False, use_uniform: bool = False, rand_type: Any = np.float64,
) -> Mapping[str, Any]:  # fmt: skip
    """Fail unless every binding agrees with the most precise one, or with `ground_truth`.

    Inference and training outputs are compared, and the gradients of half their squares' sum.
    Returns the reference's outputs and gradients by name.

    Args:
        sym: a symbol, or one for each binding, with the same arguments.
        ctx_list: the arguments of `simple_bind` for each binding: `ctx`, shapes and `type_dict`.
        scale: the spread of the random values of the arguments that `arg_params` lacks.
        raise_on_err: if false, a difference is only a warning.
    """
    symbols = [sym] * len(ctx_list) if isinstance(sym, Symbol) else sym
    if len(symbols) != len(ctx_list) or not ctx_list:
        raise ArgumentError(f"{len(symbols)} symbols are given for {len(ctx_list)} bindings")
    executors = [s.simple_bind(grad_req=grad_req, **how) for s, how in zip(symbols, ctx_list)]
    draw = (lambda size: np.random.uniform(-1, 1, size)) if use_uniform else np.random.normal
    values = {
        name: (scale * draw(size=array.shape)).astype(rand_type)
        for name, array in executors[0].arg_dict.items()
    }
    for executor in executors:
        for name, value in {**values, **(arg_params or {}), **(aux_params or {})}.items():
            (executor.arg_dict | executor.aux_dict)[name][...] = value
    best = int(np.argmax([np.dtype(each.outputs[0].dtype).itemsize for each in executors]))
    names, trains = symbols[0].list_outputs(), any(g is not None for g in executors[0].grad_arrays)

    for training in (False, True) if trains else (False,):
        results = [_results(executor, names, training) for executor in executors]
        reference = results[best] if ground_truth is None else ground_truth
        for index, result in enumerate(results):
            for name in filter(reference.__contains__, result):
                labels = f"{name} of binding {index} ({training=})", "the reference"
                try:
                    assert_almost_equal(
                        result[name], reference[name], rtol, atol, labels, equal_nan
                    )
                except AssertionError as difference:
                    if raise_on_err:
                        raise
                    warnings.warn(str(difference), stacklevel=2)
    return reference


def check_speed(
    sym: Symbol, location: Mapping[str, Any] | None = None, ctx: _Spec = None, N: int = 20,
    grad_req: str | Values | None = None, typ: str = "whole", **kwargs: Any,
) -> float:  # fmt: skip
    """The mean seconds of `N` runs: `whole` for forward and backward, or `forward` for inference.

    Without a `location`, `kwargs` gives the shapes for random arguments.
    """
    if typ not in ("whole", "forward"):
        raise ArgumentError(f"typ must be 'whole' or 'forward', not {typ!r}")
    shapes = {name: value.shape for name, value in (location or {}).items()} | kwargs
    executor = sym.simple_bind(context._parse(ctx), grad_req or "write", **shapes)
    noise = {name: np.random.normal(size=each.shape) for name, each in executor.arg_dict.items()}
    executor.copy_params_from({**noise, **(location or {})})

    def run() -> None:
        outputs = executor.forward(is_train=typ == "whole")
        if typ == "whole":
            executor.backward(outputs)

    run()  # which compiles
    start = time.perf_counter()
    for _ in range(N):
        run()
    ndarray.waitall()
    return (time.perf_counter() - start) / N


def _by_name(values: Values, names: Sequence[str]) -> dict[str, Any]:
    if isinstance(values, Mapping):
        require_known(values, names, "variable")
        return dict(values)
    if len(values) > len(names):
        raise ArgumentError(f"{len(values)} values are given for {listing(names)}")
    return dict(zip(names, values))


def _bind(
    sym: Symbol, location: Values, aux_states: Values | None, ctx: _Spec, dtype: Any = np.float32,
    requests: Mapping[str, str] | None = None, stypes: Mapping[str, str] | None = None,
) -> Executor:  # fmt: skip
    """An executor on copies of the values. NumPy arrays take `dtype`, unless it is `asnumpy`."""
    ctx, keep = context._parse(ctx), isinstance(dtype, str) and dtype == "asnumpy"

    def placed(value: Any) -> Any:
        if isinstance(value, NDArray):
            return value.copyto(ctx)
        return ndarray.array(value, ctx, np.asarray(value).dtype if keep else dtype)

    arguments, states = (
        {name: placed(value) for name, value in _by_name(values, names).items()}
        for values, names in [
            (location, sym.list_arguments()),
            (aux_states or {}, sym.list_auxiliary_states()),
        ]
    )
    require_known(requests := requests or {}, arguments)
    gradients = {
        name: ndarray.zeros(array.shape, ctx, array.dtype).tostype(
            (stypes or {}).get(name, "default")
        )
        for name, array in arguments.items()
        if requests.get(name, "null") != "null"
    }
    return sym.bind(ctx, arguments, gradients, {n: requests[n] for n in gradients}, states)


def _slopes(function: Callable[[], float], argument: NDArray, width: float | None) -> Tensor:
    """How `function` changes with each element of `argument`. Integers have no slope."""
    centre, slopes = argument.asnumpy(), np.zeros(argument.shape)
    if not is_real(centre.dtype):
        return slopes
    width = width or default_numeric_eps()[centre.dtype]
    for index in np.ndindex(centre.shape):
        moved, points = centre.copy(), []
        for step in width / 2, -width / 2:
            moved[index] = centre[index] + step
            argument[...] = moved
            points.append((float(moved[index]), function()))  # the step as it was rounded
        (right, above), (left, below) = points
        if right == left:
            raise ArgumentError(f"a step of {width} is lost on the {centre.dtype} {centre[index]}")
        slopes[index] = (above - below) / (right - left)
    argument[...] = centre
    return slopes


def _results(executor: Executor, names: Sequence[str], training: bool) -> dict[str, NDArray]:
    outputs = executor.forward(training)
    if not training:
        return dict(zip(names, outputs))
    executor.backward(outputs)
    gradients = {name: array for name, array in executor.grad_dict.items() if array is not None}
    return dict(zip(names, outputs)) | gradients
