import io
import json
import re
import shutil
import subprocess
from xml.etree import ElementTree

import numpy as np
import pytest
from compiling import inference_of
from llvmlite import binding as llvm

import glassnet as mx
from glassnet import nd, sym
from glassnet._inspection.dumps.description import STAGES
from glassnet.tools import cli
from glassnet.tools.dump import FORMATS

ODD = '</script><b>"x\\'
MODEL = ("model-symbol.json", "--shape", "2,3,8,8")


def network(name="conv"):
    net = sym.Convolution(sym.var("data"), kernel=(3, 3), num_filter=4, name=name)
    net = sym.relu(sym.BatchNorm(net, name="norm"), name="relu")
    return sym.SoftmaxOutput(sym.FullyConnected(net, num_hidden=5, name="fc"), name="out")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    network().save("model-symbol.json")


@pytest.fixture
def dump(capsys):
    def call(*arguments, status=0):
        assert cli.main(["dump", *arguments]) == status
        return capsys.readouterr()[status]

    return call


@pytest.fixture
def described(dump):
    def call(*arguments):
        found = json.loads(dump(*arguments, "--format", "json"))
        return found, {node["name"]: node for node in found["nodes"]}

    return call


def test_each_operator_has_its_type_costs_and_kernel(described):
    found, nodes = described(*MODEL)
    conv, outputs = nodes["conv"], 2 * 4 * 6 * 6
    assert conv["outputs"] == [{"shape": [2, 4, 6, 6], "dtype": "float32"}]
    assert conv["parameters"] == 4 * 27 + 4
    assert conv["flops"] == outputs * (2 * 27 + 1)
    assert conv["bytes"] == 4 * (2 * 3 * 64 + 112 + outputs)
    assert conv["kernels"] == nodes["relu"]["kernels"] != nodes["fc"]["kernels"]
    assert "convolution" in found["kernels"][conv["kernels"][0]]["algorithm"]
    assert found["totals"]["parameters"] == 112 + 8 + 5 * 145
    assert found["totals"]["auxiliary_values"] == 8


def test_groups_hold_the_fused_nodes_and_lose_no_arithmetic(described):
    (_, primitives), (_, groups) = (described(*MODEL, "--stage", s) for s in STAGES[1:3])
    assert ["conv", "norm", "relu"] in [group["origins"] for group in groups.values()]
    assert sum(n["flops"] for n in groups.values()) == pytest.approx(
        sum(n["flops"] for n in primitives.values()), abs=4
    )


def test_the_arena_is_the_one_that_a_run_uses(described):
    executor = network().simple_bind(mx.cpu(), "null", data=(2, 3, 8, 8))
    plan = inference_of(executor).plan
    cells = plan.sizes.evaluate(2, 3, 8, 8, 2)[len(plan.size_slots) :]
    assert described(*MODEL, "--stage", "plan")[0]["totals"]["arena_bytes"] == sum(cells) > 0


@pytest.mark.parametrize(("size", "algorithm"), [(1, "direct"), (56, "Winograd")])
def test_the_plan_tells_which_variant_the_sizes_take(described, size, algorithm):
    net = sym.Convolution(sym.var("data"), kernel=(3, 3), pad=(1, 1), num_filter=64, name="conv")
    net.save("conv.json")
    found, _ = described("conv.json", "--shape", f"1,64,{size},{size}", "--stage", "plan")
    (taken,) = (k for k in found["kernels"].values() if k["origins"] and k["runs"] == "always")
    assert taken["algorithm"].startswith(algorithm)


def test_a_loop_counts_each_of_its_steps(described):
    def step(item, states):
        return sym.FullyConnected(item, num_hidden=4, no_bias=True, name="inner"), states

    sym.contrib.foreach(step, sym.var("data"), [], name="loop")[0].save("loop.json")
    for stage in STAGES[:4]:
        found, nodes = described("loop.json", "--shape", "7,2,3", "--stage", stage)
        assert sum(node["flops"] for node in nodes.values()) == 7 * 2 * 2 * 3 * 4, stage
    assert found["totals"]["parameters"] == 12


def test_sizes_that_depend_on_the_data_are_noted(dump):
    sym.contrib.boolean_mask(sym.var("data"), sym.var("mask")).save("mask.json")
    assert "masks kept" in dump("mask.json", "--shape", "data=4,2", "mask=4", "--stage", "plan")


def test_listings_are_real_code(described, dump):
    for source in described(*MODEL, "--stage", "llvm")[0]["code"].values():
        llvm.parse_assembly(source).verify()
    assert re.search(r"^\s+(vfmadd|fmla)", dump(*MODEL, "--stage", "asm"), re.M)


def test_passes_account_for_every_value(described, dump):
    reports = described(*MODEL, "--passes")[0]["passes"]
    assert any(report["changes"] for report in reports)
    for report in reports:
        change = sum(n for changes in report["changes"].values() for n in changes.values())
        assert report["values_before"] + change == report["values_after"]
    assert "pass simplify: " in dump(*MODEL, "--passes")


def test_without_shapes_it_tells_what_the_weights_fix(described, dump):
    nd.save("model-0001.params", {"arg:conv_weight": nd.zeros((4, 3, 3, 3))})
    found, nodes = described("model-symbol.json")
    assert found["needs_shape"] == {"data": {"shape": [None, 3, None, None], "dtype": "float32"}}
    assert (nodes["conv"]["parameters"], nodes["fc"]["parameters"]) == (112, None)
    assert "fix ?,3,?,?" in dump("model-symbol.json", "--stage", "plan", status=1)


def test_an_unsupported_operator_only_stops_the_later_stages(dump, tmp_path):
    (tmp_path / "fork.json").write_text(network().tojson().replace("SoftmaxOutput", "Forked"))
    text = dump("fork.json", "--shape", "data=2,3,8,8")
    assert "not supported: Forked" in text and "2x4x6x6" in text
    assert "'Forked'" in dump("fork.json", "--shape", "data=2,3,8,8", "--stage", "fused", status=1)


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("stage", STAGES)
def test_names_stay_text(dump, stage, format):
    network(f"{ODD}&amp;\n\x1b").save("model-symbol.json")
    out = dump(*MODEL, "--stage", stage, "--format", format, "--passes")
    assert "\x1b" not in out
    if format == "text":
        assert rf"{ODD}&amp;\n\x1b" in out
    elif format == "json":
        assert [f"{ODD}&amp;\n\x1b", "norm", "relu"] in [
            kernel["origins"] for kernel in json.loads(out)["kernels"].values()
        ]
    elif format == "html":
        assert out.count("</script>") == 2 and "<b>" not in out
    elif shutil.which("dot"):
        drawn = subprocess.run(
            ["dot", "-Tsvg"], input=out.encode(), capture_output=True, check=True
        )
        assert rf"{ODD}&amp;\n\x1b" in "".join(ElementTree.fromstring(drawn.stdout).itertext())


def test_the_output_file_chooses_the_format_and_is_never_an_input(dump, tmp_path):
    assert dump(*MODEL, "-o", "graph.dot") == ""
    assert (tmp_path / "graph.dot").read_text().startswith("digraph")
    assert "overwritten" in dump(*MODEL, "-o", "model-symbol.json", status=1)


def test_measurements_come_in_every_format(described, dump):
    found, nodes = described(*MODEL, "--profile", "--statistics")
    assert nodes["conv"]["seconds"] > 0 and nodes["relu"]["tensors"][0]["min"] == 0
    assert found["notes"] == ["measured with random values for the weights and for data"]
    assert re.search(r"\bms +min +max\b", dump(*MODEL, "--profile", "--statistics"))
    assert " ms" in dump(*MODEL, "--profile", "--format", "dot")
    assert "other code runs" in dump(*MODEL, "--profile", "--stage", "cuda", status=1)


@pytest.mark.parametrize("backward", [(), ("--backward",)])
@pytest.mark.parametrize("stage", STAGES[:4])
def test_each_time_is_counted_once(described, stage, backward):
    found, _ = described(*MODEL, "--profile", "--runs=1", "--stage", stage, *backward)
    kernels = [each for each in found["kernels"].values() if each["seconds"] is not None]
    assert {kernel["runs"] for kernel in kernels} == {"always"}
    assert sum(kernel["seconds"] for kernel in kernels) == pytest.approx(found["seconds"])
    shown = sum(node["seconds"] or 0 for node in found["nodes"])
    computing = sum(kernel["seconds"] for kernel in kernels if kernel["origins"])
    if stage == "operators":  # which also have the copies that are made for them
        assert computing - 1e-12 < shown < found["seconds"] + 1e-12
    else:
        assert shown == pytest.approx(found["seconds"] if stage == "plan" else computing)


def test_a_step_that_only_moves_data_names_the_node_that_it_is_for(described):
    sym.Embedding(sym.var("data"), input_dim=9, output_dim=4, name="table").save("table.json")
    found, _ = described("table.json", "--shape", "5", "--backward", "--stage", "plan")
    moves = [each for each in found["nodes"] if "scatter" in each["op"]]
    assert ("backward", ["table"]) in [(each["plan"], each["origins"]) for each in moves]


def transition():
    net = sym.Convolution(sym.var("data"), kernel=(1, 1), num_filter=8, no_bias=True, name="mix")
    return sym.Pooling(net, kernel=(2, 2), stride=(2, 2), pool_type="avg", name="pool")


def attention():
    data = sym.var("data")
    scores = sym.batch_dot(data, data, transpose_b=True, name="mix")
    return sym.batch_dot(sym.softmax(scores, name="pool"), data, name="end")


@pytest.mark.parametrize(("make", "shape"), [(transition, "1,32,8,8"), (attention, "2,8,32")])
def test_a_node_that_a_pass_moves_or_absorbs_keeps_its_kernel(described, make, shape):
    make().save("moved.json")
    found, nodes = described("moved.json", "--shape", shape, "--profile", "--runs=1")
    assert re.match("direct|attention", found["kernels"][nodes["mix"]["kernels"][0]]["algorithm"])
    assert nodes["mix"]["seconds"] > 0 and nodes["pool"]["seconds"] > 0


def test_the_training_pass_has_the_gradients_work(described):
    sym.FullyConnected(sym.var("data"), num_hidden=4, no_bias=True, name="fc").save("fc.json")
    _, inference = described("fc.json", "--shape", "5,3")
    _, training = described("fc.json", "--shape", "5,3", "--backward", "--statistics", "--profile")
    assert training["fc"]["flops"] == 3 * inference["fc"]["flops"] == 3 * 2 * 5 * 3 * 4
    assert [each["shape"] for each in training["fc"]["gradients"]] == [[5, 3], [4, 3]]
    assert 0 < training["fc"]["backward_seconds"] < training["fc"]["seconds"]


@pytest.mark.parametrize("stage", STAGES[1:3])
def test_backward_reads_what_forward_saved(described, stage):
    found, _ = described(*MODEL, "--backward", "--passes", "--stage", stage)
    items = found["nodes"]
    edges = {(items[at]["plan"], item["plan"]) for item in items for at, _ in item["inputs"]}
    assert ("forward", "backward") in edges and ("backward", "forward") not in edges
    assert [item["name"] for item in items].count("conv_weight") == 1
    assert found["totals"]["saved_bytes"] >= 4 * 2 * 4 * 6 * 6
    assert any(report["changes"] for report in found["passes"])


def test_a_run_tells_the_sizes_that_depend_on_the_data(described):
    kept = sym.contrib.boolean_mask(sym.var("data"), sym.var("mask") > 0)
    sym.FullyConnected(kept, num_hidden=4, no_bias=True, name="fc").save("mask.json")
    np.save("mask.npy", np.float32([1, 0, 0, 1, 0]))
    model = "mask.json", "--shape", "data=5,3", "--input", "mask=mask.npy", "--statistics"
    fc = described(*model)[1]["fc"]
    assert (fc["outputs"][0]["shape"], fc["flops"]) == ([2, 4], 2 * 2 * 3 * 4)
    groups = described(*model, "--stage", "fused")[0]["nodes"]
    assert {group["plan"] for group in groups} == {"", "segment 1", "segment 2"}


def test_text_is_not_written_under_a_pictures_name(dump, tmp_path):
    assert "dot -Tsvg" in dump(*MODEL, "-o", "graph.SVG", status=1)
    assert not (tmp_path / "graph.SVG").exists()


def test_dot_is_utf_8_whatever_the_systems_encoding_is(tmp_path, monkeypatch):
    mx.sym.relu(mx.sym.var("数据")).save(tmp_path / "named.json")
    monkeypatch.setattr("sys.stdout", stream := io.TextIOWrapper(io.BytesIO(), "cp1252"))
    assert cli.main(["dump", str(tmp_path / "named.json"), "--format", "dot"]) == 0
    assert "数据".encode() in stream.buffer.getvalue()
