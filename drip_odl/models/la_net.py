"""LA-Net, Algorithm 1: the minimiser of (9) with z₀ a Tikhonov image."""

import torch
from torch import Tensor, nn

from drip_odl.models.base import LearningRates
from drip_odl.models.drip import DripModel
from drip_odl.models.layers import NoiseLaw
from drip_odl.models.potential import Potential, Shape, difference_filters
from drip_odl.models.problem import Problem


class _Layer(nn.Module):
    """Filters that start near total variation, and a penalty on negative values."""

    def __init__(
        self, channels: int, filters: int, size: int, shape: Shape, strength: float
    ) -> None:
        super().__init__()
        self.shape = shape
        kernel = 0.05 * torch.randn(filters, channels, size, size)
        middle = slice((size - 1) // 2, (size + 3) // 2)
        kernel[:4, :1, middle, middle] += difference_filters()[:filters]
        self.kernel = nn.Parameter(kernel)
        self.weights = NoiseLaw(filters, strength)
        self.sharpness = NoiseLaw(filters, 20.0, power=-0.3)
        self.negativity = NoiseLaw(1, strength)

    def forward(self, log_noise: Tensor, identity: Tensor) -> list[Potential]:
        # Zero-mean filters leave flat regions alone, whatever their brightness.
        kernel = self.kernel - self.kernel.mean(dim=(2, 3), keepdim=True)
        kernel = kernel.contiguous(memory_format=torch.channels_last)
        return [
            Potential(kernel, self.weights(log_noise), self.shape, self.sharpness(log_noise)),
            Potential(identity, self.negativity(log_noise), "negative"),
        ]


class LANet(DripModel):
    name = "la-net"
    learning_rates = LearningRates(law=0.08, other=0.03)

    def __init__(
        self,
        channels: int = 2,
        layers: int = 1,
        filters: int = 8,
        size: int = 3,
        potential: Shape = "tanh",
        iterations: int = 24,
    ) -> None:
        super().__init__(
            channels,
            0.7,
            iterations,
            layers=layers,
            filters=filters,
            size=size,
            potential=potential,
        )
        self.settings["channels"] = channels
        self.layers = nn.ModuleList(
            _Layer(channels, filters, size, potential, 4.0 / layers) for _ in range(layers)
        )

    def potentials(self, problem: Problem, guide: Tensor) -> list[list[Potential]]:
        identity = self.embedding.lift(guide.new_ones(1, 1, 1, 1))
        return [layer(self.noise_input(problem), identity) for layer in self.layers]
