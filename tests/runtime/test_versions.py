"""What is prepared from a weight follows every write to it."""

import glassnet as mx


def test_a_weight_that_was_read_while_a_run_wrote_it_is_prepared_again():
    writer = (mx.sym.var("x") * 2).bind(mx.cpu(), {"x": mx.nd.ones((2, 2))})
    dense = mx.sym.FullyConnected(mx.sym.var("y"), mx.sym.var("w"), num_hidden=2, no_bias=True)
    reader = dense.bind(mx.cpu(), {"y": mx.nd.ones((1, 2)), "w": writer.forward()[0]})
    writer.set_monitor_callback(lambda name, array: name == "x" and reader.forward(), True)
    writer.forward(x=mx.nd.full((2, 2), 5))
    assert reader.forward()[0].asnumpy().tolist() == [[20, 20]]
