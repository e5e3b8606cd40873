import random

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import glassnet as mx
from glassnet._formats import lines

PIXELS = np.random.default_rng(0).integers(0, 256, (7, 8, 10, 3), "uint8")


def picture(index=0):
    return mx.nd.array(PIXELS[index], dtype="uint8")


@pytest.fixture
def records(tmp_path):
    writer = mx.recordio.MXRecordIO(path := tmp_path / "images.rec", "w")
    for n, pixels in enumerate(PIXELS):
        writer.write(mx.recordio.pack_img((0, n, n, 0), pixels[..., ::-1], img_fmt=".png"))
    writer.close()
    return path


def epoch(batches):
    found = [(batch.label[0].asnumpy().tolist(), batch.pad) for batch in batches]
    batches.reset()
    return found


def test_reading(tmp_path):
    Image.fromarray(PIXELS[0]).save(path := tmp_path / "a.png")
    assert_array_equal(mx.image.imread(path), PIXELS[0])
    assert_array_equal(mx.img.imread(path, to_rgb=False), PIXELS[0, ..., ::-1])
    assert_allclose(mx.image.imread(path, 0)[:, :, 0], PIXELS[0] @ [0.299, 0.587, 0.114], atol=0.6)
    for contents, message in (path.read_bytes()[:99], "truncated"), (b"<html>", "HTML page"):
        path.write_bytes(contents)
        with pytest.raises(mx.MXNetError, match=f"a.png: cannot decode.*{message}"):
            mx.image.imread(path)


@pytest.mark.parametrize(
    ("interp", "expected"), [(0, [0, 32]), (1, [0, 16]), (2, [-3, 19]), (3, [0, 16]), (9, [0, 16])]
)
def test_resizing_does_not_blur_first(interp, expected):
    row = mx.nd.array([[[0], [0], [32], [0]]])
    assert_allclose(mx.image.imresize(row, 2, 1, interp).asnumpy().ravel(), expected)


def test_crops_and_borders():
    part, region = mx.image.center_crop(picture(), (4, 2))
    assert region == (3, 3, 4, 2)
    assert_array_equal(part, PIXELS[0, 3:5, 3:7])
    part, (x, y, *_) = mx.image.random_crop(picture(), (4, 2))
    assert_array_equal(part, PIXELS[0, y : y + 2, x : x + 4])
    assert mx.image.center_crop(picture(), (20, 8))[1] == (0, 2, 10, 4)
    assert mx.image.resize_short(picture(), 4).shape == (4, 5, 3)
    framed = mx.image.copyMakeBorder(picture(), 1, 0, 0, 2, values=(1, 2, 3)).asnumpy()
    assert_array_equal(framed[1:, :-2], PIXELS[0])
    assert (framed[0] == [1, 2, 3]).all()
    with pytest.raises(mx.MXNetError, match="outside"):
        mx.image.fixed_crop(picture(), 8, 0, 4, 4)


def test_a_quarter_turn():
    square = np.arange(9.0).reshape(1, 3, 3)
    assert_allclose(mx.image.imrotate(mx.nd.array(square), 90)[0], np.rot90(square[0]), atol=1e-5)


def test_augmenters_follow_the_seeds():
    def augmented(seed):
        random.seed(seed)
        np.random.seed(seed)
        steps = mx.image.CreateAugmenter((3, 4, 5), 9, *[True] * 5, *[0.2] * 6)
        return mx.image.SequentialAug(steps)(picture()).asnumpy()

    assert augmented(0).shape == (4, 5, 3)
    assert_array_equal(augmented(0), augmented(0))
    assert (augmented(0) != augmented(1)).any()


@pytest.mark.parametrize(
    ("handle", "last", "first"),
    [
        ("pad", ([6, 0, 1], 2), ([0, 1, 2], 0)),
        ("discard", ([3, 4, 5], 0), ([0, 1, 2], 0)),
        ("roll_over", ([3, 4, 5], 0), ([6, 0, 1], 2)),
    ],
)
def test_the_last_batch_of_an_image_iterator(records, handle, last, first):
    batches = mx.image.ImageIter(3, (3, 8, 10), path_imgrec=records, last_batch_handle=handle)
    assert (epoch(batches)[-1], epoch(batches)[0]) == (last, first)


@pytest.mark.parametrize(
    "text", ["0.0\t1.5\ta.png\n7.0\t2\tb.png", "0\t1,5\ta.png\n7,0\t2,000\tb.png",
             '0;1,5;a.png\n7;2;b.png', '0,"1,5",a.png\n7,2,b.png'],
)  # fmt: skip
def test_a_list_as_a_spreadsheet_saves_it(tmp_path, text):
    (tmp_path / "images.lst").write_text(text)
    entries = lines.read_image_list(tmp_path / "images.lst")
    found = {key: (labels.tolist(), name) for key, (labels, name) in entries.items()}
    assert found == {0: ([1.5], "a.png"), 7: ([2], "b.png")}


@pytest.mark.parametrize(
    ("text", "message"),
    [("0\t1,500\ta", "decimals or thousands"), ("0\t1,5\t2.5\ta", "decimals or thousands"),
     ("0.5\t1\ta", "is not a key")],
)  # fmt: skip
def test_an_ambiguous_list_is_refused(tmp_path, text, message):
    (tmp_path / "images.lst").write_text(text)
    with pytest.raises(mx.MXNetError, match=f"line 1: .*{message}"):
        lines.read_image_list(tmp_path / "images.lst")


def test_a_list_of_images_with_boxes(tmp_path):
    Image.fromarray(PIXELS[0]).save(tmp_path / "a b.png")
    box = "\t1\t0\t0.25\t0.5\t1"
    (tmp_path / "a.lst").write_text(f"0\t2\t5{box}\ta b.png\r\n1\t2\t5{box * 2}\ta b.png\r\n")
    batch = mx.image.ImageDetIter(
        2,
        (3, 8, 10),
        path_imglist=tmp_path / "a.lst",
        path_root=tmp_path,
        aug_list=[mx.image.DetHorizontalFlipAug(1)],
    ).next()
    assert_array_equal(batch.data[0][0], PIXELS[0, :, ::-1].transpose(2, 0, 1))
    assert batch.label[0][0].asnumpy().tolist() == [[1, 0.5, 0.25, 1, 1], [-1] * 5]


def test_boxes_are_drawn(tmp_path):
    Image.new("RGB", (8, 4), (9, 9, 9)).save(tmp_path / "a.png")
    iterator = mx.image.ImageDetIter(
        1, (3, 4, 8), imglist=[[[2, 5, 0, 0.25, 0.25, 0.75, 0.75], "a.png"]], path_root=tmp_path,
        mean=True, std=True,
    )  # fmt: skip
    (pixels,) = iterator.draw_next((200, 0, 0), thickness=1, mean=True, std=True)
    assert pixels[2, :, 0].tolist() == [9, 9, 200, 9, 9, 9, 200, 9]


@pytest.mark.parametrize("kind", ["DetRandomCropAug", "DetRandomPadAug"])
def test_a_box_stays_on_its_object(kind):
    random.seed(0)
    image, shapes = mx.nd.zeros((20, 40, 3), dtype="uint8"), set()
    image[5:10, 10:30] = 255
    for _ in range(10):
        changed, label = getattr(mx.image, kind)()(image, np.array([[0, 0.25, 0.25, 0.75, 0.5]]))
        rows, columns = np.nonzero(changed.asnumpy()[..., 0] == 255)
        edges = columns.min(), rows.min(), columns.max() + 1, rows.max() + 1
        assert_allclose(label[0, 1:] * np.tile(changed.shape[1::-1], 2), edges, atol=1e-6)
        shapes.add(changed.shape)
    assert len(shapes) > 1


def test_records_are_cropped_normalised_and_mirrored(records):
    batches = mx.io.ImageRecordIter(
        path_imgrec=records, data_shape=(3, 4, 6), batch_size=3, mirror=1, mean_r=9, std_b=2
    )
    expected = (PIXELS[:3, 2:6, 7:1:-1] - [9, 0, 0]) / [1, 1, 2]
    assert_array_equal(batches.next().data[0], expected.transpose(0, 3, 1, 2))
    assert epoch(batches) == [([3, 4, 5], 0), ([6, 0, 1], 2)]
    assert epoch(batches) == [([2, 3, 4], 0), ([5, 6, 0], 1)]


def test_int8_records_lose_their_rounded_mean_and_saturate(records):
    options = {"path_imgrec": records, "data_shape": (3, 8, 10), "batch_size": 7}
    images = mx.io.ImageRecordInt8Iter(**options, mean_r=200.5, mean_g=116.3).next().data[0]
    assert images.dtype is np.int8
    assert_array_equal(images, (PIXELS - [201, 116, 0]).clip(-128, 127).transpose(0, 3, 1, 2))
    with pytest.raises(mx.MXNetError, match="leave out dtype, or std_r"):
        mx.io.ImageRecordInt8Iter(**options, std_r=2)


def test_varied_records_depend_on_the_seed_alone(records):
    def first(**options):
        varied = {"random_resized_crop": True, "min_random_area": 0.3, "contrast": 0.4}
        batches = mx.io.ImageRecordIter(
            path_imgrec=records, data_shape=(3, 4, 4), batch_size=7, shuffle=1, **varied, **options
        )
        batch = batches.next()
        assert sorted(batch.label[0].asnumpy()) == list(range(7))
        return batch.data[0].asnumpy()

    assert_array_equal(first(preprocess_threads=1), first(preprocess_threads=3))
    assert (first(seed=1) != first()).any()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_rotate_angle": 10}, "max_rotate_angle=10 is not supported yet"),
        ({"label_width": 2}, "images.rec, the record at byte 0: it has 1 labels"),
        ({"dtype": "uint8", "mean_r": 1}, "cannot be normalised"),
    ],
)
def test_what_a_record_iterator_cannot_do_is_refused(records, options, message):
    with pytest.raises(mx.MXNetError, match=message):
        next(
            mx.io.ImageRecordIter(
                path_imgrec=records, data_shape=(3, 4, 4), batch_size=2, **options
            )
        )


def test_colour_jitter_is_differentiated_with_its_own_draws():
    image = picture().astype("float32")
    image.attach_grad()
    with mx.autograd.record():
        varied = mx.nd.image.random_color_jitter(
            image, brightness=0.5, contrast=0.5, saturation=0.5, hue=0
        )
    varied.backward()
    # Without hue the change is linear, so the gradient's product with the input is the result.
    assert_allclose((image.grad * image).sum(), varied.sum(), rtol=1e-4)
