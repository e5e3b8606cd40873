import numpy as np
import pytest
from numpy.testing import assert_allclose

import glassnet as mx
from glassnet import nd, passes, sym

DATA = sym.var("data")


def random_values(net, dtype="float32", **shapes):
    generator = np.random.default_rng(0)
    args, _, aux = net.infer_shape(**shapes)
    return [
        {n: nd.array(generator.uniform(0.2, 1, s), dtype=dtype) for n, s in zip(names, found)}
        for names, found in ((net.list_arguments(), args), (net.list_auxiliary_states(), aux))
    ]


def outputs(net, args, aux):
    return [each.asnumpy() for each in net.bind(mx.cpu(), args, aux_states=aux).forward()]


def operators(net):
    return [passes.Node(each).op for each in net.get_internals() if passes.Node(each).op != "null"]


def assert_alike(left, right):
    for one, other in zip(outputs(*left), outputs(*right), strict=True):
        assert_allclose(one, other, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    ("layer", "options"),
    [
        (sym.Convolution(DATA, kernel=(2, 2), num_filter=6, num_group=2), {}),
        (sym.Convolution(DATA, kernel=(1, 1), num_filter=3, no_bias=True), {"fix_gamma": False}),
        (sym.Convolution(DATA, kernel=(1, 1), num_filter=3, layout="NHWC"), {"axis": 3}),
        (sym.Deconvolution(DATA, kernel=(2, 2), num_filter=6, num_group=2), {"eps": 0.1}),
        (sym.Deconvolution(DATA, kernel=(2, 2), num_filter=6, layout="NHWC"), {"axis": -1}),
        (sym.FullyConnected(DATA, num_hidden=3), {"fix_gamma": False}),
        (sym.FullyConnected(DATA, num_hidden=3, flatten=False), {"axis": -1}),
    ],
)
def test_folding_keeps_the_outputs(layer, options):
    net = sym.BatchNorm(layer, name="bn", **options)
    model = net, *random_values(net, data=(2, 4, 3, 3))
    folded, args, aux = passes.fold_batch_norm(*model)
    assert operators(folded) == operators(layer) and folded.list_outputs() == ["bn_output"]
    assert sorted(args) == sorted(folded.list_arguments()) and not aux
    assert_alike(model, (folded, args, aux))


def test_folding_spares_what_others_read():
    weight = sym.var("weight")
    one, two, three = (sym.FullyConnected(DATA, weight, num_hidden=2) for _ in range(3))
    rows = sym.FullyConnected(DATA, num_hidden=2, flatten=False)
    net = sym.Group([*map(sym.BatchNorm, (one, two, three, rows)), three])
    args, aux = random_values(net, data=(2, 2, 2))
    model = net, dict(args), dict(aux)
    folded = net.optimize_for("fold_batch_norm", args, aux)
    assert operators(folded).count("BatchNorm") == 2 and args["weight"] is model[1]["weight"]
    assert_alike(model, (folded, args, aux))


def test_folding_needs_parameters_and_never_overflows():
    net = sym.BatchNorm(sym.FullyConnected(DATA, num_hidden=2, name="fc"), name="bn")
    with pytest.raises(mx.MXNetError, match=r"bn .*without the model's parameters"):
        net.get_backend_symbol("fold_batch_norm")
    args, aux = random_values(net, "float16", data=(1, 2))
    assert passes.fold_batch_norm(net, args, aux)[1]["fc_weight"].dtype == np.float16
    args["fc_weight"][:], aux["bn_moving_var"][:] = 60000, 0
    assert "BatchNorm" in operators(passes.fold_batch_norm(net, args, aux)[0])


@pytest.mark.parametrize(
    "net",
    [
        sym.SoftmaxOutput(DATA),
        sym.SoftmaxOutput(DATA, multi_output=True),
        sym.SoftmaxOutput(DATA, preserve_shape=True),
        sym.LogisticRegressionOutput(DATA, sym.var("target")),
        sym.LinearRegressionOutput(sym.exp(DATA), label=DATA),
        sym.SVMOutput(DATA),
    ],
)
def test_a_loss_layer_becomes_its_prediction(net):
    model = net, *random_values(net, data=(2, 3, 4))
    stripped = passes.strip_training_heads(*model)
    assert stripped[0].list_arguments() == list(stripped[1]) == ["data"]
    assert stripped[0].list_outputs() == net.list_outputs()
    assert_alike(model, stripped)


def test_outputs_that_need_a_label_are_dropped():
    scores = sym.FullyConnected(DATA, num_hidden=2, name="fc")
    loss = sym.MakeLoss(sym.square(scores - sym.var("y")))
    both = sym.Group([loss, sym.sigmoid(scores, name="p")])
    assert both.optimize_for("strip_training_heads", label_names=["y"]).list_outputs() == [
        "p_output"
    ]
    assert loss.optimize_for("strip_training_heads", label_names="y").list_outputs() == [
        "fc_output"
    ]
    text = sym.dot(scores, sym.var("label")).tojson().replace('"dot"', '"WarpCTC"')
    assert sym.load_json(text).optimize_for("strip_training_heads").list_outputs() == ["fc_output"]


@pytest.mark.parametrize("batch", [1, 4])
@pytest.mark.parametrize(
    "build",
    [
        lambda n: DATA.reshape((n, -1)),
        lambda n: DATA.reshape((n, 30)),
        lambda n: sym.Reshape(DATA, target_shape=(n, 0)),
        lambda n: DATA.reshape((n * 5, 6)).reshape((n, 5, 2, 3)),
        lambda n: DATA.swapaxes(0, 1).reshape((5 * n, 6)).reshape((5, n, 6)),
        lambda n: (DATA + sym.zeros((0, 5, 6))).reshape((n, 0, 2, -1)),
        lambda n: DATA.reshape((-1, 1, 6)).reshape((0, -1)),
        lambda n: sym.broadcast_add(DATA, sym.ones((6,)).reshape((1, 1, 6))),
    ],
)
def test_a_freed_graph_is_the_one_written_for_the_other_batch_size(build, batch):
    freed = build(batch).optimize_for("free_batch_size", shape_dict={"data": (batch, 5, 6)})
    assert freed.infer_shape(data=(7, 5, 6)) == build(7).infer_shape(data=(7, 5, 6))


def test_freeing_uses_declared_shapes_and_says_what_stops_it():
    declared = sym.var("data", shape=(4, 2, 3)).reshape((4, -1))
    assert declared.get_backend_symbol("free_batch_size").attr("shape") == "(0, -1)"
    with pytest.raises(mx.MXNetError, match="needs shape_dict, with a shape for data"):
        DATA.reshape((4, -1)).get_backend_symbol("free_batch_size")
    fixed = sym.elemwise_add(DATA, sym.zeros((4, 3)), name="plus")
    with pytest.raises(mx.MXNetError, match="more than reshapes fix the batch size at 4: plus"):
        fixed.optimize_for("free_batch_size", shape_dict={"data": (4, 3)})
