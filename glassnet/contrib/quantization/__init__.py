"""Conversion of trained float32 models to 8-bit integers."""

# Programs that calibrate by hand, and MXNet's tests, use the steps under these private names.
from ._calibration import _get_optimal_threshold as _get_optimal_threshold
from ._calibration import _get_optimal_thresholds as _get_optimal_thresholds
from ._calibration import _LayerHistogramCollector as _LayerHistogramCollector
from ._calibration import _LayerOutputMinMaxCollector as _LayerOutputMinMaxCollector
from ._calibration import combine_histogram
from ._gluon import quantize_net, quantize_net_v2
from ._symbols import _calibrate_quantized_sym as _calibrate_quantized_sym
from ._symbols import _quantize_params as _quantize_params
from ._symbols import _quantize_symbol as _quantize_symbol
from ._symbols import calib_graph, quantize_graph, quantize_model, quantize_model_mkldnn

__all__ = [
    "calib_graph", "combine_histogram", "quantize_graph", "quantize_model",
    "quantize_model_mkldnn", "quantize_net", "quantize_net_v2",
]  # fmt: skip
