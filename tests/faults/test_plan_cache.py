"""A second start does no compiler work, and nothing in the cache can change an answer."""

import os
import signal

import numpy as np
import onnx
import pytest
import scripts
from importing import assert_agrees, random, save

import glassnet as mx
from glassnet.codegen import driver
from glassnet.runtime import cache
from glassnet.runtime.native import jit
from glassnet.runtime.watching import timing

GRAPH = """(float[n, 128] x) => (float[?, ?] y) {
    product = MatMul(x, w) shifted = Add(product, b) y = Reshape(shifted, shape) }"""
RUN = """
    import sys, numpy as np, glassnet
    model = glassnet.load(sys.argv[1])
    np.save(sys.argv[2], model(np.ones((int(sys.argv[3]), 128), "float32")))
    print(*sys.modules)
"""
COMPILER = ["onnx", "google.protobuf", "ml_dtypes"] + [
    f"glassnet.{each}"
    for each in [
        "graph.ir",
        "graph.operators",
        "graph.passes",
        "codegen.loops",
        "codegen.driver",
        "ndarray",
    ]
]
X = {"x": np.ones((3, 128), "float32")}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("GLASSNET_CACHE_PLANS", "1")
    monkeypatch.setenv("GLASSNET_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    return tmp_path / "cache"


@pytest.fixture
def compilations(monkeypatch):
    counted, generate = [], driver._generate
    monkeypatch.setattr(driver, "_generate", lambda *a: counted.append(1) or generate(*a))
    return counted


def model(scale=1, columns=64, **options):
    weights = {"w": random(128, 256) * scale, "b": random(256), "shape": np.array([-1, columns])}
    onnx.save(onnx.load(save("m.onnx", GRAPH, **weights)), "m.onnx", **options)
    return "m.onnx"


def start(path, rows=3, prelude=""):
    imported = scripts.run(prelude + RUN, path, "y.npy", rows).split()
    return np.load("y.npy"), imported


@pytest.mark.parametrize("form", ["onnx", "checkpoint"])
def test_a_second_start_imports_no_compiler_even_at_another_size(form):
    path = model()
    if form == "checkpoint":
        mx.model.save_checkpoint(path := "m", 0, *mx.onnx.import_model("m.onnx"))
    assert "glassnet.codegen.driver" in (imported := start(path)[1]) and "onnx" not in imported
    result, imported = start(path, rows=5)
    assert_agrees(result, "m.onnx", {"x": np.ones((5, 128), "float32")})
    assert not set(COMPILER) & set(imported)


def test_the_onnx_package_still_works_after_an_import_without_it():
    later = "    import onnx; assert isinstance(onnx.load('m.onnx'), onnx.ModelProto)\n"
    scripts.run(RUN + later + "    onnx.checker.check_model('m.onnx')", model(), "y.npy", 1)


@pytest.mark.parametrize("external", [False, True], ids=["inside", "external"])
@pytest.mark.parametrize("change", [{"scale": 2}, {"columns": 32}], ids=["weight", "folded"])
def test_a_file_that_is_replaced_at_the_same_size_and_time(change, external, compilations):
    options = {"save_as_external_data": external, "location": "m.data", "size_threshold": 0}
    mx.load(model(**options))(X)
    before = {name: os.stat(name) for name in ("m.onnx", "m.data")[: 1 + external]}
    [os.remove(name) for name in before]
    model(**change, **options)
    for name, status in before.items():
        assert os.path.getsize(name) == status.st_size
        os.utime(name, ns=(status.st_atime_ns, status.st_mtime_ns))
    result = mx.load("m.onnx")(X)
    onnx.save(onnx.load("m.onnx"), "whole.onnx")
    assert_agrees(result, "whole.onnx", X)
    assert len(compilations) == 1 + ("columns" in change)


def test_settings_and_dtypes_have_plans_of_their_own(compilations, monkeypatch):
    def run(dtype="float32", is_train=False):
        net = mx.sym.Dropout(mx.sym.var("x"), name="drop")
        net.bind("cpu", {"x": mx.nd.ones(4, dtype=dtype)}, grad_req="null").forward(is_train)
        return len(compilations)

    assert [run(), run(), run("float64"), run(is_train=True)] == [1, 1, 2, 3]
    monkeypatch.setenv("GLASSNET_WINOGRAD", "0")
    assert run() == 4
    monkeypatch.setattr(cache, "_own_digest", lambda: "another version")
    assert run() == 5


def test_modules_and_blocks_train_from_kept_plans(compilations):
    def train():
        mx.random.seed(0)
        with mx.name.NameManager():
            block = mx.gluon.nn.Dense(3, "tanh", in_units=4, prefix="d")
            block.initialize(), block.hybridize()
            with mx.autograd.record():
                loss = block(mx.nd.ones((2, 4))).sum()
            loss.backward()
            net = mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=2)
            module = mx.mod.Module(mx.sym.SoftmaxOutput(net, name="softmax"))
            module.fit(mx.io.NDArrayIter(random(8, 4), np.arange(8) % 2, 4), num_epoch=1)
        return [x.asnumpy() for x in (block.weight.grad(), *module.get_params()[0].values())]

    first, counted = train(), len(compilations)
    np.testing.assert_equal(train(), first)
    assert len(compilations) == counted > 0


def test_a_kept_plan_can_be_profiled_monitored_and_lose_its_kernels(folder, compilations):
    wanted = mx.load(model())(X)
    predictor, entries = mx.load("m.onnx"), cache.entries()
    for path in entries:
        if b"ELF" in path.read_bytes()[:40]:
            path.unlink()
    jit.load.cache_clear()
    np.testing.assert_array_equal(predictor(X), wanted)
    assert len(compilations) == 1
    with timing.recording() as runs:
        np.testing.assert_array_equal(predictor(X), wanted)
    assert {node.name for node in runs[0].by_node()} >= {"product"}


def test_a_kept_plan_names_the_node_that_fails_and_has_its_host_calls(compilations):
    graph = "(float[4] x, int64[k] i) => (int64[1, ?] y) { t = Gather(x, i) y = NonZero(t) }"
    path, x = save("m.onnx", graph), np.float32([0, 1, 2, 0])
    for _ in range(2):
        predictor = mx.load(path)
        assert predictor(x=x, i=np.array([1, 3, 2])).tolist() == [[0, 2]]
        with pytest.raises(mx.MXNetError, match=r"t \(.*index 9 is out of bounds"):
            predictor(x=x, i=np.array([9, 1, 1]))
    assert len(compilations) == 2


def test_any_entry_may_be_damaged_or_missing(folder):
    wanted = mx.load(model())(X)
    for number, path in enumerate(sorted(cache.entries())):
        whole = path.read_bytes()
        path.write_bytes([whole[:-9], whole[:-1] + bytes([whole[-1] ^ 1]), b""][number % 3])
        np.testing.assert_array_equal(mx.load("m.onnx")(X), wanted)


@pytest.mark.posix
def test_entries_are_private_and_those_that_others_could_write_are_not_used(folder):
    cache.keep(key := cache.key_of("a"), [1])
    (path,) = cache.entries()
    assert (folder.stat().st_mode & 0o777, path.stat().st_mode & 0o777) == (0o700, 0o600)
    assert cache.recall(key) == [1]
    path.chmod(0o606)
    assert cache.recall(key) is None


def test_processes_that_start_at_once():
    path = model()
    for process in [scripts.start(RUN, path, f"{n}.npy", 3) for n in range(3)]:
        scripts.finish(process)
    for result in *(np.load(f"{n}.npy") for n in range(3)), start(path)[0]:
        assert_agrees(result, path, X)


@pytest.mark.posix
def test_a_kill_while_writing():
    """Each process gets one entry further, and leaves half of the next."""
    killer = """
    import os, sys
    renames = []
    def kill(event, arguments):
        if event == "os.rename" and (renames.append(1) or len(renames) == 2):
            os.truncate(arguments[0], 40)
            os.kill(os.getpid(), 9)
    sys.addaudithook(kill)
    """
    path = model()
    for _ in range(5):
        scripts.finish(scripts.start(killer + RUN, path, "y.npy", 3), -signal.SIGKILL)
    assert_agrees(start(path)[0], path, X)


@pytest.mark.posix
@pytest.mark.parametrize("fault", ["full", "read-only"])
def test_a_folder_that_cannot_be_written(fault, folder):
    refusal = f"""
    import os, sys
    def refuse(event, arguments):
        is_own = str(arguments[:1]).count({str(folder)!r})
        if is_own and event == {"os.rename" if fault == "full" else "os.mkdir"!r}:
            raise OSError({28 if fault == "full" else 30}, "no")
    sys.addaudithook(refuse)
    """
    assert_agrees(start(path := model(), prelude=refusal)[0], path, X)
    assert not cache.entries()
