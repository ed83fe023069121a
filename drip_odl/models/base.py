"""What all models share: units, checks and the result."""

import math
from dataclasses import dataclass
from numbers import Integral
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from drip_odl.errors import InputError
from drip_odl.fitting.data_fit import fit
from drip_odl.fitting.measurements import Measurements
from drip_odl.fitting.noise import noise_of
from drip_odl.fitting.result import Result
from drip_odl.models.precision import network_precision
from drip_odl.models.problem import Problem

_PIXELS_PER_PASS = 16 * 96**2  # more at once only leaves the CPU's cache


@dataclass(frozen=True)
class Prediction:
    """In model units."""

    image: Tensor  # planes
    shooting_residual: Tensor | None = None
    alpha: Tensor | None = None
    energy: Tensor | None = None


@dataclass(frozen=True)
class Request:
    """What the caller of `reconstruct` fixed, in the user's units."""

    allowed_residual: Tensor
    iterations: int | None
    alpha: Tensor | None
    start: Tensor | None


@dataclass(frozen=True)
class LearningRates:
    matrix: float = 0.015  # convolution weights, under Muon
    matrix_decay: float = 0.05
    law: float = 0.02  # the parameters of a `NoiseLaw`, which are logarithms
    other: float = 0.0015


class Model(nn.Module):
    """A learned reconstruction. It holds no operator, so it runs on any size and geometry."""

    name: ClassVar[str]
    learning_rates: ClassVar[LearningRates] = LearningRates()
    noise_range: Tensor

    def __init__(self, colours: int, **settings: Any) -> None:
        super().__init__()
        self.colours = colours
        self.settings = {"colours": colours, **settings}
        self.trained: dict[str, Any] = {}  # how, for the record
        self.register_buffer("noise_range", torch.tensor([math.inf, -math.inf]))

    def noise_input(self, problem: Problem) -> Tensor:
        """The log noise per plane, held within what training has shown the networks."""
        log_noise = problem.log_noise
        least, most = self.noise_range
        if self.training:
            self.noise_range = torch.stack(
                [least.minimum(log_noise.min()), most.maximum(log_noise.max())]
            )
        elif least <= most:
            log_noise = log_noise.clamp(least, most)
        return problem.per_plane(log_noise)

    def forward(self, problem: Problem, progress: float = 1.0) -> Prediction:
        """The differentiable pass, at a share `progress` of the training."""
        raise NotImplementedError

    def _solve(self, problem: Problem, request: Request) -> Prediction:
        if any(value is not None for value in (request.iterations, request.alpha, request.start)):
            raise InputError(f"{self.name} takes no iterations, alpha or start. Leave them out.")
        with network_precision(problem.data.device):
            return self(problem)

    @torch.no_grad()
    def reconstruct(
        self,
        A: Any,
        b: Any,
        sigma: Any = None,
        iterations: int | None = None,
        *,
        alpha: Any = None,
        start: Any = None,
    ) -> Result:
        """The image behind the data `b = A x + noise`, for one sample or a batch.

        `sigma` is the noise's standard deviation per entry of `b`: a number, one per sample, or
        estimated if None. A DRIP model lowers α until the image fits the data, unless `alpha`
        fixes it, and runs `iterations` sweeps and data fits, from the image `start` if given.
        """
        if iterations is not None and (not isinstance(iterations, Integral) or iterations < 1):
            raise InputError(f"iterations must be a whole number of 1 or more, not {iterations}.")
        given = Measurements.of(A, b)
        sigma = noise_of(given, sigma)
        alpha = None if alpha is None else given.per_sample(alpha, "alpha")
        start = None if start is None else given.images(start, "The start")
        self.to(given.data.device).eval()

        passes = []
        samples = max(1, _PIXELS_PER_PASS // math.prod(given.image_shape[1:]))
        for first in range(0, len(given.data), samples):
            part = slice(first, first + samples)
            fixed = (None if value is None else value[part] for value in (alpha, start))
            request = Request(given.allowed_residual(sigma[part]), iterations, *fixed)
            passes.append(
                self._pass(
                    Problem.of(given.A, given.data[part], sigma[part], self.colours), request
                )
            )
        image, measured, alpha, energy = (
            None if values[0] is None else torch.cat(values) for values in zip(*passes, strict=True)
        )
        assert image is not None and measured is not None
        return given.result(
            image,
            sigma,
            alpha=alpha,
            energy=energy,
            measured_part=given.as_given(measured),
            prior_part=given.as_given(image - measured),
        )

    def _pass(self, problem: Problem, request: Request) -> tuple[Any, ...]:
        prediction = self._solve(problem, request)
        # All-zero data has no brightness to scale by, and its image is zero.
        blank = problem.per_plane(~problem.data.flatten(1).any(dim=1))
        image = problem.in_user_units(prediction.image.masked_fill(blank, 0))
        # What a Tikhonov inversion at this noise would return of the image's own data.
        measured = fit(
            problem.A, problem.A(image), torch.zeros_like(image), problem.start_alpha.to(image)
        )
        energy = prediction.energy
        if energy is not None:
            energy = energy * problem.brightness.double().square()
        return image, measured, prediction.alpha, energy
