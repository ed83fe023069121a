"""What the three DRIP models share: problem (9), and the guarantee that the image fits."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from drip_odl.fitting.discrepancy import (
    Solve,
    alpha_limits,
    alpha_on_bound,
    largest_fitting_alpha,
    magnifies_errors,
)
from drip_odl.fitting.measurements import Measurements
from drip_odl.fitting.per_sample import norms, or_one
from drip_odl.fitting.projection import nearest_that_fits
from drip_odl.linear.linear_map import LinearMap
from drip_odl.models.base import Model, Prediction
from drip_odl.models.embedding import Embedding
from drip_odl.models.layers import LearnedAlpha
from drip_odl.models.least_action import LeastAction, Path
from drip_odl.models.potential import Potential
from drip_odl.models.precision import network_precision
from drip_odl.models.problem import Problem
from drip_odl.models.request import Request

_SCORING_ITERATIONS = 150
_FAR_LOWER = 0.5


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

    def completed(self, problem: Problem, guide: Tensor) -> Tensor:
        """The `guide`, with what the data shows and it has lost. Training goes without."""
        return guide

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
        guide = guide if request.rough else self.completed(problem, guide)
        problem = replace(problem, tolerance=request.tolerance)
        if request.candidate is not None:
            assert request.alpha is not None
            action = self.action(replace(problem, pinned=request.candidate), guide, request.alpha)
            energy = action.energy(action.minimise(action.straight_path(), _SCORING_ITERATIONS))
            return Prediction(request.candidate, alpha=request.alpha, energy=energy)

        def solve(samples: Tensor, alpha: Tensor) -> tuple[Tensor, ...]:
            part, start = problem.select(samples), request.start
            action = self.action(part, problem.select_planes(guide, samples), alpha)
            if start is not None:
                start = self.embedding.lift(problem.select_planes(start, samples))
            path = self.path(action, request.iterations or self.iterations, start)
            prior, image = map(self.embedding, path[-2:])
            misfit = norms(part.misfit(image)) / request.bound[samples]
            misfit = misfit.nan_to_num(posinf=0)  # all-zero data allows no residual
            return misfit, part.images(prior), part.images(image), action.energy(path)

        least, most = alpha_limits(problem.A)
        if request.alpha is not None:
            alpha = request.alpha
            _, *solution = solve(torch.arange(len(alpha), device=alpha.device), alpha)
        elif request.constrained:
            alpha, solution = alpha_on_bound(solve, self.alpha(problem), least, most)
        else:
            learned = self.alpha(problem)
            alpha, solution = largest_fitting_alpha(solve, learned, least)
            if request.estimated:
                _undo_magnified_errors(problem.A, solve, learned, alpha, solution)
        prior, image, energy = solution
        if request.distance == "l1":
            # Only the last fit changes: a 1-norm inside the iteration would stall it.
            given = Measurements(problem.A, problem.data, (), problem.term)
            bound = or_one(given.residual(image))
            image = nearest_that_fits(given, prior, bound, "l1", problem.tolerance)[1]
        return Prediction(problem.planes(image), alpha=alpha, energy=energy)


def _undo_magnified_errors(
    A: LinearMap, solve: Solve, learned: Tensor, alpha: Tensor, solution: list[Tensor]
) -> None:
    """Back to the `learned` α, in place, where lowering it has only fitted errors of the data.

    An estimate of the noise misses errors that have few directions, such as a drifting beam.
    """
    lowered = (alpha < _FAR_LOWER * learned).nonzero()[:, 0]
    if not len(lowered):
        return
    _, *before = solve(lowered, learned[lowered])
    change = solution[1][lowered] - before[1]
    spoilt = magnifies_errors(A, before[1], change, A(change))
    for kept, old in zip((alpha, *solution), (learned[lowered], *before), strict=True):
        kept[lowered[spoilt]] = old[spoilt]
