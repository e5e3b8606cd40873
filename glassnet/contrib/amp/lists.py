"""Which operators run in which precision, by name. A program may change the lists before use."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

from glassnet._support.errors import ArgumentError, MXNetError, did_you_mean
from glassnet.graph.dtypes import FLOAT16, DType, as_dtype, is_half, named
from glassnet.graph.network.rewrites.mixed_precision import Policy, is_shared
from glassnet.graph.operators import registry
from glassnet.graph.operators.registry import Operator, Role

Names = Sequence[str] | None
Conditions = Sequence[tuple[str, str, Sequence[str]]] | None

_PRODUCTS = ("Convolution", "FullyConnected", "Deconvolution", "RNN")
_DELICATE_FAMILIES = (
    "control", "nn.detection", "nn.loss", "nn.normalization", "nn.sequence_loss", "nn.softmax",
    "nn.vision", "quantized", "tensor.linalg", "tensor.ordering", "tensor.reductions",
    "tensor.spectral",
)  # fmt: skip
"""Modules of operators whose sums, positions or coordinates do not fit in 16 bits."""
_STEEP = (
    "_contrib_SyncBatchNorm _contrib_arange_like _hypot _hypot_scalar _power _power_scalar "
    "_rdiv_scalar _rpower_scalar arccos arcsin arctanh broadcast_hypot broadcast_power cosh erfinv "
    "exp expm1 gamma gammaln khatri_rao log log10 log1p log2 rcbrt reciprocal rsqrt sinh smooth_l1 "
    "square tan"
)
_RUN_IN_BFLOAT16 = (
    "Activation BatchNorm Concat LeakyReLU Pooling _contrib_BatchNormWithReLU abs elemwise_add "
    "relu sqrt tanh"
)
"""Beside two products, all that MXNet has kernels for. It must be able to run what is converted."""
_CASTS = ("Cast", "amp_cast", "amp_multicast")
LOSS_LAYERS = (
    "LinearRegressionOutput", "LogisticRegressionOutput", "MAERegressionOutput", "MakeLoss",
    "SVMOutput", "SoftmaxOutput", "make_loss",
)  # fmt: skip
"""Their gradients start from themselves, whatever arrives from above."""


def _belongs(operator: Operator, *families: str) -> bool:
    return operator.function.__module__.removeprefix("glassnet.graph.operators.").startswith(
        families
    )


def _is_left_alone(operator: Operator) -> bool:
    """Whether the dtypes of its inputs are its caller's own business."""
    return operator.name in _CASTS or _belongs(operator, "tensor.updates")


def mixes_inputs(operator: Operator) -> bool:
    inputs, variadic, *_ = operator.signature
    return not _is_left_alone(operator) and sum(is_shared(x.role) for x in inputs) + variadic > 1


@functools.cache
def _lists(dtype: DType) -> SimpleNamespace:
    """Under MXNet's names, which start with FP16 or BF16."""
    is_float16, half = dtype == FLOAT16, "FP16" if dtype == FLOAT16 else "BF16"
    narrow = _PRODUCTS if is_float16 else _PRODUCTS[:2]

    def kind(operator: Operator) -> str:
        if operator.name in narrow:
            return f"{half}_FUNCS"
        if is_float16:
            is_single = _belongs(operator, *_DELICATE_FAMILIES) or operator.name in _STEEP.split()
        else:
            is_single = not (operator.name in _RUN_IN_BFLOAT16.split() or _is_left_alone(operator))
        if is_single:
            return "FP32_FUNCS"
        return "WIDEST_TYPE_CASTS" if mixes_inputs(operator) else f"{half}_FP32_FUNCS"

    kinds = {name: kind(_operator(name)) for name in registry.names()}
    return SimpleNamespace(
        **{each: [name for name in kinds if kinds[name] == each] for each in set(kinds.values())},
        CONDITIONAL_FP32_FUNCS=[
            ("Activation", "act_type", ["softrelu"]),
            ("LeakyReLU", "act_type", ["elu", "selu"]),
        ],
        LOSS_OUTPUT_FUNCTIONS=list(LOSS_LAYERS),
    )


def __getattr__(name: str) -> SimpleNamespace:
    """They are made on use, as that loads every operator."""
    if name not in ("symbol", "symbol_fp16", "symbol_bf16"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return _lists(named("bfloat16") if name == "symbol_bf16" else FLOAT16)


def _operator(name: str) -> Operator:
    if (operator := registry.find(name)) is None:
        raise ArgumentError(f"there is no operator {name!r}{did_you_mean(name, registry.names())}")
    return operator


def _half(target_dtype: Any) -> DType:
    try:
        if is_half(dtype := as_dtype(target_dtype)):
            return dtype
    except MXNetError:
        pass
    raise ArgumentError(f"target_dtype must be float16 or bfloat16, not {target_dtype!r}")


def _list(target_dtype: Any, name: str) -> list[Any]:
    dtype = _half(target_dtype)
    found: list[Any] = vars(_lists(dtype))[name.format("FP16" if dtype == FLOAT16 else "BF16")]
    return found


def list_lp16_ops(target_dtype: Any) -> list[str]:
    """The operators whose inputs are cast to `target_dtype`."""
    return _list(target_dtype, "{}_FUNCS")


def list_fp32_ops(target_dtype: Any) -> list[str]:
    """The operators whose inputs are cast to float32."""
    return _list(target_dtype, "FP32_FUNCS")


def list_lp16_fp32_ops(target_dtype: Any) -> list[str]:
    """The operators that run in whichever dtype arrives."""
    return _list(target_dtype, "{}_FP32_FUNCS")


def list_conditional_fp32_ops(target_dtype: Any) -> list[tuple[str, str, list[str]]]:
    """Operators, each with an attribute and the values for which it runs in float32."""
    return _list(target_dtype, "CONDITIONAL_FP32_FUNCS")


def list_widest_type_cast(target_dtype: Any) -> list[str]:
    """The operators whose inputs are cast to the widest of their dtypes."""
    return _list(target_dtype, "WIDEST_TYPE_CASTS")


def list_loss_output_functions(target_dtype: Any) -> list[str]:
    """The loss layers, which `scale_loss` cannot reach."""
    return _list(target_dtype, "LOSS_OUTPUT_FUNCTIONS")


def list_lp16_use_fp32_params(target_dtype: Any) -> dict[str, list[str]]:
    """For operators with parameters that stay float32, their inputs. The others are unnamed."""
    names = [*list_lp16_ops(target_dtype), *list_lp16_fp32_ops(target_dtype)]
    inputs = {name: _operator(name).signature.inputs for name in names}
    wide = {n: [x.name if Role.WIDE in x.role else "" for x in inputs[n]] for n in names}
    return {name: slots for name, slots in wide.items() if any(slots)}


def policy(target_dtype: Any, narrow: Names, single: Names, conditions: Conditions) -> Policy:
    """Each list that is given replaces the usual one, and takes its operators from the others."""

    def operators(given: Names, usual: Sequence[str]) -> set[Operator]:
        if isinstance(given, str):
            raise ArgumentError(f"operators are named in a list, not as {given!r}")
        found = map(registry.find, usual) if given is None else map(_operator, given)
        return set(filter(None, found))

    lowered = operators(narrow, list_lp16_ops(target_dtype))
    kept = operators(single, list_fp32_ops(target_dtype))
    if narrow is not None and single is not None and lowered & kept:
        both = ", ".join(sorted(each.name for each in lowered & kept))
        raise ArgumentError(f"{both} cannot be among the operators of both precisions")
    conditions = list_conditional_fp32_ops(target_dtype) if conditions is None else conditions
    cases = [(_operator(name), key, list(map(str, values))) for name, key, values in conditions]
    return Policy(_half(target_dtype), lowered - kept if narrow is None else lowered, kept, cases)
