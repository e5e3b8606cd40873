"""The template for products against the interpreter, in every tiling."""

import re
import shutil
import subprocess
import sysconfig

import gpu_tuning
import numpy as np
import pytest
from compiling import Compiled, assert_close, convolution, gradients, in_storage_type, random_array

import glassnet as mx
from glassnet.codegen.cuda.printer import prelude, print_cuda
from glassnet.codegen.cuda.products import fetching
from glassnet.codegen.cuda.products.tilings import tilings
from glassnet.codegen.steps import Launch, flattened
from glassnet.codegen.target import cuda_target
from glassnet.graph import primitives as p
from glassnet.graph.dtypes import FLOAT32, FLOAT64, INT32, named
from glassnet.graph.gradients import pullback
from glassnet.runtime.gpu import nvrtc
from glassnet.runtime.watching import timing

UNITS = {"float32": "", "float16": " on tensor cores", "tf32": " in tf32"}
TILES = {each: [str(tiling) for tiling in tilings(each, cuda_target(90))] for each in UNITS}
EVERY_TILING = [(arithmetic, tile) for arithmetic, tiles in TILES.items() for tile in tiles]
EXTREMES = [
    (arithmetic, algorithm)
    for arithmetic, tiles in TILES.items()
    for algorithm in (tiles[0], f"{tiles[-1]} in parts")
]


@pytest.fixture
def multiply(check, device):
    """Like `check`, for float32 arrays that every arithmetic holds exactly."""

    def run(arithmetic, algorithm, function, *shapes, then=(), **options):
        if algorithm.split()[0] not in map(str, tilings(arithmetic, device.target)):
            pytest.skip("this GPU has too little shared memory")
        dtype = "float16" if arithmetic == "float16" else "float32"
        first, *others = (
            [random_array(shape, "float16").astype(dtype) for shape in each]
            for each in (shapes, *then)
        )
        precision = "tf32" if arithmetic == "tf32" else "float32"
        ran = check(
            function, *first, algorithm=algorithm, then=others, precision=precision, **options
        )
        return sum(name.endswith(f" {algorithm}{UNITS[arithmetic]}") for name in ran)

    return run


@pytest.mark.parametrize("arithmetic, tile", EVERY_TILING)
def test_matmul_with_an_epilogue(multiply, arithmetic, tile):
    dense = in_storage_type(lambda x, w, b, y: p.maximum(x @ w.transpose(1, 0) + b, 0) + y)

    def shapes(rows, columns, depth):
        return (rows, depth), (columns, depth), (columns,), (rows, columns)

    others = [shapes(0, 8, 8), shapes(1, 264, 8), shapes(19, 35, 75)]
    assert multiply(arithmetic, tile, dense, *shapes(131, 136, 328), then=others) == 1


@pytest.mark.parametrize("arithmetic, algorithm", EXTREMES)
def test_batched_matmul_of_transposed_operands_at_any_size(multiply, arithmetic, algorithm):
    def shapes(batch, rows, depth, columns):
        return (batch, depth, rows), (batch, depth, columns)

    product = in_storage_type(lambda a, b: a.transpose(0, 2, 1) @ b)
    others = [shapes(2, 5, 0, 3), shapes(1, 1, 1, 1), shapes(2, 133, 37, 30)]
    assert multiply(arithmetic, algorithm, product, *shapes(2, 40, 301, 136), then=others) == 1


@pytest.mark.parametrize("arithmetic, algorithm", EXTREMES)
def test_convolution_and_both_gradients(multiply, arithmetic, algorithm):
    def function(x, w, head):
        y = in_storage_type(convolution(pad=1))(x, w)
        return [y, *pullback([y], [head], [x, w])]

    shapes = (2, 24, 9, 8), (40, 24, 3, 3), (2, 40, 9, 8)
    assert multiply(arithmetic, algorithm, function, *shapes, parameters=[1], scale=2) == 3


@pytest.mark.parametrize("arithmetic", UNITS)
def test_an_image_of_three_channels_is_read_element_by_element(multiply, arithmetic):
    function, shapes = in_storage_type(convolution(2, 3)), [(2, 3, 17, 15), (10, 3, 7, 7)]
    assert multiply(arithmetic, TILES[arithmetic][1], function, *shapes, parameters=[1]) == 1


def test_operands_beyond_32_bits_take_the_loop_with_wide_indices(check, monkeypatch):
    monkeypatch.setattr(fetching, "_reach", lambda matrix: 2**31)
    arrays = random_array((2, 8, 9, 8)), random_array((12, 8, 3, 3))
    check(gradients(convolution(pad=1)), *arrays, parameters=[1])


@pytest.mark.parametrize("dtype", ["float64", "int8", "uint8", "int32", "int64"])
def test_matmul_in_other_dtypes(check, dtype):
    arrays = [random_array(shape, dtype) for shape in ((70, 600), (600, 68))]
    ran = check(lambda a, b: a @ b, *arrays, parameters=[1], scale=4, algorithm="64x64 in parts")
    assert ran == ["matmul 64x64 in parts", "sum of parts"]


@pytest.mark.parametrize(
    "data, weight, options",
    [
        ((2, 3, 33, 29), (10, 3, 7, 7), {"stride": 2, "pad": 3}),
        ((3, 18, 11, 10), (21, 6, 3, 2), {"groups": 3, "pad": 2, "dilation": 2}),
        ((2, 9, 301), (67, 9, 5), {"stride": 3}),
        ((1, 8, 5, 6, 7), (5, 8, 3, 3, 3), {"pad": 1}),
        ((2, 40, 9, 9), (70, 40, 1, 1), {}),
        ((3, 5, 3, 3), (5, 5, 1, 1), {}),
    ],
)
def test_convolutions_of_other_kinds(check, data, weight, options):
    arrays = random_array(data), random_array(weight)
    check(gradients(convolution(**options)), *arrays, parameters=[1])


def test_a_product_keeps_infinities_and_subnormals(check):
    left, right = np.eye(70, dtype=FLOAT32), np.full((70, 70), 1e-40, FLOAT32)
    right[3, 69] = np.inf
    with np.errstate(all="ignore"):
        check(lambda a, b: (a @ b).astype(FLOAT64) * 1e40, left, right)


def test_tf32_rounds_the_factors_and_only_on_request(gpus, monkeypatch):
    def product():
        x = mx.nd.array([[1 + 3 * 2**-12]], mx.gpu(0))
        net = mx.sym.dot(mx.sym.var("x"), mx.sym.ones((1, 1)))
        return net.bind(mx.gpu(0), {"x": x}).forward()[0].asscalar()

    assert product() == 1 + 3 * 2**-12
    monkeypatch.setenv("GLASSNET_PRECISION", "TF32")
    assert product() == 1 + 2**-10
    monkeypatch.setenv("GLASSNET_PRECISION", "low")
    with pytest.raises(mx.MXNetError, match="PRECISION=low is not one of float32, tf32"):
        product()


def test_a_loaded_model_has_a_precision_of_its_own(gpus, monkeypatch, tmp_path):
    net = mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=1, no_bias=True, name="fc")
    mx.model.save_checkpoint(
        prefix := str(tmp_path / "m"), 0, net, {"fc_weight": mx.nd.ones((1, 1))}, {}
    )
    x = np.float32([[1 + 3 * 2**-12]])
    assert mx.load(prefix, "gpu", precision="tf32")(x).item() == 1 + 2**-10
    monkeypatch.setenv("GLASSNET_PRECISION", "tf32")
    assert mx.load(prefix, "gpu", precision="float32")(x).item() == x.item()
    with pytest.raises(mx.MXNetError, match="needs a GPU"):
        mx.load(prefix, precision="tf32")
    with pytest.raises(mx.MXNetError, match="must be one of"):
        mx.load(prefix, "gpu", precision="half")


def test_an_old_gpu_widens_halves_and_refuses_tf32(new_machine, monkeypatch):
    new_machine(capability=61)
    x = mx.nd.ones((40, 300), mx.gpu(0), "float16")
    assert (mx.nd.dot(x, x, transpose_b=True).asnumpy() == 300).all()
    monkeypatch.setenv("GLASSNET_PRECISION", "tf32")
    with pytest.raises(mx.MXNetError, match=r"TF32 needs compute capability 8.0.*sm_61"):
        mx.nd.dot(x, x, transpose_a=True)


def test_float16_layers_take_one_launch_each(gpus):
    def launches(layers):
        x = mx.sym.var("data", dtype="float16")
        for _ in range(layers):
            x = mx.sym.relu(mx.sym.Convolution(x, kernel=(3, 3), pad=(1, 1), num_filter=8))
        executor = x.simple_bind(mx.gpu(0), "null", data=(1, 8, 6, 6))
        executor.forward()
        with timing.recording() as runs:
            executor.forward()
        return [total.work.algorithm.split()[0] for total in runs[-1].totals.values()]

    assert launches(1) == ["direct"] and launches(3) == ["direct"] * 3


def test_an_eager_float16_convolution_is_one_launch(emulated):
    arrays = [random_array(shape, "float16") for shape in ((2, 16, 9, 7), (24, 16, 3, 3), (24,))]

    def convolve(operands):
        return mx.nd.Convolution(*operands, kernel=(3, 3), pad=(1, 1), num_filter=24).asnumpy()

    on_cpu, on_gpu = ([mx.nd.array(x, at, "float16") for x in arrays] for at in ("cpu", "gpu"))
    mx.nd.waitall()
    before = emulated.counts["launches"]
    assert_close(convolve(on_gpu), convolve(on_cpu))
    assert emulated.counts["launches"] == before + 1
    with mx.debug.check() as verdict:
        convolve(on_gpu)
    assert verdict.passed


@pytest.mark.parametrize(
    "tile, data, weight, options",
    [
        ("128x256", (2, 16, 12, 11), (40, 16, 3, 3), {"pad": 1}),
        ("128x128", (2, 72, 8, 5), (24, 72, 1, 1), {}),
        ("128x64", (2, 16, 10, 10), (8, 16, 3, 3), {}),
        ("64x64", (3, 18, 11, 10), (21, 6, 3, 2), {"groups": 3, "pad": 2, "dilation": 2}),
        ("16x32", (2, 9, 101), (35, 9, 5), {"stride": 3}),
        ("64x64", (1, 8, 5, 6, 7), (5, 8, 3, 3, 3), {"pad": 1, "stride": 2}),
    ],
)
def test_halves_are_convolved_where_the_caller_has_them(check, tile, data, weight, options):
    x, w = random_array(data, "float16"), random_array(weight, "float16")
    function, other = in_storage_type(convolution(**options)), [x[:, :, 1:].copy(), w]
    ran = check(function, x, w, parameters=[1], algorithm=tile, then=[other])
    assert ran == [f"direct {tile} on tensor cores"]


def test_partial_sums_take_no_room_where_tiles_fill_the_device():
    arrays = [np.empty((4096, 4096), "float32")] * 2
    compiled = Compiled(lambda a, b: a @ b, arrays, target=cuda_target(90), threads=132)
    plan = compiled.executable.plan
    assert not any(plan.sizes.evaluate(*[4096] * 4)[len(plan.size_slots) :])


@pytest.mark.parametrize(
    "dtype, instruction",
    [
        ("float16", "HMMA.16816.F32"),
        ("bfloat16", "HMMA.16816.F32.BF16"),
        ("int8", "IMMA.16832.S8.S8"),
    ],
)
def test_the_main_loop_of_a_large_narrow_product_is_mostly_tensor_work(
    tmp_path, dtype, instruction
):
    if not (
        tool := shutil.which("nvdisasm", path=f"{sysconfig.get_path('platlib')}/nvidia/cu13/bin")
    ):
        pytest.skip("this needs nvdisasm")
    arrays, target = [np.empty((4096, 4096), named(dtype))] * 2, cuda_target(90)
    product = in_storage_type(p.matmul)
    if dtype == "int8":
        product = lambda a, b: a.astype(INT32) @ b.astype(INT32).transpose(1, 0)  # noqa: E731
    (launch,) = Compiled(product, arrays, [0, 1], target, threads=132).launches[:1]
    source = prelude() + print_cuda(launch.kernel, target)
    cubin, log = nvrtc.compile_cubin(source, target, ["--ptxas-options=-v"])
    (path := tmp_path / "product.cubin").write_bytes(cubin)
    listing = subprocess.run([tool, "-c", path], capture_output=True, text=True, check=True).stdout
    loops = re.finditer(r"(?ms)(?=^(\.L_\w+):$(.*?)BRA[^\n]*`\(\1\))", listing)
    bodies = (re.findall(r"\*/\s+(?:@\S+ )?([A-Z][\w.]*)", loop[2]) for loop in loops)
    body = max(bodies, key=lambda names: sum("MMA" in name for name in names))
    assert " 0 bytes spill stores" in log
    assert 3 * body.count(instruction) >= len(body)
    assert {name for name in body if re.match(r"LDG(STS)?\.", name)} == {"LDGSTS.E.BYPASS.128"}


@pytest.mark.parametrize("arithmetic", ["float16", "int8"])
def test_each_case_that_is_tuned_is_one_product(device, arithmetic):
    tiling = [*tilings(arithmetic, device.target)][-1]
    for case in gpu_tuning.cases_of(arithmetic):
        steps = gpu_tuning.compiled(case, tiling, False, device).compiled.schedule.steps
        launches = [step for step in flattened(steps) if isinstance(step, Launch)]
        assert [launch.kernel.pipeline.tiling for launch in launches] == [tiling]
