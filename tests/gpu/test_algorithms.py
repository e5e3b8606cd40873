"""How a convolution's algorithm is chosen, on both back ends."""

import gc
import threading

import numpy as np
import pytest

import glassnet as mx
from glassnet.codegen.cuda import printer
from glassnet.codegen.cuda.products import choosing
from glassnet.codegen.cuda.products.tilings import tilings
from glassnet.codegen.target import cuda_target
from glassnet.runtime.gpu import nvrtc
from glassnet.runtime.programs import tuning
from glassnet.runtime.watching import timing

SHAPE = (1, 64, 16, 16)
TILES = [str(tiling) for tiling in tilings("float32", cuda_target(90))]


def has_workspace(algorithm):
    return algorithm.startswith("winograd") or algorithm.endswith("in parts")


@pytest.fixture(params=["cpu", "gpu"])
def context(request, monkeypatch):
    if request.param == "gpu":
        request.getfixturevalue("gpus")
        monkeypatch.setattr(choosing, "SUM_OF_PARTS_NS", -(10**9))  # so that parts always pay
    return mx.Context(request.param)


@pytest.fixture
def fresh(monkeypatch):
    """Forgets every timing, as a new process with a cache of its own would."""
    disk = {}
    memory = {"load": disk.get, "save": disk.__setitem__}
    stand_in = type("Cache", (), {**vars(tuning.cache), **memory})
    monkeypatch.setattr(tuning, "cache", stand_in)
    monkeypatch.setattr(tuning, "_remembered", {})
    return disk


@pytest.fixture
def timed(fresh, monkeypatch):
    """Makes the direct form the fastest, and lists the algorithms that are timed."""
    names = []

    def seconds(problem, name, options, processor):
        names.append(name)
        return 1 if name in ("direct", TILES[1]) else 2

    monkeypatch.setattr(tuning, "seconds", seconds)
    return names


def layers(count=1, **attributes):
    x = mx.sym.var("data")
    for number in range(count):
        x = mx.sym.Convolution(
            x, kernel=(3, 3), pad=(1, 1), num_filter=64, name=f"conv{number}", **attributes
        )
        x = x.tanh() if number % 2 else x
    return x


def algorithms(symbol, context, is_train=False, executor=None, **options):
    """What each convolution of a forward pass ran as."""
    executor = executor or symbol.simple_bind(
        context, data=SHAPE, **{"grad_req": "null", **options}
    )
    with timing.recording() as runs:
        executor.forward(is_train)
    works = (total.work for total in runs[-1].totals.values())
    return [each.algorithm for each in works if each.algorithm.startswith(("direct", "winograd"))]


def test_equal_convolutions_get_one_algorithm_in_every_layer_and_run(context):
    first, *others = algorithms(layers(3), context)
    assert others == [first] * 2 and has_workspace(first)
    frozen_and_trained = {"conv1_weight": "write", "conv2_weight": "add"}
    assert algorithms(layers(3), context, True, grad_req=frozen_and_trained) == [first] * 3


def test_earlier_shapes_do_not_matter(context):
    executor = layers().simple_bind(context, data=(3, 64, 3, 3), grad_req="null")
    executor.forward()
    executor = executor.reshape(allow_up_sizing=True, data=SHAPE)
    assert algorithms(None, context, executor=executor) == algorithms(layers(), context)


def test_identical_devices_agree_however_full_they_are(new_machine):
    new_machine(capacity=64 * 2**20)
    ballast = mx.nd.empty(56 * 2**20, mx.gpu(1), "uint8")
    assert algorithms(layers(), mx.gpu(0)) == algorithms(layers(), ballast.context)


def test_the_workspace_limit_is_respected(context):
    assert has_workspace(algorithms(layers(workspace=4), context)[0])
    assert not has_workspace(algorithms(layers(workspace=0), context)[0])


@pytest.mark.parametrize("attributes", [{"workspace": "lots"}, {"cudnn_tune": "best"}])
def test_a_wrong_attribute_is_refused(attributes):
    with pytest.raises(mx.MXNetError, match=f"conv0.*{next(iter(attributes))}: expected"):
        algorithms(layers(**attributes), mx.cpu())


@pytest.mark.parametrize(
    "variable, attribute, is_timed",
    [("", None, False), ("1", None, True), ("2", "off", False), ("0", "fastest", True)],
)
def test_timing_is_opt_in(context, timed, monkeypatch, variable, attribute, is_timed):
    monkeypatch.setenv("MXNET_CUDNN_AUTOTUNE_DEFAULT", variable)
    found = algorithms(layers(3, cudnn_tune=attribute), context)
    assert len(timed) == len(set(timed)) and bool(timed) == is_timed
    assert [has_workspace(name) for name in found] == [not is_timed] * 3


def test_the_default_that_old_files_spell_out_asks_for_timing_only_on_a_gpu(context, timed):
    algorithms(layers(cudnn_tune="limited_workspace"), context)
    assert bool(timed) == (context != mx.cpu())


def test_only_what_fits_in_the_workspace_is_timed(context, timed):
    algorithms(layers(cudnn_tune="fastest", workspace=0), context)
    assert timed == ([] if context == mx.cpu() else TILES)


def test_a_timing_is_remembered_on_disk_for_its_shape(context, monkeypatch, tmp_path):
    names, seconds = [], tuning.seconds
    monkeypatch.setattr(tuning, "_remembered", {})
    monkeypatch.setattr(tuning, "RUNS", 1)
    monkeypatch.setattr(tuning, "seconds", lambda *given: names.append(given[1]) or seconds(*given))
    monkeypatch.setattr(type(context._device), "model", str(tmp_path))  # which is not cached yet
    executor = layers(cudnn_tune="fastest").simple_bind(
        context, data=(1, 64, 5, 5), grad_req="null"
    )
    first, count = algorithms(None, context, executor=executor), len(names)
    tuning._remembered.clear()
    again = layers(cudnn_tune="fastest").simple_bind(context, data=(1, 64, 5, 5), grad_req="null")
    assert algorithms(None, context, executor=again) == first and len(names) == count >= 3
    again.reshape(data=(1, 64, 4, 4)).forward()
    assert len(names) == 2 * count


def test_timing_has_the_device_to_itself(context, fresh, monkeypatch):
    x, events = mx.nd.ones(3, context), []
    (x + x).wait_to_read()
    other = threading.Thread(target=lambda: events.append((x + x).shape))

    def seconds(*given):
        if not events:
            other.start()
            other.join(0.2)
        events.append("timed")
        return 1

    monkeypatch.setattr(tuning, "seconds", seconds)
    algorithms(layers(cudnn_tune="fastest"), context)
    other.join()
    assert events[-1] == (3,) and len(events) > 3


def test_timing_frees_its_scratch_memory_at_once(new_machine, fresh, monkeypatch):
    machine, used, seconds = new_machine(), [], tuning.seconds
    monkeypatch.setattr(tuning, "RUNS", 0)
    monkeypatch.setattr(tuning, "seconds", lambda *a: used.append(machine.used[0]) or seconds(*a))
    fastest = tuning._fastest
    monkeypatch.setattr(
        tuning, "_fastest", lambda *a: (fastest(*a), used.append(machine.used[0]))[0]
    )
    gc.disable()
    try:
        layers(cudnn_tune="fastest").simple_bind(mx.gpu(0), data=(1, 64, 5, 5), grad_req="null")
    finally:
        gc.enable()
    assert len(used) == 2 * len(TILES) + 1 and max(used) == used[0]


def test_with_determinism_no_choice_depends_on_timing(context, timed, monkeypatch):
    tuned = algorithms(layers(cudnn_tune="fastest"), context)
    timed.clear()
    monkeypatch.setenv("MXNET_ENFORCE_DETERMINISM", "1")
    monkeypatch.setenv("MXNET_CUDNN_AUTOTUNE_DEFAULT", "2")
    found = algorithms(layers(cudnn_tune="fastest"), context)
    assert found == algorithms(layers(cudnn_tune="off"), context) != tuned and not timed


@pytest.mark.parametrize("setting", ["0", "1"])
def test_with_determinism_no_kernel_adds_floats_atomically(new_machine, monkeypatch, setting):
    monkeypatch.setenv("MXNET_ENFORCE_DETERMINISM", setting)
    machine, sources, cubin_of = new_machine(), [], nvrtc.cubin_of

    def noting(kernel, target):
        sources.append(printer.print_cuda(kernel, target))
        return cubin_of(kernel, target)

    monkeypatch.setattr(nvrtc, "cubin_of", noting)
    table = mx.sym.Embedding(mx.sym.var("data"), input_dim=3, output_dim=5, name="table")
    executor = table.simple_bind(mx.gpu(0), data=(400,), grad_req={"table_weight": "write"})
    head, gradients = np.random.default_rng(0).normal(size=(400, 5)), set()
    for machine.backwards in (False, True):
        executor.forward(True, data=np.arange(400) % 3)
        executor.backward(head)
        gradients.add(executor.grad_dict["table_weight"].asnumpy().tobytes())
    has_atomics = any("atomicAdd" in source for source in sources)
    assert (has_atomics, len(gradients)) == ((False, 1) if setting == "1" else (True, 2))


@pytest.mark.parametrize("setting, rows", [("0", [1, 1, 0]), ("1", [1, 1, 0]), ("1", [1, 0])])
def test_the_gradient_of_indexing_follows_that_setting(new_machine, monkeypatch, setting, rows):
    monkeypatch.setenv("MXNET_ENFORCE_DETERMINISM", setting)
    new_machine()
    kernels, cubin_of = [], nvrtc.cubin_of
    monkeypatch.setattr(nvrtc, "cubin_of", lambda *args: kernels.append(args) or cubin_of(*args))
    x = mx.nd.ones((2, 3), mx.gpu(0))
    x.attach_grad()
    with mx.autograd.record():
        part = x[rows]
    part.backward()
    assert x.grad.asnumpy().tolist() == [[1] * 3, [rows.count(1)] * 3]
    sources = [printer.print_cuda(kernel, target) for kernel, target in kernels]
    assert any("atomicAdd" in source for source in sources) == (setting == "0")
