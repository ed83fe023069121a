"""What all models share: units, checks and the result."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar

import torch
from torch import Tensor

from drip_odl.errors import InputError, check_choice, whole_number
from drip_odl.fitting.cgls import TOLERANCE
from drip_odl.fitting.data_fit import LOOSE_TOLERANCE, measured_part
from drip_odl.fitting.data_term import DataTerm
from drip_odl.fitting.eigenvectors import Eigenbasis
from drip_odl.fitting.measurements import TOO_LARGE, Measurements
from drip_odl.fitting.noise import noise_of
from drip_odl.fitting.outliers import gross_outliers
from drip_odl.fitting.preconditioners import FourierBasis, preconditioner
from drip_odl.fitting.projection import Distance
from drip_odl.fitting.result import Result
from drip_odl.memory import require_memory, samples_per_pass
from drip_odl.models.drafts import draft_of, leaves_much_open
from drip_odl.models.learned import Learned
from drip_odl.models.precision import network_precision
from drip_odl.models.problem import Problem, takes_images
from drip_odl.models.request import Request

BYTES_PER_PIXEL = 700  # at the peak of a reconstruction


@dataclass(frozen=True)
class Prediction:
    """In model units."""

    image: Tensor  # planes
    shooting_residual: Tensor | None = None
    alpha: Tensor | None = None
    energy: Tensor | None = None
    earlier: Sequence[Tensor] = ()  # the images of the rounds before the last


class Model(Learned):
    """A learned reconstruction. It holds no operator, so it runs on any size and geometry."""

    corrects_early_fits: ClassVar[bool] = False  # if so, those that take many steps stop sooner
    noise_range: Tensor

    def __init__(self, colours: int, **settings: Any) -> None:
        super().__init__(colours=colours, **settings)
        self.colours = colours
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
        request.refuse_drip_options(self.name, problem)
        with network_precision(problem.data.device):
            return self._iterate(problem, request.iterations)

    def _iterate(self, problem: Problem, iterations: int | None) -> Prediction:
        if iterations is not None:
            raise InputError(f"{self.name} takes no iterations. Leave that out.")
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
        weights: Any = None,
        mask: Any = None,
        huber: Any = None,
        distance: Distance = "l2",
        max_residual: Any = None,
    ) -> Result:
        """The image behind the data `b = A x + noise`, for one sample or a batch.

        `sigma` is the noise's standard deviation per entry of `b`: a number, one per sample, or
        estimated if None. A DRIP model lowers α until the image fits the data, unless `alpha`
        fixes it, and runs `iterations` sweeps and data fits, from the image `start` if given.

        The other options vary a DRIP model's data fit as in `fit_data`. An entry's noise is then
        σ/√weight, and `huber` counts in σ.
        """
        if iterations is not None:
            whole_number("iterations", iterations)
        if alpha is not None and max_residual is not None:
            raise InputError("max_residual determines α. Give alpha or max_residual, not both.")
        check_choice("distance", distance, Distance)
        given, outliers = Measurements.of(A, b, weights, mask), None
        pixels, device = math.prod(given.image_shape[1:]), given.data.device
        require_memory(
            BYTES_PER_PIXEL * pixels, f"A sample of {pixels:,} pixels", TOO_LARGE, device
        )
        alpha = None if alpha is None else given.per_sample(alpha, "alpha")
        start = None if start is None else given.images(start, "The start")
        bound = None if max_residual is None else given.per_sample(max_residual, "max_residual")
        estimated = sigma is None and bound is None
        if huber is None:
            sigma = noise_of(given, sigma)
        else:
            huber = given.per_sample(huber, "huber")
            known = None if sigma is None else given.per_sample(sigma, "sigma", allow_zero=True)
            outliers = gross_outliers(given, known, partial(self.rough_image, tolerance=TOLERANCE))
            sigma = noise_of(given := given.without(outliers), sigma)
            given = given.with_threshold(huber * sigma)
        constrained = bound is not None
        bound = given.allowed_residual(sigma) if bound is None else bound
        request = Request(bound, constrained, iterations, distance, alpha, start, split=True)
        request = replace(request, coarse=self.draft(given, sigma), estimated=estimated)
        image, measured, alpha, energy = self.run(given, sigma, request)
        return given.result(
            image,
            bound,
            sigma=sigma,
            alpha=alpha,
            energy=energy,
            measured_part=given.as_given(measured),
            prior_part=given.as_given(image - measured),
            outliers=None
            if outliers is None
            else outliers.reshape(*given.leading, *given.A.range_shape),
        )

    @torch.no_grad()
    def energy(
        self,
        A: Any,
        b: Any,
        image: Any,
        sigma: Any = None,
        *,
        alpha: Any = None,
        weights: Any = None,
        mask: Any = None,
    ) -> Tensor:
        """The least value of (9) that a DRIP model can reach with `image` held fixed, per sample.

        α is that of `reconstruct` unless given. Lower is better, among images for the same data.
        """
        given = Measurements.of(A, b, weights, mask)
        candidate, estimated = given.images(image, "The image"), sigma is None
        sigma = noise_of(given, sigma)
        draft = self.draft(given, sigma)
        request = Request(given.allowed_residual(sigma), coarse=draft, estimated=estimated)
        if alpha is None:
            alpha = self.run(given, sigma, request)[2]
        else:
            alpha = given.per_sample(alpha, "alpha")
        return self.run(given, sigma, replace(request, alpha=alpha, candidate=candidate))[3]

    def draft(self, given: Measurements, sigma: Tensor) -> Tensor | None:
        """An image to start from, if that helps."""
        helps = self.knows_drafts and takes_images(given.A) and leaves_much_open(given.A)
        return draft_of(given, sigma, self.rough_image) if helps else None

    def rough_image(
        self,
        given: Measurements,
        sigma: Tensor,
        draft: Tensor | None = None,
        iterations: int | None = None,
        tolerance: float = LOOSE_TOLERANCE,
    ) -> Tensor:
        """At the learned α, whether or not it fits."""
        unbounded = torch.full_like(sigma, math.inf)
        request = Request(unbounded, iterations=iterations, coarse=draft, tolerance=tolerance)
        return self.run(given, sigma, replace(request, rough=True))[0]

    @torch.no_grad()
    def run(self, given: Measurements, sigma: Tensor, request: Request) -> list[Any]:
        """The image, its measured part, α and the energy, in the user's units."""
        if self.colours > 1 and given.data.shape[1] not in (1, self.colours):
            raise InputError(
                f"The model is for colour, and the data has {given.data.shape[1]} channels. Give "
                f"(batch, {self.colours}, *{given.A.range_shape}), or one channel for grey."
            )
        self.to(given.data.device).eval()
        twin = given.A.stand_in
        if twin and twin.projector == "folded" and not given.data.is_cuda:
            # It differs by rounding alone, which matters only for data with next to no noise.
            found = self.run(replace(given, A=twin), sigma, request)
            if (given.residual(found[0]) <= request.bound).all():
                return found
        samples = samples_per_pass(math.prod(given.image_shape[1:]), given.data.device)
        parts = (slice(first, first + samples) for first in range(0, len(given.data), samples))
        passes = [self._pass(given.select(p), sigma[p], request.select(p)) for p in parts]
        return [None if each[0] is None else torch.cat(each) for each in zip(*passes, strict=True)]

    def _pass(self, given: Measurements, sigma: Tensor, request: Request) -> tuple[Any, ...]:
        # A colour model sees grey data three times over. The copies' noise adds up in brightness.
        A, copies = given.A, max(1, self.colours // given.data.shape[1])
        data, scale, coarse = (
            None if values is None else values.repeat_interleave(copies, dim=1)
            for values in (given.data, given.term.scale, request.coarse)
        )
        assert data is not None
        term = replace(given.term, scale=scale)
        exact = isinstance(preconditioner(A.slice_map or A), Eigenbasis | FourierBasis)
        early = LOOSE_TOLERANCE if self.corrects_early_fits and not exact else request.tolerance
        problem = Problem.of(
            A, data, sigma * copies**0.5, self.colours, early, term, coarse, self.lean
        )
        prediction = self._solve(problem, request.in_model_units(problem, copies))
        # All-zero data has no brightness to scale by, and its image is zero.
        blank = problem.per_plane(~data.flatten(1).any(dim=1))
        image = problem.in_user_units(prediction.image.masked_fill(blank, 0))
        image = image.unflatten(1, (-1, copies)).mean(2)
        weight, measured = problem.typical_scale.square(), None
        if request.split:
            alpha, squares = weight * problem.start_alpha, DataTerm(given.term.scale)
            measured = measured_part(A, image, alpha, early, squares)
        if prediction.alpha is None or prediction.energy is None:
            return image, measured, None, None
        energy = prediction.energy * weight * problem.brightness.double().square() / copies
        return image, measured, prediction.alpha * weight, energy
