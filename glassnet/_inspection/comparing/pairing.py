"""Finds the tensors of two runs that correspond: by structure, by name, and by shape and value."""

from __future__ import annotations

import bisect
import collections
import re
import statistics
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence

import numpy as np

from glassnet._inspection.comparing.distances import relative_error
from glassnet._inspection.comparing.runs import INPUT, Run, Seen
from glassnet.graph.dtypes import FLOAT64, Tensor, is_real

CLOSE = 0.5
"""Values that are further apart are no evidence of a pair."""
_SAMPLED, _FEWEST = 1024, 4
"""How many elements a search by value looks at, and how many it takes to tell anything."""
_OUT_OF_LINE, _ROUNDING = 30, 1e-5
_CONVERSION = re.compile(r"(De)?[Qq]uantizeLinear|_contrib_(quantize(_v2)?|[dr]equantize)")


def pair(left: Run, right: Run) -> dict[Seen, Seen]:
    """The counterparts of tensors of `left`, in their order. It is a model's run if either is."""
    pairs = _Pairs(left, right)
    pairs.by_structure()
    if not len(pairs.found) == len(left.tensors) == len(right.tensors):  # so the graphs differ
        pairs = _Pairs(left, right)
        pairs.by_name()
        pairs.by_structure(same_size=True)
        pairs.by_value()
        pairs.past_the_last()
    return {each: pairs.found[each] for each in left.tensors if each in pairs.found}


def outputs(
    left: Run, right: Run, pairs: Mapping[Seen, Seen]
) -> list[tuple[str, Seen, Seen | None]]:
    """Those of `left`, with their counterparts. Without any, the last pair stands for them."""
    own, theirs = left.outputs, right.outputs
    if theirs and own.keys().isdisjoint(theirs):
        is_paired = set(map(pairs.get, own.values())) == set(theirs.values())
        theirs = {} if is_paired else dict(zip(own, theirs.values()))
    found, taken = [], set(pairs.values())
    for name, seen in own.items():
        unpaired = (each for each in right.tensors if each not in taken)
        counterpart = theirs.get(name) or pairs.get(seen) or _nearest(seen, unpaired)
        if counterpart or right.outputs:  # a recording need not have them
            found.append((name, seen, counterpart))
    last = next(reversed(list(pairs)))
    return found or [(last.names[-1], last, pairs[last])]


def _nearest(seen: Seen, candidates: Iterable[Seen]) -> Seen | None:
    alike = (each for each in candidates if each.values.shape == seen.values.shape)
    return min(alike, key=lambda each: error(seen, each), default=None)


def values_of(seen: Seen, counterpart: Seen) -> Tensor:
    """Integers from a source that knows no scales are taken to have those of the counterpart."""
    if counterpart.grid and not is_real(seen.values.dtype):
        return counterpart.grid.real(seen.values)
    return seen.values


def error(one: Seen, other: Seen) -> float:
    return relative_error(values_of(one, other), values_of(other, one))


class _Pairs:
    def __init__(self, left: Run, right: Run) -> None:
        self._left, self._right = left, right
        self.found: dict[Seen, Seen] = {}
        self._taken: set[Seen] = set()
        self._named = {name: each for each in reversed(right.tensors) for name in each.names}
        inputs = [[each for each in run.tensors if each.kind == INPUT] for run in (left, right)]
        for one in inputs[0]:
            only = inputs[1] if len(inputs[0]) == len(inputs[1]) == 1 else []
            self._add(one, next(iter(only or self._namesakes(one)), None))

    def _add(self, one: Seen, other: Seen | None) -> None:
        if other is not None:
            self.found[one] = other
            self._taken.add(other)

    def _waiting(self) -> list[Seen]:
        return [each for each in self._left.tensors if each not in self.found]

    def _free(self, candidates: Iterable[Seen]) -> list[Seen]:
        return [each for each in candidates if each not in self._taken]

    def _namesakes(self, one: Seen) -> list[Seen]:
        """A file's own name for a tensor comes last among its names, and says most."""
        return self._free(self._named[name] for name in reversed(one.names) if name in self._named)

    def by_structure(self, same_size: bool = False) -> None:
        """The same operator on corresponding sources. Among several, names or values decide."""
        alike: dict[object, list[Seen]] = collections.defaultdict(list)
        for each in self._right.tensors:
            alike[each.kind, tuple(each.sources)].append(each)
        for one in self._waiting() if self._right.model else ():
            found = self._free(alike[one.kind, tuple(map(self.found.get, one.sources))])
            found = [x for x in found if not same_size or x.values.size == one.values.size]
            found = [each for each in self._namesakes(one)[:1] if each in found] or found
            nearest = min(found, key=lambda x: error(one, x)) if found[1:] else None
            self._add(one, nearest or next(iter(found), None))

    def by_name(self) -> None:
        converted = [_conversions(run) for run in (self._left, self._right)]
        for one in self._waiting():
            for other in self._namesakes(one)[:1] if one not in self.found else ():
                one, other = self._past_conversions(one, other, *converted)
                is_alike = one.kind == other.kind or not other.kind
                if is_alike or error(one, other) < CLOSE:
                    self._add(one, other)

    def _past_conversions(
        self, one: Seen, other: Seen, left: dict[Seen, Seen], right: dict[Seen, Seen]
    ) -> tuple[Seen, Seen]:
        """Quantizers drop a ReLU whose work the next rounding does, but keep its tensor's name."""
        later = [(x, other) for x in _chain(one, left) if x not in self.found]
        later += [(one, x) for x in self._free(_chain(other, right))]
        enough = error(one, other) / 2 if later else 0
        return next((each for each in reversed(later) if error(*each) < enough), (one, other))

    def by_value(self) -> None:
        """The nearest first. Then those go again that are far worse than what follows them."""
        groups: dict[int, tuple[list[Seen], list[Seen]]] = collections.defaultdict(lambda: ([], []))
        for side, tensors in enumerate((self._waiting(), self._free(self._right.tensors))):
            for each in tensors:
                groups[each.values.size][side].append(each)
        guessed = set()
        for size, (ones, others) in groups.items():
            for one, other in _nearest_first(ones, others) if size >= _FEWEST else ():
                if one not in self.found and other not in self._taken:
                    self._add(one, other)
                    guessed.add(one)
        later: list[float] = []
        for one in filter(self.found.__contains__, reversed(self._left.tensors)) if guessed else ():
            gap = error(one, self.found[one])
            usual = max(statistics.median(later), _ROUNDING) if later else CLOSE
            if one in guessed and gap > min(_OUT_OF_LINE * usual, CLOSE):
                self._taken.remove(self.found.pop(one))
            else:
                bisect.insort(later, gap)

    def past_the_last(self) -> None:
        """Behind a gross fault nothing is close. If both runs go on, their next tensors show it."""
        computed = {one: other for one, other in self.found.items() if one.kind != INPUT}
        if any(each in self.found for each in self._left.outputs.values()):
            return
        others = self._free(_after(self._right.tensors, set(computed.values())))
        for one in _after(self._left.tensors, computed):
            if one.kind != INPUT and (other := _nearest(one, others)):
                self._add(one, other)
                break


def _after(tensors: Sequence[Seen], paired: Container[Seen]) -> Sequence[Seen]:
    return tensors[max((n for n, each in enumerate(tensors, 1) if each in paired), default=0) :]


def _conversions(run: Run) -> dict[Seen, Seen]:
    """For each tensor whose only reader quantizes or dequantizes it, that reader's result."""
    readers = collections.defaultdict(list)
    for each in run.tensors:
        for source in each.sources:
            readers[source].append(each)
    return {
        x: own[0]
        for x, own in readers.items()
        if not own[1:] and _CONVERSION.fullmatch(own[0].kind)
    }


def _chain(seen: Seen, following: dict[Seen, Seen]) -> Iterator[Seen]:
    while seen in following:
        yield (seen := following[seen])


def _nearest_first(ones: Sequence[Seen], others: Sequence[Seen]) -> Iterator[tuple[Seen, Seen]]:
    """The close pairs among tensors of one size. A tie goes to equal shapes, and to reals."""
    if not (ones and others):
        return
    size = ones[0].values.size
    places = np.random.default_rng(0).choice(size, min(size, _SAMPLED), replace=False)
    left, right = (
        np.nan_to_num(
            [each.values.flat[places].astype(FLOAT64) for each in side], posinf=0, neginf=0
        )
        for side in (ones, others)
    )
    close = []
    for first, (one, row) in enumerate(zip(ones, left)):
        if np.ptp(row):  # a constant would match any other
            errors = np.linalg.norm(right - row, axis=1) / np.linalg.norm(row)
            for second in np.flatnonzero(errors < CLOSE).tolist():
                other = others[second]
                unlike = one.values.shape != other.values.shape, bool(one.grid or other.grid)
                close.append((errors[second], unlike, first, second))
    yield from ((ones[first], others[second]) for *_, first, second in sorted(close))
