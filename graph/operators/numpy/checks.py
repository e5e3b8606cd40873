"""Conditions on data. Generated code tests them, and only a failure leaves it."""

from __future__ import annotations

import functools
from typing import NoReturn

from glassnet._support.errors import ArgumentError
from glassnet.graph import primitives as p
from glassnet.graph.dtypes import BOOL, INT32, Tensor
from glassnet.graph.ir import Value
from glassnet.graph.operators.registry import operator


def _refuse(message: str, verdict: Tensor) -> NoReturn:
    raise ArgumentError(message)


def confirmed(condition: Value, message: str) -> Value:
    """True, or else an error if `condition` is false anywhere."""
    holds = (~condition.astype(BOOL)).astype(INT32).max() < 1
    refuse = functools.partial(_refuse, message)
    return p.branch(holds, list, lambda given: p.host_call(refuse, given, [holds.type]), [holds])[0]


def given_that(condition: Value, message: str, data: Value) -> Value:
    """`data`, which cannot be had before `condition` is `confirmed`."""
    return p.where(confirmed(condition, message), data, 0)


@operator("_npx_constraint_check", output_types=lambda: [BOOL])
def constraint_check(input: Value, *, msg: str = "Constraint violated.") -> Value:
    """True if all of `input` is. Otherwise the run raises a ValueError with the message `msg`."""
    return confirmed(input, msg)
