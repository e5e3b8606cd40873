"""Fourier transforms, and the filters of the mel scale. A last axis of two is a complex number."""

from __future__ import annotations

import numpy as np

from glassnet._onnx.importing import functions as f
from glassnet._onnx.importing.reading import dtype_of
from glassnet._onnx.importing.registry import converts
from glassnet._onnx.importing.sizes import Element, formula
from glassnet._onnx.importing.tensors import Tensor, emit, from_elements, stored
from glassnet._support.errors import MXNetError
from glassnet.graph.dtypes import INT64
from glassnet.graph.primitives import normalize_axis

_LARGEST_FILTER_BANK = 2**24


def _signs(like: Tensor, *signs: int) -> Tensor:
    return stored(np.array(signs, like.dtype))


def _spectrum(signal: Tensor) -> Tensor:
    """Along the last axis but one. An imaginary part adds its own spectrum, times `i`."""
    parts = [f.item(signal, -1, index) for index in range(signal.size(-1, "the last axis's size"))]
    if len(parts) not in (1, 2):
        raise MXNetError(f"the last axis must have size 1 or 2, not {len(parts)}")
    real, *imaginary = (f.reshape(emit("_contrib_fft", x), [*x.axes, 2]) for x in parts)
    for each in imaginary:
        real += emit("reverse", each, axis=(-1,)) * _signs(real, -1, 1)
    return real


def _first_half(spectrum: Tensor) -> Tensor:
    return f.part(spectrum, -2, 0, formula("({} // 2 + 1)", spectrum.axes[-2]))


def _mirrored(half: Tensor, length: Element) -> Tensor:
    """The whole spectrum of a real signal of this length."""
    numbers = f.iota(length)
    opposite = from_elements(length, INT64) - numbers
    is_given, bins = numbers <= opposite, f.pad_end(half, -2, formula("({} // 2 + 1)", length))
    whole = emit("take", bins, f.where(is_given, numbers, opposite), axis=-2)
    return f.where(f.unsqueeze(is_given, 1), whole, whole * _signs(half, 1, -1))


@converts("DFT")
def fourier_transform(
    x: Tensor,
    given_length: Tensor | None = None,
    given_axis: Tensor | None = None,
    *,
    axis: int | None = None,
    inverse: int = 0,
    onesided: int = 0,
    opset: int,
) -> Tensor:
    axis = given_axis.number("axis") if given_axis else axis
    axis = normalize_axis((1 if opset < 20 else -2) if axis is None else axis, x.ndim)
    signal, length = f.move_axis(f.widen(x), axis, -2), x.axes[axis]
    if given_length is not None:
        length = f.size_in(given_length, "dft_length")
    elif inverse and onesided:
        length = formula("(2 * {} - 2)", length)
    if not inverse:
        result = _spectrum(f.pad_end(signal, -2, length))
        result = _first_half(result) if onesided else result
    else:  # the inverse is the transform read backwards
        result = _spectrum(_mirrored(signal, length) if onesided else f.pad_end(signal, -2, length))
        result = emit("take", result, 0 - f.iota(length), axis=-2, mode="wrap")
        result /= from_elements(length, INT64).astype(result.dtype)
        result = f.part(result, -1, 0, 1) if onesided else result
    return f.move_axis(result, -2, axis).astype(x.dtype)


@converts("STFT")
def short_time_transform(
    signal: Tensor,
    frame_step: Tensor,
    window: Tensor | None = None,
    frame_length: Tensor | None = None,
    *,
    onesided: int = 1,
) -> Tensor:
    signal = f.unsqueeze(signal, 2) if signal.ndim == 2 else signal  # as PyTorch writes it
    length = window.axes[0] if window else signal.axes[1]
    length = f.size_in(frame_length, "frame_length") if frame_length else length
    step = f.size_in(frame_step, "frame_step")
    count = formula("(({} - {}) // {} + 1)", signal.axes[1], length, step)
    samples = f.unsqueeze(f.iota(count), 1) * from_elements(step, INT64) + f.iota(length)
    frames = emit("take", f.widen(signal), samples, axis=1)
    result = _spectrum(frames * f.unsqueeze(f.widen(window), 1) if window else frames)
    return (_first_half(result) if onesided else result).astype(signal.dtype)


@converts("MelWeightMatrix")
def mel_filters(*settings: Tensor, output_datatype: int = 1) -> Tensor:
    """Triangles, each from the peak before to the one after. The peaks are rounded down to bins."""
    bands, length, rate, *edges = (each.number("a setting") for each in settings)
    if not 0 <= bands <= _LARGEST_FILTER_BANK // max(length, 1) or length > _LARGEST_FILTER_BANK:
        raise MXNetError(f"cannot make {bands} filters for a length of {length}")
    lowest, highest = np.log1p(np.array(edges) / 700)
    mels = np.linspace(lowest, highest, bands + 2, endpoint=False)
    peaks = np.floor((length + 1) * 700 * np.expm1(mels) / rate)
    bins, before, peak, after = (
        np.arange(length // 2 + 1)[:, None],
        peaks[:-2],
        peaks[1:-1],
        peaks[2:],
    )
    slopes = np.where(bins < peak, peak - before, after - peak)
    weights = np.maximum(1 - abs(bins - peak) / np.maximum(slopes, 1), 0)
    return stored(weights.astype(dtype_of(output_datatype)))
