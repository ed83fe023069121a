"""Noisy measurements of known images, and more images from the same ones."""

import math

import torch
from torch import Tensor

from drip_odl.fitting.per_sample import norms, spread
from drip_odl.linear.linear_map import LinearMap

_SPOT_RADIUS = 5  # in pixels
_SPOT_CHANGE = 0.8  # of the values under it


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


def with_spots(images: Tensor) -> Tensor:
    """Darken or brighten one small, tilted rectangle in each image.

    Without them, networks learn to smooth away details that their training images lack.
    """
    row, column, turn, length, width, change = torch.rand(6, len(images), 1, 1, 1).to(images)
    down = torch.arange(images.shape[-2]).to(images)[:, None] - row * images.shape[-2]
    across = torch.arange(images.shape[-1]).to(images) - column * images.shape[-1]
    cos, sin = (math.pi * turn).cos(), (math.pi * turn).sin()
    reach = torch.maximum(
        (down * cos + across * sin).abs() / (1 + _SPOT_RADIUS * length),
        (across * cos - down * sin).abs() / (1 + _SPOT_RADIUS * width),
    )
    inside = (3.5 - 3 * reach).clamp(0, 1)
    return images * (1 + inside * _SPOT_CHANGE * (2 * change - 1))
