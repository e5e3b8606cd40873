import nn_samples
import numpy as np
import pytest
import tensor_samples

import glassnet as mx
from glassnet import debug, nd, sym
from glassnet.codegen.templates.formula import Draft
from glassnet.graph.passes import pipeline
from glassnet.graph.passes.rewriting import rewrite
from glassnet.graph.primitives.elementwise import Map
from glassnet.runtime.native import jit
from glassnet.tools import cli


def network():
    net = sym.Convolution(sym.var("data"), kernel=(3, 3), num_filter=4, name="conv")
    net = sym.tanh(sym.BatchNorm(net, fix_gamma=False, name="norm"), name="tanh")
    net = sym.Pooling(net, kernel=(2, 2), stride=(2, 2), name="pool")
    net = sym.FullyConnected(sym.Dropout(net, name="drop"), num_hidden=5, name="fc")
    return sym.softmax(sym.sin(net, name="sin"), name="soft")


def bound(net, **shapes):
    executor, random = net.simple_bind(mx.cpu(), **shapes), np.random.default_rng(0)
    for array in executor.arg_arrays:
        array[:] = random.normal(size=array.shape)
    for array in executor.aux_arrays:
        array[:] = 1
    return executor


def checked(executor, backward=False):
    with debug.check() as verdict:
        executor.forward(is_train=backward)
        if backward:
            executor.backward(executor.outputs[0].copy())
    return verdict


@pytest.fixture
def miscompile(monkeypatch):
    """Makes generated code call one function in place of another."""

    def plant(right, wrong):
        add = Draft.add
        monkeypatch.setattr(
            Draft, "add", lambda self, t: add(self, t._replace(op=wrong) if t.op == right else t)
        )

    return plant


def test_sound_code_passes_with_its_own_kernels_and_gives_its_usual_results(monkeypatch):
    kernels, load = [], jit.load
    monkeypatch.setattr(jit, "load", lambda *args: kernels[-1].add(args[0]) or load(*args))
    plain, audited = (bound(network(), data=(2, 3, 8, 8)) for _ in range(2))
    mx.random.seed(1), kernels.append(set())
    plain.forward(is_train=True), plain.backward(plain.outputs[0].copy())
    mx.random.seed(1), kernels.append(set())
    assert checked(audited, backward=True).passed
    assert kernels[1] and kernels[1] <= kernels[0]
    for left, right in zip(*(e.outputs + e.grad_arrays + e.aux_arrays for e in (plain, audited))):
        np.testing.assert_array_equal(left.asnumpy(), right.asnumpy())


@pytest.mark.parametrize(
    "right, wrong, node, backward",
    [("tanh", "erf", "tanh", False), ("sqrt", "abs", "norm", False), ("cos", "sin", "sin", True)],
    ids=["in an epilogue", "hoisted", "in a gradient"],
)
def test_a_wrong_kernel_is_named_and_those_after_it_are_not(
    right, wrong, node, backward, miscompile
):
    miscompile(right, wrong)
    executor = bound(network(), data=(2, 3, 8, 8))
    executor.aux_dict["norm_moving_var"][:] = 3
    verdict = checked(executor, backward)
    (fault,) = verdict.faults
    assert node in fault.nodes and fault.backward == backward and not verdict.passed
    assert verdict.rounding and "FAILED" in str(verdict)


def test_a_wrong_kernel_in_a_loop_and_from_the_command_line(miscompile, tmp_path, capsys):
    net = sym.RNN(sym.var("data"), state_size=4, num_layers=1, mode="gru", name="gru")
    net.save(path := str(tmp_path / "net.json"))
    assert cli.main(["check", path, "--shape", "data=5,2,3"]) == 0
    miscompile("tanh", "erf")
    assert cli.main(["check", path, "--shape", "data=5,2,3"]) == 1
    assert "gru (RNN" in capsys.readouterr().out.partition("FAILED")[2]


def test_a_small_fault_beside_a_huge_mask(miscompile):
    miscompile("sin", "tanh")
    net = sym.sin(sym.var("x"), name="sin") + sym.var("mask")
    executor = net.bind(mx.cpu(), [nd.full(8, 0.3), nd.array([-1e9] * 2 + [0] * 6)])
    assert [fault.nodes[0] for fault in checked(executor).faults] == ["sin"]


def test_a_wrong_pass_is_named(monkeypatch):
    def careless(graph):
        return rewrite(graph, lambda v: v.operands[0] if v.primitive == Map("sin") else None)

    monkeypatch.setattr(pipeline, "PASSES", (*pipeline.PASSES, careless))
    (fault,) = checked(bound(network(), data=(2, 3, 8, 8))).faults
    assert "the pass careless" in str(fault)


def test_accumulated_rounding_is_no_fault():
    net = sym.var("x")
    for _ in range(12):  # each step magnifies an error several times
        net = sym.sin(sym.dot(net, sym.var("w")) * 3)
    verdict = checked(bound(net, x=(4, 16), w=(16, 16)))
    assert verdict.passed and max(finding.error for finding in verdict.rounding) > 0.1


@pytest.mark.parametrize(
    "decide",
    [
        lambda y: sym.argmax(y, axis=1),
        lambda y: sym.topk(y, k=3),
        lambda y: y > 1,
        lambda y: sym.floor(y),
        lambda y: sym.sign(y - sym.ones_like(y)) * 100,
        lambda y: sym.contrib.box_nms(
            sym.concat(y.reshape((64, 1)), sym.arange(256).reshape((64, 4)) / 256),
            coord_start=1,
            score_index=0,
        ),
    ],
    ids=["argmax", "topk", "greater", "floor", "sign", "box_nms"],
)
def test_ties_raise_no_false_alarm(decide):
    x = sym.var("x")
    nearly_one = sym.exp(x) * sym.exp(-x) + sym.square(x) * 1e-9
    verdict = checked(bound(decide(nearly_one), x=(4, 16)))
    assert verdict.passed and verdict.rounding


def test_overflow_and_cancellation_raise_no_false_alarm():
    x = sym.var("x")
    net = sym.Group([sym.exp(x * 100), sym.exp(x * 100) / sym.exp(x * 99), (x + 1e6) - 1e6])
    verdict = checked(bound(net, x=(64,)))
    assert verdict.passed and verdict.rounding


@pytest.mark.parametrize("sample", [*tensor_samples.SAMPLES, *nn_samples.SAMPLES][::12], ids=str)
def test_operators_raise_no_false_alarm(sample):
    with debug.check() as verdict:
        sample.run()
    assert verdict.passed, str(verdict)


def test_plans_that_only_copy_or_that_ignore_their_head_gradient():
    assert checked(bound(sym.transpose(sym.var("x")), x=(2, 3))).passed
    assert checked(bound(sym.slice(sym.var("x"), begin=3, end=1), x=(5, 6)), backward=True).passed


def test_a_size_that_depends_on_the_data():
    x = sym.var("x")
    net = sym.exp(sym.contrib.boolean_mask(x, sym.sum(x, axis=1) > 0), name="exp")
    executor = net.bind(mx.cpu(), [nd.array([[1, 2], [-3, 1], [0, 1]])], [nd.zeros((3, 2))])
    assert checked(executor, backward=True).passed
    with debug.statistics(executor, "exp") as rows:
        executor.forward()
    assert rows[0].shape == (2, 2)


def test_tapped_plans_and_empty_blocks_do_not_pass():
    with debug.check() as verdict:
        pass
    assert not verdict.passed
    executor = bound(network(), data=(2, 3, 8, 8))
    executor.set_monitor_callback(print)
    with pytest.raises(mx.MXNetError, match="monitor"):
        checked(executor)
