"""Operators that have no public function, by the names that hybrid blocks call them in MXNet."""

from __future__ import annotations

from typing import Any

from ._calling import Tensor, apply


def boolean_mask_assign_scalar(
    data: Any, mask: Any, value: float, start_axis: int = 0, out: Any = None
) -> Tensor:
    """What `data[mask] = value` leaves, for a mask over the axes from `start_axis`."""
    name = "_npi_boolean_mask_assign_scalar"
    return apply(name, data, mask, value=value, start_axis=start_axis, out=out)


def boolean_mask_assign_tensor(
    data: Any, mask: Any, value: Any, start_axis: int = 0, out: Any = None
) -> Tensor:
    """`boolean_mask_assign_scalar`, for an array of values."""
    name = "_npi_boolean_mask_assign_tensor"
    return apply(name, data, mask, value, start_axis=start_axis, out=out)
