"""Arithmetic with one value per sample."""

import torch
from torch import Tensor


def norms(values: Tensor) -> Tensor:
    """The 2-norm of each sample, free of overflow and underflow in float32."""
    return torch.linalg.vector_norm(values.flatten(1), dim=1, dtype=torch.float64).to(values.dtype)


def spread(values: Tensor, like: Tensor) -> Tensor:
    """One value per sample, shaped to broadcast against `like`."""
    return values.reshape(-1, *[1] * (like.ndim - 1))


def or_one(values: Tensor) -> Tensor:
    """`values` as divisors: 1 where they are zero or NaN."""
    return torch.where(values > 0, values, 1)


def select(values: Tensor | None, samples: Tensor | slice) -> Tensor | None:
    return None if values is None else values[samples]
