"""What the three DRIP models share: problem (9), and the guarantee that the image fits."""

from typing import Any

import torch
from torch import Tensor

from drip_odl.fitting.discrepancy import largest_fitting_alpha
from drip_odl.fitting.measurements import norms
from drip_odl.models.base import Model, Prediction, Request
from drip_odl.models.embedding import Embedding
from drip_odl.models.layers import LearnedAlpha
from drip_odl.models.least_action import LeastAction, Path
from drip_odl.models.potential import Potential
from drip_odl.models.precision import network_precision
from drip_odl.models.problem import Problem, alpha_limits

_ROUNDING_MARGIN = 0.999  # so that the bound also holds when checked in other arithmetic


class DripModel(Model):
    """Subclasses give z₀ and the potentials, and may replace the way to the minimiser."""

    lead = 1

    def __init__(
        self, colours: int, channels: int, tau: float, iterations: int, **settings: Any
    ) -> None:
        super().__init__(colours, **settings, iterations=iterations)
        self.iterations = iterations
        self.embedding = Embedding(colours, channels)
        self.alpha = LearnedAlpha(tau)

    def guide(self, problem: Problem) -> Tensor:
        """Planes that fix problem (9) for this data: the image of z₀, then any others."""
        return problem.start

    def potentials(self, problem: Problem, guide: Tensor) -> list[list[Potential]]:
        raise NotImplementedError

    def negative_values(self, weight: Tensor) -> Potential:
        """A penalty on the image's values below zero."""
        identity = torch.eye(self.colours, device=weight.device)[..., None, None]
        kernel = self.embedding.lift(identity)
        return Potential(kernel, weight.expand(-1, self.colours, -1, -1), "negative")

    def action(self, problem: Problem, guide: Tensor, alpha: Tensor) -> LeastAction:
        origin = self.embedding.lift(guide[:, : self.colours].contiguous())
        return LeastAction(
            problem, self.embedding, origin, self.potentials(problem, guide), alpha, self.lead
        )

    def path(self, action: LeastAction, iterations: int, start: Tensor | None = None) -> Path:
        # Rounding to bfloat16 would make ∇φ the gradient of nothing.
        with network_precision(action.origin.device, bfloat16=False):
            return action.minimise(action.straight_path(start), iterations, not self.training)

    def forward(self, problem: Problem, progress: float = 1.0) -> Prediction:
        action = self.action(problem, self.guide(problem), self.alpha(problem))
        # Varying the count trains the minimiser, not one point on the way to it.
        iterations = int(torch.randint(self.iterations * 2 // 3, self.iterations + 1, ()))
        return Prediction(self.embedding(self.path(action, iterations)[-1]))

    def _solve(self, problem: Problem, request: Request) -> Prediction:
        with network_precision(problem.data.device):
            guide = self.guide(problem)
        start = None if request.start is None else problem.in_model_units(request.start)
        allowed = _ROUNDING_MARGIN * request.allowed_residual / problem.brightness

        def solve(samples: Tensor, alpha: Tensor) -> tuple[Tensor, Tensor, Tensor]:
            part = problem.select(samples)
            action = self.action(part, problem.select_planes(guide, samples), alpha)
            begin = (
                None
                if start is None
                else self.embedding.lift(problem.select_planes(start, samples))
            )
            path = self.path(action, request.iterations or self.iterations, begin)
            image = self.embedding(path[-1])
            misfit = (norms(part.misfit(image)) / allowed[samples]).nan_to_num(posinf=0)
            return misfit.float(), part.images(image), action.energy(path)

        if request.alpha is None:
            least = alpha_limits(problem.A)[0]
            alpha, (image, energy) = largest_fitting_alpha(solve, self.alpha(problem), least)
        else:
            alpha = request.alpha.float()
            _, image, energy = solve(torch.arange(len(alpha), device=alpha.device), alpha)
        return Prediction(image.reshape(problem.start.shape), alpha=alpha, energy=energy)
