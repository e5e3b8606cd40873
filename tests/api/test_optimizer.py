import copy
import pickle
from types import SimpleNamespace

import numpy as np
import pytest

import glassnet as mx
from glassnet.runtime.programs.program import Program

# The weights after `train`, in MXNet 1.9.1.
RECORDED = [
    ("sgd", {}, [1.42542, -0.506043, 0.198885]),
    ("sgd", {"momentum": 0.9}, [1.14264, -0.573876, -0.0219025]),
    ("ccsgd", {"momentum": 0.9}, [1.14264, -0.573876, -0.0219025]),
    ("nag", {"momentum": 0.9}, [1.11594, -0.568529, -0.045827]),
    ("signum", {"wd_lh": 0.1}, [1.15907, -0.582758, -0.156505]),
    ("signum", {"momentum": 0}, [1.35845, -0.48425, 0.15]),
    ("lars", {"eta": 0.5, "eps": 0.01}, [1.41825, -0.488944, 0.198885]),
    ("lars", {"eta": 0.5, "momentum": 0.9}, [1.2482, -0.466656, 0.126267]),
    ("lbsgd", {"batch_scale": 2, "warmup_strategy": "sqrt", "momentum": 0.9},
     [1.3405, -0.522824, 0.235435]),
    ("lbsgd", {"batch_scale": 2, "warmup_strategy": "lars", "momentum": 0.9},
     [1.28536, -0.533482, 0.188203]),
    ("lbsgd", {"batch_scale": 2, "begin_epoch": 5}, [1.40001, -0.506748, 0.236812]),
    ("dcasgd", {"lamda": 2}, [1.42635, -0.506353, 0.200709]),
    ("adam", {}, [1.32899, -0.554965, 0.0876282]),
    ("adamax", {}, [1.38898, -0.53072, 0.151596]),
    ("nadam", {}, [1.27876, -0.618225, 0.0491312]),
    ("lamb", {}, [1.14954, -0.599128, 0.160826]),
    ("lamb", {"bias_correction": False, "upper_bound": 1}, [1.31757, -0.594821, 0.160826]),
    ("ftml", {}, [1.39425, -0.542323, 0.122389]),
    ("ftrl", {}, [0.12217, -0.0346357, 0.0120357]),
    ("adagrad", {}, [1.361, -0.545259, 0.10181]),
    ("adadelta", {}, [0.8049, -0.255763, 0.246958]),
    ("rmsprop", {"clip_weights": 1}, [0.967309, -0.647868, -0.210878]),
    ("rmsprop", {"centered": True}, [-0.401371, -1.44631, -2.25347]),
    ("groupadagrad", {"wd": 0}, [1.40009, -0.564926, 0.101815]),
    ("test", {}, [1.44837, -0.547096, 0.414949]),
]  # fmt: skip


def make(name, options=()):
    settings = {
        "learning_rate": 0.1, "wd": 0.1, "clip_gradient": 0.4, "rescale_grad": 0.5,
        "begin_num_update": 2, "param_idx2name": {0: "a_weight", 1: "a_bias"},
        "lr_scheduler": mx.lr_scheduler.FactorScheduler(3, 0.5, base_lr=0.1),
    }  # fmt: skip
    optimizer = mx.optimizer.create(name, **{**settings, **dict(options)})
    optimizer.set_lr_mult({"a_bias": 2})
    return mx.optimizer.get_updater(optimizer)


def start(dtype="float32"):
    return [mx.nd.array([[1.5, -0.5]], dtype=dtype), mx.nd.array([[0.25]], dtype=dtype)]


def train(updater, weights, steps=range(6), singly=False):
    for t in steps:
        values = [[np.sin(t + 1), np.cos(2 * t)]], [[np.sin(3 * t + 1)]]
        grads = [mx.nd.array(each, dtype=weights[0].dtype) for each in values]
        for call in zip([0, 1], grads, weights) if singly else [([0, 1], grads, weights)]:
            updater(*call)
    return [float(x) for weight in weights for x in weight.asnumpy().flat]


@pytest.mark.parametrize(("name", "options", "expected"), RECORDED)
def test_steps_are_mxnets(name, options, expected):
    assert train(make(name, options), start()) == pytest.approx(expected, rel=2e-5, abs=1e-6)


def test_every_optimizer_is_recorded():
    registered = mx.optimizer.Optimizer.opt_registry.items()
    built_in = {name for name, klass in registered if klass.__module__.startswith("glassnet")}
    assert built_in == {name for name, _, _ in RECORDED} | {"sgld"}


@pytest.mark.parametrize("dump_optimizer", [False, True])
@pytest.mark.parametrize(
    ("name", "options"),
    [*(row[:2] for row in RECORDED), ("dcasgd", {"momentum": 0.9}), ("sgld", {})],
)
def test_resuming_gives_the_bits_of_an_unbroken_run(name, options, dump_optimizer):
    updater, weights = make(name, options), start()
    train(updater, weights, range(3))
    saved, kept = updater.get_states(dump_optimizer), copy.deepcopy(weights)
    expected = train(updater, weights, range(3, 9))
    # The same updater is rolled back too, though its scheduler has gone further.
    for resumed in make("sgd") if dump_optimizer else make(name, options), updater:
        resumed.set_states(saved)
        assert train(resumed, copy.deepcopy(kept), range(3, 9)) == expected


@pytest.mark.parametrize("name", ["sgd", "nadam", "lars"])
def test_one_parameter_at_a_time_is_the_same(name):
    assert train(make(name), start(), singly=True) == train(make(name), start())


@pytest.mark.parametrize("name", ["sgd", "adam", "lamb"])
def test_an_update_is_one_plan_whatever_the_rate(name, monkeypatch, forbid_compiling):
    updater, weights = make(name, {"lr_scheduler": None}), start()
    train(updater, weights, [0])
    forbid_compiling()
    runs, run = [], Program.run
    monkeypatch.setattr(Program, "run", lambda *args: runs.append(run(*args)))
    updater.optimizer.set_learning_rate(0.37)
    updater.optimizer.clip_gradient = None
    train(updater, weights, [1])
    assert len(runs) == 1


@pytest.mark.parametrize(("name", "position"), [("sgd", 1), ("signum", 0)])
def test_mixed_precision_keeps_steps_that_float16_would_lose(name, position):
    weight, grad = mx.nd.ones(3, dtype="float16"), mx.nd.ones(3, dtype="float16")
    optimizer = mx.optimizer.create(name, learning_rate=1e-4, multi_precision=True)
    updater = mx.optimizer.get_updater(optimizer)
    for _ in range(10):
        updater(0, grad, weight)
    assert updater.states[0][position].asnumpy() == pytest.approx(0.999, abs=1e-6)
    assert (weight.asnumpy() == np.float16(0.999)).all()
    with pytest.warns(UserWarning, match="multi_precision"):
        mx.optimizer.get_updater(mx.optimizer.create(name))(0, grad, weight)


def test_an_update_operator_may_overwrite_a_weight_that_it_never_reads():
    weight, wide = mx.nd.ones(2, dtype="float16"), mx.nd.full(2, 3)
    mx.nd.mp_sgd_update(weight, weight.copy(), wide, lr=0.5, out=weight)
    assert weight.asnumpy().tolist() == wide.asnumpy().tolist() == [2.5, 2.5]


def test_sgld_adds_independent_noise_of_variance_lr():
    mx.random.seed(0)
    weights, grad = [mx.nd.zeros(20_000) for _ in range(2)], mx.nd.ones(20_000)
    mx.optimizer.get_updater(mx.optimizer.SGLD(learning_rate=0.25))([0, 1], [grad] * 2, weights)
    drawn = np.array([each.asnumpy() for each in weights])
    assert (drawn.mean(), drawn.var()) == pytest.approx((-0.125, 0.25), abs=0.01)
    assert abs(np.corrcoef(drawn)[0, 1]) < 0.03


def test_adamax_leaves_a_weight_without_gradient_alone():
    weight = mx.nd.ones(2)
    mx.optimizer.get_updater(mx.optimizer.Adamax(0.5))(0, mx.nd.array([0, 1]), weight)
    assert weight.asnumpy().tolist() == [1, 0.5]


@pytest.mark.parametrize(("lazy", "untouched"), [(True, 2), (False, 1)])
def test_a_lazy_update_touches_only_the_gradients_rows(lazy, untouched):
    optimizer = mx.optimizer.SGD(0.9, lazy, learning_rate=1, wd=0.5)
    updater, weight = mx.optimizer.get_updater(optimizer), mx.nd.full((2, 1), 2)
    updater(0, mx.nd.array([[0], [3]]).tostype("row_sparse"), weight)
    assert weight.asnumpy().tolist() == [[untouched], [-2]]
    assert updater.states[0].asnumpy().tolist() == [[untouched - 2], [-4]]


def test_multipliers_come_from_parameters_then_indices_then_names_then_the_symbol():
    names = ["a_weight", "b_bias", "c_gamma", "d_weight", "e_weight"]
    symbol = mx.sym.Group([mx.sym.var(n, lr_mult=2 if n != "c_gamma" else None) for n in names])
    optimizer = mx.optimizer.SGD(
        learning_rate=1, wd=1, sym=symbol, param_idx2name=dict(enumerate(names)),
        param_dict={4: SimpleNamespace(lr_mult=5, wd_mult=6)},
    )  # fmt: skip
    optimizer.set_lr_mult({"b_bias": 3, "d_weight": 9, 3: 4, 4: 9})
    assert optimizer._get_lrs(range(5)) == [2, 3, 1, 4, 5]
    assert optimizer._get_wds(range(5)) == [1, 0, 1, 1, 6]
    assert pickle.loads(pickle.dumps(optimizer)).param_dict == {}


def test_each_device_counts_its_own_updates():
    optimizer = mx.optimizer.Adam()
    for device in 0, 1, 0:
        weight = mx.nd.ones(1, mx.cpu(device))
        mx.optimizer.get_updater(optimizer)(0, weight.copy(), weight)
    assert optimizer._all_index_update_counts == {0: {0: 2}, 1: {0: 1}}
    assert optimizer.num_update == 2


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_a_subclass_that_overrides_update_is_called_for_each_parameter(dtype, monkeypatch):
    monkeypatch.setitem(mx.optimizer.Optimizer.opt_registry, "doubled", None)
    del mx.optimizer.Optimizer.opt_registry["doubled"]

    @mx.optimizer.register
    class Doubled(mx.optimizer.SGD):
        def update(self, index, weight, grad, state):
            super().update(index, weight, 2 * grad, state)

    options = {"momentum": 0.9, "multi_precision": True}
    expected = train(make("sgd", {**options, "rescale_grad": 1}), start(dtype))
    assert train(make("Doubled", options), start(dtype)) == expected


def test_a_subclass_may_supply_its_own_rates():
    class Inverse(mx.optimizer.SGD):
        def _get_lrs(self, indices):
            return [1 / self.num_update]

    updater, weights = mx.optimizer.get_updater(Inverse()), [mx.nd.zeros(1), mx.nd.zeros(1)]
    for _ in range(2):
        updater([0, 1], [mx.nd.ones(1)] * 2, weights)
    assert [each.asscalar() for each in weights] == [-1.5, -1.5]


def test_aggregate_num_gives_a_subclass_lists_of_one_dtype():
    calls = []

    class Listening(mx.optimizer.Optimizer):
        def update(self, index, weight, grad, state):
            calls.append(index)

    optimizer = Listening()
    arrays = [mx.nd.ones(1, dtype=each) for each in ("float32", "float64", "float32", "float32")]
    for optimizer.aggregate_num in 0, 2:
        mx.optimizer.get_updater(optimizer)([0, 1, 2, 3], arrays, arrays)
    assert calls == [0, 1, 2, 3, [0, 2], [3], [1]]


def test_mistakes_are_named():
    with pytest.raises(ValueError, match="did you mean 'adam'"):
        mx.optimizer.create("adamm")
    with pytest.raises(UserWarning, match="lr_scheduler"):
        make("sgd").optimizer.set_learning_rate(1)
    with pytest.raises(mx.MXNetError, match=r"'a_bias' is float32 \(3,\), but its gradient"):
        make("sgd")(1, mx.nd.ones(2), mx.nd.ones(3))
    with pytest.raises(mx.MXNetError, match="2 indices, 1 gradients"):
        make("sgd")([0, 1], start()[:1], start())
    with pytest.raises(mx.MXNetError, match="no weight decay"):
        train(make("groupadagrad"), start())
