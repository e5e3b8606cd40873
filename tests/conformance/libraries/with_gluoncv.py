"""Initialises, trains, saves and reloads GluonCV's detectors, on one made-up image."""

import gluoncv
import mxnet as mx
import numpy as np
import seeded
from gluoncv.data.transforms.presets import ssd
from gluoncv.model_zoo.rcnn.faster_rcnn.faster_rcnn import custom_faster_rcnn_fpn
from gluoncv.model_zoo.ssd.target import SSDTargetGenerator

SIDE = 128
PIXELS = mx.nd.array(np.random.RandomState(0).randint(0, 256, (SIDE, SIDE, 3)), dtype="uint8")
IMAGE = ssd.transform_test(PIXELS, SIDE)[0]
BOXES, CLASSES = mx.nd.array([[[10, 20, 90, 100], [60, 8, 120, 70]]]), mx.nd.array([[[1], [3]]])


def ssd_loss(net):
    scores, offsets, anchors = net(IMAGE)
    with mx.autograd.pause():
        targets = SSDTargetGenerator(negative_mining_ratio=-1)
        wanted_classes, wanted_offsets, _ = targets(anchors, None, BOXES, CLASSES)
    return gluoncv.loss.SSDMultiBoxLoss()(scores, offsets, wanted_classes, wanted_offsets)[0][0]


def rcnn_loss(net):
    """The heads see randomly sampled regions, so only the proposal network's part is repeatable."""
    outputs = net(IMAGE, BOXES, CLASSES)
    is_masked = isinstance(net, gluoncv.model_zoo.MaskRCNN)
    heads, (scores, offsets) = outputs[: 2 + is_masked], outputs[5 + is_masked :][:2]
    return scores.square().mean() + offsets.square().mean() + 1e-6 * sum(h.mean() for h in heads)


RCNN = {
    "classes": list("abcd"), "num_fpn_filters": 16, "num_box_head_dense_filters": 32,
    "min_stage": 2, "max_stage": 6, "strides": (4, 8, 16, 32, 64), "scales": (2, 4, 8, 16, 32),
    "clip": 4.14, "rpn_channel": 16, "rpn_min_size": 1, "rpn_train_post_nms": 64,
    "rpn_test_post_nms": 32, "num_sample": 16, "max_num_gt": 2, "post_nms": 8,
    "roi_mode": "pool",  # on a CPU, MXNet's ROIAlign leaves garbage for the other levels' regions
}  # fmt: skip

for name, build, options, loss_of in [
    ("ssd", gluoncv.model_zoo.ssd_512_resnet18_v1_voc, {}, ssd_loss),
    ("faster_rcnn", custom_faster_rcnn_fpn, RCNN, rcnn_loss),
    ("mask_rcnn", gluoncv.model_zoo.custom_mask_rcnn_fpn, {**RCNN, "mask_channels": 8}, rcnn_loss),
]:
    net, twin = (build(pretrained_base=False, **options) for _ in "ab")
    net.initialize()
    net(IMAGE)
    seeded.reseed(net)
    net.hybridize()
    losses = seeded.train(net, loss_of, steps=2, rate=1e-4)
    # Beyond the best few, rounding may reorder the detections.
    best = (each[:, :4] for each in seeded.reloaded(name, net, twin)(IMAGE))
    seeded.save(name, losses=losses, **dict(zip(("classes", "scores", "boxes", "masks"), best)))
