"""Arithmetic with one value per sample."""

import torch
from torch import Tensor

_MANY, _LINE, _SAFE = 2**16, range(32, 8193), (1e-12, 1e18)


def norms(values: Tensor) -> Tensor:
    """The 2-norm of each sample, free of overflow and underflow in float32."""
    if values.numel() >= _MANY and values.is_cpu and values.ndim > 2 and values.shape[-1] in _LINE:
        # Line by line, which spares the copy in float64 and still sums accurately.
        found = norms(torch.linalg.vector_norm(values, dim=-1).flatten(1))
        if all(_SAFE[0] < norm < _SAFE[1] for norm in found.tolist()):
            return found
    return torch.linalg.vector_norm(values.flatten(1), dim=1, dtype=torch.float64).to(values.dtype)


def spread(values: Tensor, like: Tensor) -> Tensor:
    """One value per sample, shaped to broadcast against `like`."""
    return values.reshape(-1, *[1] * (like.ndim - 1))


def or_one(values: Tensor) -> Tensor:
    """`values` as divisors: 1 where they are zero or NaN."""
    return torch.where(values > 0, values, 1)


def select(values: Tensor | None, samples: Tensor | slice) -> Tensor | None:
    return None if values is None else values[samples]
