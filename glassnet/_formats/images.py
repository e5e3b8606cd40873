"""Image files to pixels and back, through Pillow. Pixels have three axes, with channels last."""

from __future__ import annotations

import contextlib
import io
from collections.abc import Iterator
from typing import Any

import numpy as np

from glassnet._formats import files
from glassnet._support.errors import ArgumentError, MXNetError
from glassnet.graph.dtypes import Tensor

AS_STORED, GREY, COLOUR = -1, 0, 1

_FORMATS = ("JPEG", "PNG", "BMP", "WEBP", "TIFF", "PPM", "GIF")
"""Some of Pillow's other readers start programs, which loading a file must never do."""
_BOUNDED_FORMATS, _PIXELS_PER_BYTE = ("JPEG", "PNG", "BMP", "PPM"), 8 * 1032
"""The best that these compress to: pixels of one bit, at Deflate's highest ratio."""


def _pillow() -> Any:
    try:
        from PIL import Image
    except ImportError:
        raise MXNetError("image files need Pillow: pip install 'glassnet[image]'") from None
    return Image


@contextlib.contextmanager
def located(place: str) -> Iterator[None]:
    """Say in an error which file or record caused it."""
    try:
        yield
    except MXNetError as error:
        raise type(error)(f"{place}: {error}") from error


def decode(contents: bytes, flag: int) -> Tensor:
    """A file's pixels: RGB, grey, or as stored. As in MXNet, EXIF orientation is not applied."""
    if flag not in (AS_STORED, GREY, COLOUR):
        raise ArgumentError(f"flag is 1 for colour, 0 for grey or -1 for either, not {flag!r}")
    images = _pillow()
    try:
        picture = images.open(io.BytesIO(contents), formats=_FORMATS)
        _require_backed(picture, len(contents))
        if flag == GREY:
            picture.draft("L", None)  # a JPEG's own luminance is the exact one
        if picture.mode.startswith("I"):  # Pillow would clip 16 bits to 8
            if flag == AS_STORED:
                return np.atleast_3d(np.asarray(picture, np.uint16))
            picture = images.fromarray((np.asarray(picture) >> 8).astype(np.uint8))
        mode = _mode(picture, flag)
        return np.atleast_3d(np.asarray(picture if picture.mode == mode else picture.convert(mode)))
    except images.UnidentifiedImageError:
        kind = files.recognise(contents[: files.HEAD_BYTES])
        problem = f"it is {kind or 'damaged, or none of ' + ', '.join(_FORMATS)}"
    except Exception as error:  # Pillow reports damage with many kinds of exception
        problem = str(error) or type(error).__name__
    raise MXNetError(f"cannot decode the image: {problem}")


def _require_backed(picture: Any, nbytes: int) -> None:
    """Refuse a size that the file is too short for, before memory is set aside for it."""
    width, height = picture.size
    if picture.format in _BOUNDED_FORMATS and width * height > 2**24 + _PIXELS_PER_BYTE * nbytes:
        raise MXNetError(f"{nbytes:,} bytes cannot hold {width:,} by {height:,} pixels")


def _mode(picture: Any, flag: int) -> str:
    if flag != AS_STORED:
        return "L" if flag == GREY else "RGB"
    if picture.has_transparency_data:
        return "RGBA"
    return "L" if picture.mode in ("1", "L") else "RGB"


def encode(pixels: Tensor, extension: str, quality: int) -> bytes:
    """The file of grey, RGB or RGBA pixels. For PNG, `quality` is the effort, from 0 to 9."""
    images = _pillow()
    kind = images.registered_extensions().get(f".{extension.lower().lstrip('.')}")
    if kind not in _FORMATS:
        raise ArgumentError(f"an image's format is such as '.jpg' or '.png', not {extension!r}")
    if pixels.shape[2:] not in ((), (1,), (3,), (4,)) or pixels.ndim < 2 or not pixels.size:
        raise ArgumentError(f"an image has rows, columns and 1, 3 or 4 channels: {pixels.shape}")
    pixels = np.atleast_3d(pixels)
    if not (kind == "PNG" and pixels.dtype == np.uint16 and pixels.shape[2] == 1):
        pixels = np.rint(pixels.astype(np.float32)).clip(0, 255).astype(np.uint8)
    if kind == "JPEG":
        pixels = pixels[..., :3]
    picture = images.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    options = {"compress_level": min(quality, 9)} if kind == "PNG" else {"quality": quality}
    picture.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def swap_red_and_blue(pixels: Tensor) -> Tensor:
    if pixels.ndim != 3 or pixels.shape[2] < 3:
        return pixels
    return pixels[..., [2, 1, 0, *range(3, pixels.shape[2])]]
