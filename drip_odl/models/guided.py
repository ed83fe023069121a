"""Guided DRIP: networks choose z₀ and the potentials' weights; the image minimises (9)."""

import torch
from torch import Tensor, nn

from drip_odl.fitting.texture import shows_texture
from drip_odl.models.base import Prediction
from drip_odl.models.drip import DripModel
from drip_odl.models.layers import LearnedAlpha, NoiseLaw
from drip_odl.models.potential import Potential, difference_filters
from drip_odl.models.problem import Problem
from drip_odl.models.unet import STEP, UNet

_FILTERS = 4
_LOG_WEIGHT_LIMIT = 4  # bounds the curvature, and so the iterations that (9) needs
_CONVEX_FROM = 0.8  # the share of training after which the potentials are on


class Guided(DripModel):
    name = "guided"
    corrects_early_fits = True

    def __init__(
        self,
        colours: int = 1,
        rounds: int = 5,
        widths: tuple[int, ...] = (16, 32, 64),
        blocks: tuple[int, ...] = (1, 2, 1),
        iterations: int = 4,
    ) -> None:
        super().__init__(
            colours, colours, 0.1, iterations, rounds=rounds, widths=widths, blocks=blocks
        )
        self.networks = nn.ModuleList(UNet(colours, widths, blocks) for _ in range(rounds - 1))
        self.round_alphas = nn.ModuleList(LearnedAlpha(0.25) for _ in range(rounds - 1))
        self.last_network = UNet(colours, widths, blocks, extra_outputs=_FILTERS)
        self.weights = NoiseLaw(_FILTERS * colours, 0.1)
        self.sharpness = NoiseLaw(_FILTERS * colours, 20.0)
        self.negativity = NoiseLaw(1, 1.0)

    def guide(self, problem: Problem) -> Tensor:
        """z₀, then the log of a weight per pixel for each difference filter."""
        return torch.cat(self._rounds(problem)[:2], dim=1)

    def _rounds(self, problem: Problem) -> tuple[Tensor, Tensor, list[Tensor]]:
        """Those two, and the image after each data fit."""
        noise = self.noise_input(problem)
        images, hint = [problem.start], torch.zeros_like(problem.start)
        memory: list[Tensor] = []
        for network, alpha in zip(self.networks, self.round_alphas, strict=True):
            prior, _, memory = network(images[-1], hint, noise, memory)
            images.append(problem.fit(prior, alpha(problem)))
            hint = (images[-1] - prior) / STEP
        origin, log_weights, _ = self.last_network(images[-1], hint, noise, memory)
        return origin, log_weights, images[1:]

    def completed(self, problem: Problem, guide: Tensor) -> Tensor:
        if not shows_texture(problem.A):
            return guide
        origin, log_weights = guide.tensor_split([self.colours], dim=1)
        image = problem.fit(origin, self.alpha(problem) / 2)
        return torch.cat([origin + problem.texture(image), log_weights], dim=1)

    def potentials(self, problem: Problem, guide: Tensor) -> list[list[Potential]]:
        """Weighted total variation, and a penalty on negative values."""
        noise = self.noise_input(problem)
        limited = (guide[:, self.colours :, :-1, :-1] / _LOG_WEIGHT_LIMIT).tanh()
        per_pixel = (_LOG_WEIGHT_LIMIT * limited).exp().repeat(1, self.colours, 1, 1)
        weights = self.weights(noise) * per_pixel
        weights = weights.contiguous(memory_format=torch.channels_last)
        kernel = difference_filters(self.colours).to(guide, memory_format=torch.channels_last)
        edges = Potential(kernel, weights, "tanh", self.sharpness(noise))
        return [[edges, self.negative_values(self.negativity(noise))]]

    def forward(self, problem: Problem, progress: float = 1.0) -> Prediction:
        if progress >= _CONVEX_FROM:
            return super().forward(problem, progress)
        # The minimiser for φ = 0.
        origin, _, earlier = self._rounds(problem)
        return Prediction(problem.fit(origin, self.alpha(problem) / 2), earlier=earlier)
