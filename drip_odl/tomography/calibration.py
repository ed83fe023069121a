"""What is found once for a whole scan: the axis, the object's width and the beam hardening."""

import math
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from drip_odl.errors import InputError
from drip_odl.linear.linear_map import LinearMap, wrap
from drip_odl.linear.operator_file import load_operator
from drip_odl.scans.air import is_wide, lacks_air
from drip_odl.scans.axis import Axis
from drip_odl.scans.cleaning import Cleaned, clean
from drip_odl.scans.consistency import Consistency, seen_diameter
from drip_odl.scans.geometry import Sinograms
from drip_odl.scans.layout import transposed_hint
from drip_odl.scans.misfit import (
    Misfit,
    SliceMisfit,
    operator_misfit,
    root_mean_square,
    scan_misfit,
)
from drip_odl.scans.scan import Scan
from drip_odl.scans.surroundings import Surroundings, explaining_surroundings
from drip_odl.scans.wide_objects import likely_diameter
from drip_odl.tomography.alignment import Alignment, align
from drip_odl.tomography.hardening import Hardening, find_hardening
from drip_odl.tomography.job import Job
from drip_odl.tomography.levels import Level, OwnLevel
from drip_odl.tomography.pyramid import Errors, Pyramid

_UNCORRECTED = 0.01  # the least misfit that is assumed while looking for hardening
_LEFT_BY_HARDENING = 0.2  # a curve undoes about four fifths of the error that it finds


@dataclass(frozen=True)
class Calibration:
    pyramid: Pyramid
    hardening: Hardening
    misfit: Misfit
    record: dict[str, Any]
    axis: Alignment | None = None  # unless it is in the user's operator
    surroundings: Surroundings | None = None  # unless the grid holds the whole object
    by_slice: SliceMisfit | None = None

    def misfit_of(self, values: np.ndarray, noise: np.ndarray) -> np.ndarray:
        """Per slice of straightened `values`, as a root mean square."""
        if self.by_slice:
            return self.by_slice(values, noise)
        return self.misfit.share * root_mean_square(values)

    def straightened(self, values: np.ndarray, slices: range) -> np.ndarray:
        """Cleaned `values` with an upright axis and without beam hardening."""
        upright = self.axis.upright(values, slices) if self.axis else values
        return self.hardening.straightened(upright)

    def outside(self, values: np.ndarray) -> np.ndarray:
        """The part of the straightened `values` that the grid does not hold."""
        if self.surroundings is None:
            return np.zeros((len(values), 1, 1), "float32")
        return self.surroundings(values)


def calibrate(job: Job, A: LinearMap | None = None) -> Calibration:
    """On slices from all over the stack, so that a slice's image does not depend on the choice."""
    sample = clean(job.scan, job.scan.sample, job.corrections)
    return with_misfit(
        _for_geometry(job, sample) if A is None else _for_operator(job, sample, A), job
    )


def with_misfit(found: Calibration, job: Job) -> Calibration:
    """With the user's misfit if there is one, and the misfit on record."""
    percent = job.corrections.misfit_percent
    misfit = found.misfit if percent is None else replace(found.misfit, share=percent / 100)
    record = {
        "percent": 100 * misfit.share,
        "contradiction_percent": 100 * misfit.contradiction,
        "axis_agrees": misfit.axis_agrees,
        "arc_agrees": misfit.arc_agrees,
        "geometry_agrees": misfit.geometry_agrees,
    }
    return replace(found, misfit=misfit, record=found.record | {"misfit": record})


def _for_geometry(job: Job, sample: Cleaned) -> Calibration:
    scan, corrections, wide = job.scan, job.corrections, job.corrections.wide_object == "on"
    if corrections.wide_object == "auto":
        _require_open_beam(scan, sample)
        wide = is_wide(sample.values, sample.noise)
    noise, blank = sample.noise[[sample.richest]], sample.blank[sample.richest]
    axis = align(scan, sample, corrections, wide)
    upright = axis.upright(sample.values, range(scan.slices)[scan.sample])
    everything = Sinograms(scan.geometry, upright).with_axis(axis.bin)
    one = replace(everything, values=upright[[sample.richest]])
    pyramid = Pyramid(job.model, _output_level(scan, everything, job.side, wide), wide, job.device)
    job.require_memory(pyramid.output.side)
    explaining = explaining_surroundings(one, noise[0]) if wide and not blank else None
    measure = partial(_misfit, axis=axis.found, wide=wide, surroundings=explaining)
    hardening, misfit = Hardening(), Misfit(0.0) if blank else measure(one, noise[0])
    if corrections.beam_hardening != "off" and not blank:
        forced = corrections.beam_hardening == "on"
        hardening, misfit = _with_hardening(pyramid, one, noise, measure, misfit, forced)
    straight, diameter, by_slice = hardening.straightened(upright), None, None
    if wide:
        likely = likely_diameter(replace(everything, values=straight))
        diameter = likely if likely > pyramid.output.extent else None
    surroundings = explaining or (Surroundings(one.geometry, detailed=False) if diameter else None)
    if scan.slices > 1 and corrections.misfit_percent is None:
        by_slice = SliceMisfit(replace(one, values=straight[[sample.richest]]), misfit.share, wide)
    record = {
        "axis": axis.record(scan.geometry.bins),
        "wide_object": {
            "applied": wide,
            "grid_extent": pyramid.output.extent,
            "diameter": diameter,
            "surroundings": surroundings is not None,
        },
        "beam_hardening": {"applied": bool(hardening.evidence), **asdict(hardening)},
    }
    return Calibration(pyramid, hardening, misfit, record, axis, surroundings, by_slice)


def _misfit(
    one: Sinograms, noise: float, axis: Axis, wide: bool, surroundings: Surroundings | None
) -> Misfit:
    """As shares of all the values, although it is read without the `surroundings`."""
    if surroundings is None:
        return scan_misfit(one, noise, axis, wide)
    inside, part = surroundings.taken_off(one)
    found = scan_misfit(inside, noise, axis, wide)
    return replace(found, share=part * found.share, contradiction=part * found.contradiction)


def _require_open_beam(scan: Scan, sample: Cleaned) -> None:
    values, noise = sample.values[sample.richest], sample.noise[sample.richest]
    if scan.options.counts and not sample.blank[sample.richest] and lacks_air(values, noise):
        raise InputError(
            f"{scan.name} shows no air beside the object, so the open beam is unknown and the "
            "image would read too low. Give --flats in place of --counts, or --wide-object on to "
            "accept that."
        )


def _with_hardening(
    pyramid: Pyramid,
    one: Sinograms,
    noise: np.ndarray,
    measure: Callable[[Sinograms, float], Misfit],
    misfit: Misfit,
    forced: bool,
) -> tuple[Hardening, Misfit]:
    """The hardening of one slice, and the misfit that is left without it."""
    values, wide = one.values, pyramid.wide
    errors = Errors(noise, max(misfit.share, _UNCORRECTED) * root_mean_square(values))
    hardening = find_hardening(pyramid, Consistency(one, wide), values, errors, forced)
    if not hardening.evidence:
        return hardening, misfit
    straight = replace(one, values=hardening.straightened(values))
    misfit = measure(straight, (noise * hardening.noise_gain(values))[0])
    left = _LEFT_BY_HARDENING * hardening.bend(values)
    return hardening, replace(misfit, share=math.hypot(misfit.share, left))


def own_operator(job: Job) -> LinearMap | None:
    scan, size, corrections = job.scan, job.size, job.corrections
    if scan.options.operator is None:
        return None
    forced = "on" in (corrections.wide_object, corrections.beam_hardening)
    if forced or corrections.axis_bin is not None or corrections.axis_tilt_deg:
        raise InputError(
            "--axis-bin, --axis-tilt-deg, --wide-object and --beam-hardening need the scanner's "
            "geometry. Put it into your operator, or leave out --operator."
        )
    path, defaults = (
        Path(scan.options.operator),
        {"size": scan.size, "views": scan.frames.length("views")},
    )
    A = wrap(load_operator(path, {"size": size} if size else {}, defaults))
    if size and A.domain_shape[-2:] != (size, size):
        raise InputError(
            f"{path} takes images of shape {A.domain_shape}. Leave out --size, or define the "
            "operator as a function of size."
        )
    return A


def _for_operator(job: Job, sample: Cleaned, A: LinearMap) -> Calibration:
    scan, shape = job.scan, sample.values.shape[1:]
    if A.range_shape != shape or len(A.domain_shape) != 2:
        turned = A.range_shape == shape[::-1]
        raise InputError(
            f"The operator maps {A.domain_shape} to {A.range_shape}, and a slice of the scan has "
            f"shape {shape}. " + (transposed_hint(scan.frames) if turned else "Make them agree.")
        )
    level = OwnLevel(scan.geometry, A.domain_shape[0], A.domain_shape[0], A=A)
    misfit = operator_misfit(A, sample.values[sample.richest], float(sample.noise[sample.richest]))
    return Calibration(Pyramid(job.model, level, False, job.device), Hardening(), misfit, {})


def _output_level(scan: Scan, sample: Sinograms, size: int, wide: bool) -> Level:
    """The user's pixels, and around them as many more as the object needs."""
    pixel_size = scan.field_of_view / size
    needed = sample.geometry.enclosing(wide) if wide else seen_diameter(sample)
    margin = max(0, math.ceil((sample.geometry.short_of_source(needed) / pixel_size - size) / 2))
    return Level(sample.geometry, size + 2 * margin, (size + 2 * margin) * pixel_size, margin)
