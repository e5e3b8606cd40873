"""The nested lists in which control-flow functions take and give arrays or symbols."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

from glassnet._support.errors import ArgumentError

T = TypeVar("T")


def flatten(nested: Any, kind: type[T], what: str) -> list[T]:
    """The leaves of `nested`, which must all be of `kind`. None has none."""
    if nested is None or isinstance(nested, (list, tuple)):
        return [leaf for part in nested or () for leaf in flatten(part, kind, what)]
    if not isinstance(nested, kind):
        found = type(nested).__name__
        raise ArgumentError(f"{what} must be {kind.__name__}s or lists of them, not {found}")
    return [nested]


def regroup(leaves: Iterable[Any], model: Any) -> Any:
    """`leaves` in lists that are nested like `model`."""

    def like(part: Any, supply: Iterator[Any]) -> Any:
        if part is None or isinstance(part, (list, tuple)):
            return [like(each, supply) for each in part or ()]
        return next(supply)

    return like(model, iter(leaves))


def as_arguments(nested: Any) -> list[Any]:
    """What a `while_loop`'s functions are called with."""
    return list(nested) if isinstance(nested, (list, tuple)) else [nested]


def outputs_and_states(result: Any, what: str) -> tuple[Any, Any]:
    """The two parts of what a loop's body returned."""
    if not isinstance(result, (list, tuple)) or len(result) != 2:
        raise ArgumentError(f"{what} must return a pair: its outputs, and the new states")
    return result[0], result[1]


def require_states(given: int, returned: int, what: str) -> None:
    if given != returned:
        raise ArgumentError(f"{what} was given {given} states, but returned {returned}")


def iteration_limit(max_iterations: Any) -> int:
    if max_iterations is None:
        raise ArgumentError("while_loop needs max_iterations, which is the length of its outputs")
    limit = int(
        max_iterations.asscalar() if hasattr(max_iterations, "asscalar") else max_iterations
    )
    if limit < 0:
        raise ArgumentError(f"max_iterations cannot be negative, but is {limit}")
    return limit
