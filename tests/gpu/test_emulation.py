"""The emulated GPU notices the faults that it is there for."""

import re
import types

import numpy as np
import pytest
from compiling import Compiled, random_array

import glassnet as mx
from glassnet.codegen.cuda import printer
from glassnet.codegen.cuda.printer import prelude
from glassnet.codegen.cuda.products.tilings import tilings
from glassnet.runtime.gpu.driver import KernelLaunch


@pytest.fixture
def plant(new_machine, monkeypatch, tmp_path):
    """Changes the text of every kernel, on a new machine with a cache of its own."""
    from emulation import compiler

    compiler.scheduler()
    monkeypatch.setenv("GLASSNET_CACHE_DIR", str(tmp_path))

    def install(change):
        machine, print_cuda = new_machine(), printer.print_cuda
        monkeypatch.setattr(printer, "print_cuda", lambda *given: change(print_cuda(*given)))
        return machine

    return install


def without(number, statement):
    def change(source):
        found = list(re.finditer(statement, source))[number]
        return source[: found.start()] + source[found.end() :]

    return change


def multiply():
    arrays, device = (random_array((72, 200)), random_array((200, 72))), mx.gpu(0)._device
    largest = str(next(iter(tilings("float32", device.target))))
    Compiled(lambda a, b: a @ b, arrays, device=device, chooser=lambda *_: largest).check(arrays)


@pytest.mark.parametrize(
    "number, wait",
    [(0, "await_batches.*"), (0, "__sync.*"), (-2, "__sync.*"), (-1, "__sync.*")],
)
def test_a_missing_wait_gives_a_wrong_product_in_both_orders(plant, number, wait):
    machine = plant(without(number, wait))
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
    plant(lambda source: source.replace("& u64(15)", "& u64(0)"))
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
        gpu.launch([KernelLaunch(function, blocks, swapped)])
        with pytest.raises(mx.MXNetError, match="illegal"):
            result.wait_to_read()


def test_spilt_registers_are_noticed(emulated):
    from emulation import compiler

    sums = range(400)
    source = f"""extern "C" __global__ void __launch_bounds__(256, 1) product(float* x, int n) {{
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
    for name in ("Stream", "Event", "MemoryPool"):
        assert set(missing(getattr(stand_in, name), getattr(cupy.cuda, name))) <= helpers
    assert list(missing(sharing.Shared, cupy.ndarray)) == ["kind"]


def test_the_driver_has_everything_that_its_stand_in_offers():
    from emulation import launching

    offered = {name for name in vars(launching.Driver) if not name.startswith("_")}
    assert offered <= set(dir(launching.real))
