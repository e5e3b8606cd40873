"""The detectors' greedy choices on scores and boxes that are not floats."""

import numpy as np
import pytest

import glassnet as mx


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int8"])
def test_box_nms_ranks_and_measures_as_it_does_floats(dtype):
    rows = np.array(
        [[0, 0, 0, 0, 1, 1], [0, 1, 1, 1, 1, 1], [0, 1, 0, 0, 1, 1], [0, 1, 0, 0, 1, 1]]
    )
    found, wanted = (
        mx.nd.contrib.box_nms(mx.nd.array(rows, dtype=each), valid_thresh=-1).asnumpy()
        for each in (dtype, "float32")
    )
    np.testing.assert_array_equal(found, wanted.astype("int8").astype(dtype))


def test_ascending_matches_of_unsigned_scores():
    scores = mx.nd.array([[3, 1], [2, 9]], dtype="uint8")
    of_rows, _ = mx.nd.contrib.bipartite_matching(scores, is_ascend=True, threshold=5)
    assert of_rows.asnumpy().tolist() == [1, 0]


def test_detections_and_proposals_of_unsigned_and_boolean_inputs():
    def ones(dtype, *shapes):
        return [mx.nd.ones(shape, dtype=dtype) for shape in shapes]

    table = mx.nd.contrib.MultiBoxDetection(
        *ones("uint8", (1, 2, 2), (1, 8), (1, 2, 4)), threshold=2
    )
    assert (table.asnumpy() == np.uint8(255)).all()
    maps = ones("bool", (1, 2, 2, 2), (1, 4, 2, 2), (1, 3))
    proposals = mx.nd.contrib.Proposal(*maps, scales=[1], ratios=[1], rpn_post_nms_top_n=3)
    assert proposals.shape == (3, 5) and not proposals.asnumpy()[:, 0].any()
