"""Guided DRIP: a network chooses z₀ and the potentials' weights; the image minimises (9)."""

import torch
from torch import Tensor, nn

from drip_odl.models.base import Prediction
from drip_odl.models.drip import DripModel
from drip_odl.models.layers import LearnedAlpha, NoiseLaw, centred, stack_features
from drip_odl.models.potential import Potential, difference_filters
from drip_odl.models.problem import Problem
from drip_odl.models.unet import UNet

_MEMORY = 5  # features handed from one round to the next
_STEP = 0.2  # the size of a network's correction, relative to the image's brightness
import os

_CONVEX_FROM = float(
    os.environ.get("CF", 0.8)
)  # the share of training after which the potentials are on


class Guided(DripModel):
    name = "guided"

    def __init__(
        self,
        rounds: int = 3,
        widths: tuple[int, ...] = (16, 32, 64),
        blocks: tuple[int, ...] = (1, 2, 1),
        iterations: int = 8,
    ) -> None:
        super().__init__(1, 0.1, iterations, rounds=rounds, widths=widths, blocks=blocks)
        self.networks = nn.ModuleList(
            UNet(3 + _MEMORY, 1 + _MEMORY, widths, blocks) for _ in range(rounds)
        )
        self.round_alphas = nn.ModuleList(LearnedAlpha(0.25) for _ in range(rounds - 1))
        self.kernel = nn.Parameter(difference_filters())
        self.weights = NoiseLaw(_MEMORY, 0.1)
        self.sharpness = NoiseLaw(4, 20.0)
        self.negativity = NoiseLaw(1, 1.0)

    def guide(self, problem: Problem) -> Tensor:
        """z₀, then the log of a weight per pixel for each filter."""
        noise = self.noise_input(problem)
        image, change = problem.start, torch.zeros_like(problem.start)
        memory = change.expand(-1, _MEMORY, -1, -1)
        for network, alpha in zip(self.networks, [*self.round_alphas, None], strict=True):
            output = network(stack_features(centred(image), change / _STEP, noise, memory))
            prior, memory = image + _STEP * output[:, :1], output[:, 1:]
            if alpha is not None:
                image = problem.fit(prior, alpha(problem))
                change = image - prior
        return stack_features(prior, memory)

    def potentials(self, problem: Problem, guide: Tensor) -> list[list[Potential]]:
        noise = self.noise_input(problem)
        weights = self.weights(noise) * (4 * (guide[:, 1:] / 4).tanh()).exp()
        one = guide.new_ones(1, 1, 1, 1)
        edges = Potential(self.kernel, weights[:, :4, :-1, :-1], "tanh", self.sharpness(noise))
        stay = Potential(one, weights[:, 4:], "tanh", 10.0, guide[:, :1])
        return [[edges, stay, Potential(one, self.negativity(noise), "negative")]]

    def forward(self, problem: Problem, progress: float = 1.0) -> Prediction:
        action = self.action(problem, self.guide(problem), self.alpha(problem))
        if progress < _CONVEX_FROM:
            return Prediction(action.straight_path()[-1])
        iterations = int(torch.randint(self.iterations // 2, self.iterations + 1, ()))
        return Prediction(self.path(action, iterations)[-1])
