"""Models that cannot be imported say why, and a file leads to nothing outside its folder."""

import contextlib
import os

import numpy as np
import onnx
import pytest
from importing import random, save, save_medley

import glassnet as mx
from glassnet.graph.operators.general import formulas

SCALED = "(float[2] x) => (float[2] y) { y = Mul(x, w) }"


def test_unsupported_operators_are_listed_together(tmp_path):
    function = '<domain: "local", opset_import: ["": 18]> F (x) => (y) { y = BitCast(x) }'
    graph = """(float[2, 2] x, bool c) => (float[] y) {
        a = SequenceMap(x) b = SequenceMap(a) d = com.example.Fused(b) e = local.F(d)
        y = If(c) <then_branch = t () => (float[] r) { r = StringSplit(e) },
                   else_branch = f () => (float[] r) { r = Relu(e) }>
    }"""
    listed = r"BitCast \(1 node\), SequenceMap \(2 nodes\), StringSplit \(1 node\), com.example"
    with pytest.raises(mx.MXNetError, match=listed):
        mx.onnx.import_model(save(tmp_path / "m.onnx", graph, functions=function))


@pytest.mark.parametrize(
    ("inputs", "nodes", "opset", "message"),
    [
        ("float[2] x", "y = Relu(x)", 6, "opset 6.*version_converter"),
        ("float[2] x", "y = Relu(x)", 99, "opset 99, not 7 to"),
        ("complex64[2] x", "y = Abs(x)", 18, "input 'x'.*complex64 is unsupported"),
        ("float[] x", "y = Abs(x)", 18, "must declare how many axes"),
        ("float[2] x", "[a] y = Add(x, z)", 18, r"a \(Add\): nothing defines the tensor 'z'"),
        ("float[2] x", "y = Add(x)", 18, "the input b is required"),
        ("float[2] x", "y = Relu<alpha = 1.0>(x)", 18, "attribute alpha is unsupported"),
        ("float[2] x", "y = Mish(x)", 17, "no such operator in opset 17"),
        ("float[2] x", "y = Softmax<axis = 0.0>(x)", 18, "axis is of the wrong type"),
        ("float[2] x", "y = Cast(x)", 18, "the attribute to is required"),
        ("float[2] x", "y = RandomNormalLike<seed = 1.0>(x)", 18, "attribute seed is unsupported"),
        ("float[2] x, int64[2] z", "y = Add(x, z)", 18, "different dtypes: float32, int64"),
        ("float[2] x, float[3] z", "y = Add(x, z)", 18, "do not broadcast"),
        ("float[2] x, int64[1] z", "y = Unsqueeze(x, z)", 18, "axes must .* the values of z"),
        ("float[2] x", "y = Split<num_outputs = 99999999999>(x)", 18, "parts must be from 1 to"),
        ("float[2] x", "y = com.microsoft.Gelu<fast = 1>(x)", 18, "attribute fast is unsupported"),
        ("float[2] x", "y = com.microsoft.Gelu(x, x, x)", 18, "an input after the first 2"),
    ],
)
def test_the_cause_is_named(inputs, nodes, opset, message, tmp_path):
    path = save(tmp_path / "m.onnx", f"({inputs}) => (float[] y) {{ {nodes} }}", opset)
    with pytest.raises(mx.MXNetError, match=f"m.onnx: .*{message}"):
        mx.onnx.import_model(path)


def test_a_function_that_calls_itself_is_refused(tmp_path):
    function = '<domain: "local", opset_import: ["local": 1]> F (x) => (y) { y = local.F(x) }'
    graph = "(float[2] x) => (float[2] y) { y = local.F(x) }"
    with pytest.raises(mx.MXNetError, match="may nest 32 deep"):
        mx.onnx.import_model(save(tmp_path / "m.onnx", graph, functions=function))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "it is empty"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (b"<!DOCTYPE html><html></html>", "HTML page"),
        (b"\x08\x09\x3a\x7f", "damaged, cut short"),
    ],
)
def test_other_files_are_recognised(content, message, tmp_path):
    (tmp_path / "m.onnx").write_bytes(content)
    for read in mx.onnx.import_model, mx.onnx.get_model_metadata:
        with pytest.raises(mx.MXNetError, match=f"m.onnx is not an ONNX model: .*{message}"):
            read(tmp_path / "m.onnx")


def test_a_damaged_file_imports_or_raises_our_error(tmp_path):
    path = tmp_path / "m.onnx"
    save_medley(path)
    whole, generator, refused = path.read_bytes(), np.random.default_rng(0), 0
    for _ in range(100):
        damaged = bytearray(whole)
        damaged[generator.integers(len(whole))] = generator.choice([0, 1, 2, 3, 7, 127, 255])
        path.write_bytes(damaged)
        refused += 1
        with contextlib.suppress(mx.MXNetError):
            mx.sym.load_json(mx.onnx.import_model(path)[0].tojson())
            refused -= 1
    assert refused > 30


@pytest.fixture
def external(tmp_path):
    """Saves a model whose weight is where the keywords say. It is in `model/w.bin` and `w.bin`."""
    folder = tmp_path / "model"
    folder.mkdir()
    for each in folder, tmp_path:
        (each / "w.bin").write_bytes(bytes(4) + random(2).tobytes())

    def save_with(**place):
        model = onnx.load(save(folder / "m.onnx", SCALED, w=random(2)))
        (weight,) = model.graph.initializer
        weight.ClearField("raw_data")
        weight.data_location = onnx.TensorProto.EXTERNAL
        for key, value in {"location": "w.bin", "offset": 4, **place}.items():
            weight.external_data.add(key=key, value=str(value))
        (folder / "m.onnx").write_bytes(model.SerializeToString())
        return folder / "m.onnx"

    return save_with


@pytest.mark.posix
def test_external_data_is_read_also_through_a_caches_links(external, tmp_path):
    path, snapshot = external(length=8), tmp_path / "snapshot"
    snapshot.mkdir()
    for name in "m.onnx", "w.bin":
        (snapshot / name).symlink_to(path.parent / name)
    for each in path, snapshot / "m.onnx":
        np.testing.assert_array_equal(mx.onnx.import_model(each)[1]["w"].asnumpy(), random(2))


@pytest.mark.posix
def test_external_data_stays_in_the_folder(external, tmp_path):
    (tmp_path / "model" / "link.bin").symlink_to(tmp_path / "w.bin")
    (tmp_path / "model" / "up").symlink_to(tmp_path)
    for location in "../w.bin", tmp_path / "w.bin", "link.bin", "up/w.bin", "":
        with pytest.raises(mx.MXNetError, match=r"'w': .* outside the model's folder"):
            mx.onnx.import_model(external(location=location))


@pytest.mark.parametrize(
    ("place", "message"),
    [
        ({"location": "absent.bin"}, "cannot read .*absent.bin"),
        ({"location": "pipe"}, "is not a file"),
        ({"offset": 8}, "bytes 8 to 16, but .* has 12"),
        ({"offset": -4}, "bytes -4 to 4"),
        ({"offset": "four"}, "damaged"),
        ({"length": 4}, "takes 8 bytes"),
    ],
)
@pytest.mark.posix
def test_external_data_that_does_not_fit(place, message, external, tmp_path):
    os.mkfifo(tmp_path / "model" / "pipe")
    with pytest.raises(mx.MXNetError, match=f"the tensor 'w': .*{message}"):
        mx.onnx.import_model(external(**place))


@pytest.mark.parametrize(
    "text",
    [
        "3",
        "(1,",
        "(open('file'),)",
        "(shape0.size,)",
        "(shape1[0],)",
        "(2 ** 99,)",
        "(floor(1 / 0),)",
        "(floor(1e999),)",
        "(sqrt(-1),)",
        f"({'-' * 2000}1,)",
    ],
)
def test_a_checkpoints_formulas_are_only_arithmetic(text):
    with pytest.raises(mx.MXNetError):
        formulas.numbers(text, [(2, 3)])
