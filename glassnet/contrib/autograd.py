"""The forerunner of `mx.autograd`. It can be imported, but is not supported yet."""

from glassnet._support import errors

__getattr__ = errors.not_supported_module("mx.contrib.autograd", "use mx.autograd")
