"""An inverse problem in the units that every model works in."""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from drip_odl.errors import InputError
from drip_odl.fitting.cgls import TOLERANCE
from drip_odl.fitting.data_fit import fit
from drip_odl.fitting.data_term import SQUARES, DataTerm
from drip_odl.fitting.discrepancy import alpha_limits
from drip_odl.fitting.per_sample import norms, or_one, spread
from drip_odl.fitting.texture import missed_texture
from drip_odl.linear.linear_map import LinearMap
from drip_odl.linear.moves import Move, moved, moved_back
from drip_odl.models.orientation import NO_LEAN, Lean, move_towards

MIN_SIDE = 8
START_SPREAD = 0.7  # τ in the Tikhonov weight (σ/τ)², relative to the image's brightness


@dataclass(frozen=True)
class Problem:
    """Data divided by the image's brightness, so that no model sees the user's units.

    Models work on planes, (planes, colours or features, rows, columns). Each slice of a sample
    is a plane, and for a grey model so is each channel.
    """

    A: LinearMap
    data: Tensor  # (batch, channel, *range shape)
    brightness: Tensor  # per sample, in the user's units
    log_noise: Tensor  # per sample: log of σ / (gain · brightness), the noise on one pixel
    start: Tensor  # the Tikhonov image, around zero or a coarser reconstruction, as planes
    start_alpha: Tensor
    tolerance: float
    colours: int
    term: DataTerm
    typical_scale: Tensor  # per sample: what the user's √weights were divided by
    move: Move  # from images to planes
    pinned: Tensor | None = None  # planes that every data fit returns, to score an image

    @classmethod
    def of(
        cls,
        A: LinearMap,
        data: Tensor,
        sigma: Tensor,
        colours: int = 1,
        tolerance: float = TOLERANCE,
        term: DataTerm = SQUARES,
        coarse: Tensor | None = None,
        lean: Lean = NO_LEAN,
    ) -> Problem:
        if not takes_images(A):
            raise InputError(
                f"The models need images of at least {MIN_SIDE} × {MIN_SIDE} pixels, but the "
                f"operator's domain has shape {A.domain_shape}. For vectors, use fit_data."
            )
        zero = data.new_zeros(*data.shape[:2], *A.domain_shape)
        # First guess: the flat image with data as strong. The floor serves operators blind to it.
        flat = norms(term.measured(A(zero[:1] + 1).expand_as(data)))
        guess = or_one(norms(data) / flat.clamp(min=A.gain * math.sqrt(zero[0].numel())))
        typical_scale = term.typical_scale(data)
        sigma = sigma / typical_scale
        start_alpha = (sigma / (START_SPREAD * guess)).square().clamp(*alpha_limits(A))
        first_term = term.in_units(typical_scale, guess)
        centre = zero if coarse is None else coarse / spread(guess, coarse)
        start = fit(A, data / spread(guess, data), centre, start_alpha, tolerance, first_term)
        brightness = guess * object_level(start).clamp(min=0.1)
        move = move_towards(lean, A)
        return cls(
            A,
            (data / spread(brightness, data)).float(),
            brightness,
            (sigma / (A.gain * brightness)).clamp(1e-6, 1e3).log().float(),
            _as_planes(start * spread(guess / brightness, start), colours, move).float(),
            start_alpha.float(),
            tolerance,
            colours,
            term.in_units(typical_scale, brightness),
            typical_scale,
            move,
        )

    def images(self, planes: Tensor) -> Tensor:
        by_colour = moved_back(planes, self.move).unflatten(0, (len(self.data), -1)).transpose(1, 2)
        return by_colour.reshape(*self.data.shape[:2], *self.A.domain_shape)

    def planes(self, images: Tensor) -> Tensor:
        return _as_planes(images, self.colours, self.move)

    def per_plane(self, values: Tensor) -> Tensor:
        """One value per sample as (planes, 1, 1, 1)."""
        return values.repeat_interleave(len(self.start) // len(self.data))[:, None, None, None]

    def per_sample(self, planes: Tensor) -> Tensor:
        """The sum over each sample's planes, in float64."""
        sums = planes.sum(tuple(range(1, planes.ndim)), dtype=torch.float64)
        return sums.reshape(len(self.data), -1).sum(1)

    def fit(self, prior: Tensor, alpha: Tensor, start: Tensor | None = None) -> Tensor:
        if self.pinned is not None:
            return self.pinned
        centre, first = self.images(prior), None if start is None else self.images(start)
        return self.planes(fit(self.A, self.data, centre, alpha, self.tolerance, self.term, first))

    def misfit(self, planes: Tensor) -> Tensor:
        return self.term.misfit(self.A(self.images(planes)) - self.data)

    def texture(self, planes: Tensor) -> Tensor:
        """What the data shows, and these planes lack."""
        images, sigma = self.images(planes), self.log_noise.exp() * self.A.gain
        residual = self.data - self.A(images)
        return self.planes(missed_texture(self.A, images, residual, sigma, self.term))

    def select(self, samples: Tensor) -> Problem:
        return replace(
            self,
            data=self.data[samples],
            brightness=self.brightness[samples],
            log_noise=self.log_noise[samples],
            start=self.select_planes(self.start, samples),
            start_alpha=self.start_alpha[samples],
            term=self.term.select(samples),
            typical_scale=self.typical_scale[samples],
        )

    def select_planes(self, planes: Tensor, samples: Tensor) -> Tensor:
        return planes.unflatten(0, (len(self.data), -1))[samples].flatten(0, 1)

    def in_user_units(self, planes: Tensor) -> Tensor:
        images = self.images(planes)
        return images * spread(self.brightness, images)

    def in_model_units(self, images: Tensor) -> Tensor:
        return self.planes(images / spread(self.brightness, images)).float()


def takes_images(A: LinearMap) -> bool:
    return len(A.domain_shape) >= 2 and min(A.domain_shape[-2:]) >= MIN_SIDE


def object_level(images: Tensor) -> Tensor:
    """The mean intensity of each sample's object, whatever share of the image it fills."""
    return or_one(images.square().flatten(1).sum(1) / images.abs().flatten(1).sum(1))


def _as_planes(images: Tensor, colours: int, move: Move) -> Tensor:
    by_colour = images.reshape(len(images), colours, -1, *images.shape[-2:])
    return moved(by_colour.transpose(1, 2).flatten(0, 1), move)
