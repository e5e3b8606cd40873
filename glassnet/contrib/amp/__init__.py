"""Automatic mixed precision: products in float16 or bfloat16, and what needs more in float32."""

from . import amp, lists, loss_scaler
from ._conversion import (
    convert_bucketing_module,
    convert_hybrid_block,
    convert_model,
    convert_symbol,
)
from .amp import init, init_trainer, scale_loss, unscale
from .lists import (
    list_conditional_fp32_ops,
    list_fp32_ops,
    list_loss_output_functions,
    list_lp16_fp32_ops,
    list_lp16_ops,
    list_lp16_use_fp32_params,
    list_widest_type_cast,
)

__all__ = [
    "amp", "convert_bucketing_module", "convert_hybrid_block", "convert_model", "convert_symbol",
    "init", "init_trainer", "list_conditional_fp32_ops", "list_fp32_ops",
    "list_loss_output_functions", "list_lp16_fp32_ops", "list_lp16_ops",
    "list_lp16_use_fp32_params", "list_widest_type_cast", "lists", "loss_scaler", "scale_loss",
    "unscale",
]  # fmt: skip
