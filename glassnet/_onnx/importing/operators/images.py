"""Resizing, and the operators of detectors and of spatial transformers."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from glassnet._onnx.importing import functions as f
from glassnet._onnx.importing.registry import converts, unsupported
from glassnet._onnx.importing.sizes import Element, Sizes, formula
from glassnet._onnx.importing.tensors import Tensor, combine, emit, from_elements, scalar
from glassnet._support.errors import MXNetError
from glassnet.graph.dtypes import FLOAT32, INT64, is_real
from glassnet.graph.primitives import normalize_axis


def _is_given(tensor: Tensor | None) -> bool:
    """Opset 11 has no way to leave an input out but an empty tensor."""
    return tensor is not None and tensor.shape != (0,)


def _fitted(
    lengths: Sequence[Element], sizes: Sequence[Element], policy: str
) -> list[tuple[Element, Sizes]]:
    """Each axis's new size and scale, given the `sizes` to reach or to stay within."""
    if policy == "stretch":
        return [(new, Sizes([new, old])) for old, new in zip(lengths, sizes, strict=True)]
    if policy not in ("not_larger", "not_smaller"):
        raise unsupported(f"the policy {policy!r}")
    ratios = [formula("({} / {})", new, old) for old, new in zip(lengths, sizes, strict=True)]
    scale = ratios[0]
    for ratio in ratios[1:]:
        scale = formula("min({}, {})" if policy == "not_larger" else "max({}, {})", scale, ratio)
    return [(formula("floor({} * {} + 0.5)", old, scale), Sizes([scale, 1])) for old in lengths]


@converts("Resize")
def resize(
    x: Tensor,
    roi: Tensor | None = None,
    scales: Tensor | None = None,
    sizes: Tensor | None = None,
    *,
    antialias: int = 0,
    axes: Sequence[int] = (),
    coordinate_transformation_mode: str = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    keep_aspect_ratio_policy: str = "stretch",
    mode: str = "nearest",
    nearest_mode: str = "round_prefer_floor",
    opset: int = 11,
) -> Tensor:
    if opset < 11 and roi is not None:  # the second input was the scales
        return upsample(x, roi, mode=mode)
    alignment = coordinate_transformation_mode
    chosen = [normalize_axis(axis, x.ndim) for axis in axes or range(x.ndim)]
    lengths = [x.axes[axis] for axis in chosen]
    if _is_given(scales) == _is_given(sizes):
        raise MXNetError("it needs either scales or sizes")
    if scales is not None and _is_given(scales):
        factors = scales.astype(FLOAT32).elements("scales")
        plan = [
            (old if by == 1 else formula("floor(float32({} * {}))", old, by), Sizes([by, 1]))
            for old, by in zip(lengths, factors, strict=True)
        ]
    elif sizes is not None:
        plan = _fitted(lengths, f.measured(sizes, "sizes"), keep_aspect_ratio_policy)
    crops: list[dict[str, Any]] = [{}] * len(chosen)
    if alignment == "tf_crop_and_resize":
        if roi is None:
            raise MXNetError("cropping needs the input roi")
        bounds = roi.numbers("roi")
        regions = zip(bounds[: len(chosen)], bounds[len(chosen) :], strict=True)
        crops = [{"region": each, "outside": extrapolation_value} for each in regions]
    options = {
        "mode": mode, "alignment": alignment, "rounding": nearest_mode,
        "antialias": bool(antialias), "exclude_outside": bool(exclude_outside),
        "cubic_coefficient": cubic_coeff_a,
    }  # fmt: skip
    if mode != "nearest" and not is_real(x.dtype):
        raise unsupported(f"{mode} interpolation of {x.dtype}")
    result = f.widen(x)
    for axis, length, (size, scale), crop in zip(chosen, lengths, plan, crops):
        if size != length or crop:
            attributes = {"axis": axis, "size": Sizes([size]), "scale": scale, **options, **crop}
            result = emit("_onnx_resize", result, **attributes)
    return result.astype(x.dtype)


@converts("Upsample")
def upsample(x: Tensor, scales: Tensor, *, mode: str = "nearest") -> Tensor:
    """The nearest pixel is the one before if an axis grows, and the one after if it shrinks."""
    options: dict[str, Any] = {"coordinate_transformation_mode": "asymmetric"}
    for axis, factor in enumerate(scales.numbers("scales")):
        options |= {"axes": [axis], "nearest_mode": "floor" if factor >= 1 else "ceil"}
        x = resize(
            x, None, f.part(scales, 0, axis, axis + 1), mode=mode.removeprefix("bi"), **options
        )
    return x


@converts("MaxRoiPool")
def pool_regions(
    x: Tensor, rois: Tensor, *, pooled_shape: Sequence[int], spatial_scale: float = 1.0
) -> Tensor:
    return emit("ROIPooling", x, rois, pooled_size=pooled_shape, spatial_scale=spatial_scale)


@converts("RoiAlign")
def align_regions(
    x: Tensor,
    corners: Tensor,
    images: Tensor,
    *,
    coordinate_transformation_mode: str = "half_pixel",
    mode: str = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1.0,
    opset: int,
) -> Tensor:
    if mode != "avg":
        raise unsupported(f"the mode {mode!r}")
    wide = f.widen(x)
    rois = f.concatenate([f.unsqueeze(images.astype(wide.dtype), 1), f.widen(corners)], 1)
    return emit(
        "_contrib_ROIAlign", wide, rois, pooled_size=(output_height, output_width),
        spatial_scale=spatial_scale, sample_ratio=sampling_ratio,
        aligned=opset >= 16 and coordinate_transformation_mode == "half_pixel",
    ).astype(x.dtype)  # fmt: skip


@converts("AffineGrid")
def affine_grid(theta: Tensor, size: Tensor, *, align_corners: int = 0) -> Tensor:
    """ONNX's own definition loses the batch axis of a single image."""
    _, _, *sides = f.measured(size, "size")
    wide, rank = f.widen(theta), len(sides)
    *columns, grid = (f.unsqueeze(f.item(wide, 2, i), *range(1, rank + 1)) for i in range(rank + 1))
    for axis, (side, column) in enumerate(zip(sides, reversed(columns))):
        count, steps = (
            from_elements(side, INT64).astype(wide.dtype),
            f.iota(side).astype(wide.dtype),
        )
        span = combine("broadcast_maximum", count - 1, 1) if align_corners else count
        grid += column * f.along((2 * steps + (1 - align_corners)) / span - 1, axis, rank + 1)
    return grid.astype(theta.dtype)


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
    numbers = f.flatten(chosen)
    places = emit("_contrib_boolean_mask", f.iota(numbers.axes[0]), numbers >= 0)
    classes, count = (from_elements(size, INT64) for size in chosen.axes[1:])
    lists = places / count
    columns = lists / classes, emit("broadcast_mod", lists, classes), emit("take", numbers, places)
    return f.concatenate([f.unsqueeze(each, 1) for each in columns], 1)
