import threading

import numpy as np
import pytest
from compiling import inference_of

import glassnet as mx
from glassnet.codegen.cpu.llvm import print_llvm
from glassnet.codegen.cpu.products.micro_kernels import FLOAT_FMA
from glassnet.codegen.cpu.products.tiles import Tile
from glassnet.runtime.native import host, jit, objects
from glassnet.runtime.threads import in_threads


def test_threads_emit_the_code_that_one_thread_does():
    target = host.target()
    tiles = [Tile(FLOAT_FMA, rows, vectors, 4) for rows in (1, 2, 3, 4) for vectors in (1, 2, 3)]
    sources = [print_llvm(tile.build(target), target) for tile in tiles]
    alone = {source: objects.compile_object(source, target) for source in sources}
    assert in_threads(lambda source: objects.compile_object(source, target), sources, 10) == alone


def test_a_helpers_error_reaches_the_caller_and_no_thread_is_left():
    before = threading.active_count()
    with pytest.raises(ZeroDivisionError):
        in_threads(lambda number: 1 / number, range(-20, 20), 4)
    assert threading.active_count() <= before


def test_a_first_run_loads_together_exactly_the_kernels_that_it_needs(monkeypatch):
    layer = mx.sym.Convolution(mx.sym.var("data"), num_filter=16, kernel=(3, 3), pad=(1, 1))
    executor = mx.sym.softmax(layer).simple_bind(mx.cpu(), data=(1, 16, 16, 16), grad_req="null")
    batches, load_all = [], jit.load_all
    monkeypatch.setattr(jit, "load_all", lambda ks, to: batches.append(ks) or load_all(ks, to))
    np.testing.assert_allclose(executor.forward()[0].asnumpy(), 1 / 16)
    (batch,) = batches
    names = [type(kernel).__name__ for kernel in batch]
    assert names.count("WinogradKernel") == 1 and "ContractionKernel" not in names
    assert len(set(batch)) == len(inference_of(executor).image._code)
