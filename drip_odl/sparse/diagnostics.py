"""How well a dictionary suits sparse recovery. Its columns are scaled to norm 1 first."""

import itertools
import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from drip_odl.errors import InputError, whole_number
from drip_odl.linear.linear_map import LinearMap, as_tensor, wrap

MOST_COLUMNS = 8192
_MOST_ENTRIES = 4e6  # over all the submatrices that are examined
_MOST_SUPPORTS = 200_000


@dataclass(frozen=True)
class IsometryConstant:
    value: float
    exact: bool
    """If false, `value` is only a lower bound, from a sample of the supports."""

    def __str__(self) -> str:
        return f"{self.value:.3f}" + ("" if self.exact else " (a sampled lower bound)")


def dictionary_of(A: LinearMap) -> Tensor:
    """The operator as a float64 matrix."""
    if max(A.domain_size, A.range_size) > MOST_COLUMNS:
        raise InputError(
            f"The operator is {A.range_size:,} × {A.domain_size:,}, and this needs its matrix. "
            f"Give one of at most {MOST_COLUMNS:,} rows and columns."
        )
    matrix = A.T(torch.eye(A.range_size, dtype=torch.float64).unflatten(1, A.range_shape)).flatten(
        1
    )
    if not (matrix.isfinite().all() and matrix.any()):
        raise InputError("The operator is zero or not finite. Check its values.")
    return matrix


def _deviation(A: Any, backprojection: Any) -> Tensor:
    """WA with a unit diagonal, less the identity; W is Aᵀ by default."""
    matrix = dictionary_of(wrap(A))
    left = matrix.T if backprojection is None else as_tensor(backprojection).detach().to(matrix)
    if left.shape != matrix.T.shape:
        raise InputError(
            f"backprojection has shape {tuple(left.shape)}. Give {tuple(matrix.T.shape)}."
        )
    gram = left @ matrix
    lengths = gram.diagonal().abs().sqrt()
    if not lengths.all():
        raise InputError(
            f"Column {int(lengths.argmin())} is zero, so its entry is not measured. Remove it."
        )
    return (gram / lengths / lengths[:, None]).fill_diagonal_(0)


def coherence(A: Any, backprojection: Any = None) -> float:
    """The largest cosine between two columns, or between one and another's learned row."""
    return float(_deviation(A, backprojection).abs().max())


def restricted_isometry(A: Any, sparsity: int, backprojection: Any = None) -> IsometryConstant:
    """The least δ with (1 − δ)‖x‖² ≤ ‖Ax‖² ≤ (1 + δ)‖x‖² for all x of this sparsity."""
    deviation = _deviation(A, backprojection)
    columns = len(deviation)
    sparsity = whole_number("sparsity", sparsity, columns)
    most = max(1, int(min(_MOST_SUPPORTS, _MOST_ENTRIES / sparsity**2)))
    exact = math.comb(columns, sparsity) <= most
    if exact:
        supports = torch.tensor(list(itertools.combinations(range(columns), sparsity)))
    else:
        # A column with those most like it comes far nearer the worst case than random ones do.
        draws = torch.rand(min(most, 1000), columns, generator=torch.Generator().manual_seed(0))
        likeness = (deviation.abs() + torch.eye(columns) * deviation.abs().max() * 2)[:most]
        supports = torch.cat([likeness, draws]).topk(sparsity).indices
    blocks = deviation[supports[:, :, None], supports[:, None]]
    return IsometryConstant(float(torch.linalg.matrix_norm(blocks, 2).max()), exact)
