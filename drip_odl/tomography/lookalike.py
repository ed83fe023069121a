"""Training examples with the geometry and the errors of a measured scan."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from drip_odl.images.dataset import load_images
from drip_odl.linear.linear_map import wrap
from drip_odl.models.base import Model
from drip_odl.scans.cleaning import clean
from drip_odl.scans.geometry import Sinograms
from drip_odl.scans.misfit import root_mean_square
from drip_odl.scans.options import Corrections
from drip_odl.scans.scan import Scan
from drip_odl.tomography.calibration import calibrate, own_operator
from drip_odl.tomography.job import Job
from drip_odl.tomography.levels import Level, OwnLevel
from drip_odl.tomography.pyramid import Errors
from drip_odl.training.examples import ImageExamples, OneOperator
from drip_odl.training.presets import MOST_RAYS, PRESETS, SMALL_SIDE
from drip_odl.training.scanners import Scanner

_LARGEST_SIDE = 128
_IMAGE_SHARE = 0.15  # of a preset's phantoms: enough for minutes of training


def examples_like(
    scan: Scan, model: Model, size: int | None, data: Path | None
) -> tuple[ImageExamples, tuple[float, float]]:
    """The examples, and the range of noise levels in percent that the scan's grids have."""
    job = Job(scan, model, size)
    found = calibrate(job, own_operator(job))
    values, noise = clean(scan, scan.sample, Corrections()).richest()
    signal, levels = root_mean_square(values), found.pyramid.levels
    errors = Errors(noise, found.misfit.share * signal)
    percents = [
        100 * float(errors.total(level.data(values))) / max(signal[0], 1e-30) for level in levels
    ]
    span = float(np.clip(min(percents) / 2, 0.1, 20)), float(np.clip(3 * max(percents), 0.5, 50))
    first = levels[0]
    if isinstance(first, OwnLevel):
        rows, columns = first.A.domain_shape
        return OneOperator(first.A, load_images(data, (rows, columns))), span
    if first.views:
        return PRESETS["htc2022"].examples(data, [_on_its_grid(first, values)], _IMAGE_SHARE), span
    # The networks see only a part of a large image, so small ones with the same angles serve.
    covering = Sinograms(first.geometry, values).within(first.extent).geometry
    side = int(np.clip(MOST_RAYS // len(covering.angles_deg), SMALL_SIDE, _LARGEST_SIDE))
    scanner = Scanner(Level(covering, min(side, first.side), first.extent).exact, round_view=True)
    return PRESETS["ct"].examples(data, [scanner], _IMAGE_SHARE), span


def _on_its_grid(level: Level, values: np.ndarray) -> Scanner:
    geometry = level.data(values).geometry
    halved = replace(
        geometry,
        bins=2 * geometry.bins,
        bin_size=geometry.bin_size / 2,
        axis_bin=2 * geometry.axis_bin + 0.5,
    )
    return Scanner(level.exact, wrap(halved.operator(2 * level.side, level.pixel_size / 2)))
