import html
import importlib.metadata
import re
import shutil
from xml.etree import ElementTree

import pytest

import glassnet as mx
from glassnet import sym

ODD = '</script><b>"x\\'
SHAPE = {"data": (1, 4, 7, 7)}


def network(name="conv"):
    net = sym.Convolution(sym.var("data"), kernel=(3, 3), num_filter=6, num_group=2, name=name)
    net = sym.FullyConnected(sym.BatchNorm(net, name="norm"), num_hidden=3, name="fc")
    return sym.SoftmaxOutput(net, name="out")


def test_the_summary_counts_each_layer(capsys):
    mx.viz.print_summary(network(), SHAPE)
    rows = [line.split() for line in capsys.readouterr().out.splitlines() if line[0] not in "_="]
    assert rows[1:] == [
        ["data(null)", "4x7x7", "0"],
        ["conv(Convolution)", "6x5x5", "114", "data"],
        ["norm(BatchNorm)", "6x5x5", "12", "conv"],
        ["fc(FullyConnected)", "3", "453", "norm"],
        ["out(SoftmaxOutput)", "3", "0", "fc"],
        ["Total", "params:", "579"],
    ]


def test_a_shared_weight_counts_once(capsys):
    net, weight = sym.var("data"), sym.var("w")
    for _ in range(3):
        net = sym.FullyConnected(net, weight, num_hidden=4, no_bias=True)
    mx.viz.print_summary(net, {"data": (2, 4)})
    assert "Total params: 16\n" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("declared", "shapes"),
    [
        ({"shape": (1, 7)}, {"x": (2, 7)}),
        ({"init": mx.init.One()}, {"x": (2, 7), "scale": (1, 7)}),
        ({"shape": (1, 7), "lr_mult": 1}, {"x": (1, 7)}),
    ],
)
def test_a_variable_that_only_arithmetic_reads_is_counted_unless_it_is_fed(
    capsys, declared, shapes
):
    scaled = sym.broadcast_mul(sym.var("x"), sym.var("scale", **declared), name="scaled")
    mx.viz.print_summary(sym.square(scaled - sym.var("target")), shapes)
    out = capsys.readouterr().out
    assert (
        re.search(r"^scaled\(broadcast_mul\) +7 +7 +x$", out, re.M) and "Total params: 7\n" in out
    )


def test_unknown_counts_are_not_made_up(capsys):
    mx.viz.print_summary(network())
    assert "Total params: ?" in capsys.readouterr().out
    with pytest.raises(ValueError, match="data needs a shape"):
        mx.viz.print_summary(network(), {})


def test_the_plot_labels_edges_and_hides_weights():
    plot = mx.viz.plot_network(
        network(), "net", "png", SHAPE, {"data": "float16"}, {"shape": "egg"}
    )
    assert 'norm -> conv [label="6x5x5(float16)" dir=back]' in plot.source
    assert "conv_weight" not in plot.source and "shape=box" not in plot.source
    assert (plot.name, plot.format) == ("net", "png")
    assert "conv -> conv_weight" in mx.viz.plot_network(network(), hide_weights=False).source


@pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz")
@pytest.mark.parametrize("name", [ODD, "<b>", "a:b", "&lt;", "fc"])
def test_names_stay_text_in_the_plot(name):
    drawn = ElementTree.fromstring(mx.viz.plot_network(network(name)).pipe("svg"))
    assert name in [text.text for text in drawn.findall(".//{*}text")]
    assert len(drawn.findall(".//*[@class='node']")) == 6


def test_an_executor_tells_its_kernels_and_memory():
    text = network().simple_bind(mx.cpu(), "null", data=(4096, 4, 7, 7)).debug_str()
    assert re.search(r"^conv +Convolution +4096x6x5x5 +float32 +114 .* k\d+ +data", text, re.M)
    arena = int(re.search(r"([\d,]+) arena bytes", text)[1].replace(",", ""))
    assert text.split("\n")[-3] == f"Total {arena >> 20} MB allocated" and arena >> 20


def test_an_executor_with_gradients_counts_what_backward_needs():
    net = sym.sum(sym.square(sym.FullyConnected(sym.var("data"), num_hidden=1024)))
    texts = [net.simple_bind(mx.cpu(), r, data=(1024, 2)).debug_str() for r in ("null", "write")]
    inference, training = (int(text.split("\n")[-3].split()[1]) for text in texts)
    assert training >= inference + 4


def test_a_symbol_tells_its_nodes():
    assert re.search(r"^fc +FullyConnected .* norm, fc_weight", network().debug_str(), re.M)


def test_a_notebook_gets_the_viewer_or_else_the_table(monkeypatch):
    def absent(name):
        raise importlib.metadata.PackageNotFoundError(name)

    frame = network(ODD)._repr_html_()
    assert frame.count("<") == 2 and "dagre.layout" in html.unescape(frame)
    monkeypatch.setattr(importlib.metadata, "distribution", absent)
    table = network(ODD)._repr_html_()
    assert html.escape(ODD) in table and "glassnet[viewer]" in table
