"""`mx.np`: NumPy's interface, on the operators and the compiler of `mx.nd`.

Each function takes arrays or symbols, so it is also that of `F.np` in a hybrid block.
"""

# ruff: noqa: F401, F403

import numpy as _numpy
from numpy import (
    bool_,
    dtype,
    e,
    finfo,
    float16,
    float32,
    float64,
    iinfo,
    inf,
    int8,
    int16,
    int32,
    int64,
    nan,
    newaxis,
    pi,
    set_printoptions,
    uint8,
    uint16,
    uint32,
    uint64,
)  # fmt: skip

from . import _host, _internal, _methods, linalg, random
from ._array import ndarray
from ._creation import *
from ._elementwise import *
from ._products import *
from ._reductions import *
from ._selection import *
from ._shaping import *
from ._symbolic import _Symbol

bool = bool_
NAN = NaN = nan
PINF, NINF, PZERO, NZERO = inf, -inf, 0.0, -0.0

globals().update(_host.functions(_numpy, _host.FUNCTIONS))
