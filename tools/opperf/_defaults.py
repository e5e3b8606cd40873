"""Default arguments for every operator.

The table holds only what cannot be worked out. An input that it leaves out has the shape that
inference gives it, or else that of the first input, which by default is a matrix or an image.
"""

from __future__ import annotations

import contextlib
import inspect
from typing import Any

import numpy as np

from glassnet import symbol
from glassnet._support.errors import MXNetError
from glassnet.graph.dtypes import Tensor
from glassnet.graph.operators.registry import Operator
from glassnet.ndarray import _eager
from glassnet.symbol.symbol import _apply

N = 256
MATRIX, VECTOR, ONE = (N, N), (N,), (1,)
IMAGES, PICTURE, SEQUENCES = (4, 16, 32, 32), (N, N, 3), (32, 16, 96)
WINDOW = {"kernel": (3, 3), "pad": (1, 1)}


def _indices(limit: int, *shape: int) -> Tensor:
    return np.random.default_rng(0).integers(0, limit, shape).astype(np.float32)


def _bytes(*shape: int) -> Tensor:
    return _indices(128, *shape).astype(np.int8)


def _boxes(*shape: int, before: int = 0, scale: float = 1) -> Tensor:
    """Corners in order, each after `before` zeros."""
    corners = np.random.default_rng(0).uniform(0, scale / 2, (*shape, 4))
    corners[..., 2:] += scale / 2
    return np.concatenate([np.zeros((*shape, before)), corners], axis=-1)


_REGIONS = {"data": IMAGES, "rois": _boxes(16, before=1, scale=31), "spatial_scale": 1}
_ANCHORS = _boxes(1, N)
_POSITIVE_DEFINITE = np.eye(64) + 1 / 64

_REQUIRED: dict[str, Any] = {
    "a_min": 0.3, "a_max": 0.7, "act_type": "relu", "axis": 1, "block_size": 2, "depth": N,
    "dtype": "float64", "heads": 4, "nsize": 5, "num_arrays": 2, "num_filter": 16, "num_hidden": N,
    "num_outputs": 2, "repeats": 2, "reps": (2, 2), "shape": MATRIX, "stype": "default", "t": 1,
    "begin": (0, 0), "end": (N // 2, N // 2), "lrs": (0.1,), "wds": (0.0,), "etas": (1.0,),
    "learning_rates": (0.1,), "step_count": (1,),
}  # fmt: skip
"""Values for required attributes, by name. Any other is a fraction, such as a learning rate."""

_TABLE: dict[str, dict[str, Any]] = {
    "arccosh": {"data": 1 + _indices(9, N, N)},
    "BatchNorm BatchNorm_v1 _contrib_BatchNormWithReLU _contrib_SyncBatchNorm InstanceNorm "
    "GroupNorm LRN depth_to_space space_to_depth _contrib_MultiBoxPrior": {"data": IMAGES},
    "Convolution Deconvolution im2col _contrib_DeformableConvolution "
    "_contrib_ModulatedDeformableConvolution Pooling Pooling_v1": {"data": IMAGES, **WINDOW},
    "col2im": {"data": (4, 144, 1024), "output_size": (32, 32), **WINDOW},
    "_contrib_AdaptiveAvgPooling2D": {"data": IMAGES, "output_size": (7, 7)},
    "UpSampling": {"args": [IMAGES], "scale": 2, "sample_type": "nearest"},
    "_contrib_BilinearResize2D": {"data": IMAGES, "height": 64, "width": 64},
    "BilinearSampler": {"data": IMAGES, "grid": (4, 2, 32, 32)},
    "GridGenerator": {"data": (4, 6), "transform_type": "affine", "target_shape": (64, 64)},
    "SpatialTransformer": {
        "data": IMAGES, "loc": (4, 6), "target_shape": (32, 32), "transform_type": "affine",
        "sampler_type": "bilinear",
    },
    "Correlation": {"data1": IMAGES},
    "Pad": {"data": IMAGES, "mode": "constant", "pad_width": (0, 0, 0, 0, 1, 1, 1, 1)},
    "Crop": {"args": [IMAGES], "h_w": (16, 16)},
    "_image_adjust_lighting": {"alpha": (0.1, 0.1, 0.1)},
    "_image_normalize": {"data": (3, N, N), "mean": (0.5,), "std": (0.25,)},
    "_image_crop": {"x": 16, "y": 16, "width": 224, "height": 224},
    "_image_resize": {"size": (224, 224)},
    "ROIPooling _contrib_ROIAlign": {**_REGIONS, "pooled_size": (7, 7)},
    "_contrib_RROIAlign": {**_REGIONS, "rois": (16, 6), "pooled_size": (7, 7)},
    "_contrib_PSROIPooling": {**_REGIONS, "output_dim": 4, "pooled_size": 2},
    "_contrib_DeformablePSROIPooling": {
        **_REGIONS, "output_dim": 4, "pooled_size": 2, "group_size": 2, "no_trans": True,
    },
    "_contrib_box_iou": {"lhs": _boxes(N), "rhs": _boxes(N)},
    "_contrib_box_nms": {"data": _boxes(N, before=2) + 0.1},
    "_contrib_box_decode": {"data": (4, N, 4), "anchors": _ANCHORS},
    "_contrib_box_encode": {
        "samples": (1, N), "matches": _indices(8, 1, N), "anchors": _ANCHORS,
        "refs": _boxes(1, 8), "means": (4,), "stds": (4,),
    },
    "_contrib_MultiBoxTarget": {
        "anchor": _ANCHORS, "label": _boxes(4, 8, before=1), "cls_pred": (4, 3, N),
    },
    "_contrib_MultiBoxDetection": {
        "cls_prob": (4, 3, N), "loc_pred": (4, 4 * N), "anchor": _ANCHORS,
    },
    "_contrib_Proposal _contrib_MultiProposal": {
        "cls_prob": (1, 24, 8, 8), "bbox_pred": (1, 48, 8, 8), "im_info": np.array([[128, 128, 1]]),
    },
    "RNN": {"data": SEQUENCES, "state_size": 64, "num_layers": 1, "mode": "lstm"},
    "SequenceMask SequenceLast SequenceReverse _contrib_interleaved_matmul_selfatt_qk": {
        "": SEQUENCES,
    },
    "_contrib_interleaved_matmul_selfatt_valatt _contrib_interleaved_matmul_encdec_valatt": {
        "": SEQUENCES, "attention": (64, 32, 32),
    },
    "_contrib_interleaved_matmul_encdec_qk": {"queries": (32, 16, 48), "keys_values": SEQUENCES},
    "CTCLoss": {"data": SEQUENCES, "label": 1 + _indices(95, 16, 8)},
    "_contrib_hawkesll": {
        "lda": (16, 4), "alpha": (4,), "beta": (4,), "state": (16, 4), "lags": (16, 32),
        "marks": _indices(4, 16, 32).astype(np.int32), "valid_length": np.full(16, 32.0),
        "max_time": np.full(16, 32.0),
    },
    "SoftmaxOutput SVMOutput softmax_cross_entropy": {"label": _indices(N, N)},
    "take batch_take one_hot": {"indices": _indices(N, N)},
    "pick": {"index": _indices(N, N)},
    "fill_element_0index": {"mhs": VECTOR, "rhs": _indices(N, N)},
    "Embedding _contrib_SparseEmbedding _contrib_quantized_embedding": {
        "data": _indices(N, N), "input_dim": N, "output_dim": N,
    },
    "gather_nd scatter_nd _scatter_set_nd": {"indices": _indices(N, 1, N)},
    "_contrib_index_copy": {"index_vector": np.arange(N, dtype=np.float32)},
    "_contrib_boolean_mask": {"index": _indices(2, N)},
    "_ravel_multi_index": {"data": _indices(N, 2, N)},
    "_unravel_index": {"data": _indices(N * N, N)},
    "_contrib_count_sketch": {"h": _indices(64, 1, N), "s": (1, N), "out_dim": 64},
    "_contrib_dequantize _contrib_quantized_act _contrib_quantized_flatten "
    "_contrib_quantized_fully_connected": {"data": _bytes(N, N)},
    "_contrib_quantized_conv _contrib_quantized_pooling": {"data": _bytes(*IMAGES), **WINDOW},
    "_contrib_quantized_batch_norm": {
        "data": _bytes(*IMAGES), "min_calib_range": -1, "max_calib_range": 1,
    },
    "_contrib_quantized_elemwise_add _contrib_quantized_elemwise_mul": {
        "lhs": _bytes(N, N), "rhs": _bytes(N, N),
    },
    "_contrib_quantized_concat": {"args": [_bytes(N, N)] * 2 + [ONE] * 4, "num_args": 2},
    "_contrib_quantized_rnn": {
        "data": _bytes(*SEQUENCES), "state_size": 64, "num_layers": 1, "mode": "lstm",
    },
    "_contrib_requantize": {"data": _bytes(N, N).astype(np.int32)},
    "_contrib_calibrate_entropy": {"hist": (8001,), "hist_edges": np.linspace(-1, 1, 8002)},
    "Reshape": {"shape": (-1,)},
    "squeeze": {"data": (N, 1, N)},
    "broadcast_to": {"data": (1, N), "shape": MATRIX},
    "broadcast_axis": {"data": (1, N), "axis": 0, "size": N},
    "broadcast_like": {"lhs": (1, N), "rhs": MATRIX},
    "SwapAxis": {"dim1": 0, "dim2": 1},
    "slice_axis": {"begin": 0, "end": N // 2},
    "_slice_assign": {"rhs": (N // 2, N // 2)},
    "_split_v2": {"indices": (), "sections": 2},
    "_histogram": {"bin_cnt": 10, "range": (0, 1)},
    "batch_dot": {"lhs": (16, 64, 64)},
    "khatri_rao": {"args": [(16, N), (16, N)]},
    "_linalg_inverse _linalg_potrf _linalg_potri _linalg_det _linalg_slogdet _linalg_syevd "
    "_linalg_gelqf _linalg_trsm": {"A": _POSITIVE_DEFINITE},
    "_linalg_makediag": {"A": VECTOR},
    "_linalg_maketrian": {"A": (N * (N + 1) // 2,)},
    "_full": {"shape": MATRIX},
    "_arange": {"start": 0, "stop": N * N},
    "_linspace": {"start": 0, "stop": 1, "num": N * N},
    "_eye": {"N": N},
    "_random_randint": {"low": 0, "high": N},
    "_sample_unique_zipfian": {"range_max": N * N, "shape": (4, N)},
    "_random_pdf_exponential _random_pdf_poisson": {"lam": VECTOR},
    "_random_pdf_uniform": {"low": np.zeros(N), "high": np.ones(N)},
    "_random_pdf_normal": {"mu": VECTOR, "sigma": VECTOR},
    "_random_pdf_gamma": {"alpha": VECTOR, "beta": VECTOR},
    "_random_pdf_negative_binomial": {"k": VECTOR, "p": VECTOR},
    "_random_pdf_generalized_negative_binomial": {"mu": VECTOR, "alpha": VECTOR},
    "_adamw_update _mp_adamw_update _multi_adamw_update _multi_mp_adamw_update": {
        "rescale_grad": ONE,
    },
    "lamb_update_phase2 mp_lamb_update_phase2": {"r1": ONE, "r2": ONE},
    "multi_lars": {"lrs": VECTOR},
    "preloaded_multi_sgd_update preloaded_multi_sgd_mom_update preloaded_multi_mp_sgd_update "
    "preloaded_multi_mp_sgd_mom_update": {"lrs": ONE, "wds": ONE},
}  # fmt: skip
"""By operators' names. The argument "" is the first input, whatever its name."""

_BY_OPERATOR = {name: case for names, case in _TABLE.items() for name in names.split()}


def default_inputs(operator: Operator) -> dict[str, Any]:
    """Arguments for `run_performance_test`. Raises for an operator that has none."""
    if operator.definer is not None:
        raise MXNetError("what it computes is the user's own code, or a graph inside it")
    signature, case = operator.signature, dict(_BY_OPERATOR.get(operator.name, {}))
    for name, attribute in signature.attributes.items():
        if attribute.default is inspect.Parameter.empty:
            case.setdefault(name, _REQUIRED.get(name, 0.1))
    if not signature.inputs and "shape" in signature.attributes:
        case.setdefault("shape", MATRIX)
    if "args" in case or not signature.inputs:
        return case

    attributes = {k: v for k, v in case.items() if k in signature.attributes}
    texts = _eager._node_attributes(operator, _eager.split_attributes(operator, attributes)[0])
    slots = [slot.name for slot in operator.instantiate(texts, 2).inputs]
    usual = PICTURE if operator.name.startswith("_image_") else MATRIX
    case.setdefault(slots[0], case.pop("", usual))
    shapes = {name: getattr(case[name], "shape", case[name]) for name in slots if name in case}
    graph = _apply(operator.name, *map(symbol.var, slots), **attributes)
    with contextlib.suppress(MXNetError):  # the call itself will say what is wrong
        arguments, _, states = graph.infer_shape_partial(**shapes)
        found = zip([*graph.list_arguments(), *graph.list_auxiliary_states()], arguments + states)
        shapes |= {name: shape for name, shape in found if shape and all(shape)}
    arrays = {name: case.get(name, shapes.get(name, shapes[slots[0]])) for name in slots}
    return {**({"args": list(arrays.values())} if signature.variadic else arrays), **attributes}
