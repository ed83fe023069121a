"""Preconditioners from the eigenvectors of a small operator. Tensors have one α per row."""

import scipy.sparse
import torch
from torch import Tensor

from drip_odl.fitting.mirrors import uncoupled_parts
from drip_odl.linear.linear_map import LinearMap
from drip_odl.linear.products import RowMap, blocks, chain, converted, matrix_product

_NULL_EIGENVALUE = 1e-14  # relative to the largest


def _gram_eigenvectors(A: LinearMap, basis: scipy.sparse.csr_array) -> tuple[Tensor, Tensor]:
    """Of AAᵀ on the orthonormal rows of `basis`."""
    piece, along = max(1, min(64, 2**23 // max(A.domain_size, A.range_size))), matrix_product(basis)
    gram = torch.eye(basis.shape[0], dtype=torch.float64)
    for rows in gram.split(piece):
        data = along.transpose(rows).unflatten(1, A.range_shape)
        rows.copy_(along.forward(A.bare(A.T.bare(data)).flatten(1)))
    return torch.linalg.eigh(gram)


class Eigenbasis:
    """AAᵀ in a basis of its eigenvectors: a preconditioner that is exact, or very nearly."""

    def __init__(self, A: LinearMap, split: bool = True) -> None:
        parts, self.coupling = uncoupled_parts(A, split)
        found = [_gram_eigenvectors(A, part) for part in parts]
        least = _NULL_EIGENVALUE * max(values[-1] for values, _ in found)
        vectors = [vectors.T[values > least] for values, vectors in found]
        self._values = converted(torch.cat([values[values > least] for values, _ in found]))
        diagonal = [(index, index, matrix_product(each)) for index, each in enumerate(vectors)]
        by_part = blocks(diagonal, list(map(len, vectors)), [part.shape[0] for part in parts])
        self._vectors = chain(by_part, matrix_product(scipy.sparse.vstack(parts)))

    def _components(self, data: Tensor) -> Tensor:
        return self._vectors.forward(data.flatten(1))

    def dual(self, residual: Tensor, alpha: Tensor) -> Tensor:
        """(AAᵀ + αI)⁻¹ residual, less the part that Aᵀ maps to zero."""
        components = self._components(residual) / (self._values(residual) + alpha[:, None])
        return self._vectors.transpose(components).reshape(residual.shape)

    def spectrum(self, data: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Eigenvalues, each row's energy along them, and their multiplicities."""
        values, energy = self._values(data), self._components(data).square()
        rest = (data.flatten(1).square().sum(1) - energy.sum(1)).clamp(min=0)
        nulls = values.new_tensor([data[0].numel() - len(values)])
        return (
            torch.cat([values.new_zeros(1), values]),
            torch.cat([rest[:, None], energy], dim=1),
            torch.cat([nulls, torch.ones_like(values)]),
        )


class PixelBasis:
    """AᵀA in a basis of its eigenvectors: exact too, for few pixels and any number of rays."""

    def __init__(self, A: LinearMap) -> None:
        values, vectors = _gram_eigenvectors(A.T, scipy.sparse.eye_array(A.domain_size))
        self._values, self._vectors = converted(values.clamp(min=0)), matrix_product(vectors.T)

    def inverse(self, alpha: Tensor) -> RowMap:
        """(AᵀA + αI)⁻¹."""
        vectors, values = self._vectors, self._values(alpha) + alpha[:, None]
        return lambda x: vectors.transpose(vectors.forward(x.flatten(1)) / values).reshape(x.shape)
