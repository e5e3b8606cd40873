"""Random sparse arrays. `numpy.random.seed` repeats them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from glassnet import ndarray
from glassnet._support.errors import ArgumentError
from glassnet.context import _Spec
from glassnet.graph.dtypes import Tensor
from glassnet.graph.network.queries import Sizes
from glassnet.ndarray import NDArray

from ._samples import assign_each

__all__ = [
    "create_sparse_array", "create_sparse_array_zd", "rand_ndarray", "rand_sparse_ndarray",
    "shuffle_csr_column_indices",
]  # fmt: skip

_Modifier = Callable[[Any], Any] | None


def rand_sparse_ndarray(
    shape: Sizes, stype: str, density: float | None = None, dtype: Any = None,
    distribution: str | None = None, data_init: float | None = None, rsp_indices: Any = None,
    modifier_func: _Modifier = None, shuffle_csr_indices: bool = False, ctx: _Spec = None,
) -> tuple[Any, tuple[Any, ...]]:  # fmt: skip
    """A sparse array of values from 0 to 1, and its parts.

    Those are NumPy's `(values, rows)` for `row_sparse`, and `(indptr, indices, data)` for `csr`.

    Args:
        density: the share of stored rows or elements; random if it is left out.
        distribution: `uniform`, or for `csr` also `powerlaw`, where each row stores twice as much
            as the one above until the density is reached.
        data_init: a number to store in place of random ones.
        rsp_indices: the rows to store, in place of random ones.
        modifier_func: maps each stored value of a `row_sparse` array. As in MXNet, `csr` has none.
    """
    density = np.random.random() if density is None else density
    dtype = np.float32 if dtype is None else dtype
    if not 0 <= density <= 1:
        raise ArgumentError(f"density must be between 0 and 1, not {density}")

    def values(*size: int) -> Tensor:
        drawn = np.random.random(size) if data_init is None else np.full(size, data_init)
        return drawn.astype(dtype)

    match stype, distribution or "uniform":
        case "row_sparse", "uniform":
            if rsp_indices is None:
                rsp_indices = np.flatnonzero(np.random.random(shape[0]) < density)
            rows = np.asarray(rsp_indices, np.int64)
            stored = assign_each(values(len(rows), *shape[1:]), modifier_func)
            array = ndarray.sparse.row_sparse_array((stored, rows), shape, ctx, dtype)
            return array, (stored, rows)
        case "csr", "uniform" | "powerlaw" as kind:
            height, width = shape
            place = _scattered if kind == "uniform" else _doubling
            indptr, indices = place(height, width, density)
            if shuffle_csr_indices:
                _shuffle_within_rows(indptr, indices)
            parts = values(len(indices)), indices, indptr
            array = ndarray.sparse.csr_matrix(parts, shape, ctx, dtype)
            return array, (array.indptr, array.indices, array.data)
    raise ArgumentError(f"there are no random {stype!r} arrays with {distribution=}")


def _scattered(rows: int, columns: int, density: float) -> tuple[Tensor, Tensor]:
    random = np.random.default_rng(np.random.randint(2**31))  # whose choice lists no population
    cells = np.sort(random.choice(rows * columns, round(density * rows * columns), replace=False))
    return np.searchsorted(cells, np.arange(rows + 1) * columns), cells % max(columns, 1)


def _doubling(rows: int, columns: int, density: float) -> tuple[Tensor, Tensor]:
    """Each row stores its first elements: at least one, and 2, 4, 8 and so on while they last."""
    if (count := int(density * rows * columns)) < 2 * rows:
        raise ArgumentError(f"a power law needs two elements a row, not {count} in {rows} rows")
    wanted = np.minimum(2 ** np.minimum(np.arange(1, rows + 1), 62), columns)
    ends = np.arange(1, rows + 1) + np.minimum(np.cumsum(wanted - 1), count - rows)
    indptr = np.append(0, ends)
    return indptr, np.arange(ends[-1]) - np.repeat(indptr[:-1], np.diff(indptr))


def _shuffle_within_rows(indptr: Tensor, indices: Tensor) -> None:
    for row in np.split(indices, indptr[1:-1]):
        np.random.shuffle(row)


def shuffle_csr_column_indices(csr: Any) -> None:
    """Move the values of each row of a SciPy matrix among its columns, which end up unsorted."""
    _shuffle_within_rows(csr.indptr, csr.indices)
    csr.has_sorted_indices = False


def rand_ndarray(
    shape: Sizes, stype: str = "default", density: float | None = None, dtype: Any = None,
    modifier_func: _Modifier = None, shuffle_csr_indices: bool = False,
    distribution: str | None = None, ctx: _Spec = None,
) -> NDArray:  # fmt: skip
    """A dense array of normal values, or that of `rand_sparse_ndarray`."""
    array: NDArray
    if stype == "default":
        values = np.asarray(np.random.standard_normal(shape), np.float32)
        array = ndarray.array(values, ctx, dtype)
    else:
        array, _ = rand_sparse_ndarray(
            shape, stype, density, dtype, distribution, None, None, modifier_func,
            shuffle_csr_indices, ctx,
        )  # fmt: skip
    return array


def create_sparse_array(
    shape: Sizes, stype: str, data_init: float | None = None, rsp_indices: Any = None,
    dtype: Any = None, modifier_func: _Modifier = None, density: float = 0.5,
    shuffle_csr_indices: bool = False,
) -> Any:  # fmt: skip
    """The array of `rand_sparse_ndarray`, for rows in any order."""
    rows = None if rsp_indices is None else np.sort(rsp_indices)
    return rand_sparse_ndarray(
        shape, stype, density, dtype, None, data_init, rows, modifier_func, shuffle_csr_indices
    )[0]


def create_sparse_array_zd(
    shape: Sizes, stype: str, density: float, data_init: float | None = None,
    rsp_indices: Any = None, dtype: Any = None, modifier_func: _Modifier = None,
    shuffle_csr_indices: bool = False,
) -> Any:  # fmt: skip
    """`create_sparse_array`, where a `row_sparse` array stores no rows but `rsp_indices`."""
    density = density if stype == "csr" else 0
    return create_sparse_array(
        shape, stype, data_init, rsp_indices, dtype, modifier_func, density, shuffle_csr_indices
    )
