"""`mx.nd.sparse`: arrays that store only some of their elements (`csr`) or rows (`row_sparse`).

An operator without a sparse form works on a dense copy. Conversions to and from SciPy, and the
product of two CSR matrices, need the extra `sparse`.
"""

# ruff: noqa: F403

from typing import Any as _Any

from .. import _internal
from .. import op as _op
from . import _forms, _networks  # noqa: F401  (which take over the calls with sparse arrays)
from ._arrays import *
from ._creation import *
from ._operators import *


def __getattr__(name: str) -> _Any:
    """Every operator takes sparse arrays, so all of them are offered here too."""
    if name.startswith("_"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(_internal, f"_sparse_{name}", None) or getattr(_op, name)
