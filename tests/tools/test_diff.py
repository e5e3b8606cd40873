import pytest

from glassnet import sym
from glassnet.tools import cli


@pytest.fixture
def diff(tmp_path, capsys):
    def call(*symbols):
        paths = [str(tmp_path / name) for name in ("a.json", "b.json")]
        for symbol, path in zip(symbols, paths):
            symbol.save(path)
        status = cli.main(["diff", *paths])
        *lines, _ = capsys.readouterr().out.splitlines()
        assert status == bool(lines)
        return lines

    return call


def tower(middle=lambda net: net):
    net = sym.var("data")
    for layer in range(12):
        net = net + sym.relu(sym.FullyConnected(net, num_hidden=4))
        net = middle(net) if layer == 5 else net
    return net


def test_automatic_names_do_not_matter(diff):
    assert diff(tower(), tower()) == []


def test_spellings_and_defaults_do_not_matter(diff):
    data = sym.var("data")
    plain = sym.Flatten(sym.Convolution(data, kernel=(3, 3), num_filter=2))
    spelt = sym.flatten(
        sym.Convolution(data, kernel=[3, 3], num_filter=2, num_group=1, workspace=9)
    )
    assert diff(plain, spelt) == []


def test_a_changed_attribute_is_the_only_difference(diff):
    old, new = (tower(lambda net, p=p: sym.Dropout(net, p=p, name="drop")) for p in (0.5, 0.25))
    assert diff(old, new) == ["~ drop (Dropout): p 0.5 -> 0.25"]


def test_an_inserted_node_and_its_readers_are_the_only_differences(diff):
    lines = diff(tower(), tower(lambda net: sym.tanh(net, name="new\x1b")))
    assert lines[0] == r"+ new\x1b (tanh)" and [line[0] for line in lines] == ["+", "~", "~"]


def test_the_order_of_inputs_and_outputs_matters(diff):
    a, b = sym.var("a"), sym.var("b")
    assert diff(a - b, b - a)
    assert diff(sym.Group([sym.exp(a), sym.log(a)]), sym.Group([sym.log(a), sym.exp(a)]))


def test_sharing_a_weight_matters(diff):
    def pair(first, second):
        net = sym.FullyConnected(sym.var("data"), sym.var(first), num_hidden=2, no_bias=True)
        return sym.FullyConnected(net, sym.var(second), num_hidden=2, no_bias=True)

    assert diff(pair("u", "v"), pair("v", "u")) == []
    assert diff(pair("u", "v"), pair("u", "u"))


def test_the_bodies_of_loops_are_compared(diff):
    def loop(function):
        return sym.contrib.foreach(lambda x, states: (function(x), states), sym.var("data"), [])[0]

    assert diff(loop(sym.exp), loop(sym.exp)) == []
    assert "subgraphs differ" in diff(loop(sym.exp), loop(sym.log))[0]
