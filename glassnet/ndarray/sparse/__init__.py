"""`mx.nd.sparse`: arrays that store only some of their elements (`csr`) or rows (`row_sparse`).

Products and conversions to SciPy need the extra `sparse`. An operator without a sparse form works
on a dense copy, and warns of that.
"""

# ruff: noqa: F403

from typing import Any as _Any

from .. import _internal
from .. import op as _op
from ._arrays import *
from ._creation import *
from ._operators import *


def __getattr__(name: str) -> _Any:
    """Every operator takes sparse arrays, so all of them are offered here too."""
    if name.startswith("_"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(_internal, f"_sparse_{name}", None) or getattr(_op, name)
