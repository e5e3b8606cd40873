"""The Fourier transforms and the count sketch, from which compact bilinear pooling is made."""

from __future__ import annotations

import numpy as np

from glassnet._support.errors import MXNetError
from glassnet.graph import primitives as p
from glassnet.graph import sizes
from glassnet.graph.dims import Shape
from glassnet.graph.dtypes import FLOAT64, Tensor, is_real
from glassnet.graph.ir import Type, Value
from glassnet.graph.operators.registry import Index, operator


def _interleaved_spectrum(signal: Tensor) -> list[Tensor]:
    spectrum = np.fft.fft(signal.astype(FLOAT64))
    return [np.stack([spectrum.real, spectrum.imag], -1)]


def _real_signal(parts: Tensor) -> list[Tensor]:
    parts = parts.astype(FLOAT64)
    return [np.fft.ifft(parts[..., ::2] + 1j * parts[..., 1::2], norm="forward").real]


def _transform(data: Value, inverse: bool) -> Value:
    """Each of the two transforms is the other's adjoint, and so its gradient."""
    if not is_real(data.dtype):
        raise MXNetError(f"data must be floating-point, not {data.dtype}")
    length = data.shape[p.normalize_axis(-1, data.ndim)]
    sizes.require_at_least(length, 1, "the last axis has size {}, but needs {}")
    if inverse:
        sizes.require_equal(length, length // 2 * 2, "the last axis has the odd size {}")
    wanted = Type((*data.shape[:-1], length // 2 if inverse else 2 * length), data.dtype)
    (result,) = p.host_call(_real_signal if inverse else _interleaved_spectrum, [data], [wanted])
    return p.with_gradient(result, [data], lambda gradient, *_: [_transform(gradient, not inverse)])


@operator("_contrib_fft", ignored=["compute_size"])
def fft(data: Value) -> Value:
    """The Fourier transform along the last axis, with real and imaginary parts in turn."""
    return _transform(data, inverse=False)


@operator("_contrib_ifft", ignored=["compute_size"])
def ifft(data: Value) -> Value:
    """The real part of the inverse of `fft`, not divided by the length."""
    return _transform(data, inverse=True)


@operator("_contrib_count_sketch", ignored=["processing_batch_size"])
def count_sketch(data: Value, h: Index, s: Value, *, out_dim: int) -> Value:
    """Along the last axis, add each `data[i] * s[i]` into position `h[i]`, clipped to `out_dim`."""
    if out_dim < 1:
        raise MXNetError(f"out_dim must be positive, not {out_dim}")
    length = data.shape[p.normalize_axis(-1, data.ndim)]
    signed = p.move_axis(data * s.reshape(length), -1, 0)
    positions = p.along(h.reshape(length), 0, data.ndim)
    return p.move_axis(p.scatter((out_dim, *data.shape[:-1]), [positions], signed), 0, -1)


@count_sketch.suggests
def _(data: Shape) -> dict[str, Shape]:
    return dict.fromkeys(("h", "s"), (1, *data[-1:]))
