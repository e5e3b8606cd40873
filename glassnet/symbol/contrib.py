"""`mx.sym.contrib`: control flow, and the operators that MXNet calls experimental."""

import sys as _sys
from typing import Any

from glassnet._operators import zipfian
from glassnet.symbol import _constructors, _internal
from glassnet.symbol._control import cond as cond
from glassnet.symbol._control import foreach as foreach
from glassnet.symbol._control import while_loop as while_loop
from glassnet.symbol.symbol import Symbol

__getattr__, __dir__ = _constructors.namespace(globals(), "contrib")


def rand_zipfian(
    true_classes: Symbol, num_sampled: int, range_max: int
) -> tuple[Symbol, Symbol, Symbol]:
    """Log-uniform classes, and how often each true and each drawn one is expected among them."""
    return zipfian.candidates(_sys.modules[__package__], true_classes, num_sampled, range_max)


def adamw_update(
    weight: Symbol, grad: Symbol, mean: Symbol, var: Symbol, rescale_grad: Symbol | float,
    lr: float, eta: float, **options: Any,
) -> Symbol:  # fmt: skip
    """The weight after a step of Adam with decoupled decay, as `mx.nd.contrib.adamw_update`."""
    step: Symbol = _internal._adamw_update(
        weight, grad, mean, var, _as_symbol(rescale_grad), lr=lr, eta=eta, **options
    )
    return step


def mp_adamw_update(
    weight: Symbol, grad: Symbol, mean: Symbol, var: Symbol, weight32: Symbol,
    rescale_grad: Symbol | float, lr: float, eta: float, **options: Any,
) -> Symbol:  # fmt: skip
    """`adamw_update` through a float32 copy of the weight."""
    step: Symbol = _internal._mp_adamw_update(
        weight, grad, mean, var, weight32, _as_symbol(rescale_grad), lr=lr, eta=eta, **options
    )
    return step


def _as_symbol(factor: Symbol | float) -> Any:
    return factor if isinstance(factor, Symbol) else _internal._full(shape=(1,), value=factor)
