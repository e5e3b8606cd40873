"""Zoo networks that one library has fused, quantized or converted, run by both."""

import json
import os
from pathlib import Path

import numpy as np
import processes
import pytest
import quantized_zoo as zoo
from processes import Process

pytestmark = pytest.mark.skipif(not os.environ.get("MXNET_PYTHON"), reason="needs MXNET_PYTHON")
each_network = pytest.mark.parametrize("name", zoo.SIZES)


@pytest.fixture
def mxnet(monkeypatch):
    """Calls a function of the benchmark in MXNet's process."""
    usual = processes.python_of
    theirs = Path(os.environ["MXNET_PYTHON"])
    monkeypatch.setattr(processes, "python_of", lambda x: theirs if x == "mxnet" else usual(x))
    with Process("mxnet", DNNL_MAX_CPU_ISA="AVX2") as process:
        yield lambda function, *arguments: process.call(function, "mxnet", *arguments)


def graph(prefix):
    return json.loads(Path(f"{prefix}-symbol.json").read_text())


def leave_headroom(prefix):
    """Widen the ranges, so that MXNet's 16-bit sums of two products do not saturate."""
    document = graph(prefix)
    for node in document["nodes"]:
        attrs = node.get("attrs", {})
        # MXNet leaves a fused `clip` to the range.
        if "max_calib_range" in attrs and '"clip"' not in json.dumps(node):
            limit = max(abs(float(attrs[f"{end}_calib_range"])) for end in ("min", "max"))
            attrs.update(min_calib_range="0", max_calib_range=str(2.2 * limit))
    Path(f"{prefix}-symbol.json").write_text(json.dumps(document))


@each_network
def test_mxnets_files_are_as_near_to_float32_as_on_mxnet(mxnet, name):
    rows = zoo.race(name, list(zoo.ROUNDING), batch=1, duration=0)
    assert [row for row in rows if not row.is_right] == []


@each_network
def test_the_answer_in_bytes_is_mxnets_where_its_sums_are_exact(mxnet, tmp_path, name):
    prefix, data = tmp_path / "net", abs(zoo.images(name, 1))
    mxnet(zoo.write, name, "float32", prefix)
    _, exact = mxnet(zoo.run, prefix, data, 0)
    mxnet(zoo.write, name, "int8", prefix)
    leave_headroom(prefix)
    (_, theirs), (_, ours) = mxnet(zoo.run, prefix, data, 0), zoo.run("glassnet", prefix, data, 0)
    # For signed data, MXNet drops a bit of each weight on AVX2.
    share = 1.1 if name in ("mobilenetv2_1.0", "densenet121") else 1e-4
    assert zoo.distance(ours, theirs, exact) <= share * zoo.distance(theirs, exact, exact)


@pytest.mark.parametrize(
    ("name", "calib_mode"),
    [
        *((name, "naive") for name in zoo.SIZES),
        ("squeezenet1.1", "entropy"),
        ("resnet50_v1", "none"),
    ],
)
def test_mxnet_runs_what_glassnet_quantizes_as_well_as_its_own(mxnet, tmp_path, name, calib_mode):
    ours, theirs, data = tmp_path / "ours", tmp_path / "theirs", zoo.images(name, 1)
    mxnet(zoo.write, name, "float32", theirs)
    _, exact = mxnet(zoo.run, theirs, data, 0)
    mxnet(zoo.write, name, "int8", theirs, calib_mode)
    zoo.write("glassnet", name, "int8", ours, calib_mode)
    found, usual = (
        zoo.distance(mxnet(zoo.run, x, data, 0)[1], exact, exact) for x in (ours, theirs)
    )
    assert found <= 1.2 * usual

    made, wanted = ({x["name"]: x for x in graph(each)["nodes"]} for each in (ours, theirs))
    products = [key for key, node in wanted.items() if node["op"].startswith("_sg_mkldnn")]
    for key in products:
        limits = [float(x[key]["attrs"].get("max_calib_range", 0)) for x in (made, wanted)]
        np.testing.assert_allclose(*limits, 0.1 if calib_mode == "entropy" else 1e-3, err_msg=key)
    assert len(products) > 20


@pytest.mark.parametrize("form", ["bfloat16", "float16"])
def test_mxnet_finds_the_same_dtypes_in_what_glassnet_converts(mxnet, tmp_path, form):
    zoo.write("glassnet", "mobilenetv2_1.0", form, tmp_path / "net")
    found = mxnet(zoo.dtypes, tmp_path / "net")
    assert found == zoo.dtypes("glassnet", tmp_path / "net") and set(found) == {form, "float32"}
