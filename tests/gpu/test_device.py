"""Finding a GPU, its memory, and its kernels' cache."""

import gc
import json
import os
import re
import sys
import threading

import numpy as np
import pytest

import glassnet as mx
from glassnet.codegen.target import cuda_target
from glassnet.runtime.gpu import discovery, nvrtc
from glassnet.tools import cli

MEGABYTE = 2**20


def megabytes(count):
    return mx.nd.empty(count * MEGABYTE, mx.gpu(0), "uint8")


def test_without_cupy_the_error_names_the_extras(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    monkeypatch.setattr(discovery, "_opened", {})
    assert mx.context.num_gpus() == 0
    with pytest.raises(mx.MXNetError, match=r"gpu\(0\) is not available: .*CuPy.*cuda12 or cuda13"):
        mx.nd.zeros(1, mx.gpu(0))


def test_without_a_driver_the_error_says_so(new_machine):
    runtime = new_machine().cupy.cuda.runtime

    def fail():
        raise runtime.CUDARuntimeError("cudaErrorInsufficientDriver")

    runtime.getDeviceCount = fail
    assert mx.context.num_gpus() == 0
    with pytest.raises(mx.MXNetError, match=r"no usable driver.*cudaErrorInsufficientDriver"):
        mx.mod.Module(mx.sym.var("data"), label_names=[], context="gpu").bind([("data", (1,))])


def test_a_device_that_is_not_there(new_machine):
    new_machine()
    assert mx.context.num_gpus() == 2
    with pytest.raises(mx.MXNetError, match=r"gpu\(2\) is not .* has gpu\(0\) to gpu\(1\)"):
        mx.context.gpu_memory_info(2)


def test_a_forked_process_is_told_that_it_cannot_use_cuda(gpus, monkeypatch):
    mx.nd.empty(1, mx.gpu(0))
    monkeypatch.setattr(discovery, "_process", os.getppid())
    with pytest.raises(mx.MXNetError, match="forked"):
        mx.nd.empty(1, mx.gpu(0))


def test_counting_the_devices_rules_out_forking_too(new_machine, monkeypatch):
    new_machine()
    mx.context.num_gpus()
    monkeypatch.setattr(os, "getpid", os.getppid)
    with pytest.raises(mx.MXNetError, match="forked"):
        mx.nd.empty(1, mx.gpu(0))


def test_out_of_memory_first_collects_garbage(new_machine, request):
    new_machine(capacity=100 * MEGABYTE)
    gc.disable()
    request.addfinalizer(gc.enable)
    cycle = [megabytes(60)]
    cycle.append(cycle)
    del cycle
    assert megabytes(70).size == 70 * MEGABYTE


def test_out_of_memory_first_releases_the_pool(new_machine):
    new_machine(capacity=100 * MEGABYTE)
    megabytes(60)
    assert mx.context.gpu_memory_info(0) == (40 * MEGABYTE, 100 * MEGABYTE)
    kept = megabytes(70)
    with pytest.raises(mx.MXNetError, match=r"gpu\(0\) is out of memory: 41,943,040 bytes"):
        megabytes(40)
    with pytest.raises(mx.MXNetError, match="out of memory"):
        megabytes(2**50)
    del kept
    mx.gpu(0).empty_cache()
    assert mx.context.gpu_memory_info(0)[0] == 100 * MEGABYTE


@pytest.mark.parametrize("setting, most", [("", 95), ("30", 70)])
def test_a_pool_that_reaches_the_reserve_gives_up_what_is_idle(
    new_machine, monkeypatch, setting, most
):
    monkeypatch.setenv("MXNET_GPU_MEM_POOL_RESERVE", setting)
    new_machine(capacity=100 * MEGABYTE)
    megabytes(10)
    kept = [megabytes(most - 10)]
    assert mx.context.gpu_memory_info(0)[0] == (100 - most) * MEGABYTE
    kept.append(megabytes(1))
    assert mx.context.gpu_memory_info(0)[0] == (109 - most) * MEGABYTE
    kept.append(megabytes(109 - most))
    assert mx.context.gpu_memory_info(0)[0] == 0


def test_a_wrong_setting_is_refused(new_machine, monkeypatch):
    monkeypatch.setenv("MXNET_GPU_MEM_POOL_RESERVE", "lots")
    new_machine()
    with pytest.raises(mx.MXNetError, match="RESERVE=lots is not a number from 0 to 99"):
        megabytes(1)


@pytest.mark.parametrize("is_started", [False, True])
def test_another_device_is_current_again_after_a_call(new_machine, is_started):
    runtime = new_machine().cupy.cuda.runtime
    if is_started:
        runtime.setDevice(0)
    mx.nd.array([1], mx.gpu(1))
    assert runtime.getDevice() == 0


def test_code_that_nothing_uses_is_unloaded_once_it_has_run(new_machine, monkeypatch):
    monkeypatch.setattr("glassnet.runtime.gpu.device.MOST_LOADED", 1)
    machine = new_machine()
    x = mx.nd.array(np.arange(8).reshape(2, 4), mx.gpu(0))
    parts = x[:, 1], x[:, :2], x[:, [3, 0]]  # a kernel for each, which no plan keeps
    assert machine.counts["modules"] == 2
    assert [part.asnumpy().sum() for part in parts] == [6, 10, 14]


def test_cubins_come_from_the_disk_in_a_new_process(new_machine, monkeypatch):
    new_machine()
    assert mx.nd.array([4], mx.gpu(0)).sqrt().asscalar() == 2
    new_machine()
    monkeypatch.setattr(nvrtc, "compile_cubin", None)
    assert mx.nd.array([9], mx.gpu(1)).sqrt().asscalar() == 3


def test_threads_share_a_device(gpus):
    results = {}

    def work(number):
        x = mx.nd.array(np.full(300, number), mx.gpu(0))
        for _ in range(20):
            x = x + number
        results[number] = set(x.asnumpy())

    threads = [threading.Thread(target=work, args=(number,)) for number in range(4)]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, threads))
    assert results == {number: {21 * number} for number in range(4)}


def test_dumped_source_compiles_on_a_machine_without_a_gpu(tmp_path, capsys):
    mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=8).softmax().save(tmp_path / "m.json")
    options = ["--shape", "data=4,6", "--stage", "cuda", "--format", "json"]
    assert cli.main(["dump", str(tmp_path / "m.json"), *options]) == 0
    code = json.loads(capsys.readouterr().out)["code"]
    prelude = code.pop("prelude")
    assert len(code) == 2 and "__shfl_xor_sync" in code["function1"]
    cubin = nvrtc.compile_cubin(prelude + "".join(code.values()), cuda_target(75)).cubin
    assert re.search(rb"(?s)\x7fELF.*product_float32_\d+x\d+_add_", cubin)
    assert b"reduction_maximum_subtract_exp_add_" in cubin
    with pytest.raises(mx.MXNetError, match=r"(?s)cannot compile for sm_90.*mistake"):
        nvrtc.compile_cubin("mistake", cuda_target(90))


def test_gpus_that_nvrtc_does_not_know():
    source = 'extern "C" __global__ void entry(float* x) { x[0] = x[1] * x[2] + x[3]; }'
    ptx = nvrtc.compile_cubin(source, cuda_target(990)).cubin.decode()
    assert re.search(r"(?s)\.target sm_\d+\n.*\.entry entry", ptx) and "\0" not in ptx
    assert "mul.rn.f32" in ptx  # which the driver may not fuse with the addition
    with pytest.raises(mx.MXNetError, match=r"and later, but this GPU is sm_20.*cuda12"):
        nvrtc.compile_cubin(source, cuda_target(20))
