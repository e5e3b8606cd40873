"""Samples of every neural-network operator. Expectations follow the definitions, in NumPy."""

import math

import nn_reference as ref
import numpy as np
from detection_samples import box_operators, regions
from image_samples import images, warps
from nn_sampling import channels_first, channels_last, f32, layer, normal, same, unit


def _convolutions():
    yield layer(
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
    yield layer(
        "Convolution",
        [normal(2, 9, 3, dtype="float64"), normal(4, 3, 3, dtype="float64")],
        lambda x, w: channels_last(ref.convolution(channels_first(x), channels_first(w))),
        kernel=(3,),
        num_filter=4,
        no_bias=True,
        layout="NWC",
    )
    yield layer(
        "Deconvolution",
        [normal(2, 4, 3, 4), normal(4, 3, 3, 2), normal(6)],
        lambda x, w, b: (
            ref.deconvolution(x, w, (6, 12), (2, 3), (1, 0), (1, 2), 2) + ref.along(b, 4)
        ),
        kernel=(3, 2),
        stride=(2, 3),
        pad=(1, 0),
        adj=(1, 0),
        dilate=(1, 2),
        num_filter=6,
        num_group=2,
        no_bias=False,
    )
    yield layer(
        "Deconvolution",
        [normal(2, 2, 4), normal(2, 3, 3)],
        lambda x, w: ref.deconvolution(x, w, (6,), stride=2, pad=2),
        kernel=(3,),
        stride=(2,),
        target_shape=(6,),
        num_filter=3,
    )
    yield layer(
        "Deconvolution",
        [normal(2, 2, 2, 3, 2), normal(2, 1, 2, 2, 2)],
        lambda x, w: ref.deconvolution(x, w, (3, 4, 3)),
        kernel=(2, 2, 2),
        num_filter=1,
    )
    yield layer(
        "im2col",
        [normal(2, 2, 5, 4)],
        lambda x: ref.patches(x, (2, 3), 2, 1).transpose(0, 1, 4, 5, 2, 3).reshape(2, 12, 6),
        kernel=(2, 3),
        stride=(2, 2),
        pad=(1, 1),
    )
    yield layer(
        "col2im",
        [normal(2, 6, 6)],
        lambda x: ref.deconvolution(
            x.reshape(2, 6, 3, 2), np.eye(6).reshape(6, 1, 2, 3), (5, 4), 2, 1
        ),
        output_size=(5, 4),
        kernel=(2, 3),
        stride=(2, 2),
        pad=(1, 1),
    )


def _dense_and_activations():
    yield layer(
        "FullyConnected",
        [normal(2, 3, 4), normal(5, 12), normal(5)],
        lambda x, w, b: x.reshape(2, 12) @ w.T + b,
        num_hidden=5,
    )
    yield layer(
        "FullyConnected",
        [normal(2, 3), normal(5, 3), normal(5, 1)],
        lambda x, w, b: x @ w.T + b.T,
        num_hidden=5,
    )
    yield layer(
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
        yield layer("Activation", [normal(2, 19) * 50 * unit(19) ** 4], function, act_type=kind)
    for kind, function in {
        "leaky": lambda x: np.where(x > 0, x, x / 4),
        "rrelu": lambda x: np.where(x > 0, x, x * 0.2295),
        "elu": lambda x: np.where(x > 0, x, np.expm1(x) / 4),
        "selu": lambda x: np.where(x > 0, x * 1.0507009873554805, np.expm1(x) * 1.7580993408473766),
        "gelu": lambda x: x * np.vectorize(math.erfc)(-x / math.sqrt(2)) / 2,
    }.items():
        yield layer("LeakyReLU", [normal(2, 19, dtype="float64") * 3], function, act_type=kind)
    for kind, left in {"leaky": lambda x: x, "elu": np.expm1}.items():
        yield layer(
            "LeakyReLU",
            [normal(2, 7)],
            lambda x, left=left: np.where(x > 0, x, -2 * left(x)),
            act_type=kind,
            slope=-2,
        )
    for count in (1, 3):
        yield layer(
            "LeakyReLU",
            [normal(2, 3, 4), normal(count)],
            lambda x, gamma: np.where(x > 0, x, x * gamma[:, None]),
            act_type="prelu",
        )
    yield layer("Dropout", [normal(2, 5)], same)
    yield layer("Dropout", [normal(2, 5)], np.zeros_like, training=True, p=1)


def _softmax():
    yield layer(
        "softmax", [normal(2, 5, 3)], lambda x: ref.softmax(x / 2, 1), axis=1, temperature=2
    )
    yield layer(
        "softmax", [normal(2, 5)], lambda x: ref.softmax(x.astype("float64")), dtype="float64"
    )
    yield layer(
        "softmax",
        [normal(2, 4), np.array([0, 3], "int32")],
        lambda x, _: f32([[0] * 4, [*ref.softmax(x[1, :3]), 0]]),
        use_length=True,
    )
    yield layer("softmin", [normal(2, 5)], lambda x: ref.softmax(-x))
    yield layer(
        "log_softmax", [f32([[1000, 0], [3, 3]])], lambda _: f32([[0, -1000], [math.log(0.5)] * 2])
    )
    yield layer("SoftmaxActivation", [normal(2, 3, 4)], ref.softmax)
    yield layer("SoftmaxActivation", [normal(2, 3, 4)], lambda x: ref.softmax(x, 1), mode="channel")


def _losses():
    yield layer("SoftmaxOutput", [normal(2, 3, 4), unit(2, 3)], lambda x, _: ref.softmax(x, (1, 2)))
    yield layer(
        "SoftmaxOutput",
        [normal(2, 3, 4), unit(2, 3)],
        lambda x, _: ref.softmax(x),
        preserve_shape=True,
    )
    yield layer(
        "SoftmaxOutput",
        [normal(2, 3, 4), unit(2, 4)],
        lambda x, _: ref.softmax(x, 1),
        multi_output=True,
    )
    yield layer("LinearRegressionOutput", [normal(2, 1), normal(2)], same)
    yield layer("MAERegressionOutput", [normal(2, 3), normal(2, 3)], same)
    yield layer("LogisticRegressionOutput", [normal(2, 3), unit(2, 3)], lambda x, _: ref.sigmoid(x))
    yield layer("SVMOutput", [normal(2, 3), f32([0, 2])], same)
    yield layer("MakeLoss", [normal(2, 3)], same, grad_scale=2)
    yield layer("make_loss", [normal(2, 3)], same)
    yield layer("IdentityAttachKLSparseReg", [unit(2, 3), unit(3)], same)
    yield layer(
        "softmax_cross_entropy",
        [normal(2, 3), f32([2, 0])],
        lambda x, _: -np.log(ref.softmax(x)[[0, 1], [2, 0]]).sum(keepdims=True),
    )
    yield layer(
        "CTCLoss",
        [normal(4, 4, 3), f32([[1, 1, 0], [2, 1, 2], [0, 0, 0], [1, 1, 1]])],
        lambda x, _: ref.ctc(x, [[1, 1], [2, 1, 2], [], [1, 1, 1]], 0),
    )
    yield layer(
        "CTCLoss",
        [normal(4, 2, 3, dtype="float64"), f32([[0, 1], [1, 0]]), f32([4, 2]), f32([2, 1])],
        lambda x, *_: ref.ctc(x, [[0, 1], [1]], 2, [4, 2]),
        blank_label="last",
        use_data_lengths=True,
        use_label_lengths=True,
    )
    yield layer(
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


def _pooling():
    yield layer(
        "Pooling",
        [normal(2, 3, 7, 6)],
        lambda x: ref.patches(x, (3, 3), 2, 1, fill=-np.inf).max((-2, -1)),
        kernel=(3, 3),
        stride=(2, 2),
        pad=(1, 1),
    )
    yield layer(
        "Pooling",
        [normal(2, 3, 6, 5)],
        lambda x: ref.over_cells(x, np.mean, [(0, 3), (2, 5), (4, 6)], [(0, 2), (2, 4), (4, 5)]),
        kernel=(3, 2),
        stride=(2, 2),
        pool_type="avg",
        pooling_convention="full",
    )
    for counted, fill in [(True, 0), (False, np.nan)]:
        yield layer(
            "Pooling",
            [normal(2, 3, 4, 5)],
            lambda x, fill=fill: np.nanmean(ref.patches(x, (3, 3), 1, 1, fill=fill), (-2, -1)),
            kernel=(3, 3),
            pad=(1, 1),
            pool_type="avg",
            count_include_pad=counted,
        )
    yield layer(
        "Pooling",
        [normal(2, 3, 4, 3, 4)],
        lambda x: np.sqrt((ref.patches(x, (2, 2, 2)) ** 2).sum((-3, -2, -1))),
        kernel=(2, 2, 2),
        pool_type="lp",
        p_value=2,
    )
    yield layer(
        "Pooling",
        [f32([[[1, 2, 3, 5, 4]]])],
        lambda _: f32([[[3, 5, 4]]]),
        kernel=(3,),
        stride=(2,),
        pad=(0, 0, 0),
        pooling_convention="same",
    )
    yield layer(
        "Pooling",
        [f32([[[1, 2, 3, 4, 5]]])],
        lambda _: f32([[[1, 4, np.finfo("float32").min]]]),
        kernel=(1,),
        stride=(3,),
        pooling_convention="full",
    )
    for kind, fold in {"avg": np.mean, "max": np.max, "sum": np.sum}.items():
        yield layer(
            "Pooling",
            [normal(2, 3, 4, 5)],
            lambda x, fold=fold: fold(x, (1, 2), keepdims=True),
            kernel=(7, 7),
            pad=(9, 9),
            global_pool=True,
            pool_type=kind,
            layout="NHWC",
        )
    yield layer(
        "Pooling_v1",
        [normal(2, 3, 4, 4) - 2],
        lambda x: ref.patches(x, (2, 2), 1, 1).max((-2, -1)),
        kernel=(2, 2),
        pad=(1, 1),
    )
    yield layer(
        "_contrib_AdaptiveAvgPooling2D",
        [normal(2, 3, 7, 2)],
        lambda x: ref.over_cells(x, np.mean, ref.cover(0, 7, 3), ref.cover(0, 2, 3)),
        output_size=3,
    )


def _normalization():
    for name in ("BatchNorm", "BatchNorm_v1", "_contrib_SyncBatchNorm"):
        yield layer(
            name,
            [normal(2, 3, 4), normal(3), normal(3), normal(3), unit(3)],
            lambda x, gamma, beta, mean, var: channels_first(
                (channels_last(x) - mean) / np.sqrt(var + 0.1) * gamma + beta
            ),
            eps=0.1,
            fix_gamma=False,
        )
    yield layer(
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
    yield layer(
        "BatchNorm_v1",
        [normal(4, 3), normal(3), normal(3), normal(3), unit(3)],
        lambda x, _, beta, *moving: [ref.standardized(x, 0, 1e-3) + beta, x.mean(0), x.var(0)],
        training=True,
        output_mean_var=True,
    )
    yield layer(
        "BatchNorm",
        [normal(3, 2, 4, 5), normal(2), normal(2), normal(2), unit(2)],
        lambda x, gamma, beta, *moving: (
            ref.standardized(x, (0, 2, 3), 1e-3) * ref.along(gamma, 4) + ref.along(beta, 4)
        ),
        training=True,
        fix_gamma=False,
    )
    yield layer(
        "_contrib_BatchNormWithReLU",
        [normal(4, 3), normal(3), normal(3), normal(3), unit(3)],
        lambda x, _, beta, *moving: np.maximum(ref.standardized(x, 0, 1e-3) + beta, 0),
        training=True,
    )
    yield layer(
        "LayerNorm",
        [normal(2, 3, 5), normal(5), normal(5)],
        lambda x, gamma, beta: [
            ref.standardized(x, 2, 1e-5) * gamma + beta,
            x.mean(2, keepdims=True),
            np.sqrt(x.var(2, keepdims=True) + 1e-5),
        ],
        output_mean_var=True,
    )
    yield layer(
        "InstanceNorm",
        [normal(2, 3, 5), normal(3), normal(3)],
        lambda x, gamma, beta: ref.standardized(x, 2, 1e-3) * gamma[:, None] + beta[:, None],
    )
    yield layer(
        "GroupNorm",
        [normal(2, 6, 5), normal(3), normal(3)],
        lambda x, gamma, beta: (
            ref.standardized(x.reshape(2, 3, 10), 2, 1e-5) * gamma[:, None] + beta[:, None]
        ).reshape(x.shape),
        num_groups=3,
    )
    for kind, axes in {"instance": (1, 2), "channel": 1, "spatial": 2}.items():
        yield layer(
            "L2Normalization",
            [normal(2, 3, 4)],
            lambda x, axes=axes: x / np.linalg.norm(x, axis=axes, keepdims=True),
            mode=kind,
        )
    for power in (0.75, 0.4):
        yield layer(
            "LRN",
            [normal(2, 5, 2, 3)],
            lambda x, power=power: (
                x
                / (
                    2
                    + np.stack([(x[:, max(c - 1, 0) : c + 2] ** 2).sum(1) for c in range(5)], 1) / 6
                )
                ** power
            ),
            nsize=3,
            alpha=0.5,
            beta=power,
        )


def _recurrent():
    for kind, gates in {"rnn_relu": 1, "rnn_tanh": 1, "gru": 3}.items():
        yield layer(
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
    yield layer(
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
    yield layer(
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


_GROUPS = (
    _convolutions, _dense_and_activations, _softmax, _losses, _pooling, _normalization,
    _recurrent, warps, images, box_operators, regions,
)  # fmt: skip
SAMPLES = [each for group in _GROUPS for each in group()]
