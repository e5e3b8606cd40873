"""What MXNet kept outside its stable interface: `mx.contrib`."""

from . import amp, autograd, io, ndarray, onnx, quantization, symbol, tensorboard, text

nd, sym, quant = ndarray, symbol, quantization

__all__ = [
    "amp", "autograd", "io", "nd", "ndarray", "onnx", "quant", "quantization", "sym", "symbol",
    "tensorboard", "text",
]  # fmt: skip
