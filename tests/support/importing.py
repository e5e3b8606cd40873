"""Small ONNX models, written in ONNX's text form."""

import numpy as np
import onnx
import onnxruntime


def save(path, graph, opset=18, functions="", **weights):
    others = ["local"] * bool(functions) + ["com.microsoft"] * ("com.microsoft" in graph)
    domains = ", ".join([f'"": {opset}', *(f'"{name}": 1' for name in others)])
    model = onnx.parser.parse_model(
        f"<ir_version: 9, opset_import: [{domains}]> g {graph}{functions}"
    )
    model.graph.initializer.extend(onnx.numpy_helper.from_array(w, n) for n, w in weights.items())
    onnx.save(model, path)
    return str(path)


def random(*shape):
    return np.random.default_rng(shape).standard_normal(shape).astype("float32")


def on_onnx_runtime(path, inputs):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(path, options).run(None, inputs)


def assert_agrees(results, path, inputs):
    results = results if isinstance(results, list) else [results]
    for result, want in zip(results, on_onnx_runtime(path, inputs), strict=True):
        np.testing.assert_allclose(result, want, rtol=1e-4, atol=1e-5, strict=True)


def save_medley(path):
    """A model for images `(batch, 2, height, width)` that needs every `_onnx_` operator."""
    graph = """
    (float[b, 2, h, w] x) => (
        float[] shaped, float[] picked, float[] mixed, float[] pooled, int64[] places,
        float[] sampled, float[] recurred, int64[] kept, int64[] counted, float[] chosen,
        float[] decoded, int32[] deep
    ) <
        int64 zero = {0}, int64 one = {1}, int64[1] first = {0}, int64[1] last = {-1},
        int64[2] rows = {1, -1}, int64[2, 1] tuples = {1, 0}, int64[4] ends = {1, 2, 0, 1},
        int64[4] scale = {1, 1, 2, 3}, int64[3] boxes = {1, -1, 4}, int64[3] scores = {1, 1, -1},
        float half = {0.5}, float[1] overlap = {0.1}, int64[1] most = {3},
        int64[2] long_row = {1, 40000}, float[1, 1] step = {0.25}, uint8[1, 1] middle = {7}
    > {
        shape = Shape(x)
        sides = Shape<start = 2>(x)
        batch, rest = Split(shape, split)
        flat_shape = Concat<axis = 0>(batch, last)
        flat = Reshape(x, flat_shape)
        width = Gather(sides, one)
        ramp = Range(zero, width, one)
        real_ramp = Cast<to = 1>(ramp)
        spread = Expand(real_ramp, shape)
        cut = Slice(spread, first, batch, last)
        tiled = Tile(cut, scale)
        shaped = Pad<mode = "reflect">(tiled, ends, , channel_and_row)

        lines = Gather<axis = 2>(x, rows)
        best = ArgMax<axis = 3>(lines)
        peaks = GatherElements<axis = 3>(lines, best)
        raised = ScatterElements<axis = 3, reduction = "add">(lines, best, peaks)
        channels = Transpose<perm = [1, 0, 2, 3]>(raised)
        swapped = GatherND(channels, tuples)
        picked = ScatterND<reduction = "max">(channels, ascending, swapped)

        turned = Transpose<perm = [0, 1, 3, 2]>(x)
        squares = MatMul(x, turned)
        traces = Einsum<equation = "...ii->...">(squares)
        rounded = Round(traces)
        left_over = Mod<fmod = 1>(traces, half)
        bits = BitwiseXor(width, one)
        real_bits = Cast<to = 1>(bits)
        is_small = Less(rounded, real_bits)
        mixed = Where(is_small, rounded, left_over)

        convolved = Conv<pads = [0, 1, 1, 0]>(x, kernel)
        grown = ConvTranspose<strides = [2, 2], auto_pad = "SAME_UPPER">(convolved, kernel)
        pooled, places = MaxPool<kernel_shape = [2, 2], dilations = [2, 1]>(grown)
        target = Mul(shape, scale)
        resized = Resize<mode = "linear">(x, , , target)
        grid = Transpose<perm = [0, 2, 3, 1]>(x)
        sampled = GridSample(resized, grid)

        sequence = ReduceMean<keepdims = 0>(grid, most_inner)
        recurred = GRU<hidden_size = 2>(sequence, gates, gates)
        cosines = Cos(grid)
        grid_x, grid_y = Split<axis = 1>(x, ones)
        doubled = Concat<axis = 3>(grid, cosines)
        corners = Reshape(doubled, boxes)
        merits = Reshape(grid_x, scores)
        kept = NonMaxSuppression(corners, merits, most, overlap)

        peak = ReduceMax<keepdims = 0>(flat)
        count = Cast<to = 7>(peak)
        counts = Range(zero, count, one)
        counted = Add(counts, first)

        summed = Scan(peak, real_ramp) <num_scan_inputs = 1,
            body = step (float a, float b) => (float c) { c = Add(a, b) }>
        is_large = Greater(summed, half)
        halved = Loop(, is_large, summed) <body = turn (int64 i, bool on, float a)
            => (bool more, float c) { c = Mul(a, half) more = Greater(c, half) }>
        chosen = If(is_large) <then_branch = yes () => (float a) { a = Neg(halved) },
            else_branch = no () => (float b) { b = Abs(halved) }>

        decoded = com.microsoft.MatMulNBits<K = 2, N = 1, block_size = 16>(
            grid, codes, step, middle)
        bytes = ConstantOfShape<value = uint8[1] {3}>(long_row)
        column = Transpose(bytes)
        deep = MatMulInteger(bytes, column)
    }"""
    return save(
        path,
        graph,
        codes=np.full((1, 1, 8), 0x2D, "uint8"),
        ones=np.array([1, 1]),
        split=np.array([1, 3]),
        channel_and_row=np.array([1, 2]),
        ascending=np.array([[0], [1]]),
        most_inner=np.array([2]),
        kernel=np.sin(np.arange(36, dtype="float32")).reshape(2, 2, 3, 3),
        gates=np.cos(np.arange(12, dtype="float32")).reshape(1, 6, 2),
    )


def medley_input(batch=2, height=4, width=5):
    count = batch * 2 * height * width
    return 3 * np.sin(np.arange(count, dtype="float32")).reshape(batch, 2, height, width)
