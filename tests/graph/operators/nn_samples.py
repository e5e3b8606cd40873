"""Samples of every neural-network operator. Expectations follow the definitions, in NumPy."""

import math

import nn_reference as ref
import numpy as np
from samples import Sample

_random = np.random.default_rng(0)
SAMPLES = []


def add(op_name, inputs, expected, training=False, **attrs):
    SAMPLES.append(Sample(op_name, inputs, attrs, expected, training))


def normal(*shape, dtype="float32"):
    return _random.normal(size=shape).astype(dtype)


def unit(*shape):
    return _random.uniform(0.1, 1, shape).astype("float32")


def f32(values):
    return np.array(values, "float32")


def boxes(*shape):
    corner = unit(*shape, 2)
    return np.concatenate([corner, corner + unit(*shape, 2)], -1)


def same(x, *_):
    return x


def channels_last(x):
    return np.moveaxis(x, 1, -1)


def channels_first(x):
    return np.moveaxis(x, -1, 1)


# Convolution
add(
    "Convolution",
    [normal(2, 4, 7, 6), normal(6, 2, 3, 2), normal(6)],
    lambda *xs: ref.convolution(*xs, groups=2, stride=(2, 1), pad=(1, 0), dilate=(1, 2)),
    kernel=(3, 2),
    num_filter=6,
    num_group=2,
    stride=(2, 1),
    pad=(1, 0),
    dilate=(1, 2),
)
add(
    "Convolution",
    [normal(2, 9, 3, dtype="float64"), normal(4, 3, 3, dtype="float64")],
    lambda x, w: channels_last(ref.convolution(channels_first(x), channels_first(w))),
    kernel=(3,),
    num_filter=4,
    no_bias=True,
    layout="NWC",
)
add(
    "Deconvolution",
    [normal(2, 4, 3, 4), normal(4, 3, 3, 2), normal(6)],
    lambda x, w, b: ref.deconvolution(x, w, (6, 12), (2, 3), (1, 0), (1, 2), 2) + ref.along(b, 4),
    kernel=(3, 2),
    stride=(2, 3),
    pad=(1, 0),
    adj=(1, 0),
    dilate=(1, 2),
    num_filter=6,
    num_group=2,
    no_bias=False,
)
add(
    "Deconvolution",
    [normal(2, 2, 4), normal(2, 3, 3)],
    lambda x, w: ref.deconvolution(x, w, (6,), stride=2, pad=2),
    kernel=(3,),
    stride=(2,),
    target_shape=(6,),
    num_filter=3,
)
add(
    "Deconvolution",
    [normal(2, 2, 2, 3, 2), normal(2, 1, 2, 2, 2)],
    lambda x, w: ref.deconvolution(x, w, (3, 4, 3)),
    kernel=(2, 2, 2),
    num_filter=1,
)
add(
    "im2col",
    [normal(2, 2, 5, 4)],
    lambda x: ref.patches(x, (2, 3), 2, 1).transpose(0, 1, 4, 5, 2, 3).reshape(2, 12, 6),
    kernel=(2, 3),
    stride=(2, 2),
    pad=(1, 1),
)
add(
    "col2im",
    [normal(2, 6, 6)],
    lambda x: ref.deconvolution(x.reshape(2, 6, 3, 2), np.eye(6).reshape(6, 1, 2, 3), (5, 4), 2, 1),
    output_size=(5, 4),
    kernel=(2, 3),
    stride=(2, 2),
    pad=(1, 1),
)

# Dense layers and activations
add(
    "FullyConnected",
    [normal(2, 3, 4), normal(5, 12), normal(5)],
    lambda x, w, b: x.reshape(2, 12) @ w.T + b,
    num_hidden=5,
)
add(
    "FullyConnected",
    [normal(2, 3), normal(5, 3), normal(5, 1)],
    lambda x, w, b: x @ w.T + b.T,
    num_hidden=5,
)
add(
    "FullyConnected",
    [normal(2, 3, 4, dtype="float16"), normal(5, 4, dtype="float16")],
    lambda x, w: x @ w.T,
    num_hidden=5,
    flatten=False,
    no_bias=True,
)
for kind, function in {
    "relu": lambda x: np.maximum(x, 0),
    "sigmoid": ref.sigmoid,
    "softrelu": lambda x: np.logaddexp(x, 0),
    "softsign": lambda x: x / (1 + abs(x)),
    "tanh": np.tanh,
}.items():
    add("Activation", [normal(2, 19) * 50 * unit(19) ** 4], function, act_type=kind)
for kind, function in {
    "leaky": lambda x: np.where(x > 0, x, x / 4),
    "rrelu": lambda x: np.where(x > 0, x, x * 0.2295),
    "elu": lambda x: np.where(x > 0, x, np.expm1(x) / 4),
    "selu": lambda x: np.where(x > 0, x * 1.0507009873554805, np.expm1(x) * 1.7580993408473766),
    "gelu": lambda x: x * np.vectorize(math.erfc)(-x / math.sqrt(2)) / 2,
}.items():
    add("LeakyReLU", [normal(2, 19, dtype="float64") * 3], function, act_type=kind)
for kind, left in {"leaky": lambda x: x, "elu": np.expm1}.items():
    add(
        "LeakyReLU",
        [normal(2, 7)],
        lambda x, left=left: np.where(x > 0, x, -2 * left(x)),
        act_type=kind,
        slope=-2,
    )
for count in (1, 3):
    add(
        "LeakyReLU",
        [normal(2, 3, 4), normal(count)],
        lambda x, gamma: np.where(x > 0, x, x * gamma[:, None]),
        act_type="prelu",
    )
add("Dropout", [normal(2, 5)], same)
add("Dropout", [normal(2, 5)], np.zeros_like, training=True, p=1)

# Softmax
add("softmax", [normal(2, 5, 3)], lambda x: ref.softmax(x / 2, 1), axis=1, temperature=2)
add("softmax", [normal(2, 5)], lambda x: ref.softmax(x.astype("float64")), dtype="float64")
add(
    "softmax",
    [normal(2, 4), np.array([0, 3], "int32")],
    lambda x, _: f32([[0] * 4, [*ref.softmax(x[1, :3]), 0]]),
    use_length=True,
)
add("softmin", [normal(2, 5)], lambda x: ref.softmax(-x))
add("log_softmax", [f32([[1000, 0], [3, 3]])], lambda _: f32([[0, -1000], [math.log(0.5)] * 2]))
add("SoftmaxActivation", [normal(2, 3, 4)], ref.softmax)
add("SoftmaxActivation", [normal(2, 3, 4)], lambda x: ref.softmax(x, 1), mode="channel")

# Losses
add("SoftmaxOutput", [normal(2, 3, 4), unit(2, 3)], lambda x, _: ref.softmax(x, (1, 2)))
add(
    "SoftmaxOutput", [normal(2, 3, 4), unit(2, 3)], lambda x, _: ref.softmax(x), preserve_shape=True
)
add(
    "SoftmaxOutput",
    [normal(2, 3, 4), unit(2, 4)],
    lambda x, _: ref.softmax(x, 1),
    multi_output=True,
)
add("LinearRegressionOutput", [normal(2, 1), normal(2)], same)
add("MAERegressionOutput", [normal(2, 3), normal(2, 3)], same)
add("LogisticRegressionOutput", [normal(2, 3), unit(2, 3)], lambda x, _: ref.sigmoid(x))
add("SVMOutput", [normal(2, 3), f32([0, 2])], same)
add("MakeLoss", [normal(2, 3)], same, grad_scale=2)
add("make_loss", [normal(2, 3)], same)
add("IdentityAttachKLSparseReg", [unit(2, 3), unit(3)], same)
add(
    "softmax_cross_entropy",
    [normal(2, 3), f32([2, 0])],
    lambda x, _: -np.log(ref.softmax(x)[[0, 1], [2, 0]]).sum(keepdims=True),
)
add(
    "CTCLoss",
    [normal(4, 4, 3), f32([[1, 1, 0], [2, 1, 2], [0, 0, 0], [1, 1, 1]])],
    lambda x, _: ref.ctc(x, [[1, 1], [2, 1, 2], [], [1, 1, 1]], 0),
)
add(
    "CTCLoss",
    [normal(4, 2, 3, dtype="float64"), f32([[0, 1], [1, 0]]), f32([4, 2]), f32([2, 1])],
    lambda x, *_: ref.ctc(x, [[0, 1], [1]], 2, [4, 2]),
    blank_label="last",
    use_data_lengths=True,
    use_label_lengths=True,
)
add(
    "_contrib_hawkesll",
    [
        unit(2, 3),
        unit(3),
        unit(3),
        unit(2, 3),
        unit(2, 4),
        np.array([[0, 2, 0, 1], [1, 1, 0, 0]], "int32"),
        f32([4, 2]),
        f32([5, 6]),
    ],
    ref.hawkes,
)

# Pooling
add(
    "Pooling",
    [normal(2, 3, 7, 6)],
    lambda x: ref.patches(x, (3, 3), 2, 1, fill=-np.inf).max((-2, -1)),
    kernel=(3, 3),
    stride=(2, 2),
    pad=(1, 1),
)
add(
    "Pooling",
    [normal(2, 3, 6, 5)],
    lambda x: ref.over_cells(x, np.mean, [(0, 3), (2, 5), (4, 6)], [(0, 2), (2, 4), (4, 5)]),
    kernel=(3, 2),
    stride=(2, 2),
    pool_type="avg",
    pooling_convention="full",
)
for counted, fill in [(True, 0), (False, np.nan)]:
    add(
        "Pooling",
        [normal(2, 3, 4, 5)],
        lambda x, fill=fill: np.nanmean(ref.patches(x, (3, 3), 1, 1, fill=fill), (-2, -1)),
        kernel=(3, 3),
        pad=(1, 1),
        pool_type="avg",
        count_include_pad=counted,
    )
add(
    "Pooling",
    [normal(2, 3, 4, 3, 4)],
    lambda x: np.sqrt((ref.patches(x, (2, 2, 2)) ** 2).sum((-3, -2, -1))),
    kernel=(2, 2, 2),
    pool_type="lp",
    p_value=2,
)
add(
    "Pooling",
    [f32([[[1, 2, 3, 5, 4]]])],
    lambda _: f32([[[3, 5, 4]]]),
    kernel=(3,),
    stride=(2,),
    pad=(0, 0, 0),
    pooling_convention="same",
)
add(
    "Pooling",
    [f32([[[1, 2, 3, 4, 5]]])],
    lambda _: f32([[[1, 4, np.finfo("float32").min]]]),
    kernel=(1,),
    stride=(3,),
    pooling_convention="full",
)
for kind, fold in {"avg": np.mean, "max": np.max, "sum": np.sum}.items():
    add(
        "Pooling",
        [normal(2, 3, 4, 5)],
        lambda x, fold=fold: fold(x, (1, 2), keepdims=True),
        kernel=(7, 7),
        pad=(9, 9),
        global_pool=True,
        pool_type=kind,
        layout="NHWC",
    )
add(
    "Pooling_v1",
    [normal(2, 3, 4, 4) - 2],
    lambda x: ref.patches(x, (2, 2), 1, 1).max((-2, -1)),
    kernel=(2, 2),
    pad=(1, 1),
)
add(
    "_contrib_AdaptiveAvgPooling2D",
    [normal(2, 3, 7, 2)],
    lambda x: ref.over_cells(x, np.mean, ref.cover(0, 7, 3), ref.cover(0, 2, 3)),
    output_size=3,
)

# Normalization
for name in ("BatchNorm", "BatchNorm_v1", "_contrib_SyncBatchNorm"):
    add(
        name,
        [normal(2, 3, 4), normal(3), normal(3), normal(3), unit(3)],
        lambda x, gamma, beta, mean, var: channels_first(
            (channels_last(x) - mean) / np.sqrt(var + 0.1) * gamma + beta
        ),
        eps=0.1,
        fix_gamma=False,
    )
add(
    "BatchNorm",
    [normal(2, 4, 3, dtype="float16"), normal(3), normal(3), normal(3), unit(3)],
    lambda x, _, beta, *moving: [
        (ref.standardized(f32(x), (0, 1), 1e-3) + beta).astype("float16"),
        f32(x).mean((0, 1)),
        (f32(x).var((0, 1)) + 1e-3) ** -0.5,
    ],
    training=True,
    axis=-1,
    output_mean_var=True,
)
add(
    "BatchNorm_v1",
    [normal(4, 3), normal(3), normal(3), normal(3), unit(3)],
    lambda x, _, beta, *moving: [ref.standardized(x, 0, 1e-3) + beta, x.mean(0), x.var(0)],
    training=True,
    output_mean_var=True,
)
add(
    "BatchNorm",
    [normal(3, 2, 4, 5), normal(2), normal(2), normal(2), unit(2)],
    lambda x, gamma, beta, *moving: (
        ref.standardized(x, (0, 2, 3), 1e-3) * ref.along(gamma, 4) + ref.along(beta, 4)
    ),
    training=True,
    fix_gamma=False,
)
add(
    "_contrib_BatchNormWithReLU",
    [normal(4, 3), normal(3), normal(3), normal(3), unit(3)],
    lambda x, _, beta, *moving: np.maximum(ref.standardized(x, 0, 1e-3) + beta, 0),
    training=True,
)
add(
    "LayerNorm",
    [normal(2, 3, 5), normal(5), normal(5)],
    lambda x, gamma, beta: [
        ref.standardized(x, 2, 1e-5) * gamma + beta,
        x.mean(2, keepdims=True),
        np.sqrt(x.var(2, keepdims=True) + 1e-5),
    ],
    output_mean_var=True,
)
add(
    "InstanceNorm",
    [normal(2, 3, 5), normal(3), normal(3)],
    lambda x, gamma, beta: ref.standardized(x, 2, 1e-3) * gamma[:, None] + beta[:, None],
)
add(
    "GroupNorm",
    [normal(2, 6, 5), normal(3), normal(3)],
    lambda x, gamma, beta: (
        ref.standardized(x.reshape(2, 3, 10), 2, 1e-5) * gamma[:, None] + beta[:, None]
    ).reshape(x.shape),
    num_groups=3,
)
for kind, axes in {"instance": (1, 2), "channel": 1, "spatial": 2}.items():
    add(
        "L2Normalization",
        [normal(2, 3, 4)],
        lambda x, axes=axes: x / np.linalg.norm(x, axis=axes, keepdims=True),
        mode=kind,
    )
for power in (0.75, 0.4):
    add(
        "LRN",
        [normal(2, 5, 2, 3)],
        lambda x, power=power: (
            x
            / (2 + np.stack([(x[:, max(c - 1, 0) : c + 2] ** 2).sum(1) for c in range(5)], 1) / 6)
            ** power
        ),
        nsize=3,
        alpha=0.5,
        beta=power,
    )

# Recurrent layers
for kind, gates in {"rnn_relu": 1, "rnn_tanh": 1, "gru": 3}.items():
    add(
        "RNN",
        [normal(4, 2, 5), normal(gates * 3 * 42) / 2, normal(4, 2, 3)],
        lambda *xs, kind=kind: ref.recurrent(*xs, mode=kind, directions=2),
        mode=kind,
        state_size=3,
        num_layers=2,
        bidirectional=True,
        state_outputs=True,
        p=0.5,
    )
add(
    "RNN",
    [normal(4, 2, 5), normal(192), normal(2, 2, 2), normal(2, 2, 3)],
    lambda *xs: ref.recurrent(*xs, mode="lstm", clip=0.3),
    mode="lstm",
    state_size=3,
    num_layers=2,
    projection_size=2,
    state_outputs=True,
    lstm_state_clip_min=-0.3,
    lstm_state_clip_max=0.3,
)
add(
    "RNN",
    [normal(4, 3, 5), normal(240), normal(2, 3, 3), normal(2, 3, 3), np.array([2, 4, 0])],
    lambda *xs: ref.recurrent(*xs[:4], mode="lstm", directions=2, lengths=xs[4]),
    mode="lstm",
    state_size=3,
    num_layers=1,
    bidirectional=True,
    state_outputs=True,
    use_sequence_length=True,
)

# Resizing and warping
add(
    "UpSampling",
    [normal(2, 1, 2, 3), normal(2, 2, 1, 1).repeat(2, 2).repeat(3, 3)],
    lambda *xs: np.concatenate(xs, 1).repeat(3, 2).repeat(3, 3),
    scale=3,
    sample_type="nearest",
)
add(
    "UpSampling",
    [normal(2, 2, 2, 3), normal(2, 2, 4, 6)],
    lambda x, y: x.repeat(2, 2).repeat(2, 3) + y,
    scale=2,
    sample_type="nearest",
    multi_input_mode="sum",
)
add(
    "UpSampling",
    [normal(2, 3, 2, 3), normal(3, 1, 4, 4)],
    lambda x, w: ref.deconvolution(x, w, (4, 6), stride=2, pad=1, groups=3),
    scale=2,
    sample_type="bilinear",
    num_filter=3,
)
add(
    "_contrib_BilinearResize2D",
    [normal(2, 3, 3, 10)],
    lambda x: ref.resampled(x, np.linspace(0, 2, 6), np.linspace(0, 9, 7)),
    scale_height=2,
    scale_width=0.7,
)
add(
    "_contrib_BilinearResize2D",
    [normal(2, 3, 2, 4), normal(2, 1, 4, 2)],
    lambda x, _: ref.resampled(x, [-0.25, 0.25, 0.75, 1.25], [0.5, 2.5]),
    mode="like",
    align_corners=False,
)
add("BilinearSampler", [normal(2, 3, 4, 5), normal(2, 2, 3, 3)], ref.grid_sample)
add(
    "GridGenerator",
    [normal(2, 6)],
    lambda x: ref.affine_grid(x, 3, 4),
    transform_type="affine",
    target_shape=(3, 4),
)
add(
    "GridGenerator",
    [normal(2, 2, 3, 5)],
    lambda x: ref.affine_grid(f32([1, 0, 0, 0, 1, 0]), 3, 5) + x / ref.along(f32([2, 1]), 4),
    transform_type="warp",
)
add(
    "SpatialTransformer",
    [normal(2, 3, 4, 5), normal(2, 6)],
    lambda x, loc: ref.grid_sample(x, ref.affine_grid(loc, 3, 2)),
    transform_type="affine",
    sampler_type="bilinear",
    target_shape=(3, 2),
)
add("Correlation", [normal(2, 3, 4, 5), normal(2, 3, 4, 5)], ref.correlation, pad_size=1)
add(
    "_contrib_DeformableConvolution",
    [normal(2, 3, 4, 5), normal(2, 12, 3, 3), normal(4, 3, 2, 3)],
    lambda x, offset, w: ref.deformable(x, offset, None, w),
    kernel=(2, 3),
    num_filter=4,
    no_bias=True,
)
add(
    "_contrib_ModulatedDeformableConvolution",
    [normal(2, 3, 4, 5), normal(2, 12, 3, 3), unit(2, 6, 3, 3), normal(4, 3, 2, 3), normal(4)],
    lambda *xs: ref.deformable(*xs[:4]) + ref.along(xs[4], 4),
    kernel=(2, 3),
    num_filter=4,
)

# Images
_pixels = _random.integers(0, 256, (2, 4, 6, 3), "uint8")
add("_image_to_tensor", [_pixels], lambda x: f32(channels_first(x)) / 255)
add(
    "_image_normalize",
    [normal(2, 3, 4, 4)],
    lambda x: (x - ref.along(f32([1, 2, 3]), 4)) / 2,
    mean=(1, 2, 3),
    std=2,
)
add("_image_crop", [_pixels], lambda x: x[:, 1:3, 2:5], x=2, y=1, width=3, height=2)
add("_image_flip_left_right", [_pixels], lambda x: x[:, :, ::-1])
add("_image_flip_top_bottom", [_pixels], lambda x: x[:, ::-1])
_colours = f32([[[200, 100, 0], [10, 20, 60], [5, 5, 5]]])
_luma = f32([[0.299], [0.587], [0.114]])
for _name, _factor, _image, _expected in [
    ("brightness", 1.5, _pixels, lambda x: np.minimum(x * 1.5, 255).astype("uint8")),
    ("contrast", 0.5, _colours, lambda x: (x + (x @ _luma).mean()) / 2),
    ("saturation", 0.5, _colours, lambda x: (x + x @ _luma) / 2),
    ("hue", 1 / 3, _colours + f32([1, 2, 4]), lambda x: np.roll(x, 1, -1)),
]:
    add(f"_image_random_{_name}", [_image], _expected, min_factor=_factor, max_factor=_factor)
add("_image_random_color_jitter", [_colours], same, brightness=0, contrast=0, saturation=0, hue=0)
add("_image_random_lighting", [_colours], same, alpha_std=0)
add(
    "_image_adjust_lighting",
    [_colours],
    lambda x: x + f32([3.44784, -0.021573, -3.33087]),
    alpha=(0, 1, 0),
)
add("_image_random_flip_left_right", [_pixels[:, :, [0, 1, 0]]], same)
add("_image_random_flip_top_bottom", [_pixels[:, [0, 1, 0]]], same)
add("_image_resize", [_pixels], lambda x: x[:, ::2, ::3], size=2, interp=0)
add(
    "_image_resize",
    [_pixels],
    lambda x: (x.reshape(2, 2, 2, 3, 2, 3).mean((2, 4)) + 0.5).astype("uint8"),
    size=2,
    keep_ratio=True,
)
add(
    "_image_resize",
    [f32([[[0], [0], [32], [0]]])],
    lambda _: f32([[[-3], [19]]]),
    size=(2, 1),
    interp=2,
)

# Boxes
add(
    "_contrib_box_iou",
    [boxes(2, 4), boxes(3)],
    lambda lhs, rhs: f32([[[ref.iou(a, b) for b in rhs] for a in row] for row in lhs]),
)
add(
    "_contrib_box_decode",
    [f32([[[1, -0.5, math.log(2), 9]]] * 2), f32([[[0, 0, 2, 4]]])],
    lambda *_: f32([[[0, -6, 4, 6]]] * 2),
    format="corner",
    std0=0.5,
    clip=math.log(3),
)
add(
    "_contrib_box_encode",
    [
        f32([[1, -1]]),
        f32([[1, 0]]),
        f32([[[0, 0, 2, 4]] * 2]),
        f32([[[0, 0, 0, 0], [0, 0, 4, 4]]]),
        f32([0, 1, 0, 0]),
        f32([0.5, 1, 1, 1]),
    ],
    lambda *_: [f32([[[1, -1, math.log(2), 0], [0] * 4]]), f32([[[1] * 4, [0] * 4]])],
)
add(
    "_contrib_box_nms",
    [np.concatenate([unit(2, 300, 1).round(), normal(2, 300, 1) + 1, boxes(2, 300)], 2)],
    lambda x: f32([ref.suppress(table, 0.3) for table in x]),
    id_index=0,
    overlap_thresh=0.3,
)
add(
    "_contrib_box_nms",
    [f32([[0, 0.1, 9, 9, 2, 2], [1, 0.5, 0, 0, 2, 2], [0, 0.9, 0, 0, 2, 3]])],
    lambda _: f32([[0, 0.9, -1, -1.5, 1, 1.5], [-1] * 6, [-1] * 6]),
    id_index=0,
    force_suppress=True,
    topk=2,
    in_format="center",
)
add("_contrib_box_nms", [normal(2, 3, 6)], same, topk=0)
add(
    "_contrib_bipartite_matching",
    [f32([[[0.5, 0.6], [0.1, 0.9], [0.3, 0.4]]] * 2)],
    lambda _: [f32([[0, 1, -1]] * 2), f32([[0, 1]] * 2)],
    threshold=0.2,
)
add(
    "_contrib_MultiBoxPrior",
    [normal(2, 3, 1, 2)],
    lambda _: f32(
        [
            [
                [0.15, 0.3, 0.35, 0.7],
                [0, 0, 0.55, 1],
                [0.05, 0.4, 0.45, 0.6],
                [0.65, 0.3, 0.85, 0.7],
                [0.45, 0, 1, 1],
                [0.55, 0.4, 0.95, 0.6],
            ]
        ]
    ),
    sizes=(0.4, 1.2),
    ratios=(1, 4),
    clip=True,
)
_anchors = f32([[[0, 0, 0.4, 0.4], [0, 0, 0.4, 0.5], [0.5, 0.5, 0.7, 0.7], [0.8, 0.8, 1, 1]]])
for least, classes in [(0, [3, 3, -1, 0]), (2, [3, 3, 0, 0])]:
    add(
        "_contrib_MultiBoxTarget",
        [
            _anchors,
            f32([[[2, 0, 0, 0.4, 0.4], [-1] * 5], [[-1] * 5] * 2]),
            f32([[[0, 0, 5, 1], [0, 0, 0, 0]]] * 2),
        ],
        lambda *_, classes=classes: [
            f32([[0] * 5 + [-1, 0, 5 * math.log(0.8)] + [0] * 8, [0] * 16]),
            f32([[1] * 8 + [0] * 8, [0] * 16]),
            f32([classes, [-1] * 4]),
        ],
        negative_mining_ratio=0.5,
        minimum_negative_samples=least,
    )
add(
    "_contrib_MultiBoxDetection",
    [
        f32([[[0, 0, 0, 1], [0.6, 0.8, 0, 0], [0.1, 0.1, 0.7, 0]]] * 2),
        f32([[0] * 8 + [5] + [0] * 7] * 2),
        _anchors,
    ],
    lambda *_: f32(
        [
            [
                [0, 0.8, 0, 0, 0.4, 0.5],
                [1, 0.7, 0.6, 0.5, 0.8, 0.7],
                [-1, 0.6, 0, 0, 0.4, 0.4],
                [-1] * 6,
            ]
        ]
        * 2
    ),
)
for name, batch in [("_contrib_Proposal", 1), ("_contrib_MultiProposal", 2)]:
    # The first anchor moves onto the third, which is better.
    add(
        name,
        [
            f32([[[[0, 0, 0]], [[0.7, 0.5, 0.9]]]] * batch),
            f32([[[[2, 0, 0]], *[[[0, 0, 0]]] * 3]] * batch),
            f32([[16, 48, 1]] * batch),
        ],
        lambda x, *_: [
            f32([[n, left, 0, left + 15, 15] for n in range(len(x)) for left in (32, 16, 32)]),
            f32([[0.9], [0.5], [0.9]] * len(x)),
        ],
        scales=(1,),
        ratios=(1,),
        rpn_post_nms_top_n=3,
        output_score=True,
    )

# Regions of interest
_whole = f32([[1, 1, 0, 5, 4], [0, 2, 2, 2, 2], [1, -4, 3, 2, 12]])
_real = f32([[1, 0.6, 0.3, 5.2, 4.1], [0, 2.2, 2.2, 2.3, 2.3], [1, -30.3, -2.6, 40.2, 12.1]])
add(
    "ROIPooling",
    [normal(2, 3, 6, 7), _whole],
    lambda x, rois: ref.roi_pool(x, rois, 2, np.max),
    pooled_size=(2, 2),
    spatial_scale=1,
)
add(
    "_contrib_PSROIPooling",
    [normal(2, 8, 6, 7), _whole],
    lambda x, rois: ref.own_channels(ref.roi_pool(x, rois, 2, np.mean)),
    pooled_size=2,
    output_dim=2,
    spatial_scale=1,
)
for samples in (None, 2):
    for sensitive in (False, True):
        add(
            "_contrib_ROIAlign",
            [normal(2, 8, 6, 7), _real],
            lambda x, rois, how=(samples, sensitive): ref.roi_align(x, rois, 2, *how),
            pooled_size=(2, 2),
            spatial_scale=1,
            sample_ratio=samples or -1,
            position_sensitive=sensitive,
        )
    add(
        "_contrib_RROIAlign",
        [normal(2, 3, 6, 7), f32([[1, 3, 2.5, 3, 5, 90]])],
        lambda x, _, samples=samples: np.rot90(
            ref.roi_align(x, f32([[1, 0.5, 1, 5.5, 4]]), 2, samples), -1, (2, 3)
        ),
        pooled_size=(2, 2),
        spatial_scale=1,
        sampling_ratio=samples or -1,
    )
add(
    "_contrib_DeformablePSROIPooling",
    [normal(2, 8, 6, 7), f32([[1, 1, 1, 4, 4]]), f32([[[[1]], [[-0.5]]]])],
    lambda x, *_: ref.own_channels(ref.resampled(x[1:], [0, 2], [1.5, 3.5])),
    pooled_size=2,
    group_size=2,
    output_dim=2,
    spatial_scale=1,
    part_size=1,
    trans_std=0.25,
)
