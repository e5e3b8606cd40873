import json

import pytest

import glassnet as mx
from glassnet.graph import limits


def chain_json(count):
    nodes = [{"op": "null", "name": "x", "inputs": []}]
    nodes += [{"op": "relu", "name": f"r{i}", "inputs": [[i, 0, 0]]} for i in range(count - 1)]
    return json.dumps({"nodes": nodes, "heads": [[count - 1, 0, 0]]})


def test_the_limit_on_nodes_is_far_above_a_long_chain():
    limits.require_nodes(10 * 200_000)
    with pytest.raises(mx.MXNetError, match="10,000,001 nodes, but the limit is 10,000,000"):
        limits.require_nodes(limits.MOST_NODES + 1)


def test_too_many_nodes_are_refused_before_a_file_is_parsed(monkeypatch):
    monkeypatch.setattr(limits, "MOST_NODES", 50)
    longest = mx.sym.load_json(chain_json(50))
    assert longest.list_arguments() == ["x"]
    with pytest.raises(mx.MXNetError, match="51 nodes, but the limit is 50"):
        mx.sym.relu(longest).simple_bind(mx.cpu(), x=(1,))
    with pytest.raises(mx.MXNetError, match="51 nodes, but the limit is 50"):
        mx.sym.load_json(chain_json(51)[:-1])  # parsing would find that it is cut short


def test_axes():
    x = mx.sym.var("x")
    assert mx.sym.reshape(x, shape=(1,) * 64).sum().eval(x=mx.nd.ones(1))[0].asscalar() == 1
    with pytest.raises(mx.MXNetError, match=r"deep.*65 axes, but the limit is 64"):
        mx.sym.reshape(x, shape=(1,) * 65, name="deep").simple_bind(mx.cpu(), x=(1,))
    with pytest.raises(mx.MXNetError, match="65 axes, but the limit is 64"):
        mx.nd.ones(1).broadcast_like(mx.nd.ones(1)).tile((1,) * 65)
    with pytest.raises(mx.MXNetError, match="1,000 axes"):
        mx.sym.var("x", shape=(1,) * 1000).relu().infer_shape()


def test_outputs():
    with pytest.raises(mx.MXNetError, match="from 1 to 65536"):
        mx.sym.split(mx.sym.var("x"), num_outputs=2**40).list_outputs()
