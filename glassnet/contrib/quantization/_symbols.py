"""Quantizes a symbol and its parameters: in one call, or in steps around the user's own runs."""

from __future__ import annotations

import logging
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from glassnet import ndarray
from glassnet._support.errors import ArgumentError
from glassnet.context import Context, cpu
from glassnet.graph.network.rewrites import quantizing
from glassnet.io import DataIter
from glassnet.ndarray import NDArray
from glassnet.symbol import Symbol
from glassnet.symbol._passes import Model, Parameters

from ._calibration import (
    _get_optimal_thresholds,
    _LayerHistogramCollector,
    _LayerOutputMinMaxCollector,
    observe,
)

CPU = cpu()
BACKEND = "MKLDNN_QUANTIZE"

Names = Sequence[str] | None


def _require_one_of(choices: Collection[str], **given: object) -> None:
    for name, value in given.items():
        if value not in choices:
            raise ArgumentError(f"{name} must be one of {', '.join(choices)}, not {value!r}")


def listed(names: Names, argument: str) -> list[str]:
    if not isinstance(names, list | tuple | set | None):
        raise ArgumentError(f"{argument} must be a list of names, not {names!r}")
    return list(names or ())


def _quantize_symbol(
    sym: Symbol,
    ctx: Context,
    excluded_symbols: Names = None,
    excluded_operators: Names = None,
    offline_params: Names = None,
    quantized_dtype: str = "int8",
    quantize_mode: str = "smart",
    quantize_granularity: str = "tensor-wise",
    will_be_calibrated: bool = True,
) -> tuple[Symbol, list[str]]:
    """The quantized symbol, which suits every context, and the tensors to calibrate it by."""
    if not isinstance(ctx, Context):
        raise ArgumentError(f"ctx must be one context, not {ctx!r}")
    _require_one_of(("auto", "int8", "uint8"), quantized_dtype=quantized_dtype)
    _require_one_of(("full", "smart"), quantize_mode=quantize_mode)
    _require_one_of(("channel-wise", "tensor-wise"), quantize_granularity=quantize_granularity)
    choices = quantizing.Choices(
        set(listed(excluded_symbols, "excluded_sym_names")),
        set(listed(excluded_operators, "excluded_op_names")),
        set(offline_params or ()),
        "int8" if quantized_dtype == "int8" else "auto",  # uint8 only where it loses no sign
        only_between_products=quantize_mode == "smart",
        by_channel=quantize_granularity == "channel-wise",
        will_be_calibrated=will_be_calibrated,
    )
    result = type(sym)(quantizing.quantize(sym._network(), choices))
    names = map(quantizing.measured_tensor, result._network().nodes)
    return result, list(dict.fromkeys(filter(None, names)))


def _calibrate_quantized_sym(qsym: Symbol, th_dict: Mapping[str, Sequence[Any]] | None) -> Symbol:
    def number(bound: Any) -> float:
        return float(np.asarray(bound).item())

    ranges = {name: (number(low), number(high)) for name, (low, high) in (th_dict or {}).items()}
    return type(qsym)(quantizing.calibrate(qsym._network(), ranges))


def _quantize_params(
    qsym: Symbol, params: Parameters, th_dict: Mapping[str, Sequence[Any]] | None = None
) -> dict[str, NDArray]:
    """The parameters of `qsym`. None of them depends on the calibrated ranges in `th_dict`."""
    arguments, suffixes = qsym.list_arguments(), quantizing.STORED_SUFFIXES
    found = {name: params[name] for name in arguments if name in params}
    for name in (each.removesuffix(suffixes[0]) for each in arguments if each not in params):
        if name in params:
            value = params[name].tostype("default")
            low, high = ndarray.min(value).reshape(1), ndarray.max(value).reshape(1)
            if not np.isfinite([low.asscalar(), high.asscalar()]).all():
                raise ArgumentError(f"cannot quantize {name}: it has values that are not finite")
            parts = ndarray.contrib.quantize(value, low, high, out_type="int8")
            found.update((name + suffix, part) for suffix, part in zip(suffixes, parts))
    return found


def quantize_graph(
    sym: Symbol,
    arg_params: Parameters,
    aux_params: Parameters,
    ctx: Context = CPU,
    excluded_sym_names: Names = None,
    excluded_op_names: Names = None,
    calib_mode: str | None = "entropy",
    quantized_dtype: str = "int8",
    quantize_mode: str = "full",
    quantize_granularity: str = "tensor-wise",
    LayerOutputCollector: Any = None,
    logger: Any = None,
) -> tuple[Symbol, dict[str, NDArray], dict[str, NDArray], Any]:
    """The quantized model, not yet calibrated, and a collector for `calib_graph`.

    Make its `collect` the monitor callback of the float model, with `monitor_all=True`, and run
    that. With `calib_mode="customize"` it is `LayerOutputCollector`, which fills a `min_max_dict`.
    """
    _require_one_of(("customize", "entropy", "naive", "none"), calib_mode=calib_mode or "none")
    if (calib_mode == "customize") != (LayerOutputCollector is not None):
        raise ArgumentError("calib_mode='customize' and a LayerOutputCollector go together")
    result, names = _quantize_symbol(
        sym, ctx, excluded_sym_names, excluded_op_names, list(arg_params), quantized_dtype,
        quantize_mode, quantize_granularity, calib_mode not in (None, "none"),
    )  # fmt: skip
    collector = LayerOutputCollector
    if calib_mode == "entropy":
        collector = _LayerHistogramCollector(include_layer=set(names), logger=logger)
    elif calib_mode == "naive":
        collector = _LayerOutputMinMaxCollector(quantized_dtype, set(names), logger)
    if logger:
        logger.info("Quantized the graph; %d of its tensors have a range", len(names))
    return result, _quantize_params(result, arg_params), dict(aux_params), collector


def calib_graph(
    qsym: Symbol,
    arg_params: Parameters,
    aux_params: Parameters,
    collector: Any,
    calib_mode: str = "entropy",
    quantized_dtype: str = "int8",
    logger: Any = logging,
) -> Model:
    """Give the symbol from `quantize_graph` the ranges that its collector has measured."""
    _require_one_of(("customize", "entropy", "naive"), calib_mode=calib_mode)
    if calib_mode == "entropy":
        ranges = _get_optimal_thresholds(collector.hist_dict, quantized_dtype, logger=logger)
    else:
        ranges = collector.min_max_dict
    result = _calibrate_quantized_sym(qsym, ranges)
    return result, _quantize_params(result, arg_params), dict(aux_params)


def quantize_model(
    sym: Symbol,
    arg_params: Parameters,
    aux_params: Parameters,
    data_names: Sequence[str] = ("data",),
    label_names: Names = ("softmax_label",),
    ctx: Context = CPU,
    excluded_sym_names: Names = None,
    excluded_op_names: Names = None,
    calib_mode: str | None = "entropy",
    calib_data: DataIter | None = None,
    num_calib_examples: int | None = None,
    quantized_dtype: str = "int8",
    quantize_mode: str = "smart",
    quantize_granularity: str = "tensor-wise",
    logger: Any = None,
) -> Model:
    """A model whose layers compute in 8-bit integers, each on its own unless `sym` is fused.

    Args:
        excluded_sym_names: nodes that stay in float32, with whatever is fused with them.
        excluded_op_names: operators that do.
        calib_mode: `naive` gives each tensor the range that it has on `calib_data`, and `entropy`
            cuts its outliers off. With `none`, every run measures the ranges anew.
        num_calib_examples: how many to take at least, in whole batches. By default all.
        quantized_dtype: with `auto` or `uint8`, tensors that are never negative are unsigned.
        quantize_mode: `smart` leaves pooling, sums and the like in float32 unless they lie between
            quantized products. `full` does not.
        quantize_granularity: `channel-wise` gives each row of a fused dense layer its own scale.
    """
    result, args, aux, collector = quantize_graph(
        sym, arg_params, aux_params, ctx, excluded_sym_names, excluded_op_names, calib_mode,
        quantized_dtype, quantize_mode, quantize_granularity, None, logger,
    )  # fmt: skip
    if collector is None:
        return result, args, aux
    if not isinstance(calib_data, DataIter):
        raise ArgumentError(f"calib_mode={calib_mode!r} needs calib_data, which is a DataIter")
    provided = [each[0] for each in getattr(calib_data, "provide_data", ())]
    order = [provided.index(name) for name in data_names if name in provided]
    if len(order) != len(data_names):
        raise ArgumentError(f"calib_data provides {provided}, but data_names is {list(data_names)}")
    batches = ([batch.data[position] for position in order] for batch in calib_data)
    labels = [name for name in label_names or () if name in sym.list_arguments()]
    float_model = sym, dict(arg_params), dict(aux_params)
    examples = observe(float_model, data_names, batches, collector, num_calib_examples, ctx, labels)
    if logger:
        logger.info("Calibrated on %d examples", examples)
    mode = str(calib_mode)
    return calib_graph(result, args, aux, collector, mode, quantized_dtype, logger)


def quantize_model_mkldnn(
    sym: Symbol,
    arg_params: Parameters,
    aux_params: Parameters,
    data_names: Sequence[str] = ("data",),
    label_names: Names = ("softmax_label",),
    ctx: Context = CPU,
    excluded_sym_names: Names = None,
    excluded_op_names: Names = None,
    calib_mode: str | None = "entropy",
    calib_data: DataIter | None = None,
    num_calib_examples: int | None = None,
    quantized_dtype: str = "int8",
    quantize_mode: str = "smart",
    quantize_granularity: str = "tensor-wise",
    logger: Any = None,
) -> Model:
    """`quantize_model`, with each product and the layers after it as one, which rounds once."""
    result, args, aux = quantize_model(
        sym.get_backend_symbol(BACKEND), arg_params, aux_params, data_names, label_names, ctx,
        excluded_sym_names, excluded_op_names, calib_mode, calib_data, num_calib_examples,
        quantized_dtype, quantize_mode, quantize_granularity, logger,
    )  # fmt: skip
    return result.get_backend_symbol(BACKEND), args, aux
