"""Optimizer steps for several weights at once.

The inputs are each weight, its gradient and its states, one weight after the other. `lrs`, `wds`
and their like have an entry for each weight.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Annotated

from glassnet.graph import primitives as p
from glassnet.graph import sizes
from glassnet.graph.dtypes import FLOAT32, FLOAT64
from glassnet.graph.ir import Value
from glassnet.graph.limits import numbered, output_names
from glassnet.graph.operators.attributes import Ints
from glassnet.graph.operators.registry import (
    AtRunTime,
    Operator,
    Role,
    Scalar,
    Scalars,
    Slot,
    State,
    operator,
)
from glassnet.graph.operators.tensor.updates import optimizers

_STATE = Role.AUXILIARY | Role.UPDATED
Counts = Annotated[Sequence[Value], AtRunTime(Ints)]

UpdateRule = Callable[..., list[Value]]
"""From one weight's arrays, then its own numbers, to the new weight and the new states."""


def _slots(count: int, states: Sequence[str], mixed: bool, last: Sequence[str] = ()) -> list[Slot]:
    kept = [*states, "weight32"] if mixed else states
    roles = {"weight": Role.DATA, "grad": Role.DATA}
    roles |= dict.fromkeys(kept, _STATE | Role.WIDE if mixed else _STATE)
    each = [Slot(name + end, role) for end in numbered("_", count) for name, role in roles.items()]
    return [*each, *(Slot(name, Role.OWN_TYPE) for name in last)]


def _numbers(name: str, given: Sequence[Value] | Value, count: int) -> Sequence[Value]:
    """A float64 scalar for each weight."""
    length = given.size if isinstance(given, Value) else len(given)
    sizes.require_equal(length, count, f"{name} has {{}} entries for {{}} weights")
    if not isinstance(given, Value):
        return given
    return [each.reshape() for each in p.split(given.astype(FLOAT64).reshape(count), count, 0)]


def _step_each(
    step: UpdateRule,
    arrays: Sequence[Value],
    count: int,
    mixed: bool,
    **numbers: Sequence[Value] | Value,
) -> list[Value]:
    """All the new weights, and then all the new states."""
    width, weights, states = len(arrays) // count, [], []
    columns = [_numbers(name, given, count) for name, given in numbers.items()]
    for index, own in enumerate(zip(*columns)):
        weight, *rest = arrays[index * width : (index + 1) * width]
        for array in rest:
            complaint = f"weight {index} has shape {{}}, but its gradient or state has {{}}"
            sizes.require_same_shape(weight.shape, array.shape, complaint)
        new, *kept = step(rest.pop() if mixed else weight, *rest, *own)
        weights.append(new)
        states += [*kept, new] if mixed else kept
    return [*weights, *states]


def _results(update: Operator, *inputs: Value, **attributes: Value | bool) -> list[Value]:
    results = update.function(*inputs, **attributes)
    return [results] if isinstance(results, Value) else list(results)


def _sgd_step(update: Operator, **shared: Value) -> UpdateRule:
    def step(*given: Value) -> list[Value]:
        *arrays, lr, wd = given
        return _results(update, *arrays, lr=lr, wd=wd, **shared)

    return step


def _register(mixed: bool) -> None:
    """The operators for weights of any one type, or their `mp_` forms."""
    mp = "mp_" * mixed

    def declare(
        name: str, states: Sequence[str] = (), last: Sequence[str] = ()
    ) -> Callable[[UpdateRule], Operator]:
        return operator(
            name,
            input_names=lambda num_weights: _slots(num_weights, states, mixed, last),
            outputs=lambda num_weights: output_names(num_weights),
        )

    step_each = functools.partial(_step_each, mixed=mixed)

    @declare(f"multi_{mp}sgd_update")
    def sgd(
        *data: Value, lrs: Scalars, wds: Scalars,
        rescale_grad: Scalar = 1.0, clip_gradient: Scalar = -1.0, num_weights: int = 1,
    ) -> list[Value]:  # fmt: skip
        """`sgd_update` for several weights."""
        step = _sgd_step(optimizers.sgd, rescale_grad=rescale_grad, clip_gradient=clip_gradient)
        return step_each(step, data, num_weights, lrs=lrs, wds=wds)

    @declare(f"preloaded_multi_{mp}sgd_update", last=["lrs", "wds"])
    def preloaded_sgd(
        *data: Value, rescale_grad: Scalar = 1.0, clip_gradient: Scalar = -1.0, num_weights: int = 1
    ) -> list[Value]:
        """`sgd_update` for several weights. The last two inputs are `lrs` and `wds`."""
        step = _sgd_step(optimizers.sgd, rescale_grad=rescale_grad, clip_gradient=clip_gradient)
        return step_each(step, data[:-2], num_weights, lrs=data[-2], wds=data[-1])

    @declare(f"multi_{mp}sgd_mom_update", ["mom"])
    def sgd_mom(
        *data: Value, lrs: Scalars, wds: Scalars, momentum: Scalar = 0.0,
        rescale_grad: Scalar = 1.0, clip_gradient: Scalar = -1.0, num_weights: int = 1,
    ) -> list[Value]:  # fmt: skip
        """`sgd_mom_update` for several weights."""
        shared = {"rescale_grad": rescale_grad, "clip_gradient": clip_gradient}
        step = _sgd_step(optimizers.sgd_mom, momentum=momentum, **shared)
        return step_each(step, data, num_weights, lrs=lrs, wds=wds)

    @declare(f"preloaded_multi_{mp}sgd_mom_update", ["mom"], last=["lrs", "wds"])
    def preloaded_sgd_mom(
        *data: Value, momentum: Scalar = 0.0,
        rescale_grad: Scalar = 1.0, clip_gradient: Scalar = -1.0, num_weights: int = 1,
    ) -> list[Value]:  # fmt: skip
        """`sgd_mom_update` for several weights. The last two inputs are `lrs` and `wds`."""
        shared = {"rescale_grad": rescale_grad, "clip_gradient": clip_gradient}
        step = _sgd_step(optimizers.sgd_mom, momentum=momentum, **shared)
        return step_each(step, data[:-2], num_weights, lrs=data[-2], wds=data[-1])

    @declare(f"_multi_{mp}adamw_update", ["mean", "var"], last=["rescale_grad"])
    def adamw(
        *data: Value, lrs: Scalars,
        beta1: Scalar = 0.9, beta2: Scalar = 0.999, epsilon: Scalar = 1e-8,
        wds: Scalars, etas: Scalars, clip_gradient: Scalar = -1.0, num_weights: int = 1,
    ) -> list[Value]:  # fmt: skip
        """`_adamw_update` for several weights. The last input is `rescale_grad`."""

        def step(*given: Value) -> list[Value]:
            *arrays, lr, wd, eta = given
            return _results(
                optimizers.adamw, *arrays, data[-1], lr=lr, wd=wd, eta=eta,
                beta1=beta1, beta2=beta2, epsilon=epsilon, clip_gradient=clip_gradient,
            )  # fmt: skip

        return step_each(step, data[:-1], num_weights, lrs=lrs, wds=wds, etas=etas)

    @operator(
        f"_multi_{mp}lamb_update",
        input_names=lambda num_tensors: _slots(num_tensors, ["mean", "var"], mixed),
        outputs=lambda num_tensors: output_names(num_tensors),
    )
    def lamb(
        *data: Value, learning_rates: Scalars,
        beta1: Scalar = 0.9, beta2: Scalar = 0.999, epsilon: Scalar = 1e-6, wds: Scalars,
        rescale_grad: Scalar = 1.0, lower_bound: Scalar = -1.0, upper_bound: Scalar = -1.0,
        clip_gradient: Scalar = -1.0, bias_correction: bool = True, step_count: Counts,
        num_tensors: int = 1,
    ) -> list[Value]:  # fmt: skip
        """Both phases of LAMB's update, for several weights."""

        def step(weight: Value, *given: Value) -> list[Value]:
            *arrays, lr, wd, t = given
            direction, *moments = _results(
                optimizers.lamb_phase1, weight, *arrays, t=t, wd=wd,
                beta1=beta1, beta2=beta2, epsilon=epsilon, bias_correction=bias_correction,
                rescale_grad=rescale_grad, clip_gradient=clip_gradient,
            )  # fmt: skip
            norms = (p.sqrt((each * each).sum()) for each in (weight, direction))
            bounds = {"lower_bound": lower_bound, "upper_bound": upper_bound}
            stepped = _results(optimizers.lamb_phase2, weight, direction, *norms, lr=lr, **bounds)
            return [*stepped, *moments]

        return step_each(
            step, data, num_tensors, learning_rates=learning_rates, wds=wds, step_count=step_count
        )


_register(mixed=False)
_register(mixed=True)


@operator(
    "reset_arrays",
    input_names=lambda num_arrays: numbered("array_", num_arrays),
    output_types=lambda: [FLOAT32],
    moves_data=True,
)
def reset_arrays(*data: Annotated[State, Role.OWN_TYPE], num_arrays: int) -> list[Value]:
    """Overwrite the arrays with zeros. The output is empty."""
    return [p.full((0,), 0, FLOAT32), *(p.full(each.shape, 0, each.dtype) for each in data)]
