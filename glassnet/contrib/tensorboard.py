"""A callback that logs to TensorBoard. It can be imported, but is not supported yet."""

from glassnet._support import errors

__getattr__ = errors.not_supported_module("mx.contrib.tensorboard", "log from a callback")
