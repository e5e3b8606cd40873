"""Ctrl-C stops a run, and leaves the executor usable."""

import pytest
import scripts


@pytest.mark.parametrize("when", ["at_every_line_of_a_step", "while_compiling"])
@pytest.mark.posix
def test_an_interrupt(when):
    assert scripts.run(f"from faults import interrupting; interrupting.{when}()") == "whole\n"


@pytest.mark.parametrize("threads", ["1", "3"])
@pytest.mark.posix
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
    pool.shared()._run = lambda *given: (positions.add(at := run(*given)), at)[1]
    for rows in 1, 7, 100, 10_001:
        work.check(work.bind(rows), rows)
    print(max(positions) >> runner.PIECE_SHIFT > 1)
    """
    assert (
        scripts.run(script, OMP_NUM_THREADS=threads, GLASSNET_CACHE_DIR=str(tmp_path)) == "True\n"
    )
