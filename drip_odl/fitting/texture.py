"""Fine, regular structure that an image leaves in its residual: layers, fibres, growth rings.

Ray by ray it is below the noise, so a model that has not learned it takes it for noise, and the
image still fits. But in a small patch of the backprojection it gathers at a few frequencies.
"""

import functools
from collections.abc import Iterable

import torch
from torch import Tensor
from torch.nn import functional

from drip_odl.fitting.data_term import DataTerm
from drip_odl.fitting.per_sample import spread
from drip_odl.fitting.preconditioners import FourierBasis, preconditioner
from drip_odl.linear.linear_map import LinearMap
from drip_odl.linear.products import white_noise

_PATCH, _HOP = 32, 16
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
    enough = int(A.reached.sum()) * A.domain_shape[-1] >= _FEWEST * A.domain_size
    blurs = isinstance(preconditioner(A.slice_map or A), FourierBasis)
    return enough and len(A.range_shape) >= 2 and not blurs


def missed_texture(
    A: LinearMap, image: Tensor, residual: Tensor, sigma: Tensor, term: DataTerm
) -> Tensor:
    """What to add to an `image` that leaves this `residual`, the data less its projections.

    It is zero for a sample whose residual holds only errors. Any weights are around 1.
    """
    # What all views share is a detector's stripe.
    residual = residual - term.measured(residual).median(-2, keepdim=True).values
    deviations, change = term.scaled(residual) / spread(sigma, residual), torch.zeros_like(image)
    found = _nearby(_power(A.T(deviations)))
    if not (evidence := _beyond_errors(A, deviations, found)).any():
        return change
    probes = white_noise(_PROBES, A.range_size).to(residual).unflatten(1, A.range_shape)
    noise = _usual_power(map(A.T, probes), _PROBES)
    noise.clamp_(min=_BLIND * float(noise.mean()))
    seen = noise / _HOP**2  # by AᵀA
    if (some := _is_new(image / spread(sigma, image), found / seen**2, evidence)).any():
        excess = (found[some] * _power(A.T(deviations[some]))).sqrt() / (_CAUTION * noise) - 1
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
    trial, errors = _nearby(_power(next(images))), _usual_power(images, _SCRAMBLES)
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
    shown = _nearby(_power(image))
    votes = (missed - _EDGE_ERROR**2 * shown).sign_() * evidence
    return (votes * shown[..., :1, :1].sqrt()).flatten(1).sum(1) > 0


def _fitted(A: LinearMap, data: Tensor, term: DataTerm, variance: Tensor, seen: Tensor) -> Tensor:
    """The likeliest image whose patches' spectra have this `variance`: a few steps of CG."""
    weigh, shape = term.scaled, A.domain_shape[-2:]
    # `dual` is the spectra over their variance, which is mostly zero.
    damping, gradient = 1 / (1 + variance * seen), _spectra(A.T(weigh(data)))
    image = data.new_zeros(*data.shape[:2], *A.domain_shape)
    dual, previous = torch.zeros_like(gradient), data.new_ones(len(data))
    for _ in range(_STEPS):
        current = _dot(gradient, variance * damping * gradient)
        dual = damping * gradient + spread(current / previous, dual).nan_to_num() * dual
        direction, previous = _image(variance * dual, shape), current
        curved = _spectra(A.T(weigh(weigh(A(direction))))) + dual
        step = (current / _dot(variance * dual, curved)).nan_to_num()
        image += spread(step, image) * direction
        gradient -= spread(step, gradient) * curved
    return image


def _dot(a: Tensor, b: Tensor) -> Tensor:
    """Half spectra stand for their mirror images too, but for the first and last column."""
    products = (a.conj() * b).real
    return (products.sum(-1) + products[..., 1:-1].sum(-1)).flatten(1).sum(1)


def _window(like: Tensor) -> Tensor:
    """Its squares add up to one over the overlapping patches."""
    line = torch.signal.windows.cosine(_PATCH, dtype=like.dtype, device=like.device)
    return torch.outer(line, line)


def _spectra(images: Tensor) -> Tensor:
    """(..., patches down, patches across, frequencies down, frequencies across)."""
    rows, columns = images.shape[-2:]
    padded = functional.pad(images, (_HOP, _HOP + -columns % _HOP, _HOP, _HOP + -rows % _HOP))
    patches = padded.unfold(-2, _PATCH, _HOP).unfold(-2, _PATCH, _HOP)
    return torch.fft.rfft2(patches * _window(images))


def _image(spectra: Tensor, shape: tuple[int, ...]) -> Tensor:
    *leading, down, across = spectra.shape[:-2]
    patches = torch.fft.irfft2(spectra) * _window(spectra.real)
    sides = (_HOP * (down + 1), _HOP * (across + 1))
    padded = functional.fold(
        patches.view(-1, down * across, _PATCH**2).mT, sides, _PATCH, 1, 0, _HOP
    )
    return padded.view(*leading, *sides)[..., _HOP : _HOP + shape[0], _HOP : _HOP + shape[1]]


def _power(images: Tensor) -> Tensor:
    spectra = _spectra(images)
    return torch.addcmul(spectra.real.square(), spectra.imag, spectra.imag)


def _usual_power(images: Iterable[Tensor], count: int) -> Tensor:
    return _nearby(_nearby(functools.reduce(torch.add, map(_power, images)))) / count


def _nearby(values: Tensor) -> Tensor:
    """The mean over each patch and its neighbours."""
    by_frequency = values.reshape(-1, *values.shape[-4:]).flatten(-2).permute(0, 3, 1, 2)
    means = functional.avg_pool2d(by_frequency, 3, 1, 1, count_include_pad=False)
    return means.permute(0, 2, 3, 1).reshape(values.shape)
