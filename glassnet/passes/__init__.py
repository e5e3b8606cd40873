"""Graph passes and subgraph back ends.

A pass is a function `(symbol, args, aux, **options) -> (symbol, args, aux)`: it takes and gives
what `model.load_checkpoint` returns, and leaves what it was given unchanged.
"""

from glassnet.passes._backends import register_backend
from glassnet.passes._nodes import Node, replace
from glassnet.symbol._passes import (
    apply,
    fold_batch_norm,
    free_batch_size,
    register,
    strip_training_heads,
)

__all__ = [
    "Node", "apply", "fold_batch_norm", "free_batch_size", "register", "register_backend",
    "replace", "strip_training_heads",
]  # fmt: skip
