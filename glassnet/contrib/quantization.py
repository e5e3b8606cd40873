"""Calibration for 8-bit inference. It can be imported, but is not supported yet."""

from glassnet._support import errors

__getattr__ = errors.not_supported_module("mx.contrib.quantization", "there are no int8 operators")
