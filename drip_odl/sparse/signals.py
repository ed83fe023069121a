"""Random dictionaries and random sparse signals."""

import torch
from torch import Tensor
from torch.nn import functional


def gaussian_dictionary(rows: int, columns: int, seed: int = 0) -> Tensor:
    generator = torch.Generator().manual_seed(seed)
    return functional.normalize(torch.randn(rows, columns, generator=generator), dim=0)


def correlated_dictionary(rows: int, columns: int, seed: int = 0) -> Tensor:
    """Σ uvᵀ/i² over i = 1 … rows for Gaussian u and v, as in Xin et al. (2016)."""
    generator = torch.Generator().manual_seed(seed)
    left, right = (torch.randn(rows, count, generator=generator) for count in (rows, columns))
    return functional.normalize(left / torch.arange(1, rows + 1) ** 2 @ right, dim=0)


def sparse_signals(
    sparsities: Tensor, length: int, generator: torch.Generator | None = None
) -> Tensor:
    """A row for each sparsity, with that many Gaussian entries at random places."""
    ranks = torch.rand(len(sparsities), length, generator=generator).argsort(1)
    return torch.randn(ranks.shape, generator=generator) * (ranks < sparsities[:, None])
