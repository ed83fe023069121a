"""Corrected slices to images, by a model, by TV or by FBP."""

import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from drip_odl.classical.fbp import fbp
from drip_odl.classical.tv import tv
from drip_odl.fitting.data_fit import LOOSE_TOLERANCE, fit, measured_part
from drip_odl.fitting.discrepancy import largest_fitting_alpha
from drip_odl.fitting.per_sample import norms, or_one
from drip_odl.linear.linear_map import LinearMap
from drip_odl.models.problem import START_SPREAD, object_level
from drip_odl.scans.geometry import Sinograms
from drip_odl.scans.wide_objects import continued
from drip_odl.tomography.calibration import Calibration
from drip_odl.tomography.levels import OwnLevel
from drip_odl.tomography.pyramid import Errors, Pyramid, as_data

_SHARPENING_ALPHA = 3.0  # times the squared gain, for the fit after a change of grid
_DETAIL = 0.05  # what a coarser grid lacks, relative to the object's brightness
_LEAST_ALPHA = 1e-5  # times ‖A‖²
_MOST_SUBPIXELS = 4  # per side
_TV_WEIGHT = 3.0  # times the gain and σ


def learned(
    calibration: Calibration, values: np.ndarray, errors: Errors, scan: Sinograms, bound: Tensor
) -> Tensor:
    """The model's image, then a fit to the output grid's `scan` that just keeps the bound."""
    pyramid = calibration.pyramid
    A, data = pyramid.output.fast, as_data(scan, pyramid.device)
    prior, last = pyramid.images(values, errors), pyramid.levels[-1]
    # The fits use a faster projector than the check does, so they aim a little lower.
    aim = 0.98 * bound if calibration.misfit.geometry_agrees else bound + math.inf
    if last is not pyramid.output:
        prior = pyramid.output.resampled(prior, last)
    if last.side < pyramid.output.side:  # the data has detail to add, as far as its noise allows
        noise = replace(errors, misfit=0 * errors.misfit).total(scan)
        alpha = (noise.to(prior) / (_DETAIL * object_level(prior))).square()
        alpha = alpha.clamp(min=_SHARPENING_ALPHA * A.gain**2)
    elif (beyond := norms(A(prior) - data) > aim).any():
        alpha = A.norm**2 * torch.ones_like(bound).where(beyond, 1e6)
    else:
        return prior

    def solve(samples: Tensor, alpha: Tensor) -> tuple[Tensor, Tensor]:
        image = fit(A, data[samples], prior[samples], alpha, LOOSE_TOLERANCE / 10)
        return (norms(A(image) - data[samples]) / aim[samples]).nan_to_num(), image

    return largest_fitting_alpha(solve, alpha, _LEAST_ALPHA * A.norm**2)[1][0]


def filtered(pyramid: Pyramid, values: np.ndarray) -> Tensor:
    level, finer = pyramid.output, 1
    if not isinstance(level, OwnLevel):
        scan, wide = Sinograms(level.geometry, values), pyramid.wide
        # The filter spreads each view beyond the detector, onto the image's corners.
        scan = (continued(scan, level.extent) if wide else scan).within(1.42 * level.extent)
        # It also blurs by two pixels, so large ones are means of pixels the size of a bin.
        finer = int(np.clip(round(level.pixel_size / scan.geometry.pitch), 1, _MOST_SUBPIXELS))
        level, values = replace(level, geometry=scan.geometry, side=finer * level.side), scan.values
    image = fbp(level.exact, as_data(level.data(values), pyramid.device)).image
    return functional.avg_pool2d(image, finer)


def by_tv(A: LinearMap, data: Tensor, sigma: Tensor, weight: float | None) -> Tensor:
    return tv(A, data, weight or _TV_WEIGHT * A.gain * or_one(sigma)).image


def measured(A: LinearMap, images: Tensor, sigma: Tensor) -> Tensor:
    alpha = (or_one(sigma) / (START_SPREAD * object_level(images))).square()
    return measured_part(A, images, alpha.clamp(min=_LEAST_ALPHA * A.norm**2), LOOSE_TOLERANCE)
