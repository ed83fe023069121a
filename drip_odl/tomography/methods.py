"""Corrected slices to images, by a model, by TV or by FBP."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from drip_odl.classical.fbp import fbp_image
from drip_odl.classical.tv import tv
from drip_odl.fitting.data_fit import LOOSE_TOLERANCE, fit, measured_part
from drip_odl.fitting.discrepancy import largest_fitting_alpha, magnifies_errors
from drip_odl.fitting.per_sample import norms, or_one, spread
from drip_odl.fitting.texture import missed_texture, shows_texture
from drip_odl.linear.linear_map import LinearMap, wrap
from drip_odl.models.problem import START_SPREAD, object_level
from drip_odl.scans.geometry import Sinograms
from drip_odl.scans.wide_objects import continued
from drip_odl.tomography.levels import Level, OwnLevel
from drip_odl.tomography.pyramid import Errors, Pyramid, as_data

_SHARPENING_ALPHA = 3.0  # times the squared gain, for the fit after a change of grid
_DETAIL = 0.05  # what a coarser grid lacks, relative to the object's brightness
_LEAST_ALPHA = 1e-5  # times ‖A‖²
_MOST_SEARCHES = 4
_MOST_SUBPIXELS = 4  # per side
_TV_WEIGHT = 3.0  # times the gain and σ


def learned(
    pyramid: Pyramid, values: np.ndarray, errors: Errors, scan: Sinograms, whole: bool
) -> Tensor:
    """The model's image on the output's grid, whose data is `scan`.

    Unless the grid holds the `whole` object, what passes by casts moiré that looks like layers.
    """
    image, last = pyramid.images(values, errors), pyramid.levels[-1]
    if last.side >= pyramid.output.side:
        image = image if last is pyramid.output else pyramid.output.resampled(image, last)
        return _with_texture(pyramid.output, image, errors, scan) if whole else image
    image = _with_texture(last, image, errors, last.data(values)) if whole else image
    image = pyramid.output.resampled(image, last)
    # The data has detail to add, as far as its noise allows.
    A, noise = pyramid.output.fast, replace(errors, misfit=0 * errors.misfit).total(scan)
    alpha = (noise.to(image) / (_DETAIL * object_level(image))).square()
    alpha = alpha.clamp(min=_SHARPENING_ALPHA * A.gain**2)
    return fit(A, as_data(scan, pyramid.device), image, alpha, LOOSE_TOLERANCE / 10)


def _with_texture(level: Level, image: Tensor, errors: Errors, scan: Sinograms) -> Tensor:
    if not shows_texture(A := level.fast):
        return image
    data, term = as_data(scan, device := str(image.device)), errors.term(scan, device)
    sigma = or_one(errors.total(scan).to(data))
    return image + missed_texture(A, image, data - A(image), sigma, term)


def within_bound(level: Level, data: Tensor, image: Tensor, bound: Tensor) -> tuple[Tensor, Tensor]:
    """The image and its difference from the data, after a fit that just keeps the bound.

    Tracing a large scan's rays takes as long as many fits, so it only checks each search's result.
    """
    image, difference = image.clone(), data - level.fast(image)
    unchecked, mendable = (torch.ones_like(bound, dtype=torch.bool) for _ in range(2))
    for _ in range(_MOST_SEARCHES):
        if (beyond := mendable & (norms(difference) > bound)).any():
            change, sound = _least_change(
                level.fast, *(v[beyond] for v in (image, difference, bound))
            )
            image[beyond] += change * spread(sound, change)
            mendable[beyond] = sound
            unchecked |= beyond & mendable
        if not unchecked.any():
            break
        difference[unchecked] = data[unchecked] - level.exact(image[unchecked])
        unchecked.fill_(False)
    return image, difference


def _least_change(
    A: LinearMap, image: Tensor, difference: Tensor, bound: Tensor
) -> tuple[Tensor, Tensor]:
    """About the least that brings the `difference` within the bound, and whether it is sound.

    A large change that the rays hardly see would be the scan's errors, magnified.
    """
    target = difference + A(image)  # the faster projector is a little off, so only changes count

    def solve(some: Tensor, alpha: Tensor) -> tuple[Tensor, ...]:
        found = fit(A, target[some], image[some], alpha, LOOSE_TOLERANCE / 10)
        left = target[some] - A(found)
        return (norms(left) / bound[some]).nan_to_num(), found - image[some], left

    most = A.norm**2 * torch.ones_like(bound)
    change, left = largest_fitting_alpha(solve, most, _LEAST_ALPHA * A.norm**2)[1]
    return change, (norms(left) <= bound) & ~magnifies_errors(A, image, change, left - difference)


def filtered(pyramid: Pyramid, values: np.ndarray, to_compare: bool = False) -> Tensor:
    """If it is only `to_compare` with another image, it needs no margin and no traced rays."""
    level, finer = pyramid.output, 1
    if not isinstance(level, OwnLevel):
        scan, wide = Sinograms(level.geometry, values), pyramid.wide
        # The filter spreads each view beyond the detector, onto the image's corners.
        scan = continued(scan, level.extent) if wide else scan
        if to_compare:
            side = level.side - 2 * level.margin
            level = replace(level, side=side, extent=side * level.pixel_size, margin=0)
        scan = scan.within(1.42 * level.extent)
        # It also blurs by two pixels, so large ones are means of pixels the size of a bin.
        finer = int(np.clip(round(level.pixel_size / scan.geometry.pitch), 1, _MOST_SUBPIXELS))
        level, values = replace(level, geometry=scan.geometry, side=finer * level.side), scan.values
    A = level.exact
    A = wrap(A, "fourier") if to_compare and A.traces_rays else A
    return functional.avg_pool2d(fbp_image(A, as_data(level.data(values), pyramid.device)), finer)


def by_tv(A: LinearMap, data: Tensor, sigma: Tensor, weight: float | None) -> Tensor:
    return tv(A, data, weight or _TV_WEIGHT * A.gain * or_one(sigma)).image


def measured(A: LinearMap, images: Tensor, sigma: Tensor) -> Tensor:
    alpha = (or_one(sigma) / (START_SPREAD * object_level(images))).square()
    return measured_part(A, images, alpha.clamp(min=_LEAST_ALPHA * A.norm**2), LOOSE_TOLERANCE)
