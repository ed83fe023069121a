"""Fine, regular structure that an image leaves in its residual: layers, fibres, growth rings.

Ray by ray it is below the noise, so a model that has not learned it takes it for noise, and the
image still fits. But in a small patch of the backprojection it gathers at a few frequencies.
"""

import functools
from collections.abc import Iterable

import torch
from torch import Tensor

from drip_odl.fitting import patches
from drip_odl.fitting.data_term import DataTerm
from drip_odl.fitting.per_sample import spread
from drip_odl.fitting.preconditioners import FourierBasis, preconditioner
from drip_odl.linear.linear_map import LinearMap
from drip_odl.linear.products import white_noise

_FEWEST = 50  # measurements per row of pixels; with under about 40 views, streaks look the same
_RUN = 4  # entries that share a sign; errors keep their colour, and a period is broken up
_SCRAMBLES, _PROBES = 4, 3
_THRESHOLDS = (2.0, 2.5, 3.0, 4.0, 5.0, 7.0)  # times the power that errors have
_FALSE_SHARE = 0.15
_FEW = 3  # beyond the count for errors alone, which may be zero by luck
_BLIND = 0.01  # of the mean power; below, a patch holds what its window lets in from elsewhere
_EDGE_ERROR = 0.5  # of the image's own amplitude at a frequency
_CAUTION = 2.0  # times the noise's power, before any counts as the texture's
_STEPS = 8


def shows_texture(A: LinearMap) -> bool:
    """Whether its data can tell such structure from errors. A blur wipes it out."""
    enough = A.measurements * A.domain_shape[-1] >= _FEWEST * A.domain_size
    blurs = isinstance(preconditioner(A.slice_map or A), FourierBasis)
    return enough and len(A.range_shape) >= 2 and not blurs


def missed_texture(
    A: LinearMap, image: Tensor, residual: Tensor, sigma: Tensor, term: DataTerm
) -> Tensor:
    """What to add to an `image` that leaves this `residual`, the data less its projections.

    It is zero for a sample whose residual holds only errors. Any weights are around 1.
    """
    A = A.stand_in or A
    # What all views share is a detector's stripe.
    residual = residual - term.measured(residual).median(-2, keepdim=True).values
    deviations, change = term.scaled(residual) / spread(sigma, residual), torch.zeros_like(image)
    found = patches.nearby(patches.power_of(A.T(deviations)))
    if not (evidence := _beyond_errors(A, deviations, found)).any():
        return change
    probes = white_noise(_PROBES, A.range_size).to(residual).unflatten(1, A.range_shape)
    noise = _usual_power(map(A.T, probes), _PROBES)
    noise.clamp_(min=_BLIND * float(noise.mean()))
    seen = noise / patches.WHITE_POWER  # by AᵀA
    if (some := _is_new(image / spread(sigma, image), found / seen**2, evidence)).any():
        excess = (found[some] * patches.power_of(A.T(deviations[some]))).sqrt() / (
            _CAUTION * noise
        ) - 1
        # What the operator barely sees is not magnified.
        variance = excess.clamp(min=0) * (evidence[some] > 0) / (seen + seen.mean())
        change[some] = _fitted(A, deviations[some], term.select(some), variance, seen)
    # A pattern is also cast where it is not, and air has none.
    return (change * spread(sigma, change)).clamp(-image.abs(), image.abs())


def _beyond_errors(A: LinearMap, deviations: Tensor, found: Tensor) -> Tensor:
    """The power `found`, over that of the errors; zero where chance may explain it.

    Errors are seldom white or even. With random signs, the residual stands for them as they are.
    """
    runs = (torch.arange(A.range_size, device=found.device) // _RUN).view(A.range_shape)
    signs = white_noise(_SCRAMBLES + 1, A.range_size // _RUN + 1).sign().to(deviations)
    images = (A.T(each[runs] * deviations) for each in signs)
    trial, errors = patches.nearby(patches.power_of(next(images))), _usual_power(images, _SCRAMBLES)
    errors += _BLIND * spread(errors.flatten(1).mean(1), errors)
    ratios, trial = found / errors, trial.div_(errors)
    lowest = found.new_full((len(found),), torch.inf)
    for level in reversed(_THRESHOLDS):
        passed, by_chance = ((each > level).flatten(1).sum(1) for each in (ratios, trial))
        lowest.masked_fill_(_FALSE_SHARE * passed > by_chance + _FEW, level)
    return ratios.where(ratios > spread(lowest, ratios), 0)


def _is_new(image: Tensor, missed: Tensor, evidence: Tensor) -> Tensor:
    """Per sample: whether most of the `evidence` inside the object is not just of its edges.

    A scanner blurs those or gives them fringes, and fitting that would only make them ring.
    """
    shown = patches.nearby(patches.power_of(image))
    votes = (missed - _EDGE_ERROR**2 * shown).sign_() * evidence
    return (votes * shown[..., :1, :1].sqrt()).flatten(1).sum(1) > 0


def _fitted(A: LinearMap, data: Tensor, term: DataTerm, variance: Tensor, seen: Tensor) -> Tensor:
    """The likeliest image whose patches' spectra have this `variance`: a few steps of CG."""
    weigh, shape = term.scaled, A.domain_shape[-2:]
    # `dual` is the spectra over their variance, which is mostly zero.
    damping, gradient = 1 / (1 + variance * seen), patches.spectra_of(A.T(weigh(data)))
    image = data.new_zeros(*data.shape[:2], *A.domain_shape)
    dual, previous = torch.zeros_like(gradient), data.new_ones(len(data))
    for _ in range(_STEPS):
        current = patches.dot(gradient, variance * damping * gradient)
        dual = damping * gradient + spread(current / previous, dual).nan_to_num() * dual
        direction, previous = patches.image_of(variance * dual, shape), current
        curved = patches.spectra_of(A.T(weigh(weigh(A(direction))))) + dual
        step = (current / patches.dot(variance * dual, curved)).nan_to_num()
        image += spread(step, image) * direction
        gradient -= spread(step, gradient) * curved
    return image


def _usual_power(images: Iterable[Tensor], count: int) -> Tensor:
    return (
        patches.nearby(patches.nearby(functools.reduce(torch.add, map(patches.power_of, images))))
        / count
    )
