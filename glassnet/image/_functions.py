"""Reading, resizing, cropping and turning images.

An image is an NDArray with its channels last, and a size is a width and then a height. `interp` is
0 for the nearest pixel, 1 linear, 2 cubic, 3 by area, 4 Lanczos, 9 whichever suits the change of
size, or 10 a random one. As in MXNet, random choices come from Python's `random`.
"""

from __future__ import annotations

import random
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from glassnet import context, ndarray
from glassnet._formats import files, images
from glassnet._pixels import regions, resampling
from glassnet._pixels.regions import Region, size_of
from glassnet._support.errors import ArgumentError
from glassnet._support.semantics import as_asked
from glassnet.graph.dtypes import Tensor
from glassnet.ndarray import NDArray

_BORDERS: dict[int, Literal["edge", "symmetric", "wrap", "reflect"]] = {
    1: "edge", 2: "symmetric", 3: "wrap", 4: "reflect",
}  # fmt: skip


def wrap(pixels: Tensor, like: Any = None, out: NDArray | None = None) -> NDArray:
    """`pixels` as an NDArray on the context of `like`, or written to `out`."""
    result = ndarray.array(pixels, getattr(like, "context", context.cpu()), pixels.dtype)
    return as_asked(result) if out is None else result.copyto(out)


def imdecode(buf: Any, flag: int = 1, to_rgb: bool = True, out: NDArray | None = None) -> NDArray:
    """The uint8 image in a file's bytes: grey if `flag` is 0, or else RGB or, if not so, BGR."""
    if isinstance(buf, (NDArray, np.ndarray)):
        buf = np.asarray(buf, np.uint8).tobytes()
    if not isinstance(buf, (bytes, bytearray, memoryview)):
        raise ArgumentError(f"imdecode takes bytes, not {type(buf).__name__}; imread takes a path")
    if flag not in (images.GREY, images.COLOUR):
        raise ArgumentError(f"flag is 1 for colour or 0 for grey, not {flag!r}")
    pixels = images.decode(bytes(buf), flag)
    return wrap(pixels if to_rgb else images.swap_red_and_blue(pixels), out=out)


def imread(
    filename: files.FileName, flag: int = 1, to_rgb: bool = True, out: NDArray | None = None
) -> NDArray:
    """`imdecode` a file."""
    contents = files.read_bytes(filename)
    with images.located(files.file_name(filename)):
        return imdecode(contents, flag, to_rgb, out)


def imresize(src: NDArray, w: int, h: int, interp: int = 1, out: NDArray | None = None) -> NDArray:
    """The image with width `w` and height `h`."""
    size_of(src)
    return wrap(resampling.resize(np.asarray(src), w, h, interp), src, out)


def resize_short(src: NDArray, size: int, interp: int = 2) -> NDArray:
    """The image, scaled in proportion until its shorter side is `size`."""
    return imresize(src, *regions.with_shorter_side(size_of(src), size), interp)


def copyMakeBorder(
    src: NDArray,
    top: int,
    bot: int,
    left: int,
    right: int,
    type: int = 0,
    value: float = 0,
    values: Sequence[float] = (),
    out: NDArray | None = None,
) -> NDArray:
    """The image inside a border.

    Its `type` is 0 for a colour (`values` for each channel, or else `value`), 1 for the edge
    repeated, 2 for a reflection, 3 for the opposite side, or 4 for a reflection without the edge.
    """
    (width, height), pixels = size_of(src), np.asarray(src)
    if min(top, bot, left, right) < 0 or type not in (0, *_BORDERS):
        raise ArgumentError(f"there is no border {top, bot, left, right} wide of type {type!r}")
    if type:
        return wrap(np.pad(pixels, ((top, bot), (left, right), (0, 0)), _BORDERS[type]), src, out)
    channels = pixels.shape[2]
    colour = [*values, *[0] * channels][:channels] if len(values) else value
    framed = np.full((top + height + bot, left + width + right, channels), colour, pixels.dtype)
    framed[top : top + height, left : left + width] = pixels
    return wrap(framed, src, out)


def fixed_crop(
    src: NDArray,
    x0: int,
    y0: int,
    w: int,
    h: int,
    size: Sequence[int] | None = None,
    interp: int = 2,
) -> NDArray:
    """The rectangle whose top left pixel is at `x0` and `y0`, resized if a `size` is given.

    As with any index, pixels that are adjacent in memory are shared, unless they are resized.
    """
    size_of(src)
    part = Region(x0, y0, w, h).of(src)
    if size is not None and tuple(size) != (w, h):
        return imresize(part, size[0], size[1], interp)
    return part if isinstance(part, NDArray) else wrap(part)


def _cropped(
    src: NDArray, region: Region, size: Sequence[int], interp: int
) -> tuple[NDArray, tuple[int, ...]]:
    return fixed_crop(src, *region, size, interp), tuple(region)


def center_crop(
    src: NDArray, size: Sequence[int], interp: int = 2
) -> tuple[NDArray, tuple[int, ...]]:
    """The image's centre, enlarged if it is smaller than `size`; and its x, y, width and height."""
    return _cropped(src, regions.centred(size_of(src), size), size, interp)


def random_crop(
    src: NDArray, size: Sequence[int], interp: int = 2
) -> tuple[NDArray, tuple[int, ...]]:
    """As `center_crop`, at a random place."""
    return _cropped(src, regions.anywhere(size_of(src), size, random), size, interp)


def random_size_crop(
    src: NDArray,
    size: Sequence[int],
    area: Any,
    ratio: Sequence[float],
    interp: int = 2,
    *,
    min_area: float | None = None,
) -> tuple[NDArray, tuple[int, ...]]:
    """As `random_crop`, of a random part that is then resized.

    `area` is the least share of the image that it covers, or the least and the most. `ratio` is
    the range of its width over its height. `min_area` is an older name for `area`.
    """
    shares = area if min_area is None else min_area
    return _cropped(src, regions.any_size(size_of(src), size, shares, ratio, random), size, interp)


def color_normalize(src: Any, mean: Any, std: Any = None) -> Any:
    """Subtract `mean` and divide by `std`, in place as in MXNet. Either may be None."""
    if mean is not None:
        src -= _beside(src, mean)
    if std is not None:
        src /= _beside(src, std)
    return src


def _beside(image: Any, values: Any) -> Any:
    are_arrays = isinstance(image, NDArray) and isinstance(values, NDArray)
    return values.as_in_context(image.context) if are_arrays else values


def imrotate(
    src: NDArray, rotation_degrees: Any, zoom_in: bool = False, zoom_out: bool = False
) -> NDArray:
    """Turn a float32 image, or each of a batch by its own angle, anticlockwise.

    Channels are first. `zoom_in` leaves no empty corners, and `zoom_out` cuts none off.
    """
    if zoom_in and zoom_out:
        raise ArgumentError("zoom_in and zoom_out exclude each other")
    if src.dtype != np.float32:
        raise TypeError(f"only float32 images can be turned, not {np.dtype(src.dtype)} ones")
    if src.ndim not in (3, 4):
        raise ArgumentError(f"an image has 3 axes and a batch 4, not shape {src.shape}")
    batch = src if src.ndim == 4 else src.expand_dims(0)
    angles = np.radians(np.asarray(rotation_degrees, np.float64)).reshape(-1, 1, 1)
    if len(angles) not in (1, len(batch)):
        raise ArgumentError(f"there are {len(angles)} angles for {len(batch)} images")
    cos, sin = np.cos(angles), np.sin(angles)
    height, width = src.shape[-2:]
    reach = abs(cos) + abs(sin) * max(width / height, height / width)
    zoom = reach if zoom_out else 1 / reach if zoom_in else 1
    half_height, half_width = (height - 1) / 2, (width - 1) / 2
    y, x = np.arange(height)[:, None] - half_height, np.arange(width) - half_width
    columns = zoom * (x * cos - y * sin) / (half_width or 1)
    rows = zoom * (x * sin + y * cos) / (half_height or 1)
    grid = np.broadcast_to(np.stack([columns, rows], 1), (len(batch), 2, height, width))
    turned: NDArray = ndarray.BilinearSampler(batch, ndarray.array(grid, src.context))
    return turned.reshape(src.shape)


def random_rotate(
    src: NDArray, angle_limits: Sequence[float], zoom_in: bool = False, zoom_out: bool = False
) -> NDArray:
    """`imrotate` each image by an angle that NumPy draws between two limits."""
    angles = np.random.uniform(angle_limits[0], angle_limits[1], src.shape[:-3])
    return imrotate(src, angles, zoom_in, zoom_out)
