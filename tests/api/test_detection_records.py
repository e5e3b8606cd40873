import colorsys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import glassnet as mx
from glassnet._pixels import detection_recipes

HEADER, BOX = [2, 5], [7, 0.25, 0.2, 0.5, 0.6]
PIXELS = np.zeros((40, 80, 3), "uint8")
PIXELS[8:24, 20:40] = 255


@pytest.fixture
def first_batch(tmp_path):
    """Of a file whose images have a white box, listed no times, once and twice."""
    writer = mx.recordio.MXRecordIO(path := tmp_path / "boxes.rec", "w")
    for n in range(30):
        writer.write(
            mx.recordio.pack_img((0, HEADER + BOX * (n % 3), n, 0), PIXELS, img_fmt=".png")
        )
    writer.close()

    def read(data_shape=(3, 40, 80), **options):
        batch = mx.io.ImageDetRecordIter(
            path_imgrec=path, data_shape=data_shape, batch_size=30, **options
        ).next()
        return batch.data[0].asnumpy(), batch.label[0].asnumpy()

    return read


def test_labels_are_framed_and_padded(first_batch):
    images, labels = first_batch(label_pad_width=13, mean_r=5, std_r=2, std_g=0, rand_mirror_prob=1)
    assert_allclose(labels[1], [3, 40, 80, 7, *HEADER, 7, 0.5, 0.2, 0.75, 0.6, *[-1] * 6])
    assert labels[:3, 3].tolist() == [2, 7, 12]
    assert_array_equal(images[0].transpose(1, 2, 0), (PIXELS[:, ::-1] - [5, 0, 0]) / [2, 1, 1])


@pytest.mark.parametrize(
    ("mode", "side", "filled"),
    [
        ("force", 100, (100, 100)),
        ("fit", 100, (50, 100)),
        ("shrink", 100, (40, 80)),
        ("shrink", 20, (10, 20)),
    ],
)
def test_resize_modes(first_batch, mode, side, filled):
    images, labels = first_batch((3, side, side), resize_mode=mode)
    assert tuple(labels[0, 1:3]) == filled
    assert images[0].mean() * side**2 == pytest.approx(PIXELS.mean() * np.prod(filled), rel=0.03)


@pytest.mark.parametrize("mode", ["center", "overlap"])
def test_a_box_stays_on_its_object(first_batch, mode):
    images, labels = first_batch(
        rand_mirror_prob=0.5, rand_pad_prob=0.5, max_pad_scale=2, fill_value=0, inter_method=0,
        rand_crop_prob=1, num_crop_sampler=2, min_crop_scales=(0.3, 0.5), crop_emit_mode=mode,
        min_crop_aspect_ratios=0.5, max_crop_aspect_ratios=2, min_crop_overlaps=[0.1, 0.3],
    )  # fmt: skip
    boxed = labels[:, 3] > 2
    assert boxed.sum() == 20 and len(np.unique(labels[boxed, 7:11], axis=0)) > 15
    for image, label in zip(images[boxed], labels[boxed]):
        ys, xs = image[0].nonzero()
        edges = [xs.min(), ys.min(), xs.max() + 1, ys.max() + 1]
        assert_allclose(label[7:11] * [80, 40, 80, 40], edges, atol=1)


def test_a_crop_meets_its_samplers_bounds(first_batch):
    _, labels = first_batch(rand_crop_prob=1, min_crop_sample_coverages=0.5, max_crop_trials=500)
    left, top, right, bottom = labels[labels[:, 3] > 2, 7:11].T
    assert ((right - left) * (bottom - top) >= 0.5).all()


def test_colours_shift_as_in_the_standard_library():
    pixels = np.random.default_rng(0).integers(0, 256, (1, 200, 3), "uint8")
    pixels[0, :3] = [[0], [90], [255]]
    for before, after in zip(pixels[0], detection_recipes._shifted_hls(pixels, -40, 20, 30)[0]):
        hue, light, vivid = colorsys.rgb_to_hls(*before / 255)
        moved = hue - 40 / 180, min(light + 20 / 255, 1), min(vivid + 30 / 255, 1)
        assert_allclose(after, 255 * np.array(colorsys.hls_to_rgb(*moved)), atol=0.51)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"label_pad_width": 7}, "a label has 12 numbers"),
        ({"label_width": 2}, r"boxes.rec, the record at byte \d+: it has 7 labels"),
        ({"min_crop_scales": (0, 0)}, "num_crop_sampler=1"),
        ({"resize_mode": "crop"}, "resize_mode is one of"),
    ],
)
def test_mistakes_are_named(first_batch, options, message):
    with pytest.raises(mx.MXNetError, match=message):
        first_batch(**options)
