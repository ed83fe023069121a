"""Building blocks of the networks."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from drip_odl.fitting.discrepancy import alpha_limits
from drip_odl.models.problem import Problem


class Conv(nn.Module):
    """A size-preserving convolution. Its weight is a matrix, as the Muon optimiser needs."""

    def __init__(self, inputs: int, outputs: int, size: int = 3, gain: float = 1.0) -> None:
        super().__init__()
        self.size = size
        fan_in = inputs * size**2
        self.matrix = nn.Parameter(torch.randn(outputs, fan_in) * gain / math.sqrt(fan_in))
        self.bias = nn.Parameter(torch.zeros(outputs))

    def forward(self, x: Tensor) -> Tensor:
        return functional.conv2d(
            x, as_kernel(self.matrix, self.size), self.bias, padding=self.size // 2
        )


def as_kernel(matrix: Tensor, size: int) -> Tensor:
    """(outputs, inputs, size, size) in channels-last layout, without a copy."""
    return matrix.unflatten(1, (size, size, -1)).permute(0, 3, 1, 2)


def stack_features(*features: Tensor) -> Tensor:
    """Join along the feature axis in channels-last layout, which convolves fastest."""
    planes = features[0][:, :1].shape
    pixels = [f.expand(planes[0], -1, *planes[2:]).permute(0, 2, 3, 1) for f in features]
    return torch.cat(pixels, dim=3).contiguous().permute(0, 3, 1, 2)


def centred(image: Tensor) -> Tensor:
    """An image of brightness 1 as a network input."""
    return 2 * image - 1.4


def fine_detail(image: Tensor) -> Tensor:
    """The image less its 5 × 5 mean, magnified. Networks are slow to learn this filter."""
    padded = functional.pad(image, (2, 2, 2, 2), "replicate")
    return 10 * (image - padded.unfold(-2, 5, 1).mean(-1).unfold(-1, 5, 1).mean(-1))


class NoiseLaw(nn.Module):
    """Positive values that follow a learned power of the noise: exp(a + b · log noise)."""

    def __init__(self, count: int, value: float, power: float = 0.0) -> None:
        super().__init__()
        self.log_value = nn.Parameter(torch.full((count,), math.log(value)))
        self.power = nn.Parameter(torch.full((count,), power))

    def forward(self, log_noise: Tensor) -> Tensor:
        """(planes, 1, 1, 1) to (planes, count, 1, 1)."""
        return (self.log_value[:, None, None] + self.power[:, None, None] * log_noise).exp()


class LearnedAlpha(NoiseLaw):
    """α ≈ (σ/τ)² for a prior that is off by τ times the image's brightness."""

    def __init__(self, tau: float) -> None:
        super().__init__(1, tau**-2, power=1.8)

    def forward(self, problem: Problem) -> Tensor:  # type: ignore[override]
        law = super().forward(problem.log_noise[:, None, None, None]).flatten()
        return (problem.A.gain**2 * law).clamp(*alpha_limits(problem.A))
