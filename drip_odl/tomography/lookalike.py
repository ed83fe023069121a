"""Training examples with the geometry and the errors of a measured scan."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from drip_odl.images.dataset import load_images
from drip_odl.linear.linear_map import wrap
from drip_odl.models.base import Model
from drip_odl.scans.cleaning import clean
from drip_odl.scans.geometry import ScanGeometry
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

_LARGEST_SIDE = 96
_FEWEST_VIEWS = 12
_IMAGE_SHARE = 0.15  # of a preset's phantoms: enough for minutes of training


def examples_like(
    scan: Scan, model: Model, size: int | None, data: Path | None
) -> tuple[ImageExamples, tuple[float, float]]:
    """The examples, and the range of noise levels in percent that the scan's grids have."""
    job = Job(scan, model, size)
    found = calibrate(job, own_operator(job))
    sample = clean(scan, scan.sample, Corrections())
    values, noise = sample.values[[sample.richest]], sample.noise[[sample.richest]]
    signal, levels = root_mean_square(values), found.pyramid.levels
    errors = Errors(noise, found.misfit.share * signal)
    percents = [
        100 * float(errors.total(level.data(values))) / max(signal[0], 1e-30) for level in levels
    ]
    span = float(np.clip(min(percents) / 2, 0.1, 20)), float(np.clip(3 * max(percents), 0.5, 50))
    first = levels[0]
    if isinstance(first, OwnLevel):
        rows, columns = first.A.domain_shape
        return OneOperator(first.A, load_images(data, (rows, columns)), model.knows_drafts), span
    if first.views:
        scanners = [_scanner(first.data(values).geometry, first.side, first.extent)]
        return PRESETS["htc2022"].examples(data, scanners, _IMAGE_SHARE), span
    scanners = [_miniature(level, values) for level in levels]
    return PRESETS["ct"].examples(data, scanners, _IMAGE_SHARE), span


def _miniature(level: Level, values: np.ndarray) -> Scanner:
    """A small grid with the same arc and as many views per pixel, which leaves the same streaks."""
    scan = level.data(values).within(level.extent)
    per_pixel = len(scan.geometry.angles_deg) / level.side
    side = min(level.side, int(np.clip((MOST_RAYS / per_pixel) ** 0.5, SMALL_SIDE, _LARGEST_SIDE)))
    scan = scan.with_pitch(level.extent / side).thinned(max(_FEWEST_VIEWS, round(per_pixel * side)))
    return replace(_scanner(scan.geometry, side, level.extent), round_view=True)


def _scanner(geometry: ScanGeometry, side: int, extent: float) -> Scanner:
    """Its data comes from a finer grid. A model would else learn to trust a real scan too far."""
    halved = replace(
        geometry,
        bins=2 * geometry.bins,
        bin_size=geometry.bin_size / 2,
        axis_bin=2 * geometry.axis_bin + 0.5,
    )
    coarse, fine = (
        wrap(each.operator(n, extent / n)) for each, n in ((geometry, side), (halved, 2 * side))
    )
    return Scanner(coarse, fine)
