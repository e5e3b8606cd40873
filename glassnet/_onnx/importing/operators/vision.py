"""Operators of detectors and of spatial transformers."""

from __future__ import annotations

import math

from glassnet._onnx.importing import functions as f
from glassnet._onnx.importing.registry import converts
from glassnet._onnx.importing.tensors import Tensor, emit, scalar
from glassnet.graph.dtypes import INT64


@converts("GridSample")
def grid_sample(
    x: Tensor,
    grid: Tensor,
    *,
    align_corners: int = 0,
    mode: str = "linear",
    padding_mode: str = "zeros",
) -> Tensor:
    options = {"outside": padding_mode, "align_corners": bool(align_corners)}
    return emit("_onnx_grid_sample", x, grid, mode=mode.removeprefix("bi"), **options)


@converts("NonMaxSuppression")
def suppress_boxes(
    boxes: Tensor,
    scores: Tensor,
    most: Tensor | None = None,
    overlap: Tensor | None = None,
    least_score: Tensor | None = None,
    *,
    center_point_box: int = 0,
) -> Tensor:
    limits = (
        most or scalar(0, INT64),
        overlap or scalar(0, scores.dtype),
        least_score or scalar(-math.inf, scores.dtype),
    )
    chosen = emit("_onnx_suppress_boxes", boxes, scores, *limits, is_centred=bool(center_point_box))
    columns = (f.expand(f.positions(chosen, axis), chosen.axes) for axis in (0, 1))
    rows = f.concatenate([f.unsqueeze(f.flatten(each), 1) for each in (*columns, chosen)], 1)
    return emit("_contrib_boolean_mask", rows, f.flatten(chosen) >= 0)
