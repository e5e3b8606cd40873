"""Products of bytes, of halves and of blocks, on every micro-kernel.

One whose instruction this machine lacks runs by its definition.
"""

import ml_dtypes
import numpy as np
import pytest
from compiling import Compiled, check, convolution, random_array
from fuzzing import narrow

from glassnet._support.errors import MXNetError
from glassnet.codegen.cpu.llvm import print_llvm
from glassnet.codegen.cpu.products.matrix_tiles import MatrixTile, MatrixTrial
from glassnet.codegen.cpu.products.micro_kernels import MICRO_KERNELS, MicroKernel, Trial
from glassnet.codegen.cpu.products.tiles import Tile
from glassnet.codegen.target import TARGETS
from glassnet.graph import primitives as p
from glassnet.graph.dtypes import FLOAT32, INT8, INT32, UINT8
from glassnet.graph.passes.quantized import DEEPEST
from glassnet.graph.primitives.blocks import Blocks, decode
from glassnet.runtime.native import host, jit
from glassnet.runtime.native.objects import assembly

PLAINEST = host.runnable_targets()[-1]
BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
FOR_BYTES = {
    **{target.name: target for target in host.runnable_targets()},
    **{
        f"{feature} by definition": PLAINEST._replace(features=(), emulated=(feature,))
        for feature in ("avxvnni", "dotprod", "none")
    },
}


@pytest.fixture(params=FOR_BYTES)
def target(request):
    return FOR_BYTES[request.param]


def any_bytes(shape, dtype, seed=0):
    """Half of them are extremes, at which sums of pairs would saturate."""
    rng, limits = np.random.default_rng([seed, *shape]), np.iinfo(dtype)
    return (
        rng.integers(limits.min - 128, limits.max + 129, shape)
        .clip(*[limits.min, limits.max])
        .astype(dtype)
    )


def centred(x, zero=None):
    return x.astype(INT32) if zero is None else x.astype(INT32) - zero.astype(INT32)


def tiles(compiled):
    return [each.tile for launch in compiled.launches if hasattr(each := launch.kernel, "tile")]


@pytest.mark.parametrize(
    "left, right, zeros",
    [
        (((13, 64), UINT8), ((64, 40), INT8), ((), None)),
        (((2, 5, 37), INT8), ((37, 7), UINT8), ((2, 5, 1), (7,))),
        (((3, 7, 10), UINT8), ((3, 10, 17), UINT8), ((), ())),
        (((1,), INT8), ((1, 3), INT8), (None, None)),
        (((2, 9000), UINT8), ((9000, 17), INT8), (None, None)),
    ],
)
def test_sums_of_bytes_are_exact(target, left, right, zeros):
    factors = [any_bytes(*left), any_bytes(*right)]
    given = [any_bytes(shape, x.dtype, 1) for shape, x in zip(zeros, factors) if shape is not None]

    def product(x, w, *points):
        waiting = iter(points)
        a, b = (None if shape is None else next(waiting) for shape in zeros)
        return centred(x, a) @ centred(w, b)

    fixed = range(1, 2 + len(given))
    (tile,) = tiles(check(product, *factors, *given, parameters=fixed, target=target))
    assert tile.micro.right == "int8"


@pytest.mark.parametrize(
    "image, kernel, geometry",
    [
        ((2, 8, 9, 7), (20, 8, 3, 3), {"pad": 1}),
        ((2, 34, 13, 10), (20, 34, 3, 3), {"pad": 1}),
        ((1, 3, 12, 11), (8, 3, 5, 5), {"pad": 2, "stride": 2}),
        ((1, 6, 10), (8, 3, 3), {"pad": 3, "groups": 2, "dilation": 2}),
        ((1, 1, 6, 6), (4, 1, 3, 3), {"pad": 1}),
        ((2, 20, 7, 9), (20, 1, 3, 3), {"pad": 1, "groups": 20}),
        ((1, 5, 8, 8), (10, 1, 3, 3), {"pad": 2, "groups": 5, "dilation": 2}),
    ],
)
def test_padding_stands_for_the_zero_point(target, image, kernel, geometry):
    points = (kernel[0], *[1] * (len(kernel) - 1))
    arrays = [any_bytes(shape, UINT8) for shape in (image, kernel, (), points)]

    def convolve(x, w, a, b):
        return convolution(**geometry)(centred(x, a), centred(w, b))

    compiled = check(convolve, *arrays, parameters=[1, 2, 3], target=target)
    assert all(tile.micro.right in ("int8", "int16") for tile in tiles(compiled))


@pytest.mark.parametrize("channels", [114, 116, 1900])
def test_winograd_gives_way_before_its_sums_overflow(channels):
    """With the signs of the transforms' largest rows, and then with the largest sums."""
    signs, w = np.resize([1, 1, -1, -1], 17), np.full((16, channels, 3, 3), -128, INT8)
    x = np.full((2, channels, 17, 17), 255, "int32")
    x[0] *= np.outer(signs, signs) > 0

    def convolve(x, w):
        return convolution(pad=1)(centred(x), centred(w))

    compiled = Compiled(convolve, [x.astype(UINT8), w], parameters=[1], target=PLAINEST)
    compiled.check([x.astype(UINT8), w])
    assert "WinogradKernel" in compiled.kernel_names


def requantized(x):
    return p.clip(p.apply("rint", x / 0.25) + 100, 0, 255).astype(UINT8)


def real(stored):
    return (stored.astype(INT32) - 100).astype(FLOAT32) * 0.25


def test_only_narrow_arrays_are_stored_between_layers(target):
    def network(x, w, scales):
        weight, windows = w.astype(FLOAT32) * scales, [p.Window.sliding(8, 3, 2, 1)] * 2
        first = real(requantized(convolution(pad=1)(real(x), weight)))
        second = real(requantized(convolution(pad=1)(first, weight))) + first
        both = real(requantized(p.concatenate([real(requantized(second)), first], 1)))
        return [requantized(p.reduce_windows(fold, both, windows)) for fold in ("maximum", "add")]

    scales = 2.0 ** -np.arange(8, 16, dtype="float32").reshape(8, 1, 1, 1)
    arrays = any_bytes((1, 8, 8, 8), UINT8), any_bytes((8, 8, 3, 3), INT8), scales
    compiled = check(network, *arrays, parameters=[0, 1, 2], target=target)
    stored = [x for group in compiled.schedule.groups for x in group.values if x.size >= 8 * 16]
    assert stored and max(x.dtype.itemsize for x in stored) <= 2


@pytest.mark.parametrize("zero", [0, 101, 255])
def test_a_round_trip_through_bytes_keeps_every_case(zero):
    def round_trip(x, given):
        trips = []
        for point in p.scalar(zero, INT32), p.scalar(7, INT32), given.astype(INT32):
            real = given.astype(FLOAT32) if point.operands else p.scalar(zero, FLOAT32)
            stored = p.clip(p.apply("rint", x) + real, 0, 255).astype(UINT8)
            steps = (stored.astype(INT32) - point).astype(FLOAT32)
            trips += stored, 1 / steps  # which tells the zeros apart
        return trips

    x = np.float32([np.nan, np.inf, -np.inf, 1e20, -0.3, -0.0, *np.arange(-260, 260, 0.5)])
    with np.errstate(divide="ignore"):
        check(round_trip, x, np.array(zero, UINT8))


@pytest.mark.parametrize("scale", [0.1, 3, 0.0234567, 1 - 2**-24, 7e-17, 1e-40, 0, -0.3, np.inf])
def test_quantizing_rounds_ties_as_a_division_does(scale):
    def quantized(x):
        steps = p.apply("rint", x / p.scalar(scale, FLOAT32))
        return p.clip(steps + 128, 0, 255).astype(UINT8)

    with np.errstate(all="ignore"):
        ties = np.float32(np.arange(-130, 130, 0.5) * np.float32(scale))
        near = (ties.view("i4")[:, None] + np.arange(-3, 4, dtype="i4")).view("f4")
        check(quantized, np.float32([np.nan, np.inf, -np.inf, 3e38, 1e-45, *near.flat]))


def test_scales_that_vary_along_the_depth_stay_in_the_product():
    def product(x, w, scales):
        return real(x) @ (w.astype(FLOAT32) * scales)

    arrays = any_bytes((3, 8), UINT8), any_bytes((8, 5), INT8), random_array((8, 1))
    assert [tile.micro.right for tile in tiles(check(product, *arrays))] == ["float32"]


@pytest.mark.parametrize("scale", [0, -0.5, np.inf, np.nan])
def test_any_scale_means_what_it_says(scale):
    def layer(x, w):
        pixels = (x.astype(INT32) - 9).astype(FLOAT32) * scale
        pooled = p.reduce_windows("maximum", pixels, [p.Window.sliding(6, 2, 2, 0)])
        return pooled, convolution()(pixels, w.astype(FLOAT32))

    x, w = 10 + any_bytes((1, 4, 6), UINT8) // 2, 1 + any_bytes((3, 4, 1), INT8) % 9
    with np.errstate(invalid="ignore"):
        check(layer, x, w, parameters=[0, 1])


def test_real_sums_do_not_overflow():
    x, w = np.full((1, 2 * DEEPEST), 255, UINT8), np.full((2 * DEEPEST, 2), 255, UINT8)
    check(lambda x, w: x.astype(FLOAT32) @ w.astype(FLOAT32), x, w, parameters=[1], scale=100)


def test_weights_alone_may_be_bytes(target):
    def dense(x, w, scales):
        return x @ (w.astype(FLOAT32) * scales).transpose(1, 0)

    arrays = random_array((7, 33)), any_bytes((20, 33), INT8), random_array((20, 1))
    (tile,) = tiles(check(dense, *arrays, parameters=[1, 2], target=target))
    assert tile.micro == MicroKernel("float32", "int8", "float32")


@pytest.mark.parametrize("rows", [1, 14])
@pytest.mark.parametrize(
    "blocks, depth, has_zeros",
    [(Blocks(4, 32), 96, False), (Blocks(4, 24), 50, True), (Blocks(8, 16), 4200, True),
     (Blocks(2, 16), 32, False)],
)  # fmt: skip
def test_blocks_are_decoded_in_the_tile(rows, blocks, depth, has_zeros):
    count = -(-depth // blocks.size)
    codes = any_bytes((37, count * blocks.size * blocks.bits // 8), UINT8)
    factors = [random_array((37, count), seed=seed) for seed in range(1 + has_zeros)]

    def product(x, *encoded):
        return x @ decode(blocks, depth, *encoded).transpose(1, 0)

    arrays = random_array((rows, depth)), codes, *factors
    (tile,) = tiles(check(product, *arrays, parameters=range(1, len(arrays))))
    assert tile.blocks == blocks


@pytest.mark.parametrize("emulated", [(), ("avx512bf16",)])
@pytest.mark.parametrize(
    "product, shapes",
    [(p.matmul, [(9, 41), (41, 20)]), (convolution(pad=1), [(1, 17, 16, 16), (16, 17, 3, 3)])],
)
def test_bfloat16_factors_have_float32_sums(emulated, product, shapes):
    """Factors that are bfloat16 numbers already lose nothing."""
    target = PLAINEST._replace(emulated=emulated)
    arrays = [random_array(shape).astype(BFLOAT16).astype(FLOAT32) for shape in shapes]
    compiled = check(product, *arrays, parameters=[1], target=target, precision="bfloat16")
    assert tiles(compiled)[-1].micro[:2] == ("bfloat16" if emulated else "float32", "bfloat16")


@pytest.mark.parametrize("dtype", [UINT8, BFLOAT16])
@pytest.mark.parametrize(
    "product, shapes",
    [
        (p.matmul, [(1, 64), (64, 16)]),
        (p.matmul, [(150, 4224), (4224, 40)]),
        (convolution(pad=1), [(1, 64, 5, 7), (33, 64, 3, 3)]),
    ],
)
def test_matrix_registers(dtype, product, shapes):
    defined = PLAINEST._replace(features=(), emulated=("avxvnni", "avx512bf16", "amx-tile"))
    target = TARGETS["amx"] if TARGETS["amx"] in host.runnable_targets() else defined
    x, w = any_bytes(shapes[0], UINT8).astype(dtype), any_bytes(shapes[1], INT8)
    w, sums = (w, INT32) if dtype == UINT8 else (w.astype(dtype), FLOAT32)
    compiled = check(
        lambda x, w: product(x.astype(sums), w.astype(sums)), x, w, parameters=[1], target=target
    )
    assert [type(tile) for tile in tiles(compiled)] == [MatrixTile]
    for kernel in *tiles(compiled), MatrixTrial(tiles(compiled)[0].micro):
        assert "tdpb" in assembly(
            print_llvm(kernel.build(TARGETS["amx"]), TARGETS["amx"]), TARGETS["amx"]
        )


@pytest.mark.parametrize("dtype", ["float16", BFLOAT16])
def test_weights_of_16_bits_are_read_as_such(dtype):
    arrays = random_array((5, 30)), random_array((18, 30)).astype(dtype)
    compiled = check(lambda x, w: x @ w.astype(FLOAT32).transpose(1, 0), *arrays, parameters=[1])
    assert tiles(compiled)[0].micro.right == np.dtype(dtype).name


@pytest.mark.parametrize("micro", MICRO_KERNELS, ids=lambda micro: micro.feature)
def test_each_instruction_is_emitted(micro):
    mnemonic = {"vnni": "vpdpbusd", "bf16": "vdpbf16ps", "prod": "sdot"}.get(micro.feature[-4:])
    target = [each for each in TARGETS.values() if micro.feature in each.features][-1]
    for kernel in Tile.fitting(micro, 64, target), Trial(micro):
        assert (mnemonic or "vpmaddwd") in assembly(
            print_llvm(kernel.build(target), target), target
        )


def test_an_instruction_that_departs_from_its_definition_is_refused():
    if "avx2" not in PLAINEST.features:
        pytest.skip("the wrong instruction is x86's")
    (sound,) = (each for each in MICRO_KERNELS if each.feature == "avx2")
    assert jit.load(Tile(sound, 1, 1, 8), PLAINEST)
    with pytest.raises(MXNetError, match=r"this processor fails .* GLASSNET_CPU"):
        jit.load(Tile(sound._replace(left="uint16"), 1, 1, 8), PLAINEST)


@pytest.mark.parametrize("seed", range(30))
def test_random_products(seed):
    narrow.check(seed)
