"""Threads, forks and exits. A hang shows as a process that outlasts `scripts.PATIENCE`."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scripts
from faults import work


@pytest.fixture
def in_threads():
    """Calls a function with the numbers 0 to 5 at once, and switches threads as often as it can."""
    usual, start = sys.getswitchinterval(), threading.Barrier(6)
    sys.setswitchinterval(1e-6)
    with ThreadPoolExecutor(6) as pool:
        yield lambda job: list(pool.map(lambda n: (start.wait(), job(n))[1], range(6)))
    sys.setswitchinterval(usual)


def test_executors_of_one_symbol_in_many_threads(in_threads):
    symbol = work.network()

    def train(number):
        for rows in 1 + number, 100 + number:
            executor = work.bind(rows, symbol, "write")
            for step in range(10):
                data = work.check(executor, 100 * number + step)
                executor.backward()
                wanted = (data @ work.WEIGHT.T > 0) @ work.WEIGHT
                np.testing.assert_array_equal(executor.grad_dict["data"].asnumpy(), wanted)

    in_threads(train)


@pytest.mark.parametrize("reshaped", [False, True])
def test_one_executor_from_many_threads(in_threads, reshaped):
    shared = work.bind(grad_req="write")

    def serve(number):
        executor = shared.reshape(data=(100 + number, work.WIDTH)) if reshaped else shared
        for step in range(40):
            work.check(executor, 100 * number + step)

    in_threads(serve)


def test_another_threads_forward_still_writes_the_outputs():
    executor = work.bind(1)
    assert executor.forward() is executor.outputs
    with ThreadPoolExecutor(1) as pool:
        kept = pool.submit(executor.forward).result()
        data = pool.submit(work.check, executor, 0).result()
    for outputs in kept, executor.outputs:
        np.testing.assert_array_equal(outputs[0].asnumpy(), np.maximum(data @ work.WEIGHT.T, 0))


def test_threads_that_are_the_first_to_use_the_package():
    script = """
    import sys, glassnet as mx
    from concurrent.futures import ThreadPoolExecutor
    sys.setswitchinterval(1e-5)
    jobs = [
        lambda: mx.nd.ones(2).sum().asscalar(),
        lambda: mx.sym.ones(2).sum().eval()[0].asscalar(),
        lambda: mx.gluon.nn.Activation("relu")(mx.nd.ones(2)).sum().asscalar(),
        lambda: len(mx.mod.Module(mx.sym.var("data") + 1, label_names=None).data_names) + 1.0,
        lambda: mx.io.NDArrayIter(mx.nd.ones(2), batch_size=2).next().data[0].sum().asscalar(),
    ]
    print(*ThreadPoolExecutor(len(jobs)).map(lambda job: job(), jobs))
    """
    assert scripts.run(script).split() == ["2.0"] * 5


FORK = """
import faulthandler, gc, os, sys, threading, time, traceback
import glassnet as mx, scripts

def fork_and(job):
    if child := os.fork():
        assert os.waitpid(child, 0)[1] == 0
        return
    faulthandler.dump_traceback_later(scripts.PATIENCE / 4, exit=True)
    try:
        job()
        assert gc.isenabled()
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)
"""

# A thread stops inside each function in turn, and so with whatever locks are held there.
STOPPED = """
from faults import work
from glassnet.runtime.native import jit

def job(executor):
    block = mx.gluon.nn.Dense(2)
    block.initialize()
    block.hybridize()
    assert block(mx.nd.ones((1, 3))).shape == (1, 2)
    work.check(executor or work.bind(), 0)
    work.check(work.bind(), 1)
    jit.load.cache_clear()
    gc.collect()

def stop_in(name, executor, stopped, forked):
    module, function, *within = name.split(":")
    def profile(frame, event, _):
        if event != "return" or frame.f_code.co_name != function or stopped.is_set():
            return
        callers = [each.f_code.co_name for each, _ in traceback.walk_stack(frame)]
        if frame.f_globals.get("__name__") == module and {*within} <= {*callers}:
            stopped.set()
            forked.wait(0.2)  # a fork may wait for this thread
    sys.setprofile(profile)
    job(executor)

os.register_at_fork(after_in_parent=lambda: forked.set())
for name in sys.argv[1:]:
    stopped, forked = threading.Event(), threading.Event()
    executor = work.bind() if name != sys.argv[1] else None
    thread = threading.Thread(target=stop_in, args=(name, executor, stopped, forked))
    thread.start()
    while not stopped.wait(0.01):
        assert thread.is_alive() or stopped.is_set(), f"{name} was not reached"
    fork_and(lambda: job(executor))
    thread.join()
    print(name)
"""


@pytest.mark.parametrize(
    "places",
    [
        ["glassnet.gluon.parameter:<module>"],
        [
            "glassnet.runtime.native.pool:__init__",
            "glassnet.graph.network.nodes:instance",
            "glassnet.gluon._hybrid:_new_trace",
            "glassnet.executor._executor:_assign",
            "glassnet.graph.passes.pipeline:optimize",
            "llvmlite.binding.ffi:__enter__:__del__",
        ],
    ],
    ids=["import", "locks"],
)
@pytest.mark.posix
def test_a_fork_while_another_thread_holds_a_lock(places):
    assert scripts.run(FORK + STOPPED, *places, OMP_NUM_THREADS="3").split() == places


BUSY = """
from faults import work

def serve(executor):
    while True:
        work.check(executor, 0)
        running.set()

def compile_and_drop():
    from glassnet.runtime import cache
    from glassnet.runtime.native import jit
    cache.load = lambda key: None
    while True:
        work.check(work.bind(), 0)
        jit.load.cache_clear()

running, shared = threading.Event(), work.bind(2048)
for job in lambda: serve(shared), lambda: serve(work.bind(2048)), compile_and_drop:
    threading.Thread(target=job, daemon=True).start()
running.wait()
"""


@pytest.mark.posix
def test_forks_amid_busy_threads():
    forks = "for n in range(10): fork_and(lambda: work.check(shared, n))\nprint('done')"
    assert scripts.run(FORK + BUSY + forks, OMP_NUM_THREADS="3") == "done\n"


@pytest.mark.parametrize("ending", ["pass", "time.sleep(0.1)", "time.sleep(0.3); sys.exit(0)"])
def test_exit_with_threads_that_run_and_compile(ending):
    process = scripts.start(FORK + BUSY + ending, OMP_NUM_THREADS="3")
    assert scripts.finish(process) == ""
