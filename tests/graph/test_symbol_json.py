import json
import random

import numpy as np
import pytest

import glassnet as mx
from glassnet._formats import symbol_json


def variable(name, **fields):
    return {"op": "null", "name": name, "inputs": [], **fields}


def document(*nodes, version=10901, heads=None):
    graph = {"nodes": list(nodes), "arg_nodes": [0], "heads": heads or [[len(nodes) - 1, 0]]}
    if version:
        graph["attrs"] = {"mxnet_version": ["int", version]}
    return graph


def unary(op, name="n", **fields):
    return {"op": op, "name": name, "inputs": [[0, 0]], **fields}


def load(graph):
    return mx.sym.load_json(json.dumps(graph))


def network():
    hidden = mx.sym.FullyConnected(mx.sym.var("données", lr_mult=2), num_hidden=4, name="fc")
    return mx.sym.split(mx.sym.BatchNorm(hidden, name="bn"), num_outputs=2, name="halves")


def test_written_fields():
    x = mx.sym.var("x")
    parts = mx.sym.split(x, num_outputs=2, name="parts")
    assert json.loads(mx.sym.elemwise_add(parts[1], mx.sym.var("y"), name="sum").tojson()) == {
        "nodes": [
            variable("x"),
            {"op": "SliceChannel", "name": "parts", "attrs": {"num_outputs": "2"},
             "inputs": [[0, 0, 0]]},
            variable("y"),
            {"op": "elemwise_add", "name": "sum", "inputs": [[1, 1, 0], [2, 0, 0]]},
        ],
        "arg_nodes": [0, 2],
        "node_row_ptr": [0, 1, 3, 4, 5],
        "heads": [[3, 0, 0]],
        "attrs": {"mxnet_version": ["int", 10901]},
    }  # fmt: skip


def test_names_are_written_without_the_escapes_that_mxnet_cannot_read():
    assert '"données"' in network().tojson()


def test_names_stay_text():
    name = '</script>"\\\n{'
    assert mx.sym.load_json(mx.sym.var(name).tojson()).name == name


def test_variables_with_one_name_are_written_once():
    written = json.loads((mx.sym.var("twin") + mx.sym.var("twin")).tojson())
    assert [node["inputs"] for node in written["nodes"]] == [[], [[0, 0, 0], [0, 0, 0]]]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "latin-1"])
@pytest.mark.parametrize("change", [str, lambda t: t.replace("\n", "\r\n"), "\n {}\0junk".format])
def test_files_as_editors_save_them(encoding, change, tmp_path):
    text, path = network().tojson(), tmp_path / "my modèle-symbol.json"
    path.write_bytes(change(text).encode(encoding))
    assert mx.sym.load(path).tojson() == text


@pytest.mark.parametrize("section", ["attrs", "attr", "param"])
def test_attributes_of_every_age(section):
    node = unary("Reshape", **{section: {"shape": "(3L, -1L)"}}, backward_source_id=-1)
    assert load(document(variable("x"), node, version=None)).infer_shape(x=(6,))[1] == [(3, 2)]


def test_an_old_batchnorm_gains_its_statistics():
    node = {"op": "BatchNorm", "name": "bn", "param": {}, "inputs": [[0, 0], [1, 0], [2, 0]]}
    old = load(document(*map(variable, "xgb"), node, version=None))
    for symbol in (old, mx.sym.load_json(old.tojson())):
        assert symbol.list_arguments() == ["x", "g", "b"]
        assert symbol.list_auxiliary_states() == ["bn_moving_mean", "bn_moving_var"]
        assert json.loads(symbol.attr_dict()["bn_moving_var"]["__init__"]) == ["one", {}]


def test_an_old_multiplier_moves_to_the_input_that_it_names():
    attrs = {"num_hidden": "1", "no_bias": "1", "weight_lr_mult": "2", "wd_mult": "3"}
    node = {"op": "FullyConnected", "name": "fc", "attr": attrs, "inputs": [[0, 0], [1, 0]]}
    symbol = load(document(variable("x"), variable("w"), node, version=None))
    assert symbol.attr_dict()["w"] == {"__lr_mult__": "2", "lr_mult": "2"}
    assert symbol.attr("weight_lr_mult") is None and symbol.attr("__wd_mult__") == "3"


@pytest.mark.parametrize("version, shape", [(None, (1,)), (904, (1,)), (905, (2,))])
def test_axis_minus_one_once_meant_all_axes(version, shape):
    graph = document(variable("x"), unary("argmax", attr={"axis": "-1"}), version=version)
    assert load(graph).infer_shape(x=(2, 3))[1] == [shape]


def test_an_attribute_that_the_operator_lacks_is_kept():
    symbol = load(document(variable("x"), unary("relu", attrs={"mood": "calm"})))
    assert symbol.list_attr() == {"mood": "calm"} and symbol.infer_shape(x=(2,))[1] == [(2,)]


@pytest.mark.parametrize(
    "head, complaint",
    [
        ({"op": "ForkLoss", "attrs": {"margin": "4"}}, "'ForkLoss' is not supported"),
        ({"op": "Activation", "attrs": {"act_type": "fork"}}, "act_type"),
    ],
)
def test_a_graph_is_cut_above_what_cannot_run(head, complaint):
    nested = [document(variable("inner"))]
    head = {**head, "name": "head", "inputs": [[1, 0]], "subgraphs": nested}
    graph = document(variable("x"), unary("square"), head, heads=[[2, 0], [2, 1]])
    symbol = mx.sym.load_json(load(graph).tojson())
    (kept,) = json.loads(symbol.tojson())["nodes"][2]["subgraphs"]
    assert kept["nodes"] == nested[0]["nodes"]
    internals = symbol.get_internals()
    assert internals.list_outputs() == ["x", "n_output", "head_output", "head_output1"]
    np.testing.assert_array_equal(internals["n_output"].eval(x=mx.nd.array([3]))[0], [9])
    with pytest.raises(mx.MXNetError, match=f"head .*{complaint}"):
        symbol.simple_bind(mx.cpu(), x=(1,))


@pytest.mark.parametrize(
    "content, complaint",
    [
        (b"", "empty"),
        (b" \n", "empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n", "Git LFS"),
        (b"<!DOCTYPE html><html>Not found</html>", "HTML"),
        ((0x112).to_bytes(8, "little") + bytes(24), "parameter file"),
        (b"[1, 2]", r"starts with '\[1, 2\]'"),
        (b'{"nodes": [\n{"op": "nu', "cut short at line 2"),
        (b'{"nodes": [}', "damaged at line 1, column 12"),
        (b'{"nodes": ' + b"[" * 100_000, "nested too deeply"),
        ('{"nodes"'.encode("utf-16")[:-2], "cut short at line 1"),
        ({"name": "other"}, '"nodes" is missing'),
        ({"nodes": {}}, "nodes should be a list"),
        ({"nodes": [variable("x")], "heads": []}, "no outputs"),
        ({**document(variable("x")), "attrs": {"mxnet_version": "1.9"}}, "mxnet_version"),
        (document(7), "node 0: it should be an object"),
        (document(variable(7)), "node 0: name should be text"),
        (document(variable("x", attrs={"a": 1})), r'node 0 \("x"\): the attribute a should be'),
        (document(variable("x"), variable("y", inputs=[[0, 0]])), "cannot have inputs"),
        (document(variable("x"), unary("relu", inputs=[[1, 0]])), "input 0 refers to node 1"),
        (document(variable("x"), unary("relu", inputs=[[-1, 0]])), "input 0 should be"),
        (document(variable("x"), unary("relu", inputs=[[0, 1]])), "output 1 of x, which has 1"),
        (document(variable("x"), unary("relu"), heads=[[1, 1]]), "head 0 refers to output 1"),
        (document(variable("x"), unary("Fork"), heads=[[1, 10**12]]), "head 0 refers to output"),
        (document(variable("x"), heads=[[5, 0]]), "head 0 refers to node 5"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_damage_is_reported_with_the_file_and_the_place(content, complaint, tmp_path):
    path = tmp_path / "bad-symbol.json"
    path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
    with pytest.raises(mx.MXNetError, match=f"bad-symbol.json.*{complaint}"):
        mx.sym.load(path)


def test_any_cut_or_changed_byte_loads_or_raises_the_one_error():
    whole, generator, outcomes = network().tojson().encode(), random.Random(0), set()
    for _ in range(1500):
        at = generator.randrange(len(whole))
        rest = bytes([generator.choice(b'0129-"[]{},\xff')]) + whole[at + 1 :]
        try:
            heads = symbol_json.loads(whole[:at] + generator.choice([b"", rest, rest]), "f.json")
        except mx.MXNetError as error:
            assert str(error).startswith("f.json: ")
            outcomes.add("refused")
        else:
            assert symbol_json.loads(symbol_json.dumps(heads), "again.json")
            outcomes.add("loaded")
    assert outcomes == {"refused", "loaded"}


def test_errors_in_a_loaded_graph_name_its_file(tmp_path):
    network().save(tmp_path / "net.json")
    with pytest.raises(mx.MXNetError, match=r"fc \(FullyConnected, .*net.json\)"):
        mx.sym.load(tmp_path / "net.json").infer_shape(données=(1, 2), fc_weight=(4, 3))


def test_a_failed_save_keeps_the_earlier_file(tmp_path, monkeypatch):
    path = tmp_path / "net.json"
    mx.sym.var("earlier").save(path)

    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", full_disk)
    with pytest.raises(mx.MXNetError, match="No space"):
        network().save(path)
    assert mx.sym.load(path).name == "earlier" and list(tmp_path.iterdir()) == [path]


def test_mixed_precision_casts_are_left_out_unless_they_are_outputs():
    inner = mx.sym.relu(mx.sym.amp_cast(mx.sym.var("x"), dtype="float16"))
    symbol = mx.sym.amp_cast(inner, dtype="float32")

    def operators(**options):
        return [node["op"] for node in json.loads(symbol.tojson(**options))["nodes"]]

    assert operators() == ["null", "relu", "amp_cast"]
    assert operators(remove_amp_cast=False) == ["null", "amp_cast", "relu", "amp_cast"]
