"""Ctrl-C stops a run, and leaves the executor usable."""

import itertools
import sys
import threading

import numpy as np
import pytest
import scripts
from faults import work


def interrupted(job, line):
    """Whether `job` ran far enough to be interrupted, as Ctrl-C would, at its nth line."""
    lines = itertools.count()

    def trace(frame, event, _):
        is_ours = frame.f_globals.get("__name__", "").startswith("glassnet")
        # Python takes no signal between a `with` block and the call that leaves it.
        is_leaving = event == "line" and frame.f_code.co_name in ("forward", "backward", "load")
        if is_ours and event == "line" and not is_leaving and next(lines) == line:
            raise KeyboardInterrupt
        return trace if is_ours else None

    sys.settrace(trace)
    try:
        job()
    except KeyboardInterrupt:
        return True
    finally:
        sys.settrace(None)
    return False


def step(executor, seed):
    data = work.check(executor, seed)
    executor.forward(is_train=True)
    executor.backward()
    wanted = (data @ work.WEIGHT.T > 0) @ work.WEIGHT
    np.testing.assert_array_equal(executor.grad_dict["data"].asnumpy(), wanted)


def test_an_interrupt_at_any_line_of_a_step():
    executor = work.bind(3, grad_req="write")
    step(executor, 0)
    for line in itertools.count():
        executor.arg_dict["weight"][:] = work.WEIGHT  # which has it prepared again
        if not interrupted(lambda: step(executor, 1), line):
            break
        step(executor, line)
    assert line > 100
    (other := threading.Thread(target=step, args=(executor, 2), daemon=True)).start()
    other.join(scripts.PATIENCE)
    assert not other.is_alive()


@pytest.mark.parametrize("line", [10, 300, 1000, 3000, 6000, 10_000])
def test_an_interrupt_while_compiling(line):
    executor = work.bind(3, grad_req="write")
    assert interrupted(lambda: step(executor, 0), line)
    step(executor, 1)


@pytest.mark.parametrize("threads", ["1", "3"])
def test_an_interrupt_inside_one_long_kernel(threads):
    """One kernel adds up 70 trillion terms, none of which is stored."""
    script = """
    import signal, glassnet as mx
    rows, columns = mx.sym.var("rows"), mx.sym.var("columns")
    sums = mx.sym.broadcast_sub(rows, columns).tanh().sum(axis=1)
    short = sums.simple_bind(mx.cpu(), "null", rows=(2, 1), columns=(1, 2))
    long = short.reshape(allow_up_sizing=True, rows=(2**24, 1), columns=(1, 2**22))
    short.forward()
    long.outputs[0][:] = 7
    signal.signal(signal.SIGPROF, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_PROF, 0.2)
    try:
        long.forward()
    except KeyboardInterrupt:
        print(long.outputs[0][0].asscalar(), long.outputs[0][-1].asscalar())
    print(short.forward(rows=mx.nd.full((2, 1), 99))[0].sum().asscalar())
    """
    assert scripts.run(script, OMP_NUM_THREADS=threads).split() == ["0.0", "7.0", "4.0"]


@pytest.mark.parametrize("threads", ["1", "3"])
def test_launches_in_pieces_give_the_same_answers(threads, tmp_path):
    script = """
    from glassnet.codegen.cpu import runner
    runner.PIECE_CYCLES = 500
    from glassnet.runtime.native import pool
    from faults import work
    positions, run = set(), pool.shared()._run
    pool.shared()._run = lambda *given: (positions.add(given[-1]), run(*given))[1]
    for rows in 1, 7, 100, 10_001:
        work.check(work.bind(rows), rows)
    print(max(positions) >> runner.PIECE_SHIFT > 1)
    """
    assert (
        scripts.run(script, OMP_NUM_THREADS=threads, GLASSNET_CACHE_DIR=str(tmp_path)) == "True\n"
    )
