"""The operators of `com.microsoft`, against the runtime that defines them."""

import numpy as np
import onnx
import pytest
from importing import assert_agrees, random

import glassnet as mx

B, S, PAST, HEADS, H = 2, 5, 3, 4, 16
X, ROW, WEIGHT = random(B, S, HEADS * H), random(HEADS * H), random(HEADS * H, 3 * HEADS * H) / 8
ANGLES = [np.cos(random(20, H // 2)), np.sin(random(20, H // 2))]


def whole(*numbers):
    return np.array(numbers, "int32")


@pytest.fixture
def check(tmp_path):
    """The first input has open sizes. `outputs` has a 1 for each that is wanted."""

    def run(op, *arrays, outputs=(1,), domain="com.microsoft", **attributes):
        make = onnx.helper
        inputs = {f"x{i}": x for i, x in enumerate(arrays) if x is not None}
        names = ["" if x is None else f"x{i}" for i, x in enumerate(arrays)]
        results = [f"y{i}" * wanted for i, wanted in enumerate(outputs)]
        declared = [
            make.make_tensor_value_info(
                name,
                make.np_dtype_to_tensor_dtype(x.dtype),
                [None, *x.shape[1:]] if name == "x0" else x.shape,
            )
            for name, x in inputs.items()
        ]
        node = make.make_node(op, names, results, domain=domain, **attributes)
        wanted = [make.make_empty_tensor_value_info(name) for name in results if name]
        opsets = [make.make_opsetid("", 17), make.make_opsetid("com.microsoft", 1)]
        graph = make.make_graph([node], "g", declared, wanted)
        path = str(tmp_path / "m.onnx")
        onnx.save(make.make_model(graph, opset_imports=opsets, ir_version=9), path)
        assert_agrees(mx.load(path)(inputs), path, inputs)

    return run


def test_activations(check):
    check("Gelu", X)
    check("BiasGelu", X, ROW)
    check("FastGelu", X, ROW)
    check("QuickGelu", X, alpha=1.5)


def test_products(check):
    check("FusedMatMul", random(2, 3, 4), random(2, 5, 3), transA=1, transB=1, alpha=0.5)
    check("FusedMatMul", random(3, 2, 4), random(5, 2, 4), transBatchA=1, transBatchB=1, transB=1)
    options = {"activation": "LeakyRelu", "activation_alpha": 0.3, "transB": 1}
    check("FusedGemm", random(3, 4), random(5, 4), random(5), **options)
    image, kernel = random(1, 2, 5, 5), random(3, 2, 3, 3)
    check("FusedConv", image, kernel, random(3), random(1, 3, 3, 3), activation="Relu")
    for name in "Clip", "HardSigmoid":
        check(
            "FusedConv", image, kernel, activation=name, activation_params=[0.1, 0.6], pads=[1] * 4
        )


def test_normalizations(check):
    check("SkipLayerNormalization", X, X[::-1], ROW, ROW / 2, -ROW, outputs=(1, 0, 0, 1))
    check("SkipLayerNormalization", X, X[0], ROW, epsilon=0.1)
    check("SkipSimplifiedLayerNormalization", X, X[::-1], ROW, -ROW, outputs=(1, 0, 0, 1))
    check("SimplifiedLayerNormalization", X, ROW, domain="", epsilon=0.1)


def test_embeddings(check):
    tokens, mask = whole([3, 1, 0], [2, 2, 6]), whole([1, 1, 0], [1, 1, 1])
    tables, norm = (random(7, 8), random(5, 8)), (random(8), -random(8))
    op = "EmbedLayerNormalization"
    check(op, tokens, mask, *tables, random(2, 8), *norm, mask, outputs=(1, 1, 1))
    check(op, tokens, None, *tables, None, *norm, None, tokens % 5, outputs=(1, 1))


FLAGS = (random(B, S, S) > -0.5).astype("int32") | np.eye(S, dtype="int32")


@pytest.mark.parametrize("mask", [None, whole(3, 5), whole(4, 5, 1, 0), FLAGS[:, 0], FLAGS])
def test_attention_with_each_kind_of_mask(check, mask):
    check("Attention", X, WEIGHT, WEIGHT[0], mask, None, random(1, HEADS, S, S), num_heads=HEADS)


def test_attention_with_a_past_and_other_widths(check):
    past, options = random(2, B, HEADS, PAST, H), {"num_heads": HEADS, "unidirectional": 1}
    check("Attention", X, WEIGHT, WEIGHT[0], None, past, outputs=(1, 1), **options)
    check("Attention", X, WEIGHT, WEIGHT[0], qkv_hidden_sizes=[32, 32, 128], scale=0.1, **options)


def test_multi_head_attention(check):
    op, heads = "MultiHeadAttention", {"num_heads": HEADS}
    check(op, X, X[::-1], -X, WEIGHT[0], FLAGS[:, 0], random(B, HEADS, S, S), **heads)
    check(op, X, random(B, HEADS, 7, H), -random(B, HEADS, 7, H), **heads)
    pasts = random(B, HEADS, PAST, H), -random(B, HEADS, PAST, H)
    check(
        op, X, X[::-1], -X, None, None, None, *pasts, outputs=(1, 1, 1), unidirectional=1, **heads
    )


@pytest.mark.parametrize("interleaved", [0, 1])
def test_rotary_embedding(check, interleaved):
    op, positions = "RotaryEmbedding", np.arange(B * S).reshape(B, S)
    check(op, X, positions, *ANGLES, interleaved=interleaved)
    check(op, random(B, HEADS, S, H), np.array([3]), *ANGLES, interleaved=interleaved)
    partly = {"num_heads": HEADS, "rotary_embedding_dim": 8, "interleaved": interleaved}
    check(op, X, positions, *(each[:, :4].copy() for each in ANGLES), **partly)


@pytest.mark.parametrize(
    "options",
    [{}, {"do_rotary": 1}, {"do_rotary": 1, "rotary_interleaved": 1}, {"local_window_size": 2},
     {"softcap": 2.0, "scale": 0.7}],
)  # fmt: skip
@pytest.mark.parametrize(
    ("length", "past", "last"), [(S, 0, [4, 4]), (1, PAST, [3, 1]), (2, PAST, [4]), (1, 9, [3, 5])]
)
def test_grouped_attention_for_a_prompt_and_for_further_tokens(check, length, past, last, options):
    batch, options = len(last), {"num_heads": HEADS, "kv_num_heads": 2, **options}
    query, key = X[:batch, :length], random(batch, length, 2 * H)
    rest = random(batch, 2, past, H), -random(batch, 2, past, H), whole(*last), whole(max(last) + 1)
    rest += tuple(ANGLES) * ("do_rotary" in options)
    for first in (query, key, -key), (np.concatenate([query, key, -key], 2), None, None):
        check("GroupQueryAttention", *first, *rest, outputs=(1, 1, 1), **options)
