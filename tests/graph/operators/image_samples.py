"""Samples of the operators that resize, warp and recolour images."""

import nn_reference as ref
import numpy as np
from nn_sampling import channels_first, f32, layer, normal, pixels, same, unit


def warps():
    yield layer(
        "UpSampling",
        [normal(2, 1, 2, 3), normal(2, 2, 1, 1).repeat(2, 2).repeat(3, 3)],
        lambda *xs: np.concatenate(xs, 1).repeat(3, 2).repeat(3, 3),
        scale=3,
        sample_type="nearest",
    )
    yield layer(
        "UpSampling",
        [normal(2, 2, 2, 3), normal(2, 2, 4, 6)],
        lambda x, y: x.repeat(2, 2).repeat(2, 3) + y,
        scale=2,
        sample_type="nearest",
        multi_input_mode="sum",
    )
    yield layer(
        "UpSampling",
        [normal(2, 3, 2, 3), normal(3, 1, 4, 4)],
        lambda x, w: ref.deconvolution(x, w, (4, 6), stride=2, pad=1, groups=3),
        scale=2,
        sample_type="bilinear",
        num_filter=3,
    )
    yield layer(
        "_contrib_BilinearResize2D",
        [normal(2, 3, 3, 10)],
        lambda x: ref.resampled(x, np.linspace(0, 2, 6), np.linspace(0, 9, 7)),
        scale_height=2,
        scale_width=0.7,
    )
    yield layer(
        "_contrib_BilinearResize2D",
        [normal(2, 3, 2, 4), normal(2, 1, 4, 2)],
        lambda x, _: ref.resampled(x, [-0.25, 0.25, 0.75, 1.25], [0.5, 2.5]),
        mode="like",
        align_corners=False,
    )
    yield layer("BilinearSampler", [normal(2, 3, 4, 5), normal(2, 2, 3, 3)], ref.grid_sample)
    yield layer(
        "GridGenerator",
        [normal(2, 6)],
        lambda x: ref.affine_grid(x, 3, 4),
        transform_type="affine",
        target_shape=(3, 4),
    )
    yield layer(
        "GridGenerator",
        [normal(2, 2, 3, 5)],
        lambda x: ref.affine_grid(f32([1, 0, 0, 0, 1, 0]), 3, 5) + x / ref.along(f32([2, 1]), 4),
        transform_type="warp",
    )
    yield layer(
        "SpatialTransformer",
        [normal(2, 3, 4, 5), normal(2, 6)],
        lambda x, loc: ref.grid_sample(x, ref.affine_grid(loc, 3, 2)),
        transform_type="affine",
        sampler_type="bilinear",
        target_shape=(3, 2),
    )
    yield layer(
        "Correlation", [normal(2, 3, 4, 5), normal(2, 3, 4, 5)], ref.correlation, pad_size=1
    )
    yield layer(
        "_contrib_DeformableConvolution",
        [normal(2, 3, 4, 5), normal(2, 12, 3, 3), normal(4, 3, 2, 3)],
        lambda x, offset, w: ref.deformable(x, offset, None, w),
        kernel=(2, 3),
        num_filter=4,
        no_bias=True,
    )
    yield layer(
        "_contrib_ModulatedDeformableConvolution",
        [normal(2, 3, 4, 5), normal(2, 12, 3, 3), unit(2, 6, 3, 3), normal(4, 3, 2, 3), normal(4)],
        lambda *xs: ref.deformable(*xs[:4]) + ref.along(xs[4], 4),
        kernel=(2, 3),
        num_filter=4,
    )


def images():
    photos = pixels(2, 4, 6, 3)
    yield layer("_image_to_tensor", [photos], lambda x: f32(channels_first(x)) / 255)
    yield layer(
        "_image_normalize",
        [normal(2, 3, 4, 4)],
        lambda x: (x - ref.along(f32([1, 2, 3]), 4)) / 2,
        mean=(1, 2, 3),
        std=2,
    )
    yield layer("_image_crop", [photos], lambda x: x[:, 1:3, 2:5], x=2, y=1, width=3, height=2)
    yield layer("_image_flip_left_right", [photos], lambda x: x[:, :, ::-1])
    yield layer("_image_flip_top_bottom", [photos], lambda x: x[:, ::-1])
    colours = f32([[[200, 100, 0], [10, 20, 60], [5, 5, 5]]])
    luma = f32([[0.299], [0.587], [0.114]])
    for name, factor, image, expected in [
        ("brightness", 1.5, photos, lambda x: np.minimum(x * 1.5, 255).astype("uint8")),
        ("contrast", 0.5, colours, lambda x: (x + (x @ luma).mean()) / 2),
        ("saturation", 0.5, colours, lambda x: (x + x @ luma) / 2),
        ("hue", 1 / 3, colours + f32([1, 2, 4]), lambda x: np.roll(x, 1, -1)),
    ]:
        yield layer(
            f"_image_random_{name}", [image], expected, min_factor=factor, max_factor=factor
        )
    yield layer(
        "_image_random_color_jitter", [colours], same, brightness=0, contrast=0, saturation=0, hue=0
    )
    yield layer("_image_random_lighting", [colours], same, alpha_std=0)
    yield layer(
        "_image_adjust_lighting",
        [colours],
        lambda x: x + f32([3.44784, -0.021573, -3.33087]),
        alpha=(0, 1, 0),
    )
    yield layer("_image_random_flip_left_right", [photos[:, :, [0, 1, 0]]], same)
    yield layer("_image_random_flip_top_bottom", [photos[:, [0, 1, 0]]], same)
    yield layer("_image_resize", [photos], lambda x: x[:, ::2, ::3], size=2, interp=0)
    yield layer(
        "_image_resize",
        [photos],
        lambda x: (x.reshape(2, 2, 2, 3, 2, 3).mean((2, 4)) + 0.5).astype("uint8"),
        size=2,
        keep_ratio=True,
    )
    yield layer(
        "_image_resize",
        [f32([[[0], [0], [32], [0]]])],
        lambda _: f32([[[-3], [19]]]),
        size=(2, 1),
        interp=2,
    )
