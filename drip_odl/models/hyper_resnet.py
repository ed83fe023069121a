"""Hyper-ResNet, Algorithm 2: shoot along the least-action path from a learned first step."""

import math

import torch
from torch import Tensor, nn

from drip_odl.models.base import Prediction
from drip_odl.models.drip import DripModel
from drip_odl.models.layers import Conv, NoiseLaw, as_kernel, centred, stack_features
from drip_odl.models.learned import LearningRates
from drip_odl.models.least_action import LeastAction, Path
from drip_odl.models.potential import Potential, Shape
from drip_odl.models.problem import Problem

_STEP = 0.1  # the size of G's output, relative to the image's brightness


class _Layer(nn.Module):
    def __init__(self, channels: int, filters: int, shape: Shape, dilation: int) -> None:
        super().__init__()
        self.shape, self.dilation = shape, dilation
        self.matrix = nn.Parameter(torch.randn(filters, 9 * channels) / math.sqrt(9 * channels))
        self.offset = nn.Parameter(torch.zeros(filters))
        self.weights = NoiseLaw(filters, 0.3)

    def forward(self, log_noise: Tensor) -> Potential:
        offset = _STEP * self.offset
        kernel, weights = as_kernel(self.matrix, 3), self.weights(log_noise)
        return Potential(
            kernel, weights, self.shape, 1 / _STEP, offset, self.dilation, self.dilation
        )


class HyperResNet(DripModel):
    name = "hyper-resnet"
    learning_rates = LearningRates(matrix=0.03)

    def __init__(
        self,
        colours: int = 1,
        channels: int = 8,
        filters: int = 16,
        dilations: tuple[int, ...] = (2, 4, 1),
        potential: Shape = "leaky",
        iterations: int = 4,
    ) -> None:
        super().__init__(
            colours,
            channels,
            0.2,
            iterations,
            filters=filters,
            dilations=dilations,
            potential=potential,
        )
        self.settings["channels"] = channels
        self.layers = nn.ModuleList(_Layer(channels, filters, potential, d) for d in dilations)
        self.first = Conv(channels + colours + 1, 2 * filters)
        self.second = Conv(2 * filters, channels, gain=0.1)

    def potentials(self, problem: Problem, guide: Tensor) -> list[list[Potential]]:
        return [[layer(self.noise_input(problem))] for layer in self.layers]

    def _first_step(self, action: LeastAction, fitted: Tensor) -> Tensor:
        """z₁ = G(z₀, z*): the straight path's first step, plus a two-layer network."""
        change = fitted - action.origin
        features = stack_features(
            change / (4 * _STEP), centred(self.embedding(fitted)), self.noise_input(action.problem)
        )
        learned = self.second(self.first(features).relu_())
        return action.origin.add(change.add(learned, alpha=_STEP), alpha=1 / (len(self.layers) + 1))

    def path(self, action: LeastAction, iterations: int, start: Tensor | None = None) -> Path:
        path = [action.origin if start is None else start]
        for _ in range(min(iterations, self.iterations)):
            path = self._shot(action, path[-1])
        if iterations <= self.iterations:
            return path
        # Beyond the count of its training, shooting diverges unless the energy holds it back.
        energy = action.energy(path)
        for _ in range(iterations - self.iterations):
            path, energy, taken = action.lower_of(self._shot(action, path[-1]), path, energy)
            if not taken.any():
                break
        return path

    def _shot(self, action: LeastAction, fitted: Tensor) -> Path:
        path = [action.origin, self._first_step(action, fitted)]
        for layer in range(len(self.layers) - 1):
            path.append(self._next(action, layer, *path[-2:]))
        return [*path[1:], self.embedding.fit(action.problem, path[-1], action.alpha)]

    def _next(self, action: LeastAction, layer: int, previous: Tensor, z: Tensor) -> Tensor:
        """Equation (17b): z_{ℓ+1} = 2z_ℓ − z_{ℓ−1} + ∇φ(z_ℓ)."""
        return previous.lerp(z, 2.0) + action.force(layer, z)

    def forward(self, problem: Problem, progress: float = 1.0) -> Prediction:
        action = self.action(problem, self.guide(problem), self.alpha(problem))
        *_, previous, last, fitted = action.origin, *self.path(action, self.iterations)
        shooting_residual = self._next(action, len(self.layers) - 1, previous, last) - fitted
        return Prediction(self.embedding(fitted), shooting_residual)
