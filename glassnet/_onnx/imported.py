"""What an import finds beside the network. It is plain data, which the cache can keep."""

from __future__ import annotations

from typing import NamedTuple

from glassnet._onnx.contents import Placed
from glassnet.graph.dtypes import Tensor


class Imported(NamedTuple):
    parameters: dict[str, Tensor | Placed]
    inputs: dict[str, tuple[int | None, ...]]
    """The declared shape of each input, in the model's order. The network lacks unused ones."""
    initializers: frozenset[str]
    """The names that the model gives its own values."""
    unused_defaults: frozenset[str]
    """Those of them that it also declares as inputs, but never reads."""
    has_other_forms: bool
    """Whether sizes decide a branch or a number of axes, so that others need another import."""
