"""The emulated GPU notices the faults that it is there for."""

import types

import numpy as np
import pytest
from compiling import Compiled, random_array

import glassnet as mx
from glassnet.codegen.cuda.printer import prelude
from glassnet.runtime.gpu import nvrtc
from glassnet.runtime.gpu.device import Call


@pytest.fixture
def plant(new_machine, monkeypatch, tmp_path):
    """Changes the text of every kernel, on a new machine with a cache of its own."""
    from emulation import compiler

    compiler.scheduler()
    monkeypatch.setenv("GLASSNET_CACHE_DIR", str(tmp_path))

    def install(change):
        machine, print_cuda = new_machine(), nvrtc.print_cuda
        monkeypatch.setattr(nvrtc, "print_cuda", lambda function: change(print_cuda(function)))
        return machine

    return install


def without(number, statement):
    def change(source):
        before, *after = source.split(statement, number + 1)
        return statement.join([before, *after[:-1]]) + after[-1]

    return change


def multiply():
    arrays = random_array((70, 50)), random_array((50, 70))
    Compiled(lambda a, b: a @ b, arrays, threads=4, device=mx.gpu(0)._device).check(arrays)


@pytest.mark.parametrize("barrier", [0, 1, 2])
def test_a_missing_barrier_gives_a_wrong_product_in_both_orders(plant, barrier):
    machine = plant(without(barrier, "__syncthreads();"))
    for machine.backwards in (False, True):
        with pytest.raises(AssertionError, match="Not equal"):
            multiply()


def test_a_barrier_that_only_some_threads_reach_is_an_error(plant):
    plant(lambda source: source.replace("__syncthreads();", "if (threadIdx.x) __syncthreads();"))
    with pytest.raises(mx.MXNetError, match="diverged"):
        multiply()


@pytest.mark.parametrize("shift", ["+ 1", "- 1"])
def test_an_index_that_is_off_by_one_meets_a_guard_page(plant, shift):
    plant(lambda source: source.replace("+ (i64)a", f"{shift} + (i64)a"))
    with pytest.raises(mx.MXNetError, match="illegal"):
        for _ in range(3):  # a block touches the guard at only one of its ends
            (-mx.nd.array(np.ones(1001), mx.gpu(0))).wait_to_read()


def test_a_misaligned_vector_is_an_error(plant):
    plant(lambda source: source.replace("load<4>", "*(Pack<float, 4>*)"))
    with pytest.raises(mx.MXNetError, match="misaligned"):
        (-mx.nd.array(np.ones(1024), mx.gpu(0))[1:]).wait_to_read()


def test_a_kernel_cannot_reach_the_host_or_another_device(new_machine, monkeypatch):
    new_machine()
    gpu, launched = mx.gpu(0)._device, []
    monkeypatch.setattr(gpu, "launch", launched.extend)
    own = mx.nd.array(np.ones(8), mx.gpu(0))
    result = -own
    monkeypatch.delattr(gpu, "launch")
    ((function, blocks, arguments),) = launched
    for context in (mx.cpu(), mx.gpu(1)):
        foreign = mx.nd.array(np.ones(8), context)
        swapped = [foreign._array.address if a == own._array.address else a for a in arguments]
        gpu.launch([Call(function, blocks, swapped)])
        with pytest.raises(mx.MXNetError, match="illegal"):
            result.wait_to_read()


def test_spilt_registers_are_noticed(emulated):
    from emulation import compiler

    sums = range(300)
    source = f"""extern "C" __global__ void __launch_bounds__(256, 1) entry(float* x, int n) {{
        {" ".join(f"float s{i} = 0;" for i in sums)}
        #pragma unroll 1
        for (int k = 0; k < n; ++k) {{ {" ".join(f"s{i} = fmaf(s{i}, x[k], {i});" for i in sums)} }}
        {" ".join(f"x[{i}] = s{i};" for i in sums)}
    }}"""
    with pytest.raises(AssertionError, match="spills"):
        compiler.compile_cubin(prelude() + source, None)


def test_cupy_has_everything_that_its_stand_in_offers(emulated):
    cupy = pytest.importorskip("cupy")
    from emulation import sharing, stand_in

    def missing(offered, real):
        for name, member in vars(offered).items():
            is_documented = f"~{getattr(real, '__name__', '')}.{name} " in (real.__doc__ or "")
            if not (name.startswith("_") or hasattr(real, name) or is_documented):
                yield name
            elif isinstance(member, types.SimpleNamespace):
                yield from missing(member, getattr(real, name))

    assert list(missing(emulated.cupy, cupy)) == []
    assert emulated.cupy.cuda.runtime.memcpyDefault == cupy.cuda.runtime.memcpyDefault
    assert issubclass(cupy.cuda.memory.OutOfMemoryError, MemoryError)
    helpers = {"put", "retire", "time", "stream"}
    for name in ("Device", "Stream", "Event", "MemoryPool"):
        assert set(missing(getattr(stand_in, name), getattr(cupy.cuda, name))) <= helpers
    assert list(missing(stand_in.RawModule, cupy.RawModule)) == []
    assert list(missing(sharing.Shared, cupy.ndarray)) == []
