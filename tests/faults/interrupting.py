"""Interrupts glassnet at chosen lines. Run it in a process of its own, which it might spoil."""

import functools
import gc
import itertools
import sys
import threading

import numpy as np
from faults import work

from glassnet.runtime.memory.devices import HOST


def interrupted(job, line):
    """Whether `job` ran far enough to be interrupted, as Ctrl-C would, at its nth line."""
    lines = itertools.count()

    def trace(frame, event, _):
        is_ours = frame.f_globals.get("__name__", "").startswith("glassnet")
        # Python takes no signal between a `with` block and the call that leaves it.
        is_leaving = event == "line" and frame.f_code.co_name in (
            "forward",
            "backward",
            "_backward",
            "load",
        )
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


def require_whole(executor):
    """It works from another thread too, so no lock was left held."""
    other = threading.Thread(target=lambda: print(step(executor, 2) or "whole"))
    other.start()
    other.join()
    with HOST.gate.closed():
        assert gc.isenabled()


def at_every_line_of_a_step():
    executor = work.bind(3, grad_req="write")
    step(executor, 0)
    for line in itertools.count():
        executor.arg_dict["weight"][:] = work.WEIGHT  # which has it prepared again
        if not interrupted(lambda: step(executor, 1), line):
            break
        step(executor, line)
    assert line > 100
    require_whole(executor)


def while_compiling():
    step(work.bind(3, grad_req="write"), 0)
    for line in (int(1.5**power) for power in itertools.count(5)):
        executor = work.bind(3, grad_req="write")
        if not interrupted(functools.partial(step, executor, 0), line):
            break
        step(executor, 1)
    assert line > 1000
    require_whole(executor)
