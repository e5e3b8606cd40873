"""A plan is plain data, and runs where no compiler has been imported."""

import pickle

import numpy as np
import pytest
import scripts
from compiling import inference_of

import glassnet as mx
from glassnet.codegen.plan import Plan, compiler_digest
from glassnet.runtime.memory.storage import Array
from glassnet.runtime.native import pool
from glassnet.runtime.plans.executable import Executable
from glassnet.runtime.plans.image import Image

LOADER = """
    import pathlib, sys
    import numpy as np
    from glassnet.codegen.plan import Plan
    from glassnet.runtime.memory.storage import Array
    from glassnet.runtime.native import pool
    from glassnet.runtime.plans.executable import Executable
    from glassnet.runtime.plans.image import Image

    folder = pathlib.Path(sys.argv[1])
    plan = Plan.from_bytes((folder / "plan").read_bytes())
    inputs = [Array.from_numpy(each) for each in np.load(folder / "inputs.npz").values()]
    axes = list(inputs[0].shape)
    assert plan.signature.sizes.evaluate(axes[0], axes[1] + 1, *axes[2:]) is None
    result = Array(plan.signature.sizes.evaluate(*axes), plan.signature.results[0][1])
    Executable(Image(plan, pool.shared())).run(axes, inputs, bytes(8), [result], None)
    np.save(folder / "result.npy", result.read())
    print(*sys.modules)
"""
MAKERS = [
    *(f"glassnet.graph.{each}" for each in ("passes", "analyses", "operators", "network")),
    *(f"glassnet.codegen.{each}" for each in ("templates", "scheduling", "driver", "assembler")),
]


def bound(symbol, **shapes):
    executor = symbol.simple_bind(mx.cpu(), "null", **shapes)
    for array in executor.arg_arrays:
        array[:] = np.random.default_rng(array.size).normal(size=array.shape)
    return executor


def reloaded(executor):
    return Plan.from_bytes(inference_of(executor).plan.to_bytes())


def test_a_plan_runs_at_other_sizes_in_a_process_without_passes_or_templates(tmp_path):
    x = mx.sym.Convolution(mx.sym.var("data"), num_filter=16, kernel=(3, 3), pad=(1, 1))
    steps, _ = mx.sym.contrib.foreach(lambda item, _: (mx.sym.softmax(item), []), x.tanh(), [])
    executor = bound(steps, data=(2, 16, 16, 16))
    (tmp_path / "plan").write_bytes(inference_of(executor).plan.to_bytes())
    other = executor.reshape(allow_up_sizing=True, data=(3, 16, 20, 24))
    (wanted,) = other.forward(data=np.random.default_rng(0).normal(size=(3, 16, 20, 24)))
    np.savez(tmp_path / "inputs.npz", *(each.asnumpy() for each in other.arg_arrays))
    imported = scripts.run(LOADER, tmp_path).split()
    np.testing.assert_array_equal(np.load(tmp_path / "result.npy"), wanted.asnumpy())
    assert "glassnet.runtime.plans.workspace" in imported and not set(MAKERS) & set(imported)


def test_host_calls_are_named_and_must_be_given():
    executor = bound(mx.sym.contrib.fft(mx.sym.var("data")), data=(5,))
    (wanted,), plan = executor.forward(), reloaded(executor)
    result = Array(wanted.shape, np.dtype("float32"))

    def run(host_calls):
        image = Image(plan, pool.shared(), host_calls=host_calls)
        Executable(image).run([5], executor._inputs, bytes(8), [result], None)

    with pytest.raises(mx.MXNetError, match=r"fft.*not given its host call"):
        run({})
    run(inference_of(executor).compiled.host_calls)
    np.testing.assert_array_equal(result.read(), wanted.asnumpy())


def test_a_kernel_that_the_cache_lacks_is_an_error(tmp_path, monkeypatch):
    executor = bound(mx.sym.var("data").cbrt().tan().rint(), data=(5,))
    executable = Executable(Image(reloaded(executor), pool.shared()))
    monkeypatch.setenv("GLASSNET_CACHE_DIR", str(tmp_path))
    with pytest.raises(mx.MXNetError, match="is not in the cache"):
        executable.run([5], executor._inputs, bytes(8), [executor._inputs[0].like()], None)


def test_other_bytes_are_refused():
    with pytest.raises(mx.MXNetError, match="not a plan from this version"):
        Plan.from_bytes(b"0" * 100)
    with pytest.raises(mx.MXNetError, match=r"cannot hold a builtins\.print"):
        Plan.from_bytes(compiler_digest().encode() + pickle.dumps(print))
