"""`mx.model`: checkpoints, which are `<prefix>-symbol.json` and `<prefix>-<epoch>.params`."""

from glassnet._models.checkpoints import (
    BatchEndParam,
    load_checkpoint,
    load_params,
    save_checkpoint,
)
from glassnet.model._feed_forward import FeedForward

__all__ = ["BatchEndParam", "FeedForward", "load_checkpoint", "load_params", "save_checkpoint"]
