"""Casts the inputs of every operator that a program calls, on arrays and on symbols alike."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from glassnet._operators.binary import Binary
from glassnet.graph.dtypes import FLOAT32, DType
from glassnet.graph.network.nodes import Entry, Node
from glassnet.graph.network.rewrites.mixed_precision import Need, Policy, cast, is_shared
from glassnet.graph.operators.registry import Operator, Role
from glassnet.ndarray import NDArray
from glassnet.ndarray._eager import operator_named

from .lists import mixes_inputs


class MixedCalls:
    """The `Casting` of a policy."""

    def __init__(self, policy: Policy) -> None:
        self.policy = policy

    def inputs(self, node: Node) -> tuple[Entry, ...]:
        """A symbol does not know its dtypes, so each cast that may be needed is made."""
        instance, inputs = node.instance, list(node.inputs)
        roles = {i: role for i, role in enumerate(instance.roles) if is_shared(role)}
        need = self.policy.need(instance.operator, instance.attributes)
        if need is Need.WIDEST and not (len(roles) > 1 and mixes_inputs(instance.operator)):
            return node.inputs
        if need is Need.NARROW:
            changed = {i: cast(inputs[i], self.policy.dtype) for i in roles}
        elif need is Need.SINGLE or any(Role.WEIGHT in role for role in roles.values()):
            computed = [i for i in roles if not inputs[i].node.is_variable]
            changed = {i: cast(inputs[i], FLOAT32) for i in computed}
        elif all(inputs[i].node.is_variable for i in roles):
            return node.inputs
        else:
            attrs, given = {"num_outputs": str(len(roles))}, tuple(inputs[i] for i in roles)
            widest = Node("amp_multicast", f"{node.name}_amp_multicast", attrs, given, node.source)
            changed = dict(zip(roles, widest.outputs))
        return tuple(changed.get(i, entry) for i, entry in enumerate(inputs))

    def arguments(
        self, operator: Operator, args: Sequence[Any], keywords: dict[str, Any], out: Any
    ) -> tuple[Sequence[Any], dict[str, Any]]:
        slots, variadic, *_ = operator.signature
        given: dict[Any, Any] = {**dict(enumerate(args)), **keywords}
        roles: dict[Any, Role] = {**dict(slots), **{i: x.role for i, x in enumerate(slots)}}
        shared = {
            key: value
            for key, value in given.items()
            if isinstance(value, NDArray)
            and is_shared(slots[0].role if variadic else roles.get(key, Role.OWN_TYPE))
        }
        need = self.policy.need(operator, keywords)
        if need is Need.WIDEST and not mixes_inputs(operator):
            return args, keywords
        dtype = out._array.dtype if isinstance(out, NDArray) else None
        given.update(zip(shared, self._cast(list(shared.values()), need, dtype)))
        return [given.pop(position) for position in range(len(args))], given

    def operands(self, operation: Binary, lhs: Any, rhs: Any, in_place: bool) -> Sequence[Any]:
        is_left, is_right = isinstance(lhs, NDArray), isinstance(rhs, NDArray)
        name = (
            operation.both
            if is_left and is_right
            else operation.left
            if is_left
            else operation.right
        )
        need = self.policy.need(operator_named(name), {})
        return self._cast([lhs, rhs], need, lhs._array.dtype if in_place else None)

    def _cast(self, values: Sequence[Any], need: Need, dtype: DType | None) -> Sequence[Any]:
        """Only float32 and the policy's dtype are exchanged. A given `dtype` overrules `need`."""
        half = self.policy.dtype
        arrays = [each for each in values if isinstance(each, NDArray)]
        found = {each._array.dtype if each.stype == "default" else None for each in arrays}
        if not found or not found <= {half, FLOAT32}:
            return values
        if dtype is None or dtype not in (half, FLOAT32):
            is_narrow = need is Need.NARROW or (need is Need.WIDEST and found == {half})
            dtype = half if is_narrow else FLOAT32
        return [x.astype(dtype, copy=False) if isinstance(x, NDArray) else x for x in values]
