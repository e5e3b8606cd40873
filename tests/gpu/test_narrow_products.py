"""Products of bytes and of bfloat16, and those whose weights alone are narrow."""

import numpy as np
import pytest
from compiling import convolution, gradients, in_storage_type, random_array
from fuzzing import narrow

import glassnet as mx
from glassnet.codegen.cuda.products.tilings import tilings
from glassnet.codegen.target import cuda_target
from glassnet.graph import primitives as p
from glassnet.graph.dtypes import FLOAT32, INT8, INT32, UINT8, named

BFLOAT16 = named("bfloat16")
TILES = [str(tiling) for tiling in tilings("int8", cuda_target(90))]


def any_bytes(shape, dtype):
    return np.random.default_rng(shape).integers(0, 256, shape).astype(dtype)


def dense(x, w):
    return x.astype(INT32) @ w.astype(INT32).transpose(1, 0)


@pytest.mark.parametrize("tile, dtype", [*zip([*TILES, "64x64 in parts"], [UINT8, INT8] * 3)])
def test_sums_of_bytes_are_exact(check, tile, dtype):
    x, w = any_bytes((131, 528), dtype), any_bytes((72, 528), INT8)
    ran = check(dense, x, w, parameters=[1], algorithm=tile, then=[[x[:1], w], [x[:0], w]])
    assert ran[0] == f"matmul {tile} on tensor cores"


def test_sums_that_do_not_fit_wrap_as_on_a_cpu(check):
    x, w = np.full((1, 70_000), 255, UINT8), np.full((2, 70_000), -128, INT8)
    check(dense, x, w, parameters=[1], algorithm=TILES[-1])


def test_bytes_of_any_layout_and_size(check):
    def arrays(batch, rows, depth, columns):
        return any_bytes((batch, depth, rows), INT8), any_bytes((batch, depth, columns), UINT8)

    def product(x, w):
        return x.astype(INT32).transpose(0, 2, 1) @ (w.astype(INT32) - 7)

    others = [arrays(1, 1, 1, 1), arrays(2, 3, 0, 5), arrays(1, 16, 32, 16)]
    ran = check(product, *arrays(2, 19, 75, 35), algorithm="64x64", then=others)
    assert "matmul 64x64 on tensor cores" in ran


@pytest.mark.parametrize("channels", [3, 32])
def test_a_quantized_convolution_has_its_zero_points(check, channels):
    def layer(x, w, zeros):
        pixels, weight = x.astype(INT32) - 100, w.astype(INT32) - zeros.astype(INT32)
        real = convolution(pad=1)(pixels.astype(FLOAT32) * 0.25, weight.astype(FLOAT32) * 2**-9)
        return p.clip(p.apply("rint", real) + 100, 0, 255).astype(UINT8)

    shapes = (2, channels, 9, 7), (20, channels, 3, 3), (20, 1, 1, 1)
    ran = check(layer, *(any_bytes(x, UINT8) for x in shapes), parameters=[1, 2], algorithm="64x64")
    assert {name for name in ran if "direct" in name} == {"direct 64x64 on tensor cores"}


def test_quantized_pooling_addition_and_concatenation(check):
    def stored(x):
        return p.clip(p.apply("rint", x / 0.25) + 100, 0, 255).astype(UINT8)

    def real(x):
        return (x.astype(INT32) - 100).astype(FLOAT32) * 0.25

    def network(x, w):
        filtered = convolution(pad=1, groups=8)(real(x), w.astype(FLOAT32) * 2**-8)
        both = p.concatenate([real(stored(real(stored(filtered)) + real(x))), real(x)], 1)
        windows = [p.Window.sliding(8, 3, 2, 1)] * 2
        return [
            stored(p.reduce_windows(f, real(stored(both)), windows)) for f in ("maximum", "add")
        ]

    check(network, any_bytes((1, 8, 8, 8), UINT8), any_bytes((8, 1, 3, 3), INT8), parameters=[0, 1])


def test_a_gpu_without_tensor_cores_gives_the_same_sums(new_machine, request):
    new_machine(capability=61)
    check = request.getfixturevalue("check")
    x, w = any_bytes((70, 100), UINT8), any_bytes((9, 100), INT8)
    assert "matmul 64x64" in check(dense, x, w, parameters=[1], algorithm="64x64")


@pytest.mark.parametrize("seed", range(8))
def test_random_products(device, seed):
    narrow.check(seed, device=device, target=None)


@pytest.mark.parametrize("tile", ["128x64", "16x16"])
@pytest.mark.parametrize("dtype", [INT8, BFLOAT16])
def test_weights_alone_are_widened_in_registers(check, dtype, tile):
    def layer(x, w):
        return x @ w.astype(FLOAT32).transpose(1, 0)

    arrays = random_array((37, 144)), any_bytes((20, 144), INT8).astype(dtype)
    assert check(layer, *arrays, parameters=[1], algorithm=tile) == [f"matmul {tile}"]


def small_integers(shape):
    """Whose sums are exact in any order, and so round alike."""
    return random_array(shape, "int8").astype(BFLOAT16)


def test_bfloat16_matmul_runs_on_tensor_cores(check):
    arrays = small_integers((70, 136)), small_integers((136, 72))
    others = [[small_integers((5, 37)), small_integers((37, 3))]]
    ran = check(in_storage_type(p.matmul), *arrays, algorithm="128x128", then=others)
    assert ran == ["matmul 128x128 on tensor cores"]


def test_so_do_a_bfloat16_convolution_and_its_gradients(check):
    arrays = small_integers((2, 16, 7, 6)), small_integers((8, 16, 3, 3))
    function = gradients(in_storage_type(convolution(pad=1)))
    ran = check(function, *arrays, parameters=[1], algorithm="64x64")
    assert ran.count("direct 64x64 on tensor cores") == 3


def test_precision_bfloat16_rounds_both_factors(gpus, tmp_path):
    net = mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=1, no_bias=True, name="fc")
    x, prefix = np.full((1, 12), 1 + 3 * 2**-9, "float32"), str(tmp_path / "m")
    mx.model.save_checkpoint(prefix, 0, net, {"fc_weight": mx.nd.array(x)}, {})
    assert mx.load(prefix, "gpu", precision="bfloat16")(x).item() == 12 * (1 + 2**-7) ** 2
