"""A DataLoader's worker that never returns does not keep its program alive."""

import signal

import pytest
import scripts

PROGRAM = """
import signal, sys, threading, glassnet as mx
signal.signal(signal.SIGINT, signal.default_int_handler)

def load(number):
    if number:
        print("stuck", flush=True)
        threading.Event().wait()
    return number

data = mx.gluon.data.SimpleDataset([0, 1]).transform(load)
def loader(**options):
    options["thread_pool"] = bool(sys.argv[1])
    return mx.gluon.data.DataLoader(data, 1, num_workers=1, **options)
"""
BOTH_KINDS = pytest.mark.parametrize("threads", ["", "threads"])


@BOTH_KINDS
@pytest.mark.parametrize(
    "work", ["list(loader())", "batches = iter(loader()); next(batches); threading.Event().wait()"]
)
@pytest.mark.posix
def test_ctrl_c_ends_it(threads, work):
    process = scripts.start(PROGRAM + work, threads)
    assert process.stdout.readline() == "stuck\n"
    process.send_signal(signal.SIGINT)
    scripts.finish(process, -signal.SIGINT)  # which waits for all that share its output


@BOTH_KINDS
@pytest.mark.parametrize(
    ("work", "status"), [("next(iter(loader()))", 0), ("list(loader(timeout=0.5))", 1)]
)
@pytest.mark.posix
def test_it_ends_by_itself(threads, work, status):
    scripts.finish(scripts.start(PROGRAM + work, threads), status)
