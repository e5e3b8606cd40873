"""The template for 3x3 convolutions with fewer multiplications.

For a block of `patches`, a thread transforms them, multiplies each position of the transform by
its own matrix, and transforms the products back. It gives up if they are out of `balance`
or, for integers, if the weights are so large that a sum could overflow.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from glassnet.codegen.cpu.products import balance
from glassnet.codegen.cpu.products.epilogue import Epilogue
from glassnet.codegen.cpu.products.filters import (
    Planes,
    are_kept,
    prepared_weights,
    transform_filters,
)
from glassnet.codegen.cpu.products.micro_kernels import for_dtypes
from glassnet.codegen.cpu.products.minimal_filtering import (
    LARGE,
    SMALL,
    WHOLE,
    MinimalFilter,
    in_two_dimensions,
)
from glassnet.codegen.cpu.products.patches import InputImage, Patch, first_output, patch_grid
from glassnet.codegen.cpu.products.thin_tiles import lanes_per_column
from glassnet.codegen.cpu.products.tiles import (
    TABLE_ROWS,
    Routine,
    Tile,
    prefetch_pace,
    split_evenly,
)
from glassnet.codegen.cpu.vectors import sweep, walk
from glassnet.codegen.functions import fold_lanes
from glassnet.codegen.loops import Builder, Reg
from glassnet.codegen.memory import Strided
from glassnet.codegen.options import Algorithm
from glassnet.codegen.plan import Kernel
from glassnet.codegen.steps import Argument, Arguments, KernelBuilder, Launch, Size
from glassnet.codegen.target import Target
from glassnet.codegen.templates.emitter import Emitter
from glassnet.codegen.templates.formula import Draft
from glassnet.codegen.templates.positions import nest, unravel
from glassnet.graph import dims, sizes
from glassnet.graph.dims import Dim
from glassnet.graph.dtypes import BOOL, FLOAT32, INT8, INT16, INT32, INT64, DType, named
from glassnet.graph.ir import Value
from glassnet.graph.primitives.contraction import Convolution

FEWEST_CHANNELS = 16
FEWEST_PATCHES = 16
"""Transformed weights are larger, so this many patches must share them."""
TRANSFORM_PATCHES = 0.5
"""Storing them costs as much as multiplying them by so many patches for each lane of a vector."""
FRESH_LINES = 64
"""So many lines of a panel are transformed at a time."""
BLOCK_BYTES = 384 * 1024
"""What a block's transformed patches should take, to stay in the level 2 cache."""
SKEW = 16
"""Elements between planes of the transform, so that the planes do not share cache sets."""
ROOMY_CHANNELS = 192
"""With more, ordinary integer weights leave the large form too little room for its gain."""
SMALL_WEIGHTS = 64 * 64
"""Up to this many pairs of channels, transformed weights are cheap to read again."""
DIRECT_PRODUCTS = 7
"""A direct sum takes nine products for each pixel, but no transforms, so it counts as this many."""


def variants(value: Value, target: Target) -> dict[MinimalFilter, Algorithm]:
    """The forms that suit `value`, the best first."""
    convolution = value.primitive
    if not isinstance(convolution, Convolution) or value.ndim != 4:
        return {}
    is_real = value.dtype == value.operands[0].dtype == FLOAT32
    if not (is_real or (value.dtype, value.operands[0].dtype) == (INT32, INT16)):
        return {}
    filters, channels = (dim if isinstance(dim, int) else 0 for dim in value.operands[1].shape[:2])
    plain = all((w.kernel, w.stride) == (3, 1) for w in convolution.windows)
    if not plain or convolution.groups > 1 or not filters or channels < FEWEST_CHANNELS:
        return {}
    if is_real and lanes_per_column(filters, [channels], target) >= 4:  # which saves as much
        return {}

    def products(form: MinimalFilter) -> Dim:
        return form.inputs**2 * dims.product(patch_grid(value, form)[1:])

    # Patches that hang over the edge of a small image, or of a widely dilated one, waste work.
    direct = DIRECT_PRODUCTS * dims.product(value.shape[2:])
    large, small = (LARGE, SMALL) if is_real else WHOLE
    making = int(TRANSFORM_PATCHES * max(target.lanes(value.dtype), 8))
    to_beat = {large: dims.minimum(products(small), direct), small: direct}

    def algorithm(form: MinimalFilter) -> Algorithm:
        planes, weights = form.inputs**2, form.inputs**2 * channels * filters
        spare = dims.product(patch_grid(value, form)) - FEWEST_PATCHES
        if not are_kept(form, filters, channels):
            spare = value.shape[0] * (direct - products(form)) - planes * making
            weights = 9 * channels * filters
        pays = dims.minimum(spare, to_beat[form] - products(form)) + 1
        # Only what one thread works in counts, because no choice may depend on the threads.
        elements = weights + planes * TABLE_ROWS * (channels + filters)
        return Algorithm(f"winograd F({form.outputs},3)", pays, elements * FLOAT32.itemsize)

    forms = (large, small) if is_real or channels <= ROOMY_CHANNELS else (small,)
    return {form: algorithm(form) for form in forms}


class Plane(NamedTuple):
    """A scratch array of each worker's: a plane for each position of the transform."""

    dtype: DType
    buffer: Argument
    pitch: Argument

    def start(self, b: KernelBuilder, form: MinimalFilter) -> Reg:
        return b.array(self.buffer, self.dtype) + b.worker * b.size(self.pitch) * form.inputs**2


class PatchTransform(Kernel):
    """The routine that transforms a block of patches, and lists the results' rows in a table."""

    form: MinimalFilter
    image: InputImage
    grid: tuple[Argument, ...]
    transformed: Plane
    survey: Argument
    direct: Argument

    def build(self, target: Target) -> Builder:
        b, image, size = KernelBuilder(more=1), self.image, self.form.inputs
        table = b.pointer(b.more[0], INT64)
        channels, pitch = b.size(image.channels), b.size(self.transformed.pitch)
        with walk(b, list(map(b.size, self.grid)), b.begin, b.end) as (index, coordinates):
            patch = Patch(b, self.form, image, coordinates)
            if image.dtype == FLOAT32:
                is_safe = balance.is_balanced(b, patch, self.survey)
            else:
                is_safe = b.load(b.array(self.survey, BOOL))
            with b.when(~is_safe):
                b.store(b.array(self.direct, BOOL), True)
                b.finish(0)
            row = self.transformed.start(b, self.form) + (index - b.begin) * channels
            b.store(table + (index - b.begin), b.address(row))

            def transform(channel: Reg, mask: Reg | None) -> None:
                def load(y: int, x: int) -> Reg:
                    return b.load(patch.pixel(y, x) + channel, image.width.lanes, mask)

                place, columns = (
                    row + channel,
                    ([load(y, x) for y in range(size)] for x in range(size)),
                )
                for line in in_two_dimensions(b, self.form.data, columns):
                    for vector in line:
                        b.store(place, vector, mask)
                        place += pitch

            sweep(b, b.constant(0), channels, image.width, transform)
        return b


class WinogradKernel(Kernel):
    """An item is one block of patches times one share of the panels."""

    form: MinimalFilter
    tile: Tile
    multiply: Argument
    weights: Argument
    fresh: Plane | None
    """Where each worker transforms weights, if they are not kept in that form."""
    channels: Argument
    transformed_pitch: Argument
    products: Plane
    grid: tuple[Argument, ...]
    lengths: tuple[Argument, ...]
    dilations: tuple[Size, ...]
    filters: Argument
    blocks: Argument
    shares: Argument
    direct: Argument
    epilogue: Epilogue
    transform: Routine

    @property
    def variant(self) -> str:
        return f"F({self.form.outputs},3)"

    def build(self, target: Target) -> Builder:
        b, width = KernelBuilder(), self.tile.columns
        images, down, across = map(b.size, self.grid)
        blocks, shares, filters = map(b.size, (self.blocks, self.shares, self.filters))
        table = b.stack(INT64, TABLE_ROWS)
        with b.loop(b.begin, b.end) as item:
            block, share = unravel(item, [blocks, shares])
            patches = split_evenly(images * down * across, blocks, block)
            self.transform.call(b, *patches, table)
            with b.when(b.load(b.array(self.direct, BOOL))):  # by this thread or by another
                b.finish(0)
            with b.loop(*split_evenly((filters + width - 1) // width, shares, share)) as panel:
                self._multiply(b, patches[1] - patches[0], table, panel)
                columns = [panel * width, b.smaller((panel + 1) * width, filters)]
                self._finish_patches(b, patches, columns)
        return b

    def _multiply(self, b: KernelBuilder, rows: Reg, table: Reg, panel: Reg) -> None:
        tile, planes = self.tile, self.form.inputs**2
        tiles, lines = (rows + tile.rows - 1) // tile.rows, b.size(self.channels) // tile.depth
        width, weights = tile.columns * tile.depth, b.array(self.weights, named(tile.micro.right))
        stored = 9 if self.fresh else planes
        pace = (prefetch_pace(b, tile, tiles) * stored + planes - 1) // planes

        def multiply(right: Planes, top: Reg, count: Reg, coming: Planes) -> None:
            """By `count` lines from `top` on, while the planes that are `coming` are fetched."""
            with nest(b, [planes, tiles]) as (plane, index):
                first, stop = split_evenly(rows, tiles, index)
                skip = plane * b.size(self.transformed_pitch) + top * tile.depth
                left = stop - first, table + first, 1, skip, count * tile.depth
                sums = self.products.start(b, self.form) + plane * b.size(self.products.pitch)
                nth, part = (
                    unravel(plane * 9, [plane, b.lift(planes)]) if self.fresh else (plane, 0)
                )
                ahead = b.address(
                    coming.first + nth * coming.pitch + count * part * width // planes
                )
                others = sums + first * tile.columns, top, ahead + index * count * pace, pace
                b.call(b.size(self.multiply), *left, right.first + plane * right.pitch, *others)

        if self.fresh is None:
            kept = Planes(weights + panel * planes * lines * width, lines * width)
            following = kept._replace(first=kept.first + kept.pitch)
            multiply(kept, b.constant(0), lines, following)
            return
        fresh = Planes(self.fresh.start(b, self.form), b.size(self.fresh.pitch))
        with b.loop(0, lines, FRESH_LINES) as top:
            taps = Planes(weights + (panel * 9 * lines + top) * width, lines * width)
            count = b.smaller(lines - top, FRESH_LINES)
            transform_filters(b, self.form, tile, count, taps, fresh)
            further = b.select(top + count < lines, count, 8 * lines + count) * width
            following = taps._replace(first=taps.first + further)
            multiply(fresh, top, count, following)

    def _finish_patches(
        self, b: KernelBuilder, patches: Sequence[Reg], columns: Sequence[Reg]
    ) -> None:
        size, side, width, lanes = (
            self.form.inputs,
            self.form.outputs,
            self.tile.columns,
            self.tile.lanes,
        )
        dtype = self.tile.dtype
        results, pitch = b.stack(dtype, side * side * width), b.size(self.products.pitch)
        poison = b.variable(b.constant(0, dtype, lanes))
        with walk(b, list(map(b.size, self.grid)), *patches) as (patch, (number, *corner)):
            with b.loop(0, width, lanes) as lane:
                top = self.products.start(b, self.form) + (patch - patches[0]) * width + lane

                def column(x: int) -> list[Reg]:
                    places = [top + pitch * x]
                    while len(places) < size:
                        places.append(places[-1] + pitch * size)
                    return [b.load(place, lanes) for place in places]

                for y, row in enumerate(
                    in_two_dimensions(b, self.form.result, map(column, range(size)))
                ):
                    for x, vector in enumerate(row):
                        b.store(
                            results + lane + (y * side + x) * width,
                            self.form.without_gain(vector),
                        )
                    if dtype == FLOAT32:
                        poison.set(b.apply("fma", sum(row[1:], row[0]), 0, poison.get()))
            origin = [first_output(b, self.form, *each) for each in zip(corner, self.dilations)]
            steps = list(map(b.size, self.dilations))
            extents = [
                b.smaller((b.size(length) - at + (step - 1)) // step, side)
                for length, at, step in zip(self.lengths, origin, steps)
            ]

            @contextlib.contextmanager
            def pixels() -> Iterator[tuple[Reg, list[Reg]]]:
                with nest(b, extents) as (down, across):
                    pixel = [number, origin[0] + down * steps[0], origin[1] + across * steps[1]]
                    yield results + (down * side + across) * width, pixel

            self.epilogue.finish(b, pixels, columns[0], columns[1])
        with b.when(fold_lanes(b, "add", poison.get()).differs(0)):
            b.store(b.array(self.direct, BOOL), True)


def _split(patches: Dim, planes: int, weights: Strided, threads: int) -> tuple[Dim, Dim]:
    """How many blocks the patches form, and how many shares the panels."""
    panels, *_, lines, width, together = map(sizes.concrete, weights.shape[1:])
    channels = lines * together
    fitting = BLOCK_BYTES // (planes * (channels + width) * weights.dtype.itemsize)
    # Every block reads all the weights, so large ones are worth a block that overflows the cache.
    largest = min(max(fitting, 18 if channels * panels * width <= SMALL_WEIGHTS else 30), 48)
    one_each = dims.minimum(dims.ceil_div(patches, largest * threads) * threads, patches // 12)
    for_lack_of_panels = dims.minimum(dims.ceil_div(threads, panels), dims.ceil_div(patches, 4))
    blocks = dims.maximum(one_each, for_lack_of_panels)
    return blocks, dims.minimum(dims.ceil_div(threads, blocks), panels)


def tile_for(emitter: Emitter, value: Value) -> Tile:
    threads, filters, data = emitter.threads, sizes.concrete(value.shape[1]), value.operands[0]
    # Layers with many filters tend to have few patches, so that threads must share the panels.
    sharers = min(threads, max(filters // 64, threads // 4, 1))
    stored = FLOAT32 if data.dtype == FLOAT32 else INT8
    micro = for_dtypes(emitter.target, data.dtype, stored, value.dtype)
    micro = micro._replace(right=micro.left)  # transformed weights are as wide as the data
    return Tile.fitting(micro, filters, emitter.target, sharers)


def winograd_launch(
    emitter: Emitter,
    draft: Draft,
    value: Value,
    data: Strided,
    matrices: Strided,
    form: MinimalFilter,
    direct: Strided,
) -> Launch:
    """It sets `direct` if its results must not stand.

    That is so if a patch is not balanced, or if a result is not finite: one infinity turns a whole
    patch into NaNs.
    """
    assert isinstance(value.primitive, Convolution)
    add, target, threads = draft.arguments.add, emitter.target, emitter.threads
    filters, channels = value.shape[1], value.operands[1].shape[1]
    assert isinstance(filters, int) and isinstance(channels, int)
    tile, planes = tile_for(emitter, value), form.inputs**2
    weights, survey = prepared_weights(emitter, value.operands[1], matrices, form, tile)
    assert weights.buffer and survey.buffer and direct.buffer

    grid = patch_grid(value, form)
    patches = dims.product(grid)
    blocks, shares = _split(patches, planes, weights, threads)
    rows = dims.ceil_div(patches, blocks)

    def pitch(row: int) -> Dim:
        return dims.ceil_div(rows * row, SKEW * 2) * SKEW * 2 + SKEW

    def plane(arguments: Arguments, row: int, dtype: DType) -> Plane:
        buffer = emitter.scratch(dtype, threads * planes * pitch(row))
        return Plane(dtype, arguments.add(buffer), arguments.add(pitch(row)))

    fresh = None
    if not are_kept(form, filters, channels):
        each = FRESH_LINES * tile.columns * tile.depth + SKEW * tile.depth
        room = emitter.scratch(data.dtype, threads * planes * each)
        fresh = Plane(data.dtype, add(room), add(each))
    own = Arguments()
    image = InputImage.of(own, data, value.primitive, channels, tile.lanes * tile.depth)
    transform = PatchTransform(
        form,
        image,
        grid=tuple(map(own.add, grid)),
        transformed=plane(own, channels, data.dtype),
        survey=own.add(survey.buffer),
        direct=own.add(direct.buffer),
    )
    pixels = [
        (value.shape[axis], tuple(a.strides[axis] for a in draft.arrays)) for axis in (0, 2, 3)
    ]
    kernel = WinogradKernel(
        form,
        tile,
        multiply=add(tile),
        weights=add(weights.buffer),
        fresh=fresh,
        channels=add(channels),
        transformed_pitch=add(pitch(channels)),
        products=plane(draft.arguments, tile.columns, tile.dtype),
        grid=tuple(map(add, grid)),
        lengths=tuple(map(add, value.shape[2:])),
        dilations=tuple(draft.arguments.stride(each.dilation) for each in value.primitive.windows),
        filters=add(filters),
        blocks=add(blocks),
        shares=add(shares),
        direct=add(direct.buffer),
        epilogue=Epilogue.of(draft, pixels, 1, filters, tile, target),
        transform=Routine.add(draft.arguments, transform, own),
    )
    cycles = patches * (planes * channels * filters // (2 * tile.lanes * tile.depth))
    positions = rows * form.outputs**2 * dims.ceil_div(weights.shape[1], shares) * tile.columns
    return Launch(kernel, draft.arguments, blocks * shares, cycles, positions=positions)
