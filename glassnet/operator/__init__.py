"""Operators that users write in Python, and questions about the built-in ones."""

# Programs take `ctypes` and `NDArray` from `from mxnet.operator import *`: there is no `__all__`.
# ruff: noqa: F401, F403

import ctypes

from glassnet.base import NDArrayHandle
from glassnet.ndarray import NDArray

from ._built_in import *
from ._custom import *
from ._forerunners import *
