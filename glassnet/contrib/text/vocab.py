"""Numbers for tokens."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

from glassnet._support.errors import ArgumentError, BlockError

__all__ = ["Vocabulary"]


class Vocabulary:
    """Numbers `unknown_token` 0, then `reserved_tokens`, then those of `counter`, commonest first.

    Args:
        most_freq_count: take at most so many tokens from `counter`. Equally common ones are taken
            in sorted order.
        min_freq: take none that is rarer.
    """

    unknown_token: Any
    reserved_tokens: list[Any] | None
    idx_to_token: list[Any]
    token_to_idx: dict[Any, int]

    def __init__(
        self,
        counter: Mapping[Any, int] | None = None,
        most_freq_count: int | None = None,
        min_freq: int = 1,
        unknown_token: Hashable = "<unk>",
        reserved_tokens: Sequence[Hashable] | None = None,
    ) -> None:
        if min_freq < 1:
            raise BlockError(f"min_freq must be at least 1, not {min_freq}")
        special = [unknown_token, *(reserved_tokens or ())]
        if len(set(special)) < len(special):
            raise BlockError(f"the unknown and the reserved tokens must all differ: {special}")
        self.unknown_token = unknown_token
        self.reserved_tokens = None if reserved_tokens is None else special[1:]
        ranked = sorted((counter or {}).items(), key=lambda pair: (-pair[1], pair[0]))
        common = [token for token, count in ranked if count >= min_freq and token not in special]
        self._number([*special, *common[:most_freq_count]])

    def _number(self, tokens: Iterable[Any]) -> None:
        self.idx_to_token = list(tokens)
        self.token_to_idx = {token: index for index, token in enumerate(self.idx_to_token)}

    def __len__(self) -> int:
        return len(self.idx_to_token)

    def to_indices(self, tokens: Any) -> Any:
        """The number of a token, or of each in a list."""
        if isinstance(tokens, list):
            return [self.token_to_idx.get(token, 0) for token in tokens]
        return self.token_to_idx.get(tokens, 0)

    def to_tokens(self, indices: Any) -> Any:
        """The token of a number, or of each in a list."""
        if isinstance(indices, list):
            return list(map(self.to_tokens, indices))
        if not 0 <= indices < len(self):
            raise ArgumentError(f"there is no token {indices} in a vocabulary of {len(self)}")
        return self.idx_to_token[indices]
