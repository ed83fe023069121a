"""Noise that grows with the data, as photon noise does.

Most directions that hold only noise lie in the air beside the object, where such noise is least.
"""

import math
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import functional

from drip_odl.fitting.data_fit import fit
from drip_odl.fitting.data_term import DataTerm
from drip_odl.fitting.discrepancy import alpha_limits
from drip_odl.fitting.measurements import Measurements
from drip_odl.fitting.per_sample import spread
from drip_odl.linear.products import white_noise

_ORDER = 8
_MEDIAN_DIFFERENCE = 0.6745 * math.comb(2 * _ORDER, _ORDER) ** 0.5  # for σ = 1
_WIDTH = 9  # entries are averaged, so that an entry's own noise does not choose its class
_CLASSES = 6
_STRONG = 0.25  # of the strongest value
_FAINTEST = 1e-3  # of the data; fits for less noise would take thousands of steps

_HARMLESS = 1.2  # times σ, in the strong entries
_LEAK = 1.2  # what an image's detail may add to the variance that a fit leaves
_PERHAPS, _CLEARLY = 1.5, 2.2  # standard errors
_SHALLOW = 0.2  # such fits take a fifth of the steps and leave more, which acquits most data
_SETTLED = 0.75  # of the variance at a level

# Each leaves more directions to the noise than the last, and more of the image.
_CONTRASTS = (1.5, 1.0, 0.7, 0.45)
_SPARSE = 4.0
_GOOD_ERROR, _MOST_ERROR = 0.45, 0.75  # relative, of a variance
_PROBED_VALUES, _MOST_PROBES = 2**14, 6
_TOLERANCE = 0.08  # of the image; at 0.3, more is left of white noise than of the data's


def roughness(data: Tensor, chosen: Tensor | None = None) -> Tensor:
    """σ if there were no image. High differences leave edges too, and a median drops those."""
    sizes = data.diff(_ORDER).abs()
    if chosen is not None:
        sizes = sizes.where(chosen[..., _ORDER // 2 : -_ORDER // 2], math.nan)
    return sizes.flatten(1).nanmedian(1).values / _MEDIAN_DIFFERENCE


def with_strong_entries(given: Measurements, sigma: Tensor) -> Tensor:
    """`sigma`, or the root mean square of all the noise if the strong entries clearly have more."""
    data, scale = given.term.scaled(given.data), given.term.scale
    least, doubtful = sigma.maximum(_FAINTEST * given.signal), given.signal > 0
    if scale is not None:  # weights that differ describe the noise already
        measured = scale > 0
        even = ~measured | (scale == spread(scale.flatten(1).amax(1), scale))
        given = replace(given, data=data, term=DataTerm(measured.to(data)))
        data, doubtful = data.where(measured, math.nan), doubtful & even.flatten(1).all(1)
    strength = _strength(data)
    strong = strength > _STRONG
    rough = roughness(data, strong).where(doubtful, 0)
    found = _in_strong_entries(given, strong, least, rough)
    if not (uneven := found > least).any():
        return sigma
    # That share of the roughness is noise, in the other entries too.
    share = ((found / sigma) ** 2 - 1) / ((rough / sigma) ** 2 - 1)
    rise = (_roughness_by_class(data, strength) / sigma) ** 2 - 1
    return sigma * (1 + share.clamp(max=1) * rise.clamp(min=0)).sqrt().where(uneven, 1)


def _strength(data: Tensor) -> Tensor:
    """Per entry, up to 1 for the strongest; NaN where none was measured."""
    padded = functional.pad(data, (_WIDTH // 2,) * 2, value=math.nan)
    sizes = padded.unfold(-1, _WIDTH, 1).nanmean(-1).abs().where(data.isfinite(), math.nan)
    return sizes / spread(sizes.nan_to_num().flatten(1).amax(1), sizes)


def _roughness_by_class(data: Tensor, strength: Tensor) -> Tensor:
    """The root mean square of the roughness, from entries of like strength."""
    ranks = (_CLASSES * strength).floor().clamp(max=_CLASSES - 1)
    classes = [ranks == rank for rank in range(_CLASSES)]
    counts = torch.stack([each.flatten(1).sum(1) for each in classes])
    levels = torch.stack([roughness(data, each) for each in classes])
    # Such noise never falls with strength, so a class that is rougher than the next holds edges.
    levels = levels.nan_to_num(math.inf).flip(0).cummin(0).values.flip(0).nan_to_num(posinf=0)
    return ((counts * levels.square()).sum(0) / counts.sum(0)).sqrt()


def _in_strong_entries(given: Measurements, strong: Tensor, sigma: Tensor, rough: Tensor) -> Tensor:
    """Their noise where that clearly exceeds `sigma`, else `sigma`.

    The image's detail is rough too, but a fit explains it. So a level is lowered from `rough` until
    a fit for that level leaves as much of the data as of white noise.
    """
    level, found = rough.clone(), sigma.clone()

    def examine(some: Tensor, depth: float) -> tuple[Tensor, Tensor, Tensor]:
        """`_excess`, and by how many standard errors that is above `sigma`."""
        ratio, error = _excess(given.select(some), strong[some], level[some], rough[some], depth)
        rise = ratio * (level[some] / sigma[some]) ** 2 / _LEAK
        return ratio, error, 3 * (rise ** (1 / 3) - 1) / error  # a cube root is nearly normal

    if len(active := (level > _HARMLESS * sigma).nonzero()[:, 0]):
        active = active[examine(active, _SHALLOW)[2] > _PERHAPS]
    while len(active := active[level[active] > _HARMLESS * sigma[active]]):
        ratio, error, above = examine(active, 1)
        level[active] *= ratio.sqrt()
        clear = (above > _CLEARLY) & (error < _MOST_ERROR)
        settled = ratio > _SETTLED
        # Too low an estimate harms an image far more than too high a one.
        found[active] = (level[active] * (1 + error / 2)).where(clear & settled, sigma[active])
        level[active] *= ratio**0.25  # it would otherwise creep down
        active = active[clear & ~settled]
    return found


def _excess(
    given: Measurements, strong: Tensor, level: Tensor, rough: Tensor, depth: float
) -> tuple[Tensor, Tensor]:
    """The variance that fits leave in the strong entries, over `level`²; and its relative error.

    They allow the image `depth` times the contrast that it may have.
    """
    A, data = given.A.stand_in or given.A, given.data
    # How much the pixels may vary: a small object is denser, and a rough one may be sparse.
    deepest = A(data.new_ones(A.domain_shape)).abs().max().clamp(min=A.gain)
    dense = data.flatten(1).abs().amax(1) * given.count / (deepest * strong.flatten(1).sum(1))
    sparse = _SPARSE * rough / (A.gain * math.sqrt(A.domain_size / A.range_size))
    probes = max(1, min(_MOST_PROBES, _PROBED_VALUES // data[0].numel()))
    ratio, error = torch.empty_like(level), torch.full_like(level, math.inf)
    contrast = torch.full_like(level, math.inf)
    for share in _CONTRASTS:
        last, contrast = contrast, depth * (share * dense).maximum(sparse)
        if (some := ~(error < _GOOD_ERROR) & (contrast != last)).any():
            left = _left_by_fits(given.select(some), level[some], contrast[some], probes)
            energy, directions = (each.where(strong[some], 0).flatten(1).sum(1) for each in left)
            ratio[some], error[some] = energy / directions, ((2 + 2 / probes) / directions).sqrt()
    return ratio, error


def _left_by_fits(
    given: Measurements, sigma: Tensor, contrast: Tensor, probes: int
) -> tuple[Tensor, Tensor]:
    """The squares, over σ², that two Tikhonov fits leave of the data and of white noise."""
    A, data, scale = given.A.stand_in or given.A, given.data, given.term.scale
    noise = white_noise(probes, data[0].numel()).to(data).view(1, -1, *A.range_shape)
    left = torch.cat([data / spread(sigma, data), noise.expand(len(data), *noise.shape[1:])], 1)
    term = DataTerm(None if scale is None else torch.cat([scale] * (1 + probes), 1))
    alpha = (sigma / contrast).square().clamp(*alpha_limits(A))
    # Around a flat image, so that the tolerance means the same for data and for noise.
    flat = spread(contrast / sigma, data).expand(-1, 1, *A.domain_shape)
    shadow, prior = A(flat), flat.expand(-1, left.shape[1], *A.domain_shape)
    for _ in range(2):
        change = fit(A, left + shadow, prior, alpha, _TOLERANCE, term) - prior
        left = term.measured(left - A(change))
    squares = left.square().unflatten(1, (1 + probes, -1))
    return squares[:, 0], squares[:, 1:].mean(1)
