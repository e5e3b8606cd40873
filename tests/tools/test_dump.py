import io
import json
import re
import shutil
import subprocess
from xml.etree import ElementTree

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
    assert reports[0]["changes"]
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


def test_overlays_are_measured_for_the_viewer_only(dump):
    page = dump(*MODEL, "--format", "html", "--profile", "--statistics")
    overlays = json.loads(re.search(r'application/json">(.*)</script>', page)[1])["overlays"]
    assert dict(overlays["time"])["conv"] > 0 and dict(overlays["min"])["relu"] == 0
    assert "--format html" in dump(*MODEL, "--profile", status=1)


def test_text_is_not_written_under_a_pictures_name(dump, tmp_path):
    assert "dot -Tsvg" in dump(*MODEL, "-o", "graph.SVG", status=1)
    assert not (tmp_path / "graph.SVG").exists()


def test_dot_is_utf_8_whatever_the_systems_encoding_is(tmp_path, monkeypatch):
    mx.sym.relu(mx.sym.var("数据")).save(tmp_path / "named.json")
    monkeypatch.setattr("sys.stdout", stream := io.TextIOWrapper(io.BytesIO(), "cp1252"))
    assert cli.main(["dump", str(tmp_path / "named.json"), "--format", "dot"]) == 0
    assert "数据".encode() in stream.buffer.getvalue()
