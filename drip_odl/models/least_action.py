"""The convex problem (9), and Algorithm 1 to solve it.

minimise ½‖AEz − b‖² + α [ ½‖z − z_N‖² + ½ Σ‖z_ℓ − z_{ℓ−1}‖² + Σ φ_ℓ(z_ℓ) ] over z, z_1 … z_N
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor

from drip_odl.models.embedding import Embedding
from drip_odl.models.potential import Potential
from drip_odl.models.problem import Problem

Path = list[Tensor]
"""The points that have a potential, up to z_N, then the fitted z."""


@dataclass(frozen=True)
class LeastAction:
    problem: Problem
    embedding: Embedding
    origin: Tensor  # z_0, which stays fixed
    potentials: Sequence[Sequence[Potential]]  # φ_ℓ is the sum of the ℓ-th group
    alpha: Tensor
    # The steps from z_0 to the first potential. The path is straight there, so it is not stored.
    lead: int = 1

    def force(self, layer: int, z: Tensor) -> Tensor:
        """∇φ of the layer with this index."""
        first, *rest = (potential.gradient(z) for potential in self.potentials[layer])
        return sum(rest, first)

    def energy(self, path: Path) -> Tensor:
        """The value of (9) per sample, without the constant φ(z_0)."""
        total = self.problem.per_sample
        action = total((path[0] - self.origin).square()) / (2 * self.lead)
        action = action + sum(total((b - a).square()) for a, b in pairwise(path)) / 2
        for group, z in zip(self.potentials, path, strict=False):
            action = action + sum(total(potential.value(z)) for potential in group)
        misfit = self.problem.misfit(self.embedding(path[-1]))
        return total(misfit.square()) / 2 + self.alpha * action

    def straight_path(self, end: Tensor | None = None) -> Path:
        """A line from z_0 towards `end`; by default the minimiser for φ = 0."""
        count = len(self.potentials) + self.lead
        fitted = end is None
        if end is None:
            end = self.embedding.fit(self.problem, self.origin, self.alpha / count)
        path = [self.origin.lerp(end, layer / count) for layer in range(self.lead, count)]
        return [*path, end if fitted else self.embedding.fit(self.problem, path[-1], self.alpha)]

    def minimise(self, path: Path, iterations: int, monotone: bool = True) -> Path:
        """Alternate sweeps and data fits, with Nesterov's momentum.

        With `monotone`, a step that would raise a sample's energy is dropped and its momentum is
        reset. A step without momentum cannot raise it.
        """
        damping = [sum(p.curvature(self.origin) for p in group) for group in self.potentials]
        energy = self.energy(path) if monotone else None
        ahead, age = path, torch.zeros_like(self.alpha)
        for _ in range(iterations):
            swept = self._sweep(ahead, damping)
            guess = (swept[-1] + path[-1] - path[-2]).detach()  # the last fit's correction
            trial = [*swept, self.embedding.fit(self.problem, swept[-1], self.alpha, guess)]
            age = age + 1
            if energy is not None:
                trial, energy, taken = self.lower_of(trial, path, energy)
                age = age * taken
            # The fit is affine in z_N, so the extrapolated fit is the fit of the extrapolation.
            reach = self.problem.per_plane(1 + age / (age + 3))
            ahead = [old.lerp(new, reach) for new, old in zip(trial, path, strict=True)]
            path = trial
        return path

    def lower_of(self, trial: Path, path: Path, energy: Tensor) -> tuple[Path, Tensor, Tensor]:
        """Per sample: `trial`, unless it exceeds `path`'s `energy`; that energy; and if it won."""
        trial_energy = self.energy(trial)
        taken = trial_energy <= energy
        keep = self.problem.per_plane(taken)
        points = [new.where(keep, old) for new, old in zip(trial, path, strict=True)]
        return points, trial_energy.where(taken, energy), taken

    def _sweep(self, path: Path, damping: Sequence[Tensor | int]) -> list[Tensor]:
        """Solve (T + c) Z⁺ = cZ − ∇φ(Z) + boundary values, by elimination and back substitution.

        The paper's sweep has c = 0, and diverges once ∇²φ exceeds the least eigenvalue of T.
        """
        carried, eliminated = self.origin / self.lead, []
        inverse: Tensor | float = 1 - 1 / self.lead  # what eliminating the straight part leaves
        for layer, (z, c) in enumerate(zip(path, damping, strict=False)):
            inverse = 1 / (2 + c - inverse)
            carried = (carried + c * z - self.force(layer, z)) * inverse
            eliminated.append((carried, inverse))
        following, swept = path[-1], []
        for carried, inverse in reversed(eliminated):
            following = carried + inverse * following
            swept.append(following)
        return swept[::-1]
