from resnet import resnet

from glassnet import sym
from glassnet._inspection.dumps import stages
from glassnet._inspection.dumps.blocks import find_blocks
from glassnet._inspection.dumps.subject import Subject


def blocks_of(symbol):
    items = stages.outline(Subject(symbol._network(), {}, {})).nodes
    return {
        item.name: [path[-1] for path in paths] for item, paths in zip(items, find_blocks(items))
    }


def test_blocks_nest_by_prefix():
    blocks = blocks_of(resnet(18))
    assert blocks["stage2_block1_1_conv"] == ["stage2", "stage2_block1", "stage2_block1_1"]
    assert blocks["scores"] == blocks["stem_conv_weight"] == []


def test_a_prefix_of_scattered_nodes_is_no_block():
    net = sym.var("data")
    for layer in range(3):
        net = sym.relu(sym.exp(net, name=f"exp_{layer}"), name=f"relu_{layer}")
    assert not any(blocks_of(net).values())


def test_an_automatic_name_stays_with_its_inputs():
    data = sym.var("data")
    total = sym.exp(data, name="unit_a") + sym.log(data, name="unit_b")
    assert blocks_of(sym.relu(total, name="end"))[total.name] == ["unit"]


def test_what_a_quantizer_adds_stays_with_the_modules_beside_it():
    net = sym.var("data")
    for module in ("first", "second"):
        weight = sym.exp(sym.var(f"{module}_weight"), name=f"w_{module}_DequantizeLinear")
        net = sym.dot(net, weight, name=f"node_{module}", attr={"__module__": module})
        net = sym.round(net, name=f"t_{module}_QuantizeLinear")
    blocks = blocks_of(net)
    assert blocks["w_second_DequantizeLinear"] == blocks["t_second_QuantizeLinear"] == ["second"]


def test_declared_modules_go_before_names():
    net = sym.var("data")
    for number, module in enumerate(["m.self_attn.q", "m.self_attn.q", "m.self_attn", "", "m.end"]):
        net = sym.exp(net, name=f"node_Exp_{number}", attr={"__module__": module})
    blocks = blocks_of(sym.exp(net, name="/Exp"))
    assert blocks["node_Exp_1"] == ["m", "m.self_attn", "m.self_attn.q"]
    assert blocks["node_Exp_3"] == ["m", "m.self_attn"]
    assert (blocks["node_Exp_4"], blocks["/Exp"]) == (["m"], [])
