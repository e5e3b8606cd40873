"""Calls the quantized and fused operators on whatever `import mxnet` gives, and saves the results.

Where MXNet multiplies bytes on AVX2, sums of two products saturate at 16 bits, and signed data
costs the weights a bit. So the data of products is unsigned here, and below 128.
"""

import json
import sys
from pathlib import Path

import mxnet as mx
import numpy as np

nd, ops = mx.nd, mx.nd.contrib
random = np.random.RandomState(0)


def reals(*shape, scale=1.0):
    return nd.array(random.randn(*shape) * scale)


def integers(dtype, *shape, low=None, high=None):
    kind = np.iinfo(dtype)
    values = random.randint(kind.min if low is None else low, high or kind.max + 1, shape)
    return nd.array(values, dtype=dtype)


def bounds(*numbers):
    return [nd.array([number]) for number in numbers]


def calibrated(low, high):
    return {"min_calib_range": low, "max_calib_range": high}


def conversions():
    x = reals(2, 3, 9, 9)
    for kind in ("int8", "uint8"):
        yield f"quantize {kind}", ops.quantize(x, *bounds(-1.5, 2), out_type=kind)
        yield f"quantize_v2 {kind}", ops.quantize_v2(x, out_type=kind)
        yield f"dequantize {kind}", [ops.dequantize(integers(kind, 4, 50), *bounds(-3, 2))]
    for low in (-1, 0):
        yield f"quantize_v2 from {low}", ops.quantize_v2(x, out_type="auto", **calibrated(low, 2))
    yield "quantize_v2 of bytes", ops.quantize_v2(integers("int8", 4, 5))
    yield "quantize_asym", ops.quantize_asym(reals(4, 3, 9))
    sums = integers("int32", 4, 50, low=-90000, high=70000), *bounds(-3e4, 3e4)
    yield "requantize", ops.requantize(*sums)
    yield "requantize calibrated", ops.requantize(*sums, out_type="auto", **calibrated(0, 0.8))
    for seed, levels in enumerate((255, 511, 255)):
        values = np.random.RandomState(seed).standard_t(3 + seed, 200000)
        counts, edges = np.histogram(values, 2001, (-abs(values).max(), abs(values).max()))
        found = ops.calibrate_entropy(nd.array(counts), nd.array(edges), num_quantized_bins=levels)
        yield f"entropy {seed}", found[:1]


def layers():
    for kind in ("int8", "uint8"):
        x = integers(kind, 2, 4, 9, 9), *bounds(-2 * (kind == "int8"), 3)
        y = integers(kind, 2, 4, 9, 9), *bounds(-5 * (kind == "int8"), 1)
        yield f"flatten {kind}", ops.quantized_flatten(*x)
        for pool in ("max", "avg"):
            window = {"kernel": (3, 3), "stride": (2, 2), "pad": (1, 1), "pool_type": pool}
            yield f"{pool} {kind}", ops.quantized_pooling(*x, **window)
            yield f"global {pool} {kind}", ops.quantized_pooling(*x, global_pool=True, **window)
        pair = x[0], y[0], *x[1:], *y[1:]
        yield f"add {kind}", ops.quantized_elemwise_add(*pair, **calibrated(-4, 4))
        yield f"wide add {kind}", [real_values(*ops.quantized_elemwise_add(*pair))]
        signed = integers("int8", 2, 1, 9, 9), *bounds(-1, 1)
        parts = x[0], signed[0], *x[1:], *signed[1:]
        yield f"concat {kind}", ops.quantized_concat(*parts, num_args=2)
    x, y = ((integers("int8", 2, 4, 9, 9), *bounds(-limit, limit)) for limit in (2, 3))
    yield "relu", ops.quantized_act(*x, act_type="relu")
    pair = x[0], y[0], *x[1:], *y[1:]
    for name, options in {"mul": {}, "float mul": {"enable_float_output": True}}.items():
        product = mx.sym.contrib.quantized_elemwise_mul(**options)  # MXNet cannot call it eagerly
        yield name, product.bind(mx.cpu(), list(pair), grad_req="null").forward()
    statistics = reals(4), reals(4), reals(4), reals(4).abs() + 1
    options = {"fix_gamma": False, **calibrated(-3, 4)}
    yield "batch_norm", ops.quantized_batch_norm(x[0], *statistics, *x[1:], **options)
    table = integers("int8", 7, 5), *bounds(-1, 1)
    yield "embedding", ops.quantized_embedding(nd.array([3, 0]), *table, input_dim=7, output_dim=5)
    data, weight = integers("uint8", 2, 4, 6, 6, high=128), integers("int8", 5, 144)
    inputs = data, weight, *bounds(0, 3, -1, 1)
    yield "dense", ops.quantized_fully_connected(*inputs, num_hidden=5, no_bias=True)
    inputs = data, integers("int8", 5, 4, 3, 3), *bounds(0, 3, -1, 1)
    yield "conv", ops.quantized_conv(*inputs, kernel=(3, 3), num_filter=5, no_bias=True)[:1]


def real_values(sums, low, high):
    return sums.astype("float32") * high / 2**31


def fused_node(op, body, arrays, **attrs):
    """Run a node whose subgraph is `body`. Only a file can make one."""
    nodes = [{"op": "null", "name": f"input{i}", "inputs": []} for i in range(len(arrays))]
    node = {"op": op, "name": "node", "inputs": [[i, 0, 0] for i in range(len(arrays))]}
    node |= {
        "attrs": {k: str(v) for k, v in attrs.items()},
        "subgraphs": [json.loads(body.tojson())],
    }
    count = 3 if attrs.get("quantized") and not attrs.get("enable_float_output") else 1
    graph = {"nodes": [*nodes, node], "arg_nodes": list(range(len(nodes)))}
    graph |= {"heads": [[len(nodes), i, 0] for i in range(count)]}
    graph |= {"attrs": {"mxnet_version": ["int", 10901]}}
    symbol = mx.sym.load_json(json.dumps(graph))
    named = {f"input{i}": array for i, array in enumerate(arrays)}
    states = {name: named.pop(name) for name in symbol.list_auxiliary_states()}
    return symbol.bind(mx.cpu(), named, aux_states=states, grad_req="null").forward()


def fused_convolutions():
    sym = mx.sym
    conv = sym.Convolution(sym.var("x"), kernel=(3, 3), pad=(1, 1), num_filter=16, name="conv")
    norm = sym.BatchNorm(conv, fix_gamma=False, name="norm")
    total = sym.elemwise_add(norm, sym.var("residual"))
    own, statistics = [reals(16, 8, 3, 3, scale=0.2), reals(16)], [reals(16) for _ in range(3)]
    both = [*own, *statistics, reals(16).abs() + 1]
    with_sum = {"with_bn": True, "with_sum": True}
    chains = {
        "plain": (conv, own, {}),
        "relu": (sym.Activation(norm, "relu"), both, {"with_bn": True, "with_act": True}),
        "old relu": (sym.Activation(conv, "relu"), own, {"with_relu": True}),
        "relu6": (sym.clip(conv, 0, 6), own, {"with_act": True}),
        "leaky": (sym.LeakyReLU(conv, slope=0.1), own, {"with_act": True}),
        "sum": (total, both, with_sum),
        "sum relu": (sym.Activation(total, "relu"), both, {**with_sum, "with_postsum_act": True}),
    }
    for name, (body, weights, flags) in chains.items():
        op, sums = "_sg_mkldnn_conv", "with_sum" in flags
        inputs = [reals(2, 8, 7, 7), *weights, *[reals(2, 16, 7, 7)] * sums]
        yield f"float conv {name}", fused_node(op, body, inputs, **flags)
        # MXNet stores the result in the residual's type, so the two must agree.
        residual = integers("uint8" if name == "sum relu" else "int8", 2, 16, 7, 7)
        inputs = [integers("uint8", 2, 8, 7, 7, high=128), *weights, *[residual] * sums]
        inputs += bounds(0, 3, *(0, 2) * sums)
        options = {"quantized": True, **flags}
        yield f"conv {name}", fused_node(op, body, inputs, **options, **calibrated(0, 5))
        if name != "relu6":  # MXNet would leave the clipping out
            yield f"wide conv {name}", fused_node(op, body, inputs, **options)


def fused_products():
    sym, op = mx.sym, "_sg_mkldnn_fully_connected"
    dense = sym.FullyConnected(sym.var("x"), num_hidden=20, name="dense")
    forms = {"wide": {}, "narrow": calibrated(-4, 4), "real": {"enable_float_output": True}}
    for name, body in {"plain": dense, "relu": sym.Activation(dense, "relu")}.items():
        flags, floats = {"with_eltwise": name != "plain"}, [reals(20, 48, scale=0.2), reals(20)]
        yield f"float dense {name}", fused_node(op, body, [reals(3, 48), *floats], **flags)
        data, stored = integers("uint8", 3, 48, high=128), integers("int8", 20, 48)
        for form, options in forms.items():
            inputs = [data, stored, integers("int8", 20), *bounds(0, 3, -0.4, 0.4, -1, 1)]
            options = {"quantized": True, **flags, **options}
            yield f"{form} dense {name}", fused_node(op, body, inputs, **options)
            if form != "wide":
                options["channel_wise_quantize"] = True
                inputs = [data, *floats, *bounds(0, 3)]
                yield f"{form} dense {name} by row", fused_node(op, body, inputs, **options)
    packed, weights = sym.var("packed"), sym.var("weights")
    scores = sym.contrib.interleaved_matmul_selfatt_qk(packed, heads=2)
    mixed = sym.contrib.interleaved_matmul_selfatt_valatt(packed, weights, heads=2)
    small = integers("int8", 5, 3, 24, low=-50, high=50)
    for name, body, count in (("qk", scores, 1), ("valatt", mixed, 2)):
        op, floats = f"_sg_mkldnn_selfatt_{name}", [reals(5, 3, 24), reals(6, 5, 5)]
        yield f"float {name}", fused_node(op, body, floats[:count], heads=2)
        inputs = [small, integers("uint8", 6, 5, 5, high=128)][:count]
        inputs += bounds(-4, 4, 0, 1)[: 2 * count]
        for form in ("narrow", "real"):
            yield (
                f"{form} {name}",
                fused_node(op, body, inputs, heads=2, quantized=True, **forms[form]),
            )


GROUPS = conversions, layers, fused_convolutions, fused_products

if __name__ == "__main__":
    for group in GROUPS:
        results = {
            f"{name}: {index}": array.asnumpy()
            for name, arrays in group()
            for index, array in enumerate(arrays)
        }
        np.savez(Path(sys.argv[1]) / group.__name__, **results)
    print(mx.__name__)
