"""The names under which `mx.np` and `mx.npx` know operators that are defined elsewhere."""

from __future__ import annotations


def _same(names: str, prefix: str = "") -> dict[str, str]:
    return {name: prefix + name for name in names.split()}


EXTENSIONS = {
    "activation": "Activation", "arange_like": "_contrib_arange_like", "batch_flatten": "Flatten",
    "batch_norm": "BatchNorm", "cast": "Cast", "convolution": "Convolution",
    "deconvolution": "Deconvolution", "dropout": "Dropout", "embedding": "Embedding",
    "fully_connected": "FullyConnected", "layer_norm": "LayerNorm", "leaky_relu": "LeakyReLU",
    "multibox_detection": "_contrib_MultiBoxDetection", "multibox_prior": "_contrib_MultiBoxPrior",
    "multibox_target": "_contrib_MultiBoxTarget", "pooling": "Pooling", "rnn": "RNN",
    "roi_pooling": "ROIPooling", "sequence_mask": "SequenceMask",
    **_same("batch_dot erf erfinv gamma gammaln gather_nd log_softmax one_hot pick reshape_like"),
    **_same("shape_array slice smooth_l1 softmax topk"),
    **_same("constraint_check nonzero relu reshape sigmoid", "_npx_"),
}  # fmt: skip
"""The functions of `mx.npx`, each with its operator."""

_INTERNAL = {
    "abs": "_npi_absolute", "boolean_mask": "_contrib_boolean_mask", "cast": "Cast",
    "inv": "_linalg_inverse", "nonzero": "_npx_nonzero", "reshape": "_npx_reshape",
    "split": "_split_v2", "swapaxes": "SwapAxis",
    **_same("argsort clip expand_dims gather_nd slice sort take tile"),
    **_same("histogram linspace rnn_param_concat shuffle", "_"),
}  # fmt: skip

ALIASES = {
    **{f"_npx_{name}": spelling for name, spelling in EXTENSIONS.items()},
    **{f"_npi_{name}": spelling for name, spelling in _INTERNAL.items()},
}
"""What a file may call an operator, beside the name that it is written under."""
