"""Imported operators on data that shows a shortcut: large integers, offsets, and NaN next door."""

import numpy as np
import pytest
from importing import random, save

import glassnet as mx

RANGES = [
    (2**60, 2**60 + 3, 1),
    (2**53 + 9, 2**53 - 2, -4),
    (0, 3 * 2**58 + 1, 2**58),
    (-(2**63), 2**63 - 1, 2**62),
    (2**63 - 1, -(2**63), -(2**62) - 1),
    (-7, 8, 5),
    (-7, -1, 3),
    (7, -8, -5),
    (5, 2, 1),
]


@pytest.fixture
def load(tmp_path):
    return lambda *args, **options: mx.load(save(tmp_path / "model.onnx", *args, **options))


def test_a_range_of_integers_is_exact(load):
    body = "=> (int64[n] y) { y = Range(a, b, c) }"
    predictor = load(f"(int64 a, int64 b, int64 c) {body}")
    for bounds in RANGES:
        named = dict(zip("abc", map(np.array, bounds)))
        assert predictor(named).tolist() == list(range(*bounds))
        assert load(f"() {body}", **named)().tolist() == list(range(*bounds))


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_a_power_of_integers_is_exact(dtype, load):
    predictor = load(f"(int64[2] x, {dtype}[2] n) => (int64[2] y) {{ y = Pow(x, n) }}")
    assert predictor(x=np.array([3, -7]), n=np.array([39, 21], dtype)).tolist() == [3**39, -(7**21)]


@pytest.mark.parametrize(
    ("node", "axes"),
    [
        ("MeanVarianceNormalization(x)", (0, 2, 3)),
        ("InstanceNormalization<epsilon = 0.0>(x, ones, zeros)", (2, 3)),
        ("GroupNormalization<epsilon = 0.0, num_groups = 1>(x, ones, zeros)", (1, 2, 3)),
        ("LayerNormalization<epsilon = 0.0, axis = 2>(x, one)", (2, 3)),
    ],
)
def test_a_normalization_does_not_see_an_offset(node, axes, load):
    half = np.round(random(2, 3, 2, 4) * 8)
    centred = np.concatenate([half, -half], 2)
    weights = {"ones": np.ones(3, "f"), "zeros": np.zeros(3, "f"), "one": np.ones(1, "f")}
    predictor = load(f"(float[2, 3, 4, 4] x) => (float[] y) {{ y = {node} }}", 21, **weights)
    want = centred / centred.std(axes, keepdims=True)
    np.testing.assert_allclose(predictor(centred + 65535), want, atol=1e-5)


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize(
    "alignment", ["half_pixel", "align_corners", "tf_half_pixel_for_nn", "tf_crop_and_resize"]
)
def test_resizing_leaves_the_axes_alone_whose_size_stays(mode, alignment, load):
    predictor = load(
        f"""(float[n, c, h, w] x) => (float[3, 2, 4, 6] y) {{
            y = Resize<mode = "{mode}", nearest_mode = "ceil",
                coordinate_transformation_mode = "{alignment}">(x, roi, , sizes)
        }}""",
        roi=np.array([0, 0, 0, 0.25, 1, 1, 1, 0.75], "float32"),
        sizes=np.array([3, 2, 4, 6]),
    )
    rows = random(3, 2, 4, 1)
    rows[1, 0, 2], rows[2, 1, 0] = np.nan, np.nan
    np.testing.assert_allclose(predictor(rows.repeat(3, 3)), rows.repeat(6, 3), rtol=1e-5)
