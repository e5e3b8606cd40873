"""What detectors do with boxes: suppress those that overlap, and find the maxima inside them."""

from __future__ import annotations

import math
from collections.abc import Sequence

from glassnet.codegen import functions
from glassnet.codegen.loops import Builder, Reg
from glassnet.codegen.memory import Strided
from glassnet.codegen.steps import Argument, Launch
from glassnet.codegen.templates.teams import Job, Place, Routine, Scratch, Team
from glassnet.graph import dims
from glassnet.graph.dtypes import BOOL, INT32, extremes
from glassnet.graph.primitives.sequential import FindMaxima, Suppress

_FIELDS = 5
"""Of a survivor: its corners and its class."""


def _overlap(b: Builder, box: Sequence[Reg], other: Sequence[Reg]) -> Reg:
    def extent(axis: int) -> Reg:
        end = functions.evaluate(b, "minimum", [box[axis + 2], other[axis + 2]])
        start = functions.evaluate(b, "maximum", [box[axis], other[axis]])
        return functions.evaluate(b, "maximum", [end - start, b.lift(0, end.dtype)])

    first, second = ((x1 - x0) * (y1 - y0) for x0, y0, x1, y1, *_ in (box, other))
    shared = extent(0) * extent(1)
    union = first + second - shared
    return b.select(union > 0, shared / union, 0)


class SuppressBoxes(Routine):
    """An item is a list. The team compares each candidate with the survivors so far."""

    corners: Place
    candidates: Place
    limit: Place
    most: Place
    classes: Place | None
    result: Place
    survivors: Scratch
    """A row for each field."""
    boxes: Argument
    lists: Argument
    ranks: Argument
    lanes: int

    def run(self, team: Team) -> None:
        b, boxes, ranks = team.b, team.b.size(self.boxes), team.b.size(self.ranks)
        first_box, kept = team.item // b.size(self.lists) * boxes, b.variable(0)
        most, survivors = b.load(self.most.start(team)), self.survivors.start(team)
        with b.loop(team.item * ranks, (team.item + 1) * ranks) as rank:
            number, verdict = (
                b.load(self.candidates.start(team) + rank),
                self.result.start(team) + rank,
            )
            is_candidate = (number >= 0) & (number < boxes) & (kept.get() < most)
            with team.once():
                b.store(verdict, is_candidate)
            with b.when(is_candidate):
                box = self._box(team, first_box + number)
                team.wait()
                with b.when(self._has_rival(team, box, kept.get())):
                    b.store(verdict, b.constant(False, BOOL))
                team.wait()
                with b.when(b.load(verdict)):
                    with team.once():
                        for field, value in enumerate(box):
                            b.store(survivors + (field * ranks + kept.get()), value)
                    kept.set(kept.get() + 1)

    def _box(self, team: Team, number: Reg) -> list[Reg]:
        places = [self.corners.start(team) + (4 * number + field) for field in range(4)]
        places += [self.classes.start(team) + number] if self.classes else []
        return [team.b.load(place) for place in places]

    def _has_rival(self, team: Team, box: Sequence[Reg], kept: Reg) -> Reg:
        """Among this member's share of the survivors."""
        b, survivors, ranks = team.b, self.survivors.start(team), team.b.size(self.ranks)
        closest = b.variable(b.constant(-math.inf, survivors.dtype, self.lanes))

        def compare(at: Reg, mask: Reg | None) -> None:
            other = [
                b.load(survivors + (i * ranks + at), self.lanes, mask) for i in range(len(box))
            ]
            overlap = _overlap(b, [b.splat(each, self.lanes) for each in box], other)
            counts = overlap > closest.get()
            counts = counts & other[4].equals(box[4]) if self.classes else counts
            closest.set(b.select(counts if mask is None else counts & mask, overlap, closest.get()))

        team.share(b.constant(0), kept, self.lanes, compare)
        return functions.fold_lanes(b, "maximum", closest.get()) > b.load(self.limit.start(team))


def suppress(job: Job, _: Suppress, *arrays: Strided) -> Launch:
    corners, candidates, limit, most, *classes, result = map(job.place, arrays)
    (images, lists, ranks), boxes = arrays[1].shape, arrays[0].shape[1]
    survivors = job.scratch(corners.dtype, _FIELDS * ranks, images * lists)
    routine = SuppressBoxes(
        corners, candidates, limit, most, classes[0] if classes else None, result, survivors,
        job.add(boxes), job.add(lists), job.add(ranks), job.teams.lanes,
    )  # fmt: skip
    return job.launch(routine, images * lists, images * lists * ranks * (20 + ranks // 16))


class FindMaximaInRectangles(Routine):
    """An item is a rectangle, whose channels the team shares."""

    pixels: Place
    rectangles: Place
    result: Place
    shape: tuple[Argument, ...]
    lanes: int

    def run(self, team: Team) -> None:
        b, (batch, height, width, channels) = team.b, map(team.b.size, self.shape)
        image, *bounds = (
            b.load(self.rectangles.start(team) + (5 * team.item + i)) for i in range(5)
        )
        height_there = b.select((image >= 0) & (image < batch), height, 0)
        top, bottom, left, right = (
            b.smaller(b.larger(bound, 0), size)
            for bound, size in zip(bounds, (height_there, height_there, width, width))
        )
        pixels = self.pixels.start(team) + image * height * width * channels
        first = b.select((top < bottom) & (left < right), top * width + left, 0)

        def search(channel: Reg, mask: Reg | None) -> None:
            best = b.variable(b.constant(extremes(pixels.dtype)[0], pixels.dtype, self.lanes))
            found = b.variable(b.splat(b.convert(first, INT32), self.lanes))
            with b.loop(top, bottom) as y, b.loop(y * width + left, y * width + right) as number:
                x, so_far = (
                    b.load(pixels + (number * channels + channel), self.lanes, mask),
                    best.get(),
                )
                wins = ~(x <= so_far) & so_far.equals(so_far)
                best.set(b.select(wins, x, so_far))
                found.set(b.select(wins, b.convert(number, INT32), found.get()))
            b.store(self.result.start(team) + (team.item * channels + channel), found.get(), mask)

        team.share(b.constant(0), channels, self.lanes, search)


def find_maxima(
    job: Job, _: FindMaxima, pixels: Strided, rectangles: Strided, result: Strided
) -> Launch:
    places = job.place(pixels), job.place(rectangles), job.place(result)
    routine = FindMaximaInRectangles(*places, tuple(map(job.add, pixels.shape)), job.teams.lanes)
    return job.launch(routine, dims.product(result.shape[:-1]), 4 * dims.product(result.shape))
