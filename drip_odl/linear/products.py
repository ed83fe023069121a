"""Batched matrix-vector products, and the ways to combine them.

Every product maps rows (n, columns) to rows (n, rows), keeps their dtype and device, and knows its
plain transpose.
"""

import functools
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse
import torch
from torch import Tensor

from drip_odl.linear.spaces import from_complex, to_complex

RowMap = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class Product:
    forward: RowMap
    transpose: RowMap

    @property
    def T(self) -> Product:
        return Product(self.transpose, self.forward)


def converted(constant: Tensor) -> RowMap:
    """A function that gives `constant` in its argument's dtype and device, converting once."""
    convert = functools.cache(lambda device, dtype: constant.to(device, dtype))
    return lambda like: convert(like.device, like.dtype)


def _multiply_by_dense(matrix: Tensor, matrix_like: RowMap) -> RowMap:
    # On a few rows, oneDNN on a matrix packed once is up to eight times as fast as BLAS.
    worth_packing = matrix.numel() >= 2**18 and torch.backends.mkldnn.is_available()
    packed = functools.cache(
        lambda: torch.ops.mkldnn._reorder_linear_weight(matrix.float().contiguous(), 4)
    )

    def multiply(rows: Tensor) -> Tensor:
        if worth_packing and rows.dtype == torch.float32 and rows.device.type == "cpu":
            return torch.ops.mkldnn._linear_pointwise(rows, packed(), None, "none", [], "")
        return rows @ matrix_like(rows).T

    return multiply


def _multiply_by_sparse(matrix: Tensor) -> RowMap:
    matrix_like = converted(matrix)

    def multiply(rows: Tensor) -> Tensor:
        if len(rows) == 1:
            return (matrix_like(rows) @ rows[0].contiguous())[None]
        # With the batch as the fast axis, each matrix entry is read once for all samples.
        return (matrix_like(rows) @ rows.T.contiguous()).T

    return multiply


def _torch_csr(matrix: Any) -> Tensor:
    matrix.sum_duplicates()  # also sorts the indices, which torch requires
    starts, columns, values = map(torch.from_numpy, (matrix.indptr, matrix.indices, matrix.data))
    with warnings.catch_warnings(action="ignore"):  # torch calls CSR "beta"
        return torch.sparse_csr_tensor(
            starts, columns, values, matrix.shape, check_invariants=False
        )


def matrix_product(matrix: Any) -> Product:
    """A dense array or a SciPy sparse matrix, which is copied."""
    if scipy.sparse.issparse(matrix):
        forward, transpose = (_torch_csr(m.tocsr(copy=True)) for m in (matrix, matrix.T))
        return Product(_multiply_by_sparse(forward), _multiply_by_sparse(transpose))
    dense = torch.asarray(matrix, device="cpu", copy=True)
    dense_like = converted(dense)
    return Product(
        _multiply_by_dense(dense, dense_like),
        _multiply_by_dense(dense.T, lambda like: dense_like(like).T),
    )


def selection(entries: np.ndarray, size: int) -> Product:
    """These entries of rows of `size`."""
    ones, starts = np.ones(len(entries), "float32"), np.arange(len(entries) + 1)
    return matrix_product(scipy.sparse.csr_matrix((ones, entries, starts), (len(entries), size)))


def pointwise(factor: Tensor) -> Product:
    """Multiplication by a number or a flat vector; a complex one acts on complex rows."""
    if factor.is_complex():
        return Product(
            lambda rows: from_complex((values := to_complex(rows)) * factor.to(values)),
            lambda rows: from_complex((values := to_complex(rows)) * factor.conj().to(values)),
        )
    factor_like = converted(factor)
    return Product(lambda rows: rows * factor_like(rows), lambda rows: rows * factor_like(rows))


def scaling(factor: float) -> Product:
    return pointwise(torch.tensor(factor, dtype=torch.float64))


def chain(left: Product, right: Product) -> Product:
    return Product(
        lambda rows: left.forward(right.forward(rows)),
        lambda rows: right.transpose(left.transpose(rows)),
    )


def either(chosen: Callable[[Tensor], Product]) -> Product:
    """One map, computed in whichever way suits the rows at hand."""
    return Product(
        lambda rows: chosen(rows).forward(rows), lambda rows: chosen(rows).transpose(rows)
    )


def in_groups(product: Product, size: int) -> Product:
    """On at most `size` rows at a time."""

    def apply(function: RowMap, rows: Tensor) -> Tensor:
        return torch.cat([function(group) for group in rows.split(size)])

    return Product(
        functools.partial(apply, product.forward), functools.partial(apply, product.transpose)
    )


def along_axis(product: Product, before: int, after: int) -> Product:
    """`product` on the middle axis of arrays shaped (before, any, after)."""

    def apply(function: RowMap, rows: Tensor) -> Tensor:
        lines = rows.reshape(len(rows) * before, -1, after).mT.flatten(0, 1)
        return function(lines).unflatten(0, (-1, after)).mT.reshape(len(rows), -1)

    if before == after == 1:
        return product
    return Product(
        functools.partial(apply, product.forward), functools.partial(apply, product.transpose)
    )


def blocks(
    entries: Sequence[tuple[int, int, Product]], heights: list[int], widths: list[int]
) -> Product:
    """A block matrix from (row, column, block). Blocks at the same place add up."""

    def apply(
        parts: list[tuple[int, int, RowMap]], outputs: list[int], inputs: list[int], rows: Tensor
    ) -> Tensor:
        result = rows.new_zeros(len(rows), sum(outputs))
        targets, sources = result.split(outputs, dim=1), rows.split(inputs, dim=1)
        for target, source, function in parts:
            targets[target].add_(function(sources[source]))
        return result

    return Product(
        functools.partial(apply, [(i, j, p.forward) for i, j, p in entries], heights, widths),
        functools.partial(apply, [(j, i, p.transpose) for i, j, p in entries], widths, heights),
    )


def white_noise(count: int, size: int, seed: int = 0) -> Tensor:
    """Repeatable float64 probes that leave the caller's random state alone."""
    generator = torch.Generator().manual_seed(0x5EED + seed)
    return torch.randn(count, size, generator=generator).double()
