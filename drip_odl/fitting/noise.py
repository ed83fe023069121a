"""The noise, read from the data along directions that the operator barely reaches."""

import math
from typing import Any

import torch
from torch import Tensor

from drip_odl.errors import InputError
from drip_odl.fitting.measurements import Measurements
from drip_odl.fitting.per_sample import spread
from drip_odl.fitting.spectrum import Spectrum, data_spectra
from drip_odl.fitting.uneven_noise import roughness, with_strong_entries

LEAST_NOISE_LEVEL = 1e-5
"""Relative to the data. Less than this cannot be told from rounding."""
_NEGLIGIBLE_LEVEL = 1e-3
_LEAST_DIRECTIONS = 16
_ENOUGH_DIRECTIONS = 2500  # they give σ to 1.4%
_MANY_UNREACHED = 1500  # entries; they give σ to 1.8%
_SMOOTHEST = 0.9  # times their σ; if the data is smoother, they hold something else
_LONG_ROW = 32
_NEIGHBOURS = 4  # on each side
_QUIET = 2.0  # times σ²


def estimate_noise(A: Any, b: Any, *, weights: Any = None, mask: Any = None) -> Tensor:
    """The standard deviation of white noise in each sample of `b`, at a weight of 1.

    Along an eigenvector of AAᵀ with eigenvalue λ, the data's variance is σ² plus λ times the
    image's. Averaging it with weights exp(−λ/cutoff) overestimates σ² if the cutoff is high and is
    noisy if it is low, so the cutoff with the least upper confidence bound is taken. Where few
    directions stand behind that, the rays beside the object count too.
    """
    return _estimate(Measurements.of(A, b, weights, mask))


def noise_of(given: Measurements, sigma: Any) -> Tensor:
    """`sigma` per sample, checked, or estimated if None."""
    if sigma is None:
        return _estimate(given)
    return given.per_sample(sigma, "sigma", allow_zero=True).maximum(_least_sigma(given))


def _least_sigma(given: Measurements) -> Tensor:
    return LEAST_NOISE_LEVEL * given.signal


@torch.no_grad()
def _estimate(given: Measurements) -> Tensor:
    data = given.term.scaled(given.data).double()
    if data.shape[-1] < _LONG_ROW:
        return _from_spectra(given, data).to(given.data).maximum(_least_sigma(given))
    sigma = _of_unreached(data, given.A.reached)
    if (rest := ~(_SMOOTHEST * sigma < roughness(data))).any():
        sigma[rest] = _from_spectra(given.select(rest), data[rest])
    return with_strong_entries(given, sigma.to(given.data).maximum(_least_sigma(given)))


def _of_unreached(data: Tensor, reached: Tensor) -> Tensor:
    """σ of the entries that no image reaches, or NaN if they are few. It takes no projection."""
    entries = data.flatten(2)[..., ~reached].flatten(1)
    count = entries.count_nonzero(dim=1)
    return (entries.square().sum(1) / count).sqrt().where(count >= _MANY_UNREACHED, math.nan)


def _from_spectra(given: Measurements, data: Tensor) -> Tensor:
    A, reached, scale = given.A.stand_in or given.A, given.A.reached, given.term.scale
    # Zeros written into entries that the operator masks are not measurements of the noise.
    blanks = given.term.measured(data == 0).flatten(2)[..., ~reached].sum(dim=(1, 2))
    spectra = data_spectra(A, data.flatten(0, 1), None if scale is None else scale.flatten(0, 1))
    found = _read(*next(spectra), blanks)
    while not (settled := found[-1]).all() and (finer := next(spectra, None)):
        pairs = zip(found, _read(*finer, blanks), strict=True)
        found = tuple(old.where(settled, new) for old, new in pairs)
    sigma, directions, credible, _ = found
    negligible = sigma <= _NEGLIGIBLE_LEVEL * given.signal
    if not (credible | negligible).all():
        raise InputError(
            "The noise cannot be estimated: with this operator, an image could explain all of "
            "the data. Pass sigma, the noise's standard deviation per measurement."
        )
    few = directions < _ENOUGH_DIRECTIONS
    if scale is None and few.any() and data.shape[-1] >= 2 * _NEIGHBOURS + 2:
        sigma = _with_air(data, reached, sigma, directions).where(few, sigma)
    return sigma


def _with_air(data: Tensor, reached: Tensor, sigma: Tensor, directions: Tensor) -> Tensor:
    """σ, pooled with what the rays that pass beside the object show, if the two agree.

    A pair of entries counts if those around it hold only noise. Its own values have no say in that.
    """
    width = 2 * _NEIGHBOURS + 2
    windows = (data / spread(sigma, data)).unfold(-1, width, 1)
    before, pair, after = windows.split([_NEIGHBOURS, 2, _NEIGHBOURS], dim=-1)
    quiet = (before.square() + after.square()).mean(-1) / 2 < _QUIET
    seen = reached.to(data.device).view(data.shape[2:]).unfold(-1, width, 1)
    quiet &= seen[..., _NEIGHBOURS:-_NEIGHBOURS].all(-1)
    pairs = quiet.flatten(1).sum(1)
    ratio = pair.diff()[..., 0].square().where(quiet, 0).flatten(1).sum(1) / (2 * pairs)
    count = 2 / 3 * pairs  # they overlap
    agree = ratio.log().abs() < 4 * (2 / directions + 2 / count).sqrt()
    return sigma * ((directions + count * ratio) / (directions + count)).sqrt().where(agree, 1)


def _read(signal: Spectrum, white: Spectrum, cutoffs: Tensor, blanks: Tensor) -> tuple[Tensor, ...]:
    """σ, the directions behind it, whether it is noise and not image, and whether it is settled."""

    def total(spectrum: Spectrum, cutoffs: Tensor, moment: int = 0) -> Tensor:
        rows = spectrum.total(cutoffs, moment).expand(len(signal.energy), -1)
        return rows.unflatten(0, (len(blanks), -1)).sum(1)

    directions, squares = (
        (total(white, c) - blanks[:, None]).clamp(min=1e-9) for c in (cutoffs, cutoffs / 2)
    )
    energy = total(signal, cutoffs)
    variance = energy / directions
    effective = directions.square() / squares
    usable = (effective >= _LEAST_DIRECTIONS) & (directions > 1e-3)
    error = (2 / effective).sqrt()
    # Six standard errors, since the least of many noisy estimates is too low.
    best = (variance.log() + 6 * error).where(usable, math.inf).argmin(dim=1)
    sigma = variance.gather(1, best[:, None])[:, 0].sqrt()

    # An image's share of the variance falls at least in proportion to λ; only noise stays level.
    per_strength = energy / total(white, cutoffs, moment=1)
    image_alone = per_strength.where(usable, math.inf).amin(dim=1, keepdim=True)
    credible = (usable & (per_strength > 1.5 * (3 * error).exp() * image_alone)).any(dim=1)
    return (
        sigma,
        effective.gather(1, best[:, None])[:, 0],
        credible,
        credible & (variance[:, -2] <= 1.03 * variance[:, -1]) | (best < len(cutoffs) - 3),
    )
