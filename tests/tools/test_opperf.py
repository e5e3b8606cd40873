import json

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import glassnet as mx
from glassnet import nd
from glassnet.graph.operators import registry
from glassnet.tools import cli
from glassnet.tools.opperf import _calls, _defaults, run_performance_test

QUICK = {"warmup": 0, "runs": 1}
OPERATORS = sorted({registry.find(name).name for name in registry.names()})


def only(function, inputs, **options):
    (found,) = run_performance_test(function, [inputs], **QUICK, **options)
    ((result,),) = found.values()
    assert result.pop("inputs") is inputs and all(number > 0 for number in result.values())
    return result


def test_indices_may_be_given_as_an_array():
    indices = nd.random_uniform(low=0, high=1, shape=(1, 2))
    assert list(only(nd.gather_nd, {"data": (2, 22), "indices": indices})) == [
        "avg_time_forward_gather_nd", "avg_time_backward_gather_nd", "max_storage_mem_alloc_cpu/0",
    ]  # fmt: skip


def test_each_operator_has_a_result_for_each_input():
    cases = [{"lhs": (2, 3), "rhs": (1, 3)}, {"rhs": np.ones((300, 1)), "lhs": [1, 100]}]
    results = run_performance_test([nd.add, nd.broadcast_mul], cases, **QUICK)
    assert [list(each) for each in results] == [["add"], ["broadcast_mul"]]
    small, large = results[0]["add"]
    assert small["avg_time_backward_add"] > 0
    assert small["max_storage_mem_alloc_cpu/0"] < 120 <= large["max_storage_mem_alloc_cpu/0"]


def test_given_arrays_keep_their_values_and_move_to_the_context():
    seen, given = [], nd.array([1.5, 2.5], dtype="float64")

    def spy(data, rhs, shape):
        seen.append(
            (data.asnumpy().tolist(), rhs.asnumpy().tolist(), data.context, rhs.dtype, shape)
        )

    inputs = {"data": given, "rhs": np.array([3, 4]), "shape": (1, 2)}
    only(spy, inputs, ctx=mx.cpu(1), run_backward=False)
    assert seen[-1] == ([1.5, 2.5], [3, 4], mx.cpu(1), np.float32, (1, 2))


def test_an_operator_with_state_leaves_the_given_arrays_alone():
    momentum = nd.zeros(2)
    result = only(nd.sgd_mom_update, {"weight": (2,), "grad": (2,), "mom": momentum, "lr": 1})
    assert_array_equal(momentum.asnumpy(), [0, 0])
    assert not any("backward" in key for key in result)


@pytest.mark.parametrize(
    ("function", "inputs"),
    [
        (nd.concat, {"args0": (2, 3), "args1": (2, 4)}),
        (nd.add_n, {"args": [(2, 3), np.ones((2, 3))]}),
        (nd.reshape, {"data": (2, 3), "shape": (3, 2)}),
        (nd.contrib.quadratic, {"data": (2, 3), "a": 1}),
        (nd.split_v2, {"ary": (4, 3), "indices_or_sections": (1, 2)}),
        (nd.random.uniform, {"shape": (2, 3)}),
        (nd._internal._sample_unique_zipfian, {"range_max": 9, "shape": (2, 3)}),
        (nd.take, {"a": (3000, 2), "indices": np.array([2999])}),
    ],
)
def test_the_python_profiler_gives_percentiles(function, inputs):
    result = only(function, inputs, profiler="python", dtype="float16")
    assert list(result) == [f"{p}_time_{function.__name__}" for p in ("avg", "p50", "p90", "p99")]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"ops": "exp"}, "must be a function"),
        ({"profiler": "fast"}, "'native' or 'python'"),
        ({"runs": 0}, "runs 1 or more"),
        ({"inputs": [(2, 3)]}, "dict of arguments"),
        ({"inputs": [{"dta": (2, 3)}]}, "takes the inputs data, but got dta"),
        ({"inputs": [{"data": (10**9, 10**9)}]}, "cannot allocate"),
        ({"ops": lambda data: data * 2}, "run_backward=False"),
    ],
)
def test_mistakes_are_named(changes, message):
    with pytest.raises(mx.MXNetError, match=message):
        run_performance_test(**{"ops": nd.exp, "inputs": [{"data": (2,)}], **changes})


@pytest.mark.parametrize("name", OPERATORS)
def test_the_default_inputs_fit_their_operator(name):
    """An operator that does not take matrices needs a line in tools/opperf/_defaults.py."""
    operator = registry.find(name)
    if operator.definer is not None:
        with pytest.raises(mx.MXNetError, match="the user's own code"):
            _defaults.default_inputs(operator)
        return
    function = getattr(nd._internal if name.startswith("_") else nd.op, name)
    call = _calls.Case(function, _defaults.default_inputs(operator), np.dtype("float32"), mx.cpu())
    graph, arrays = call._graph()
    shapes = {key: array.shape for key, array in arrays.items()}
    arguments, _, states = graph.infer_shape_partial(**shapes)  # raises for what does not fit
    assert sorted(arguments + states) == sorted(shapes.values())


def test_the_command_writes_markdown_and_json(tmp_path, capsys):
    arguments = ["opperf", "nd.dot", "contrib.quadratic", "Custom", "--warmup=0", "--runs=1"]
    assert cli.main(arguments) == 0
    rows = [line.split(" | ") for line in capsys.readouterr().out.splitlines()]
    assert [row[0] for row in rows[2:]] == ["| `dot`", "| `_contrib_quadratic`", "| `Custom`"]
    assert float(rows[2][1]) > 0 and float(rows[2][2]) > 0 and "not run: " in rows[4][-1]
    assert cli.main([*arguments, "--forward-only", "-o", str(tmp_path / "all.json")]) == 0
    (dot,) = json.loads((tmp_path / "all.json").read_text())[0]["dot"]
    assert dot["inputs"] == {"lhs": [256, 256], "rhs": [256, 256]} and len(dot) == 3


@pytest.mark.parametrize(
    ("argument", "message"), [("Convolutoin", "Convolution"), ("--dtype=real", "real")]
)
def test_the_command_refuses_wrong_words_at_once(argument, message, capsys):
    assert cli.main(["opperf", argument]) == 1
    assert message in capsys.readouterr().err
