"""Noisy measurements of known images, and more images from the same ones."""

import math

import torch
from torch import Tensor

from drip_odl.fitting.measurements import norms, spread
from drip_odl.linear.linear_map import LinearMap


def measure(
    A: LinearMap, images: Tensor, level: Tensor | float, generator: torch.Generator | None = None
) -> tuple[Tensor, Tensor]:
    """Data with white noise of expected ‖ε‖/‖Ax‖ = `level`, and each sample's σ."""
    clean = A(images)
    sigma = level * norms(clean) / math.sqrt(clean[0].numel())
    noise = torch.randn(clean.shape, generator=generator).to(clean)
    return clean + spread(sigma, clean) * noise, sigma


def log_uniform(low: float, high: float, count: int) -> Tensor:
    """One draw from each of `count` equal parts of the range, which steadies small batches."""
    return low * (high / low) ** ((torch.randperm(count) + torch.rand(count)) / count)


def augment(images: Tensor) -> Tensor:
    """Mirror each image at random along each axis, and along the diagonal if it is square."""
    down, across, diagonal = (torch.rand(3, len(images), 1, 1, 1) < 0.5).to(images.device)
    images = images.flip(-2).where(down, images)
    images = images.flip(-1).where(across, images)
    return images.mT.where(diagonal, images) if images.shape[-1] == images.shape[-2] else images
