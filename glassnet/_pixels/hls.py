"""Changes of hue, lightness and saturation."""

from __future__ import annotations

import numpy as np

from glassnet.graph.dtypes import Tensor


def shifted(pixels: Tensor, hue: float, lightness: float, saturation: float) -> Tensor:
    """RGB bytes, moved in OpenCV's units: 180 for the circle of hues, and 255 for the others."""
    rgb = pixels / 255
    most, least = rgb.max(2), rgb.min(2)
    light, chroma = (most + least) / 2, most - least
    vivid = chroma / np.maximum(1 - abs(2 * light - 1), 1e-9)
    # Each primary owns a third of the circle, and the other two say where in it a pixel lies.
    leanings = (np.roll(rgb, -1, 2) - np.roll(rgb, 1, 2)) / np.maximum(chroma, 1e-9)[..., None]
    primary = rgb.argmax(2, keepdims=True)
    sixths = 2 * primary + np.take_along_axis(leanings, primary, 2) + hue / 30

    light, vivid = (light + lightness / 255).clip(0, 1), (vivid + saturation / 255).clip(0, 1)
    distances = abs((sixths - (0, 2, 4) + 3) % 6 - 3)
    reach = vivid * np.minimum(light, 1 - light)
    rgb = light[..., None] + reach[..., None] * (3 - 2 * distances).clip(-1, 1)
    result: Tensor = np.rint(255 * rgb).astype(pixels.dtype)
    return result
