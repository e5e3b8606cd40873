"""The layers' definitions as plain NumPy loops, which share nothing with the operators."""

import itertools
import math

import numpy as np


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def softmax(x, axis=-1):
    return np.exp(x) / np.exp(x).sum(axis, keepdims=True)


def along(vector, ndim, axis=1):
    return np.moveaxis(vector.reshape(-1, *[1] * (ndim - 1)), 0, axis)


def standardized(x, axes, eps):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + eps)


def patches(x, kernel, stride=1, pad=0, dilate=1, fill=0):
    """Every window, as `(batch, channel, *steps, *kernel)`."""
    stride, pad, dilate = (np.broadcast_to(each, len(kernel)) for each in (stride, pad, dilate))
    x = np.pad(x, [(0, 0), (0, 0), *zip(pad, pad)], constant_values=fill)
    spans = (np.array(kernel) - 1) * dilate + 1
    windows = np.lib.stride_tricks.sliding_window_view(x, spans, tuple(range(2, x.ndim)))
    return windows[(..., *(slice(None, None, step) for step in (*stride, *dilate)))]


def mix(seen, weight, groups=1):
    """Apply filters to what `patches` returns."""
    n = weight.ndim - 2
    axes = [1, *range(2 + n, 2 + 2 * n)], range(1, 2 + n)
    pairs = zip(np.split(seen, groups, 1), np.split(weight, groups))
    return np.moveaxis(np.concatenate([np.tensordot(*pair, axes) for pair in pairs], -1), -1, 1)


def convolution(x, weight, bias=None, groups=1, **geometry):
    result = mix(patches(x, weight.shape[2:], **geometry), weight, groups)
    return result if bias is None else result + along(bias, x.ndim)


def deconvolution(x, weight, spatial, stride=1, pad=0, dilate=1, groups=1):
    inputs, outputs = len(weight) // groups, weight.shape[1]
    result = np.zeros((len(x), groups * outputs, *spatial), x.dtype)
    for channel, at, tap in itertools.product(
        range(len(weight)), np.ndindex(x.shape[2:]), np.ndindex(weight.shape[2:])
    ):
        to = np.multiply(at, stride) + np.multiply(tap, dilate) - pad
        if (to >= 0).all() and (to < spatial).all():
            group = slice(channel // inputs * outputs, (channel // inputs + 1) * outputs)
            added = np.outer(x[(slice(None), channel, *at)], weight[(channel, slice(None), *tap)])
            result[(slice(None), group, *to)] += added
    return result


def over_cells(x, fold, rows, columns):
    """Fold `x` over each pair of a range of rows and a range of columns."""
    cells = [[fold(x[..., a:b, c:d], (-2, -1)) for c, d in columns] for a, b in rows]
    return np.moveaxis(np.array(cells), (0, 1), (-2, -1))


def cover(start, length, count):
    """`count` ranges that divide a span, each rounded outwards."""
    edges = [start + length * i / count for i in range(count + 1)]
    return [(max(math.floor(a), 0), max(math.ceil(b), 0)) for a, b in itertools.pairwise(edges)]


def read(image, y, x, clamp):
    """Interpolate the last two axes at one point. Outside lie their edges, or zeros."""
    height, width = image.shape[-2:]
    if clamp:
        y, x = np.clip(y, 0, height - 1), np.clip(x, 0, width - 1)
    rows, columns = (
        np.maximum(1 - abs(np.arange(n) - at), 0) for n, at in [(height, y), (width, x)]
    )
    return (image @ columns @ rows).astype(image.dtype)


def resampled(x, rows, columns):
    points = [[read(x, row, column, True) for column in columns] for row in rows]
    return np.moveaxis(np.array(points), (0, 1), (-2, -1))


def grid_sample(x, grid):
    result = np.empty((*x.shape[:2], *grid.shape[2:]), x.dtype)
    for n, i, j in np.ndindex(len(x), *grid.shape[2:]):
        point = (grid[n, ::-1, i, j] + 1) * (np.array(x.shape[2:]) - 1) / 2
        result[n, :, i, j] = read(x[n], *point, False)
    return result


def affine_grid(matrices, height, width):
    x, y = np.meshgrid(np.linspace(-1, 1, width), np.linspace(-1, 1, height))
    return np.tensordot(matrices.reshape(-1, 2, 3), [x, y, x * 0 + 1], 1).astype(matrices.dtype)


def deformable(x, offset, mask, weight):
    """Without padding or groups. Without a mask, it follows the older operator at the border."""
    seen = np.zeros_like(patches(x, weight.shape[2:]))
    for n, i, j, a, b in np.ndindex(len(x), *seen.shape[2:]):
        tap = a * weight.shape[3] + b
        point = np.array([i + a, j + b]) + offset[n, 2 * tap : 2 * tap + 2, i, j]
        if mask is not None:
            seen[n, :, i, j, a, b] = read(x[n], *point, False) * mask[n, tap, i, j]
        elif (point >= 0).all() and (point < x.shape[2:]).all():
            seen[n, :, i, j, a, b] = read(x[n], *point, True)
    return mix(seen, weight)


def correlation(first, second):
    """Single pixels, displaced by up to one, with a padding of one."""
    seen = patches(second, (3, 3), pad=1) * first[..., None, None]
    return np.moveaxis(seen.mean(1).reshape(len(first), *first.shape[2:], 9), -1, 1)


def recurrent(x, parameters, state, memory=None, *, mode, directions=1, lengths=None, clip=np.inf):
    """The outputs and the final states, one sequence and one step at a time."""
    size = (state if memory is None else memory).shape[2]
    gates, width = {"lstm": 4, "gru": 3}.get(mode, 1) * size, state.shape[2]
    numbers = iter(parameters)

    def take(*shape):
        return np.fromiter(numbers, x.dtype, math.prod(shape)).reshape(shape)

    matrices = [
        (
            take(gates, x.shape[2] if cell < directions else directions * width),
            take(gates, width),
            take(width, size) if width != size else np.eye(size),
        )
        for cell in range(len(state))
    ]
    biases = take(len(state), 2, gates)
    state, cells = state.copy(), state.copy() if memory is None else memory.copy()
    for first in range(0, len(state), directions):
        result = np.zeros((*x.shape[:2], directions, width), x.dtype)
        for side, n in np.ndindex(directions, x.shape[1]):
            k = first + side
            for t in range(len(x) if lengths is None else lengths[n])[:: 1 - 2 * side]:
                a = matrices[k][0] @ x[t, n] + biases[k, 0]
                b = matrices[k][1] @ state[k, n] + biases[k, 1]
                if mode == "lstm":
                    i, f, g, o = np.split(a + b, 4)
                    cells[k, n] = (sigmoid(f) * cells[k, n] + sigmoid(i) * np.tanh(g)).clip(
                        -clip, clip
                    )
                    state[k, n] = matrices[k][2] @ (sigmoid(o) * np.tanh(cells[k, n]))
                elif mode == "gru":
                    r, z, _ = np.split(sigmoid(a + b), 3)
                    state[k, n] += (1 - z) * (np.tanh(a[-size:] + r * b[-size:]) - state[k, n])
                else:
                    state[k, n] = np.tanh(a + b) if mode == "rnn_tanh" else np.maximum(a + b, 0)
                result[t, n, side] = state[k, n]
        x = result.reshape(*x.shape[:2], -1)
    return [x, state] if memory is None else [x, state, cells]


def ctc(logits, labels, blank, lengths=None):
    """Adds up every path that collapses to the label."""
    losses = []
    for n, label in enumerate(labels):
        chances = softmax(logits[: None if lengths is None else lengths[n], n])
        paths = itertools.product(range(chances.shape[1]), repeat=len(chances))
        total = sum(
            chances[range(len(path)), path].prod()
            for path in paths
            if [symbol for symbol, _ in itertools.groupby(path) if symbol != blank] == label
        )
        losses.append(-np.log(total) if total else 0)
    return np.array(losses, logits.dtype)


def hawkes(base, alpha, beta, state, lags, marks, lengths, horizons):
    totals, finals = np.zeros_like(horizons), np.zeros_like(state)
    for n, k in np.ndindex(base.shape):
        count, end = int(lengths[n]), horizons[n]
        times = lags[n, :count].cumsum()[marks[n, :count] == k]

        def memory(t, start=state[n, k], times=times, rate=beta[k]):
            return start * np.exp(-rate * t) + np.exp(-rate * (t - times[times < t])).sum()

        finals[n, k] = memory(end)
        totals[n] += sum(np.log(base[n, k] + alpha[k] * beta[k] * memory(t)) for t in times)
        totals[n] -= base[n, k] * end + alpha[k] * (state[n, k] + len(times) - memory(end))
    return [totals, finals]


def iou(a, b):
    shared = np.maximum(np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]), 0).prod()
    return shared / ((a[2:] - a[:2]).prod() + (b[2:] - b[:2]).prod() - shared)


def suppress(table, threshold):
    """Rows are a class, a score and corners."""
    kept = []
    for row in sorted(table, key=lambda row: -row[1]):
        if row[1] > 0 and all(row[0] != k[0] or iou(row[2:], k[2:]) <= threshold for k in kept):
            kept.append(row)
    return np.array(kept + [[-1] * 6] * (len(table) - len(kept)), table.dtype)


def roi_align(x, rois, side, samples=None, sensitive=False):
    result = np.zeros((len(rois), x.shape[1] // side**2 if sensitive else x.shape[1], side, side))
    for r, i, j in np.ndindex(len(rois), side, side):
        image = x[int(rois[r, 0])]
        image = image[i * side + j :: side**2] if sensitive else image
        start = rois[r, [2, 1]]
        size = np.maximum(rois[r, [4, 3]] - start, 1) / side
        counts = np.ceil(size).astype(int) if samples is None else np.array([samples] * 2)
        for at in np.ndindex(*counts):
            point = start + (np.array([i, j]) + (np.array(at) + 0.5) / counts) * size
            if (point >= -1).all() and (point <= x.shape[2:]).all():
                result[r, :, i, j] += read(image, *point, True) / counts.prod()
    return result.astype(x.dtype)


def roi_pool(x, rois, side, fold):
    """For regions with whole corners. An empty bin is zero."""

    def fold_or_zero(cell, axes):
        return fold(cell, axes) if cell.size else np.zeros(len(cell), x.dtype)

    return np.array(
        [
            over_cells(
                x[n], fold_or_zero, cover(y0, y1 - y0 + 1, side), cover(x0, x1 - x0 + 1, side)
            )
            for n, x0, y0, x1, y1 in rois.astype(int)
        ]
    )


def own_channels(pooled):
    """Keep in each bin only the channels that belong to its position."""
    side = pooled.shape[-1]
    return np.einsum("rcijij->rcij", pooled.reshape(len(pooled), -1, *[side] * 4))
