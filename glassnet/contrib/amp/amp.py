"""Training in mixed precision. Parameters and their updates stay in float32."""

from __future__ import annotations

import contextlib
import sys
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

from glassnet import autograd
from glassnet._operators import casting
from glassnet._support.errors import BlockError, KeywordError
from glassnet.gluon import Trainer
from glassnet.graph.dtypes import named, widened
from glassnet.graph.network.nodes import Node
from glassnet.ndarray import NDArray, _tape
from glassnet.ndarray._computation import _NetworkNode

from . import lists
from ._calls import MixedCalls
from .loss_scaler import LossScaler


def __getattr__(name: str) -> Any:
    """Programs take the whole package's names from here too, as MXNet has them in one module."""
    if name == "bfloat16":
        return named(name)
    if name == "_amp_initialized":
        return casting.active is not None
    package = sys.modules[__name__.rpartition(".")[0]]
    if name in vars(package).get("__all__", ()):
        return getattr(package, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def init(
    target_dtype: Any = "float16",
    target_precision_ops: lists.Names = None,
    conditional_fp32_ops: lists.Conditions = None,
    fp32_ops: lists.Names = None,
) -> None:
    """From now on every operator casts its inputs, on all devices. Call it before making a graph.

    The lists replace `list_lp16_ops` and its like. Only the first call counts.
    """
    policy = lists.policy(target_dtype, target_precision_ops, fp32_ops, conditional_fp32_ops)
    if isinstance(casting.active, MixedCalls) and casting.active.policy != policy:
        warnings.warn("amp.init was called before, and those settings stay", stacklevel=2)
    casting.active = casting.active or MixedCalls(policy)


def _trainer(given: object) -> Any:
    if not isinstance(given, Trainer):
        raise KeywordError(f"loss scaling needs a gluon.Trainer, not {type(given).__name__}")
    return given


def init_trainer(optimizer_or_trainer: Trainer) -> None:
    """Give a Trainer a loss scale. It then skips each step whose gradients are not finite."""
    if casting.active is None:
        raise BlockError("call amp.init() before amp.init_trainer()")
    trainer = _trainer(optimizer_or_trainer)
    if trainer._amp_loss_scaler is None:
        trainer._amp_loss_scaler, trainer._amp_original_scale = LossScaler(), trainer._scale


@contextlib.contextmanager
def scale_loss(loss: Any, optimizer_or_trainer: Trainer) -> Iterator[Any]:
    """Gives the loss, or the list of them, to call `backward` on. The next step undoes the scale.

    A loss layer such as `SoftmaxOutput` ignores the scale, so with one the loss stays as it is.
    """
    trainer = _trainer(optimizer_or_trainer)
    if trainer._amp_loss_scaler is None:
        raise BlockError("call amp.init_trainer(trainer) before amp.scale_loss()")
    losses = loss if isinstance(loss, list | tuple) else [loss]
    scale = 1.0 if _comes_from_a_loss_layer(losses) else trainer._amp_loss_scaler.loss_scale
    trainer._scale = trainer._amp_original_scale / scale
    with _tape.ModeChange(recording=True, training=None):
        scaled = [x.astype(widened(x._array.dtype), copy=False) * scale for x in losses]
    yield scaled if losses is loss else scaled[0]


def unscale(optimizer_or_trainer: Trainer) -> None:
    """Give the gradients their true size before the step, as for clipping them."""
    trainer = _trainer(optimizer_or_trainer)
    with autograd.pause():
        for gradient in (each for parameter in trainer._params for each in parameter._grad or ()):
            gradient *= trainer._scale
    trainer._scale = 1.0


def _comes_from_a_loss_layer(losses: Sequence[NDArray]) -> bool:
    waiting, seen = list(map(_tape.source_of, losses)), set[_tape.TapeNode]()
    while waiting:
        if (source := waiting.pop()) and source[0] not in seen:
            seen.add(source[0])
            waiting += source[0].sources
    networks = {step._computation.network for step in seen if isinstance(step, _NetworkNode)}
    return any(_is_loss_layer(node) for network in networks for node in network.nested_nodes)


def _is_loss_layer(node: Node) -> bool:
    if node.op == "Custom":
        description = node.instance.attributes["definition"].description
        return not any(each < len(node.outputs) for each in description.needed_by_backward())
    return node.is_known and node.instance.operator.name in lists.LOSS_LAYERS
