"""Samples of the operators on boxes and regions of interest."""

import math

import nn_reference as ref
import numpy as np
from nn_sampling import boxes, f32, layer, normal, same, unit


def box_operators():
    yield layer(
        "_contrib_box_iou",
        [boxes(2, 4), boxes(3)],
        lambda lhs, rhs: f32([[[ref.iou(a, b) for b in rhs] for a in row] for row in lhs]),
    )
    yield layer(
        "_contrib_box_decode",
        [f32([[[1, -0.5, math.log(2), 9]]] * 2), f32([[[0, 0, 2, 4]]])],
        lambda *_: f32([[[0, -6, 4, 6]]] * 2),
        format="corner",
        std0=0.5,
        clip=math.log(3),
    )
    yield layer(
        "_contrib_box_encode",
        [
            f32([[1, -1]]),
            f32([[1, 0]]),
            f32([[[0, 0, 2, 4]] * 2]),
            f32([[[0, 0, 0, 0], [0, 0, 4, 4]]]),
            f32([0, 1, 0, 0]),
            f32([0.5, 1, 1, 1]),
        ],
        lambda *_: [f32([[[1, -1, math.log(2), 0], [0] * 4]]), f32([[[1] * 4, [0] * 4]])],
    )
    yield layer(
        "_contrib_box_nms",
        [np.concatenate([unit(2, 300, 1).round(), normal(2, 300, 1) + 1, boxes(2, 300)], 2)],
        lambda x: f32([ref.suppress(table, 0.3) for table in x]),
        id_index=0,
        overlap_thresh=0.3,
    )
    yield layer(
        "_contrib_box_nms",
        [f32([[0, 0.1, 9, 9, 2, 2], [1, 0.5, 0, 0, 2, 2], [0, 0.9, 0, 0, 2, 3]])],
        lambda _: f32([[0, 0.9, -1, -1.5, 1, 1.5], [-1] * 6, [-1] * 6]),
        id_index=0,
        force_suppress=True,
        topk=2,
        in_format="center",
    )
    yield layer("_contrib_box_nms", [normal(2, 3, 6)], same, topk=0)
    yield layer(
        "_contrib_bipartite_matching",
        [f32([[[0.5, 0.6], [0.1, 0.9], [0.3, 0.4]]] * 2)],
        lambda _: [f32([[0, 1, -1]] * 2), f32([[0, 1]] * 2)],
        threshold=0.2,
    )
    yield layer(
        "_contrib_MultiBoxPrior",
        [normal(2, 3, 1, 2)],
        lambda _: f32(
            [
                [
                    [0.15, 0.3, 0.35, 0.7],
                    [0, 0, 0.55, 1],
                    [0.05, 0.4, 0.45, 0.6],
                    [0.65, 0.3, 0.85, 0.7],
                    [0.45, 0, 1, 1],
                    [0.55, 0.4, 0.95, 0.6],
                ]
            ]
        ),
        sizes=(0.4, 1.2),
        ratios=(1, 4),
        clip=True,
    )
    anchors = f32([[[0, 0, 0.4, 0.4], [0, 0, 0.4, 0.5], [0.5, 0.5, 0.7, 0.7], [0.8, 0.8, 1, 1]]])
    for least, classes in [(0, [3, 3, -1, 0]), (2, [3, 3, 0, 0])]:
        yield layer(
            "_contrib_MultiBoxTarget",
            [
                anchors,
                f32([[[2, 0, 0, 0.4, 0.4], [-1] * 5], [[-1] * 5] * 2]),
                f32([[[0, 0, 5, 1], [0, 0, 0, 0]]] * 2),
            ],
            lambda *_, classes=classes: [
                f32([[0] * 5 + [-1, 0, 5 * math.log(0.8)] + [0] * 8, [0] * 16]),
                f32([[1] * 8 + [0] * 8, [0] * 16]),
                f32([classes, [-1] * 4]),
            ],
            negative_mining_ratio=0.5,
            minimum_negative_samples=least,
        )
    yield layer(
        "_contrib_MultiBoxDetection",
        [
            f32([[[0, 0, 0, 1], [0.6, 0.8, 0, 0], [0.1, 0.1, 0.7, 0]]] * 2),
            f32([[0] * 8 + [5] + [0] * 7] * 2),
            anchors,
        ],
        lambda *_: f32(
            [
                [
                    [0, 0.8, 0, 0, 0.4, 0.5],
                    [1, 0.7, 0.6, 0.5, 0.8, 0.7],
                    [-1, 0.6, 0, 0, 0.4, 0.4],
                    [-1] * 6,
                ]
            ]
            * 2
        ),
    )
    for name, batch in [("_contrib_Proposal", 1), ("_contrib_MultiProposal", 2)]:
        # The first anchor moves onto the third, which is better.
        yield layer(
            name,
            [
                f32([[[[0, 0, 0]], [[0.7, 0.5, 0.9]]]] * batch),
                f32([[[[2, 0, 0]], *[[[0, 0, 0]]] * 3]] * batch),
                f32([[16, 48, 1]] * batch),
            ],
            lambda x, *_: [
                f32([[n, left, 0, left + 15, 15] for n in range(len(x)) for left in (32, 16, 32)]),
                f32([[0.9], [0.5], [0.9]] * len(x)),
            ],
            scales=(1,),
            ratios=(1,),
            rpn_post_nms_top_n=3,
            output_score=True,
        )


def regions():
    whole = f32([[1, 1, 0, 5, 4], [0, 2, 2, 2, 2], [1, -4, 3, 2, 12]])
    real = f32([[1, 0.6, 0.3, 5.2, 4.1], [0, 2.2, 2.2, 2.3, 2.3], [1, -30.3, -2.6, 40.2, 12.1]])
    yield layer(
        "ROIPooling",
        [normal(2, 3, 6, 7), whole],
        lambda x, rois: ref.roi_pool(x, rois, 2, np.max),
        pooled_size=(2, 2),
        spatial_scale=1,
    )
    yield layer(
        "_contrib_PSROIPooling",
        [normal(2, 8, 6, 7), whole],
        lambda x, rois: ref.own_channels(ref.roi_pool(x, rois, 2, np.mean)),
        pooled_size=2,
        output_dim=2,
        spatial_scale=1,
    )
    for samples in (None, 2):
        for sensitive in (False, True):
            yield layer(
                "_contrib_ROIAlign",
                [normal(2, 8, 6, 7), real],
                lambda x, rois, how=(samples, sensitive): ref.roi_align(x, rois, 2, *how),
                pooled_size=(2, 2),
                spatial_scale=1,
                sample_ratio=samples or -1,
                position_sensitive=sensitive,
            )
        yield layer(
            "_contrib_RROIAlign",
            [normal(2, 3, 6, 7), f32([[1, 3, 2.5, 3, 5, 90]])],
            lambda x, _, samples=samples: np.rot90(
                ref.roi_align(x, f32([[1, 0.5, 1, 5.5, 4]]), 2, samples), -1, (2, 3)
            ),
            pooled_size=(2, 2),
            spatial_scale=1,
            sampling_ratio=samples or -1,
        )
    yield layer(
        "_contrib_DeformablePSROIPooling",
        [normal(2, 8, 6, 7), f32([[1, 1, 1, 4, 4]]), f32([[[[1]], [[-0.5]]]])],
        lambda x, *_: ref.own_channels(ref.resampled(x[1:], [0, 2], [1.5, 3.5])),
        pooled_size=2,
        group_size=2,
        output_dim=2,
        spatial_scale=1,
        part_size=1,
        trans_std=0.25,
    )
