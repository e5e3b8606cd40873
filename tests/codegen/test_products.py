"""The matmul, convolution and Winograd templates, over several tiles with remainders."""

import numpy as np
import pytest
from compiling import (
    Compiled,
    assert_close,
    check,
    convolution,
    gradients,
    in_storage_type,
    random_array,
)

import glassnet as mx
from glassnet.codegen.cpu.products.thin_tiles import ThinTile
from glassnet.graph import primitives as p
from glassnet.graph.gradients import pullback
from glassnet.graph.primitives.contraction import Convolution
from glassnet.runtime.native import host
from glassnet.runtime.watching import timing

DTYPES = ["float16", "float32", "float64", "int8", "uint8", "int32", "int64"]


@pytest.mark.parametrize("dtype", DTYPES)
def test_products_in_every_dtype(dtype, target):
    left, right = random_array((107, 70), dtype), random_array((70, 149), dtype)
    check(in_storage_type(lambda a, b: a @ b), left, right, target=target)
    data, weight = random_array((2, 11, 13, 9), dtype), random_array((37, 11, 3, 2), dtype)
    check(in_storage_type(convolution(pad=1)), data, weight, parameters=[1], target=target)
    weight = random_array((11, 1, 3, 3), dtype)
    check(
        in_storage_type(convolution(pad=1, groups=11)), data, weight, parameters=[1], target=target
    )


@pytest.mark.parametrize("columns", [1, 16, 23, 48, 64, 130])
def test_matmul_at_every_tile_height_and_depth(columns, target):
    weight, bias = random_array((columns, 1100)), random_array((columns,))

    def dense(x, w, b):
        return p.maximum(x @ w.transpose(1, 0) + b, 0)

    compiled = Compiled(dense, [random_array((5, 1100)), weight, bias], [1, 2], target)
    assert compiled.kernel_names.count("ContractionKernel") == 1
    for rows in [*range(10), 49, 131, 263]:
        compiled.check([random_array((rows, 1100)), weight, bias])


@pytest.mark.parametrize("columns", [17, 32, 81])
def test_one_deep_row_gets_the_bits_that_it_has_among_others(columns, target):
    rows, weight = random_array((3, 4500)), random_array((4500, columns))
    compiled = Compiled(lambda x, w: x @ w, [rows, weight], [1], target)
    (alone,), (among,) = (compiled.check([each, weight]) for each in (rows[:1], rows))
    np.testing.assert_array_equal(alone, among[:1])


def test_batched_matmul_with_sizes_that_change(target):
    def scores(q, k):
        return p.tanh(q.transpose(0, 2, 1) @ k.transpose(0, 2, 1))

    compiled = Compiled(scores, [random_array((2, 5, 7)), random_array((2, 9, 5))], target=target)
    for batch, rows, depth, columns in [
        (3, 29, 64, 67),
        (1, 1, 1, 1),
        (5, 130, 3, 128),
        (2, 4, 0, 5),
        (0, 3, 3, 3),
    ]:
        compiled.check([random_array((batch, depth, rows)), random_array((batch, columns, depth))])


CONVOLUTIONS = [
    ((2, 3, 33, 29), (70, 3, 7, 7), {"stride": 2, "pad": 3}),
    ((1, 1, 20, 21), (5, 1, 5, 5), {"pad": 2}),
    ((3, 20, 9, 11), (33, 20, 1, 1), {}),
    ((3, 20, 9, 11), (33, 20, 1, 1), {"stride": 2, "pad": 1}),
    ((2, 90, 12, 13), (20, 90, 3, 3), {"pad": 2, "dilation": 2}),
    ((2, 2, 12, 13), (9, 2, 3, 3), {"pad": 2, "dilation": 2}),
    ((2, 18, 11, 10), (51, 6, 3, 2), {"groups": 3, "stride": 2, "pad": 1}),
    ((2, 83, 11, 10), (83, 1, 3, 3), {"groups": 83, "stride": 2, "pad": 1}),
    ((1, 19, 15, 14), (19, 1, 7, 7), {"groups": 19, "pad": 3}),
    ((2, 6, 11, 10), (18, 1, 3, 3), {"groups": 6, "pad": 2, "dilation": 2}),
    ((2, 8, 18), (1, 8, 2), {"stride": 2}),
    ((3, 10, 150), (21, 10, 5), {"stride": 3, "pad": 4}),
    ((2, 9, 6, 7, 8), (17, 9, 3, 2, 3), {"pad": 1}),
    ((2, 3, 7, 7, 8), (4, 3, 2, 2, 2), {"stride": 2}),
    ((1, 8, 17, 17), (8, 8, 4, 4), {"stride": 4, "pad": 2}),
    ((2, 8, 17, 16), (9, 8, 3, 3), {"stride": 2, "pad": 1, "dilation": 2}),
    ((5, 24, 14, 15), (40, 24, 3, 3), {"pad": 1}),
]


@pytest.mark.parametrize("data, weight, geometry", CONVOLUTIONS, ids=str)
def test_convolution_and_both_its_gradients(data, weight, geometry, target):
    def with_gradients(x, w):
        y = convolution(**geometry)(x, w)
        return [y, *pullback([y], [p.tanh(y)], [x, w])]

    arrays = random_array(data), random_array(weight)
    compiled = check(with_gradients, *arrays, parameters=[1], target=target, scale=4)
    for batch, growth in [(1, 3), (0, 0)]:
        resized = (batch, data[1], *(length + growth for length in data[2:]))
        compiled.check([random_array(resized), arrays[1]], scale=4)


@pytest.mark.parametrize(
    "groups, channels, filters, columns",
    [
        (1, 32, 1, 1),
        (1, 24, 3, 4),
        (1, 1040, 2, 2),
        (8, 4, 4, 8),
        (3, 4, 4, 4),
        (4, 16, 2, 4),
        (6, 6, 3, 4),
    ],
)
def test_few_filters_share_out_their_depth_among_the_lanes(
    groups, channels, filters, columns, target
):
    shapes = (2, groups * channels, 5, 7), (groups * filters, channels, 3, 3)
    arrays = [random_array(shape) for shape in shapes]
    arrays[0][1, -1, 2, 3] = np.inf  # which must stay in its own group
    with np.errstate(invalid="ignore"):
        compiled = check(
            convolution(pad=1, groups=groups),
            *arrays,
            parameters=[1],
            target=target,
            winograd=False,
        )
    (tile,) = (each.kernel.tile for each in compiled.launches if hasattr(each.kernel, "tile"))
    assert isinstance(tile, ThinTile) and tile.columns >= columns


@pytest.mark.parametrize("columns", [1, 2, 4])
def test_a_tall_thin_matmul_resumes_its_sums_in_each_chunk(columns, target):
    arrays = random_array((19, 40_000)), random_array((40_000, columns))
    check(lambda x, w: x @ w, *arrays, parameters=[1], target=target)


def test_a_thin_channels_last_input_is_read_along_kernel_rows(target):
    def twice(x, first, second):
        return convolution(pad=1)(convolution(pad=1)(x, first), second)

    arrays = map(random_array, [(2, 9, 12, 31), (3, 9, 3, 3), (20, 3, 3, 3)])
    check(twice, *arrays, parameters=[1, 2], target=target)


@pytest.mark.parametrize(
    "channels, filters, pad, dilation",
    [(16, 16, 1, 1), (37, 150, 0, 1), (64, 70, 1, 1), (21, 1, 1, 1), (33, 3, 2, 2), (16, 70, 4, 5)],
)
def test_winograd_at_sizes_that_choose_each_variant(channels, filters, pad, dilation, target):
    def block(x, w, bias):
        y = convolution(pad=pad, dilation=dilation)(x, w)
        return [y, p.maximum(y + p.along(bias, 1, 4), 0)]

    weight, bias = random_array((filters, channels, 3, 3)), random_array((filters,))
    compiled = check(
        block, random_array((2, channels, 30, 27)), weight, bias, parameters=[1, 2], target=target
    )
    assert compiled.kernel_names.count("WinogradKernel") == 2
    for batch, height, width in [(1, 3, 3), (1, 11, 12), (20, 3, 3), (1, 61, 47), (0, 9, 9)]:
        compiled.check([random_array((batch, channels, height, width)), weight, bias])


@pytest.mark.parametrize(
    "shape, dilate, algorithm",
    [
        ((1, 24, 24), (1, 1), "winograd F(4,3)"),
        ((1, 23, 35), (2, 3), "winograd F(4,3)"),
        ((1, 23, 35), (1, 9), "winograd F(4,3)"),
        ((1, 24, 24), (12, 12), "winograd F(2,3)"),
        ((1, 24, 24), (24, 24), "direct"),
        ((40, 2, 2), (1, 1), "winograd F(2,3)"),
        ((40, 1, 50), (1, 1), "direct"),
    ],
)
def test_winograd_is_not_taken_where_its_patches_would_be_mostly_empty(shape, dilate, algorithm):
    net = mx.sym.Convolution(
        mx.sym.var("x"), kernel=(3, 3), dilate=dilate, pad=dilate, num_filter=5
    )
    executor = net.simple_bind(mx.cpu(), grad_req="null", x=(shape[0], 16, *shape[1:]))
    for array in executor.arg_arrays:
        array[:] = random_array(array.shape)
    with timing.recording() as runs:
        (result,) = executor.forward()
    ran = [total.work.algorithm for total in runs[-1].totals.values()]
    (product,) = (name for name in ran if name.startswith(("direct", "winograd")))
    assert product.startswith(algorithm)
    exact = net.eval(**{name: array.astype("float64") for name, array in executor.arg_dict.items()})
    assert_close(result.asnumpy(), exact[0].asnumpy().astype("float32"))


@pytest.mark.parametrize("dtype, sums", [("float32", "float32"), ("int8", "int32")])
def test_winograd_transforms_large_weights_as_it_goes(dtype, sums, monkeypatch):
    def convolve(x, w):
        return convolution(pad=1)(x.astype(np.dtype(sums)), w.astype(np.dtype(sums)))

    monkeypatch.setattr("glassnet.codegen.cpu.products.filters.KEPT_WEIGHTS", 0)
    weight, target = random_array((21, 150, 3, 3), dtype), host.runnable_targets()[-1]
    compiled = check(
        convolve, random_array((1, 150, 7, 7), dtype), weight, parameters=[1], target=target
    )
    assert "WinogradKernel" in compiled.kernel_names and "FilterKernel" not in compiled.kernel_names
    for shape in (3, 150, 30, 17), (9, 150, 2, 6):
        compiled.check([random_array(shape, dtype), weight])


@pytest.mark.parametrize("special", [np.inf, np.nan])
def test_winograd_keeps_a_value_that_is_not_finite_to_its_own_windows(special, target):
    data, weight = random_array((1, 16, 24, 24)), random_array((16, 16, 3, 3))
    compiled = check(convolution(pad=1), data, weight, parameters=[1], target=target)
    data[0, 3, 10, 10] = special
    (result,) = compiled.check([data, weight])
    assert (~np.isfinite(result)).sum() == 16 * 9


def test_summing_windows_moves_ahead_of_a_pointwise_convolution(target):
    def transition(x, w):
        y = convolution()(x, w)
        return p.reduce_windows("add", y, [p.Window.sliding(n, 3, 2, 1) for n in y.shape[2:]])

    arrays = random_array((2, 40, 13, 12)), random_array((20, 40, 1, 1))
    compiled = check(transition, *arrays, parameters=[1], target=target)
    pooling, product = (launch.computes[0] for launch in compiled.launches if launch.computes)
    assert product.operands[0] is pooling


def residual_block(also=lambda joined: [], stride=2):
    def network(x, first, second, third):
        joined = p.maximum(convolution()(x, first) * 0.5 + x, 0)
        later = convolution(stride=stride)(joined, second)
        return [later + convolution(stride=stride)(joined, third), *also(joined)]

    weights = [random_array((n, 20, 1, 1), seed=seed) for seed, n in enumerate((20, 33, 33))]
    return network, random_array((2, 20, 13, 12)), *weights


def strides_of(compiled):
    anchors = [launch.computes[0].primitive for launch in compiled.launches if launch.computes]
    return [each.windows[0].stride for each in anchors if isinstance(each, Convolution)]


@pytest.mark.parametrize("stride", [2, 3])
def test_a_stride_moves_into_the_pointwise_producers(stride, target):
    network, *arrays = residual_block(stride=stride)
    compiled = check(network, *arrays, parameters=[1, 2, 3], target=target)
    assert strides_of(compiled) == [stride, 1, 1]
    for shape in (1, 20, 1, 2), (3, 20, 8, 31), (0, 20, 4, 4):
        compiled.check([random_array(shape), *arrays[1:]])


def test_strides_that_follow_each_other_multiply(target):
    def twice(x, first, second):
        return convolution(stride=3)(p.tanh(convolution(stride=2, groups=2)(x, first)), second)

    arrays = map(random_array, [(2, 20, 19, 14), (18, 10, 1, 1), (9, 18, 1, 1)])
    assert strides_of(check(twice, *arrays, parameters=[1, 2], target=target)) == [6, 1]


@pytest.mark.parametrize(
    ("channels", "filters", "options", "stride"),
    [
        (20, (20, 20, 3, 3), {"pad": 1}, 2),
        (20, (20, 1, 5, 3), {"pad": 2, "groups": 20}, 2),
        (20, (20, 10, 2, 3), {"pad": 1, "stride": 2, "groups": 2}, 4),
        (3, (20, 3, 3, 3), {"pad": 1}, 2),
    ],
)
def test_a_stride_ends_in_the_first_wider_convolution(channels, filters, options, stride, target):
    def bottleneck(x, first, second):
        return convolution(stride=2)(p.tanh(convolution(**options)(x, first)), second)

    data, *weights = map(random_array, [(2, channels, 19, 14), filters, (9, 20, 1, 1)])
    compiled = check(bottleneck, data, *weights, parameters=[1, 2], target=target)
    assert strides_of(compiled) == [stride, 1]
    for shape in (1, channels, 1, 2), (3, channels, 8, 31), (0, channels, 4, 4):
        compiled.check([random_array(shape), *weights])


@pytest.mark.parametrize("also", [lambda y: [y], lambda y: [y.sum(1)]])
def test_what_is_also_read_whole_keeps_its_size(also, target):
    compiled = check(*residual_block(also), parameters=[1, 2, 3], target=target, scale=4)
    assert strides_of(compiled) == [1, 2, 2]


def test_repeating_pixels_keeps_the_channels_last(target):
    def enlarged(x, w):
        y = convolution()(p.move_axis(x, -1, 1), w)
        batch, channels, height, width = y.shape
        y = y.reshape(batch, channels, height, 1, width, 1)
        y = p.broadcast_to(y, (batch, channels, height, 2, width, 2))
        return convolution()(y.reshape(batch, channels, 2 * height, 2 * width), w).sum((2, 3))

    arrays = random_array((2, 5, 7, 20)), random_array((20, 20, 1, 1))
    compiled = check(enlarged, *arrays, parameters=[1], target=target, scale=4)
    *_, copy = (each for each in compiled.launches if each.copies)
    assert (len(copy.copies.shape), copy.copies.strides[1]) == (6, 1)


@pytest.mark.parametrize(
    ("kernel", "images", "options"),
    [
        ((9, 9), [(9, 9), (11, 16), (16, 16), (17, 16)], {}),
        ((70,), [(70,), (72,), (140,)], {"pad": 1, "groups": 2}),
        ((17, 18), [(33, 35), (38, 40), (50, 55)], {"stride": 2, "pad": 1, "dilation": 2}),
    ],
)
def test_the_gradient_of_a_kernel_about_as_large_as_the_image(kernel, images, options):
    weight = random_array((4, 2 // options.get("groups", 1), *kernel))
    first, *others = ([random_array((2, 2, *image)), weight] for image in images)
    compiled = check(gradients(convolution(**options)), *first, parameters=[1])
    for arrays in others:
        compiled.check(arrays)


def test_a_deep_dense_layer_has_the_same_bits_when_it_is_hybridized():
    layer, data = mx.gluon.nn.Dense(4), mx.nd.array(random_array((3, 8192)))
    layer.initialize()
    eager = layer(data).asnumpy()
    layer.hybridize()
    np.testing.assert_array_equal(layer(data).asnumpy(), eager)
