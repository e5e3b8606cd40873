import itertools
import json
import subprocess
import sys
import threading

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import glassnet as mx
from glassnet import gluon, nd, profiler, sym
from glassnet.profiler import _statistics, _trace
from glassnet.runtime.watching import timing

ODD_NAME = '</script><b>"x\\\n'
OPERATORS_ONLY = {"profile_memory": False, "profile_api": False}


@pytest.fixture(autouse=True)
def path(tmp_path):
    path = tmp_path / "trace.json"
    profiler.set_config(filename=path, continuous_dump=False)
    yield path
    profiler.set_config(filename=path, continuous_dump=False)
    profiler.dump()
    profiler.dumps(reset=True)


def rows(category="operator", kind="Time", **options):
    return json.loads(profiler.dumps(format="json", **options))[kind].get(category, {})


def counts(category="operator"):
    return {name: row["Count"] for name, row in rows(category).items()}


def events(path, phases):
    profiler.dump()
    return [each for each in json.loads(path.read_text())["traceEvents"] if each["ph"] in phases]


def dense(name="fc"):
    net = sym.relu(sym.FullyConnected(sym.var("data"), num_hidden=4, name=name), name="act")
    return net.simple_bind(mx.cpu(), data=(2, 3))


def test_each_call_is_counted_under_its_operator():
    a = nd.ones((8, 4))
    profiler.set_state("run")
    for _ in range(3):
        nd.dot(a, a, transpose_b=True)
    nd.transpose(a)  # only a copy
    nd.sort(a)  # a host call
    profiler.set_state("stop")
    nd.exp(a)
    assert counts() == {"dot": 3, "transpose": 1, "sort": 1}
    assert all(0 < row["Min"] <= row["Avg"] <= row["Max"] for row in rows().values())
    (row,) = [line.split() for line in profiler.dumps(reset=True).splitlines() if "dot" in line]
    assert row[:2] == ["dot", "3"] and float(row[-1]) > 0
    assert not counts()


def test_fused_nodes_share_their_kernel_forward_and_backward(path):
    executor = dense(ODD_NAME)
    profiler.set_state("run")
    executor.forward(is_train=True)
    executor.backward()
    assert counts() == dict.fromkeys(
        ["FullyConnected", "relu", "_backward_FullyConnected", "_backward_relu"], 1
    )
    kernels = events(path, "X")
    total = sum(row["Total"] for row in rows().values())
    assert total == pytest.approx(sum(each["dur"] for each in kernels) / 1e3)
    product = next(each for each in kernels if each["args"]["algorithm"].startswith("matmul"))
    assert product["name"] == "FullyConnected"
    assert product["args"]["nodes"] == f"{ODD_NAME} (FullyConnected), act (relu)"
    starts = [each["ts"] for each in kernels]
    assert starts == sorted(starts)


def test_pause_and_the_kinds_of_calls_filter_what_is_recorded(path):
    a, executor = nd.ones(3), dense()
    profiler.resume()  # starts nothing
    nd.sin(a)
    profiler.set_config(filename=path, profile_symbolic=False, continuous_dump=False)
    profiler.set_state("run")
    executor.forward()
    profiler.pause()
    nd.exp(a)
    assert not timing.listeners
    profiler.resume()
    nd.log(a)
    profiler.set_config(filename=path, profile_imperative=False, continuous_dump=False)
    nd.cos(a)
    assert counts() == {"log": 1}


def test_tasks_counters_markers_and_scopes(path):
    domain = profiler.Domain("job")
    spans = [domain.new_task(ODD_NAME), domain.new_frame("step"), profiler.Event("load")]
    profiler.set_state("run")
    for method in ("start", "stop"):
        for span in spans:
            getattr(span, method)()
    counter = domain.new_counter("queue", 5)
    counter += 2
    counter.decrement()
    domain.new_marker("here").mark("global")
    with profiler.scope("outer"), profiler.scope("inner", append_mode=True):
        pass
    assert [counts(each) for each in ("job", "job,frame", "event", "scope")] == [
        {ODD_NAME: 1}, {"step": 1}, {"load": 1}, {"outer": 1, "outer:inner": 1}
    ]  # fmt: skip
    assert rows("job", "Counters")["queue"]["Max"] == 7 and repr(ODD_NAME) in profiler.dumps()
    assert [each["args"] for each in events(path, "C")] == [{"queue": n} for n in (5, 7, 6)]
    assert [(each["name"], each["s"]) for each in events(path, "i")] == [("here", "g")]
    begins, ends = ([(e["id"], e["name"]) for e in events(path, phase)] for phase in "be")
    assert begins == ends and len(set(begins)) == 5


def test_rows_are_sorted_as_asked():
    a = nd.ones(3)
    profiler.set_state("run")
    for function in (nd.exp, nd.log, nd.log):
        function(a)
    assert list(rows(sort_by="count")) == ["log", "exp"]
    assert list(rows(sort_by="count", ascending=True)) == ["exp", "log"]


def test_memory_in_use_rises_and_falls(path):
    before = nd.zeros(10**6)
    profiler.set_state("run")
    first, second = nd.zeros(250_000), nd.zeros(500_000)
    view = first[:10]
    del before, first, second
    profiler.pause()
    del view
    profiler.resume()
    nd.zeros(1000)
    use = rows("Device Storage", "Memory")["Memory: cpu/0"]
    assert (use["Min"], use["Max"]) == pytest.approx((0, 3000), abs=20)
    assert "Max Use  (kB)" in profiler.dumps()
    levels = [each["args"]["Memory: cpu/0"] // 10**6 for each in events(path, "C")]
    assert [level for level, _ in itertools.groupby(levels)] == [1, 3, 1, 0]


def test_api_calls_are_timed_whole_and_only_meanwhile(path):
    a, block, forward = nd.ones((2, 3)), gluon.nn.Dense(2, in_units=3), mx.executor.Executor.forward
    block.initialize()
    block.hybridize()
    profiler.set_state("run")
    executor = dense()
    executor.forward(is_train=True)
    executor.backward()
    with mx.autograd.record():
        result = nd.exp(block(a)) * 2
    result.backward()
    result.asnumpy()
    once = "ExecutorSimpleBindEx ExecutorForward ExecutorBackwardEx InvokeCachedOpEx"
    once += " AutogradBackwardEx NDArraySyncCopyToCPU"
    expected = {f"MX{name}": 1 for name in once.split()} | {"MXImperativeInvokeEx": 2}
    assert counts("MXNET_C_API") == expected
    assert {each["name"] for each in events(path, "b")} == expected.keys()
    assert mx.executor.Executor.forward is forward


def test_a_custom_operator_is_divided_between_its_calls_and_its_python():
    for name, function in {"Sine": nd.sin, "Root": nd.sqrt}.items():

        class Op(mx.operator.CustomOp, mx.operator.CustomOpProp):
            def create_operator(self, *_):
                return self

            def forward(self, in_data, out_data, function=function, **_):
                out_data[0][:] = function(in_data[0])

        mx.operator.register(name)(Op)
    net = sym.Custom(sym.Custom(sym.var("data"), op_type="Sine"), op_type="Root")
    executor = net.bind(mx.cpu(), [nd.ones(3)])
    profiler.set_state("run")
    executor.forward()
    names = ["Sine::sin", "Sine::pure_python", "Root::sqrt", "Root::pure_python"]
    assert counts("Custom Operator") == dict.fromkeys(names, 1)
    parts = sum(row["Total"] for row in rows("Custom Operator").values())
    assert 0 < parts <= rows()["Custom"]["Total"] * 1.001


def test_memory_and_calls_can_be_left_out_while_it_runs(path):
    profiler.set_state("run")
    profiler.set_config(filename=path, continuous_dump=False, **OPERATORS_ONLY)
    nd.exp(nd.ones(3))
    found = json.loads(profiler.dumps(format="json"))
    assert (list(found["Time"]), found["Memory"]) == (["operator"], {})


def test_memory_is_bounded_and_totals_stay_exact(path, monkeypatch):
    profiler.set_config(filename=path, continuous_dump=False, **OPERATORS_ONLY)
    monkeypatch.setattr(_trace, "MOST_EVENTS", 5)
    monkeypatch.setattr(_statistics, "MOST_ROWS", 2)
    a = nd.ones(3)
    profiler.dump()
    profiler.set_state("run")
    for function in [nd.exp] * 10 + [nd.log, nd.sin, nd.cos]:
        function(a)
    assert counts() == {"exp": 10, "log": 1} and counts("(others)") == {"(others)": 2}
    assert [each["name"] for each in events(path, "X")] == ["exp", "exp", "log", "sin", "cos"]
    assert json.loads(path.read_text())["otherData"] == {"dropped events": 8}


def test_a_finished_dump_stops_the_profiler_and_the_next_run_starts_afresh(path):
    a = nd.ones(3)
    profiler.set_state("run")
    nd.exp(a)
    profiler.dump(finished=False)
    nd.log(a)
    profiler.dump()
    nd.sin(a)
    assert [each["name"] for each in events(path, "X")] == ["exp", "log"]
    profiler.set_state("run")
    nd.cos(a)
    assert [each["name"] for each in events(path, "X")] == ["cos"]


def test_a_continuous_dump_writes_while_running_and_at_exit(path):
    script = f"""
import os, glassnet as mx
mx.profiler.set_config(filename={str(path)!r}, dump_period=1e-9)
mx.profiler.set_state("run")
marker = mx.profiler.Domain("d").new_marker("m")
marker.mark()
assert os.path.exists({str(path)!r})
marker.mark()
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    assert [each["ph"] for each in json.loads(path.read_text())["traceEvents"]] == ["M", "i", "i"]


def test_threads_are_told_apart_and_results_are_unchanged(path):
    a, results = nd.array(np.arange(6)), []
    expected = nd.exp(a).asnumpy()
    profiler.set_state("run")
    thread = threading.Thread(target=lambda: results.append(nd.exp(a)))
    thread.start()
    results.append(nd.exp(a))
    thread.join()
    assert len({each["tid"] for each in events(path, "X")}) == 2
    assert_array_equal([each.asnumpy() for each in results], [expected] * 2)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: profiler.set_state("go"), "'run' or 'stop'"),
        (lambda: profiler.dumps(format="csv"), "'table' or 'json'"),
        (lambda: profiler.dumps(sort_by="name"), "sort_by must be"),
        (lambda: profiler.pause("server"), "no parameter servers"),
        (lambda: profiler.set_config(dump_period=0), "must be positive"),
        (lambda: profiler.Event("e").stop(), "was not started"),
        (lambda: profiler.Domain("d").new_marker("m").mark("world"), "scope must be"),
    ],
)
def test_wrong_calls_say_why(call, message):
    with pytest.raises(mx.MXNetError, match=message):
        call()


def test_filled_arrays_are_operators():
    profiler.set_state("run")
    nd.zeros(3), nd.zeros(3), nd.ones(3), nd.full(3, 2.5)
    profiler.set_state("stop")
    nd.zeros(3)
    assert counts("operator") == {"_zeros": 2, "_ones": 1, "_full": 1}
