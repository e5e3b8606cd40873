"""Branches, loops, and models whose form follows their inputs' sizes."""

import numpy as np
import pytest
from importing import assert_agrees, random, save

import glassnet as mx


def agree(path, *calls):
    """As loaded, and as a checkpoint that went through its text."""
    model = mx.load(path)
    symbol, arguments, _ = mx.onnx.import_model(path)
    mx.model.save_checkpoint(path.removesuffix(".onnx"), 0, symbol, arguments, {})
    saved = mx.load(path.removesuffix(".onnx"))
    for inputs in calls:
        assert_agrees(model(inputs), path, inputs)
        assert_agrees(saved(inputs), path, inputs)
    return model


def test_a_branch_on_data_runs_only_its_arm(tmp_path):
    graph = """(float[n, 3] x, int64 i) => (float[?, ?] y, float[?, ?] z) {
        count = Size(x) limit = Constant<value_int = 3>() fits = Less(i, limit)
        y, z = If(fits) <
            then_branch = t () => (float[?, ?] a, float[?, ?] b) {
                row = Gather(w, i) a = Mul(x, row) b = Identity(x) },
            else_branch = e () => (float[?, ?] a, float[?, ?] b) <float[1] own = {2}> {
                n = Cast<to = 1>(count) a = Add(x, n) b = Pow(x, own) }>
    }"""
    calls = ({"x": random(n, 3), "i": np.array(i)} for n, i in [(2, 1), (4, 99), (0, 0)])
    model = agree(save(tmp_path / "m.onnx", graph, w=random(3, 3)), *calls)
    assert set(model.params) == {"w", "own"}


RECURRENCE = """(float[t, 4] x, float[4] h0, int64 most, bool start) => (float[?] h{outputs}) {{
    length = Shape<end = 1>(x) count = Squeeze(length) yes = Constant<value = bool {{1}}>()
    h, unused{names} = Loop({trips}, {condition}, h0, h0) <body = b (int64 i, bool c, float[4] g, float[4] u)
            => (bool d, float[4] k, float[4] v{rows}) {{
        item = Gather(x, i) mixed = MatMul(g, w) total = Add(mixed, item) k = Tanh(total)
        v = Identity(item) row = Neg(k) first = Constant<value_int = 0>() key = Gather(item, first)
        bound = Constant<value_float = 9.0>() d = {verdict}
    }}>
}}"""  # noqa: E501


@pytest.mark.parametrize("collects", [False, True])
@pytest.mark.parametrize(
    ("trips", "condition", "verdict"),
    [
        ("count", "yes", "Identity(c)"),
        ("count", "yes", "Less(key, bound)"),
        ("most", "yes", "Identity(c)"),
        ("most", "start", "Less(key, bound)"),
        ('""', "start", "Less(key, bound)"),
    ],
)
def test_loops_end_by_their_count_or_their_condition(trips, condition, verdict, collects, tmp_path):
    extra = {"outputs": ", float[?, ?] all", "names": ", all", "rows": ", float[4] row"}
    form = {key: text * collects for key, text in extra.items()}
    graph = RECURRENCE.format(trips=trips, condition=condition, verdict=verdict, **form)
    graph = graph.replace('Loop("",', "Loop(,")
    path = save(tmp_path / "m.onnx", graph, w=random(4, 4))
    model = mx.load(path)
    for length, stop, most in (6, 3, 5), (400, 350, 300), (2, 0, 2):
        x = random(length, 4)
        x[stop, 0] = 10
        inputs = {"x": x, "h0": random(4), "most": np.array(most), "start": np.array(True)}
        assert_agrees(model(inputs), path, inputs)
    if condition == "start":
        results = model({**inputs, "start": np.array(False)})
        np.testing.assert_array_equal(results[0] if collects else results, random(4))


def test_a_scan_takes_any_axes_and_directions_and_has_a_gradient(tmp_path):
    graph = """(float[3, t] x, float[t] s, float[3] h0) => (float[?] h, float[?, ?] all) {
        h, all = Scan(h0, x, s) <num_scan_inputs = 2, scan_input_axes = [1, 0],
            scan_input_directions = [1, 0], scan_output_axes = [-1], scan_output_directions = [1],
            body = b (float[3] g, float[3] item, float one) => (float[3] k, float[3] row) {
                scaled = Mul(item, w) k = Add(g, scaled) row = Mul(k, one) }>
    }"""
    path = save(tmp_path / "m.onnx", graph, w=random(3))
    calls = [{"x": random(3, t), "s": random(t), "h0": random(3)} for t in (1, 5)]
    model = agree(path, *calls)
    arrays = {name: mx.nd.array(x) for name, x in calls[1].items()} | dict(model.params)
    executor = model.symbol[0].bind(mx.cpu(), arrays, {"w": (gradient := mx.nd.zeros(3))})
    executor.forward(is_train=True)
    executor.backward(mx.nd.ones(3))
    np.testing.assert_allclose(gradient.asnumpy(), random(3, 5).sum(1), rtol=1e-5)


def test_sizes_may_decide_the_number_of_axes(tmp_path):
    graph = """(float[n, k, 4] x) => (float[] y, float[] z) {
        scaled = Mul(x, w) y = Squeeze(scaled)
        k = Shape<start = 1, end = 2>(x) one = Constant<value_ints = [1]>() is_one = Equal(k, one)
        z = If(is_one) <then_branch = t () => (float[] a) { a = Squeeze(x, one) },
                        else_branch = e () => (float[] b) { b = Neg(x) }>
    }"""
    path = save(tmp_path / "m.onnx", graph, w=random(4))
    model = mx.load(path)
    for n, k in (2, 1), (2, 3), (1, 1), (1, 5), (7, 3), (2, 1):
        assert_agrees(model(random(n, k, 4)), path, {"x": random(n, k, 4)})
    model.params["w"][:] = 0
    assert not model(random(1, 1, 4))[0].any()
    with pytest.raises(mx.MXNetError, match="broadcast"):
        model(random(2, 2, 3))
    with pytest.raises(mx.MXNetError, match="another form at these sizes"):
        model.symbol[0].simple_bind(mx.cpu(), x=(1, 2, 4)).forward()


def test_inputs_may_be_unused_and_a_weight_may_be_called_data(tmp_path):
    graph = "(float[n] x, float a, float[1] b) => (float[n] y) { y = Mul(x, data) }"
    model = mx.load(save(tmp_path / "m.onnx", graph, data=random(1), b=random(1)))
    assert model.inputs == ["x"]
    np.testing.assert_array_equal(model(x=random(2), a=1, b=[2]), random(2) * random(1))
    with pytest.raises(mx.MXNetError, match="'c'"):
        model(x=random(2), c=1)


@pytest.mark.parametrize(
    ("opset", "nodes"),
    [
        (7, "y = Upsample<scales = [1.0, 1.0, 2.0, 1.5]>(x)"),
        (9, 'y = Upsample<mode = "linear">(x, up)'),
        (10, "y = Resize(x, down)"),
        (10, 'y = Resize<mode = "linear">(x, down)'),
        (9, "y = Slice<starts = [1, -4], ends = [99, -1], axes = [3, 2]>(x)"),
        (9, "y = Pad<pads = [0, 0, 1, 2, 0, 1, 0, 1], value = 1.5>(x)"),
        (10, "y = Clip<max = 0.25>(x)"),
        (9, "y, i = TopK<k = 2, axis = 2>(x)"),
        (7, "y = Softmax<axis = 2>(x)"),
        (12, "y = MaxPool<kernel_shape = [9, 9], strides = [9, 9], ceil_mode = 1>(x)"),
    ],
)
def test_older_forms(opset, nodes, tmp_path):
    scales = {"up": np.float32([1, 1, 2, 3]), "down": np.float32([1, 1, 0.6, 1.7])}
    graph = f"(float[1, 2, h, w] x) => (float[?, ?, ?, ?] y) {{ {nodes} }}"
    agree(save(tmp_path / "m.onnx", graph, opset, **scales), {"x": random(1, 2, 5, 6)})


@pytest.mark.parametrize(
    "nodes",
    [
        "y = DFT<axis = 1>(x, nine)",
        "y = DFT<axis = 1, inverse = 1>(x)",
        "y = DFT<axis = 1, inverse = 1, onesided = 1>(x)",
        "r = ReduceSum(x, last) y = DFT<axis = 1, onesided = 1>(r)",
        "r = ReduceSum(x, last) y = STFT(r, two, window)",
        "y = STFT<onesided = 0>(x, two, , nine)",
    ],
)
def test_fourier_transforms_of_any_length(nodes, tmp_path):
    numbers = {"nine": np.array(9), "two": np.array(2), "last": np.array([2]), "window": random(4)}
    path = save(tmp_path / "m.onnx", f"(float[2, n, 2] x) => (float[] y) {{ {nodes} }}", **numbers)
    agree(path, {"x": random(2, 9, 2)}, {"x": random(2, 16, 2)})


def test_an_absurd_size_names_its_node_after_a_monitor_has_seen_its_cause(tmp_path):
    graph = """(float[1] x) => (float[?] y) {
        [cause] huge = Exp(x) size = Cast<to = 7>(huge) [filler] y = ConstantOfShape(size) }"""
    symbol, seen = mx.onnx.import_model(save(tmp_path / "m.onnx", graph))[0], []
    executor = symbol.bind(mx.cpu(), {"x": mx.nd.array([40])})
    executor.set_monitor_callback(lambda name, _: seen.append(name))
    with pytest.raises(mx.MXNetError, match=r"filler.*no usable size"):
        executor.forward()
    assert "cause_output" in seen


@pytest.mark.parametrize(
    "nodes",
    [
        "s = SplitToSequence<keepdims = 0>(x) y = SequenceAt(s, last)",
        "s = SplitToSequence<keepdims = 0>(x, one) y = SequenceAt(s, last)",
        "s = SplitToSequence<axis = 1>(x) y = SequenceAt(s, i)",
        "s = SplitToSequence(x, two) y = SequenceAt(s, last)",
        "s = SplitToSequence(x, two) n = SequenceLength(s) m = Cast<to = 1>(n) y = Mul(x, m)",
        "s = SplitToSequence(x) y = ConcatFromSequence<axis = -1>(s)",
        "s = SplitToSequence<axis = 1>(x, parts) t = SequenceErase(s)"
        " u = SequenceInsert(t, x, last) y = ConcatFromSequence<axis = 1>(u)",
        "s = SplitToSequence<axis = 1>(x, two) y = ConcatFromSequence<axis = 1, new_axis = 1>(s)",
        "n = Neg(x) s = SequenceConstruct(x, n) y = SequenceAt(s, i)",
        "o = Optional(x) c = OptionalHasElement(o) v = OptionalGetElement(o) y = Where(c, v, v)",
    ],
)
def test_sequences_that_are_made_and_read_inside_the_model(nodes, tmp_path):
    numbers = {"last": -1, "one": 1, "two": 2, "parts": [1, 3]}
    numbers = {name: np.array(each) for name, each in numbers.items()}
    graph = f"(float[n, 4] x, int64 i) => (float[] y) {{ {nodes} }}"
    model = mx.load(path := save(tmp_path / "m.onnx", graph, **numbers))
    for inputs in ({"x": random(n, 4), "i": np.array(n % 2)} for n in (3, 6)):
        assert_agrees(model(inputs), path, inputs)


@pytest.mark.parametrize("start", ["SequenceEmpty()", "SequenceConstruct(h)"])
def test_a_loop_appends_to_a_list_as_pytorch_writes_it(start, tmp_path):
    graph = f"""(float[t, 4] x, float[4] h) => (float[] y, float[] last) {{
        items = SplitToSequence<keepdims = 0>(x) n = SequenceLength(items) first = {start}
        yes = Constant<value = bool {{1}}>()
        all, last = Loop(n, yes, first, h) <body = b (int64 i, bool c, seq(float[4]) s, float[4] g)
                => (bool d, seq(float[4]) u, float[4] k) {{
            item = SequenceAt(items, i) k = Add(g, item) d = Identity(c)
            t = SequenceInsert(s, k) u = SequenceInsert(t, item) }}>
        y = ConcatFromSequence<axis = 1, new_axis = 1>(all)
    }}"""
    agree(save(tmp_path / "m.onnx", graph), *({"x": random(t, 4), "h": random(4)} for t in (1, 5)))


@pytest.mark.parametrize("aligned", [0, 1])
def test_an_affine_grid_of_one_image_or_several(aligned, tmp_path):
    graph = f"""(float[n, 2, 3] theta, float[n, 1, h, w] x) => (float[] y) {{
        size = Shape(x) y = AffineGrid<align_corners = {aligned}>(theta, size) }}"""
    calls = ({"theta": random(n, 2, 3), "x": random(n, 1, h, 5)} for n, h in [(1, 4), (3, 2)])
    agree(save(tmp_path / "m.onnx", graph, 20), *calls)


def test_suppression_looks_at_as_many_boxes_as_it_must(tmp_path):
    graph = """(float[b, n, 4] boxes, float[b, 3, n] scores, int64[1] most) => (int64[?, 3] y)
        <float[1] overlap = {0.2}, float[1] least = {-1}>
        { y = NonMaxSuppression(boxes, scores, most, overlap, least) }"""
    calls = (
        {"boxes": random(b, n, 4), "scores": random(b, 3, n), "most": np.array([most])}
        for b, n, most in [(2, 2000, 5), (2, 2000, 900), (1, 30, 900), (1, 512, 0), (1, 0, 4)]
    )
    agree(save(tmp_path / "m.onnx", graph), *calls)


DECODER = """(int64[1] first, float[5, 5] scores, int64 most) => (int64[?] tokens, float[?] best) {
    yes = Constant<value = bool {1}>()
    tokens, best = Loop(most, yes, first) <body = b (int64 i, bool c, int64[?] known)
            => (bool more, int64[?] longer, float top) {
        rows = Gather(scores, known) zero = Constant<value_ints = [0]>()
        total = ReduceSum<keepdims = 0>(rows, zero) top = ReduceMax<keepdims = 0>(total)
        next = ArgMax(total) longer = Concat<axis = 0>(known, next)
        is_end = Equal(next, zero) ended = Squeeze(is_end, zero) more = Not(ended)
    }>
}"""


def test_a_state_may_grow_and_a_longer_run_compiles_nothing(tmp_path, forbid_compiling):
    def inputs(most):
        return {"first": np.array([2]), "scores": scores, "most": np.array(most)}

    scores = random(5, 5) - 9 * np.eye(5, dtype="f")[0]
    model = agree(path := save(tmp_path / "m.onnx", DECODER), inputs(0), inputs(1), inputs(4))
    forbid_compiling()
    assert_agrees(model(inputs(30)), path, inputs(30))


def test_a_growing_state_has_a_gradient(tmp_path):
    graph = """(float[n] x, int64 most) => (float[?] y) {
        y = Loop(most, , x) <body = b (int64 i, bool c, float[?] s) => (bool d, float[?] t) {
            d = Identity(c) scaled = Mul(s, w) t = Concat<axis = 0>(s, scaled) }>
    }"""
    path = save(tmp_path / "m.onnx", graph, w=np.array([3], "f"))
    block, x = mx.contrib.onnx.import_to_gluon(path, mx.cpu()), mx.nd.array([1, 2])
    x.attach_grad()
    with mx.autograd.record():
        y = block(x, mx.nd.array(np.array(3), dtype="int64"))
    y.backward()
    assert y.shape == (16,)
    np.testing.assert_allclose(x.grad.asnumpy(), [4**3] * 2)  # the sum is (1 + w)**3 * sum(x)
    np.testing.assert_allclose(block.params["w"].grad().asnumpy(), [3 * 4**2 * 3])


def test_arms_may_differ_in_shape_and_the_other_need_not_fit_the_sizes(tmp_path):
    graph = """(float[n, k] x, float[m, j] past, bool cached) => (float[?, ?] y) {
        z = If(cached) <
            then_branch = t () => (float[?, ?] a) { a = Concat<axis = 0>(past, x) },
            else_branch = e () => (float[?, ?] b) { b = Transpose(x) }>
        y = Tanh(z)
    }"""
    cases = [(random(4, 3), True), (random(0, 0), False), (random(0, 3), True)]
    calls = ({"x": random(2, 3), "past": past, "cached": np.array(c)} for past, c in cases)
    agree(save(tmp_path / "m.onnx", graph), *calls)


@pytest.mark.parametrize(
    "reader", ["ConcatFromSequence<axis = 1>(all)", "SequenceAt(all, one)"], ids=["joined", "item"]
)
def test_a_loop_may_append_tensors_whose_sizes_come_from_data(reader, tmp_path):
    graph = f"""(float[2, n] x, int64[k] sizes) => (float[?, ?] y) {{
        parts = SplitToSequence<axis = 1>(x, sizes) count = SequenceLength(parts)
        none = SequenceEmpty() yes = Constant<value = bool {{1}}>() one = Constant<value_int = 1>()
        all = Loop(count, yes, none) <body = b (int64 i, bool c, seq(float[?, ?]) s)
                => (bool d, seq(float[?, ?]) t) {{
            d = Identity(c) part = SequenceAt(parts, i) twice = Concat<axis = 1>(part, part)
            t = SequenceInsert(s, twice) }}>
        y = {reader}
    }}"""
    calls = ({"x": random(2, sum(s)), "sizes": np.array(s)} for s in ([1, 3, 2], [4, 1], [2, 0, 1]))
    agree(save(tmp_path / "m.onnx", graph), *calls)


def test_a_scan_may_have_sizes_from_data_inside(tmp_path):
    graph = """(float[t, 4] x, float s) => (float total, float[?] sums) {
        total, sums = Scan(s, x) <num_scan_inputs = 1, body = b (float a, float[4] row)
                => (float c, float own) {
            zero = Constant<value_float = 0.0>() is_kept = Greater(row, zero)
            kept = Compress(row, is_kept) own = ReduceSum<keepdims = 0>(kept) c = Add(a, own) }>
    }"""
    agree(save(tmp_path / "m.onnx", graph), {"x": random(5, 4), "s": np.array(1, "f")})


def test_a_loop_whose_sizes_only_broadcast_stays_one_native_plan(tmp_path):
    graph = """(float[t, b, 4] x, float[c, 4] h0) => (float[?, ?] h) {
        h = Scan(h0, x) <num_scan_inputs = 1, body = s (float[?, 4] g, float[?, 4] item)
            => (float[?, 4] k) { total = Add(g, item) k = Tanh(total) }>
    }"""
    model = agree(save(tmp_path / "m.onnx", graph), {"x": random(3, 2, 4), "h0": random(2, 4)})
    assert not model.symbol._network().has_sizes_from_data


@pytest.mark.parametrize(
    "node",
    ["y = ConstantOfShape(n)", "y = Expand(one, n)", "y = Tile(one, n)", "y, at = TopK(one, n)"],
)
def test_a_negative_size_names_its_node(node, tmp_path):
    graph = f"(int64[1] x) => (float[?] y) {{ n = Neg(x) [user] {node} }}"
    model = mx.load(save(tmp_path / "m.onnx", graph, one=np.ones(1, "f")))
    assert model(np.array([-1])).shape == (1,)
    with pytest.raises(mx.MXNetError, match=r"user.*-3 is negative"):
        model(np.array([3]))


def test_a_range_that_ends_before_it_starts_is_empty(tmp_path):
    graph = "(int64 x) => (int64[?] y) { y = Range(one, x, one) }"
    assert mx.load(save(tmp_path / "m.onnx", graph, one=np.array(1)))(np.array(-3)).shape == (0,)
