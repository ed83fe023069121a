"""LA-Net, Algorithm 1: the minimiser of (9) with z₀ a Tikhonov image."""

import torch
from torch import Tensor, nn

from drip_odl.models.drip import DripModel
from drip_odl.models.layers import NoiseLaw
from drip_odl.models.learned import LearningRates
from drip_odl.models.least_action import LeastAction, Path
from drip_odl.models.potential import Potential, Shape, difference_filters
from drip_odl.models.problem import Problem


class _Layer(nn.Module):
    """Filters that start near total variation."""

    def __init__(
        self, colours: int, channels: int, filters: int, size: int, shape: Shape, strength: float
    ) -> None:
        super().__init__()
        self.shape = shape
        kernel = 0.05 * torch.randn(filters, channels, size, size)
        middle = slice((size - 1) // 2, (size + 3) // 2)
        kernel[: 4 * colours, :colours, middle, middle] += difference_filters(colours)[:filters]
        self.kernel = nn.Parameter(kernel)
        self.weights = NoiseLaw(filters, strength, power=0.3)
        self.sharpness = NoiseLaw(filters, 40.0)

    def forward(self, log_noise: Tensor) -> Potential:
        # Zero-mean filters leave flat regions alone, whatever their brightness.
        kernel = self.kernel - self.kernel.mean(dim=(2, 3), keepdim=True)
        kernel = kernel.contiguous(memory_format=torch.channels_last)
        return Potential(kernel, self.weights(log_noise), self.shape, self.sharpness(log_noise))


class LANet(DripModel):
    name = "la-net"
    learning_rates = LearningRates(law=0.04, other=0.02)

    def __init__(
        self,
        colours: int = 1,
        hidden_channels: int = 1,
        layers: int = 1,
        filters: int = 16,
        size: int = 3,
        potential: Shape = "tanh",
        iterations: int = 36,
        lead: int = 1000,
    ) -> None:
        channels = colours + hidden_channels
        super().__init__(
            colours,
            channels,
            0.15,
            iterations,
            layers=layers,
            filters=filters,
            size=size,
            potential=potential,
        )
        self.settings |= {"hidden_channels": hidden_channels, "lead": lead}
        # A long path weakens the pull of the noisy z₀, which otherwise rivals that of the data.
        self.lead = lead
        self.alpha.power.data.fill_(1.0)
        self.layers = nn.ModuleList(
            _Layer(colours, channels, filters, size, potential, 1.0 / layers) for _ in range(layers)
        )
        self.negativity = NoiseLaw(1, 1.0 / layers)

    def path(self, action: LeastAction, iterations: int, start: Tensor | None = None) -> Path:
        # On so long a path, the minimiser for φ = 0 is mostly noise; z₀ is the better start.
        return super().path(action, iterations, action.origin if start is None else start)

    def potentials(self, problem: Problem, guide: Tensor) -> list[list[Potential]]:
        noise = self.noise_input(problem)
        negative = self.negative_values(self.negativity(noise))
        return [[layer(noise), negative] for layer in self.layers]
