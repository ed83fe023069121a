"""What is found once for a whole scan: the axis, the object's width and the beam hardening."""

import math
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from drip_odl.errors import InputError
from drip_odl.linear.linear_map import wrap
from drip_odl.linear.operator_file import load_operator
from drip_odl.models.base import Model
from drip_odl.scans.air import overhang
from drip_odl.scans.axis import Axis, find_axis
from drip_odl.scans.cleaning import Cleaned, clean
from drip_odl.scans.consistency import Consistency, seen_diameter
from drip_odl.scans.geometry import Sinograms
from drip_odl.scans.layout import transposed_hint
from drip_odl.scans.misfit import Misfit, operator_misfit, root_mean_square, scan_misfit
from drip_odl.scans.options import Corrections
from drip_odl.scans.scan import Scan
from drip_odl.tomography.hardening import Hardening, find_hardening
from drip_odl.tomography.levels import Level, OwnLevel
from drip_odl.tomography.pyramid import Errors, Pyramid

_WIDE_FROM = 0.1  # the share of the strongest line integral that is left at the detector's edge
_UNCORRECTED = 0.01  # the least misfit that is assumed while looking for hardening
_LEFT_BY_HARDENING = 0.2  # a curve undoes about four fifths of the error that it finds


@dataclass(frozen=True)
class Calibration:
    pyramid: Pyramid
    hardening: Hardening
    misfit: Misfit
    record: dict[str, Any]


def calibrate(
    scan: Scan, size: int | None, model: Model, corrections: Corrections, device: str
) -> Calibration:
    """On slices from all over the stack, so that a slice's image does not depend on the choice."""
    percent = corrections.misfit_percent
    if percent is not None and not 0 <= percent <= 100:
        raise InputError(f"--misfit-percent must lie in 0…100, not {percent}.")
    sample = clean(scan, scan.sample, corrections)
    if scan.options.operator:
        found = _for_operator(scan, sample, size, model, corrections, device)
    else:
        found = _for_geometry(scan, sample, size or scan.size, model, corrections, device)
    misfit = found.misfit if percent is None else replace(found.misfit, share=percent / 100)
    record = {
        "percent": 100 * misfit.share,
        "contradiction_percent": 100 * misfit.contradiction,
        "geometry_agrees": misfit.geometry_agrees,
    }
    return replace(found, misfit=misfit, record=found.record | {"misfit": record})


def _for_geometry(
    scan: Scan, sample: Cleaned, size: int, model: Model, corrections: Corrections, device: str
) -> Calibration:
    wide = corrections.wide_object == "on" or (
        corrections.wide_object == "auto" and overhang(sample.values, sample.noise) > _WIDE_FROM
    )
    values, noise = sample.richest()
    blank = values.std() <= 1.5 * noise[0]
    found = Axis(scan.geometry.axis_bin, math.inf)
    if not blank:
        found = find_axis(Sinograms(scan.geometry, values), wide)
    axis_bin, source = _axis_to_use(scan, found, corrections)
    everything = Sinograms(scan.geometry, sample.values).with_axis(axis_bin)
    one = replace(everything, values=values)
    pyramid = Pyramid(model, _output_level(scan, everything, size, wide), wide, device)
    misfit = Misfit(0.0) if blank else scan_misfit(one, noise, found.bin, wide)
    hardening = Hardening()
    if corrections.beam_hardening != "off" and not blank:
        errors = Errors(noise, max(misfit.share, _UNCORRECTED) * root_mean_square(values))
        forced = corrections.beam_hardening == "on"
        hardening = find_hardening(pyramid, Consistency(one, wide), values, errors, forced)
    if hardening.evidence:
        straight = replace(one, values=hardening.straightened(values))
        misfit = scan_misfit(straight, noise * hardening.noise_gain(values), found.bin, wide)
        left = _LEFT_BY_HARDENING * hardening.bend(values)
        misfit = replace(misfit, share=math.hypot(misfit.share, left))
    record = {
        "axis": {
            "bin": axis_bin,
            "source": source,
            "found_bin": found.bin,
            "uncertainty_bins": min(found.uncertainty, scan.geometry.bins),
        },
        "wide_object": {"applied": wide, "grid_extent": pyramid.output.extent},
        "beam_hardening": {"applied": bool(hardening.evidence), **asdict(hardening)},
    }
    return Calibration(pyramid, hardening, misfit, record)


def _for_operator(
    scan: Scan,
    sample: Cleaned,
    size: int | None,
    model: Model,
    corrections: Corrections,
    device: str,
) -> Calibration:
    if corrections.axis_bin is not None or "on" in (
        corrections.wide_object,
        corrections.beam_hardening,
    ):
        raise InputError(
            "--axis-bin, --wide-object and --beam-hardening need the scanner's geometry. Put it "
            "into your operator, or leave out --operator."
        )
    path, shape = Path(scan.options.operator or ""), sample.values.shape[1:]
    defaults = {"size": scan.size, "views": shape[0]}
    A = wrap(load_operator(path, {"size": size} if size else {}, defaults))
    if A.range_shape != shape:
        hint = transposed_hint(scan.frames) if A.range_shape == shape[::-1] else "Make them agree."
        raise InputError(
            f"{path} gives data of shape {A.range_shape}, and the scan has {shape}. {hint}"
        )
    if len(A.domain_shape) != 2 or (size and A.domain_shape != (size, size)):
        raise InputError(
            f"{path} takes images of shape {A.domain_shape}. Give it a 2D space, and leave out "
            "--size unless the operator is a function of size."
        )
    level = OwnLevel(scan.geometry, A.domain_shape[0], A.domain_shape[0], A=A)
    misfit = operator_misfit(A, *sample.richest())
    return Calibration(Pyramid(model, level, False, device), Hardening(), misfit, {})


def _axis_to_use(scan: Scan, found: Axis, corrections: Corrections) -> tuple[float, str]:
    """On a short arc a false shift would move the image, so the evidence must be clear."""
    if corrections.axis_bin is not None:
        if not 0 <= corrections.axis_bin <= scan.geometry.bins - 1:
            raise InputError(
                f"--axis-bin is {corrections.axis_bin:g}, off the detector. Give 0 to "
                f"{scan.geometry.bins - 1}, counted from the first bin."
            )
        return corrections.axis_bin, "given"
    least = max(0.5, 4 * found.uncertainty) if scan.states_axis else 2 * found.uncertainty
    if abs(found.bin - scan.geometry.axis_bin) > least:
        return found.bin, "found"
    return scan.geometry.axis_bin, "the file" if scan.states_axis else "the detector's centre"


def _output_level(scan: Scan, sample: Sinograms, size: int, wide: bool) -> Level:
    """The user's pixels, and around them as many more as the object needs."""
    pixel_size = scan.field_of_view / size
    needed = sample.geometry.enclosing(wide) if wide else seen_diameter(sample)
    margin = max(0, math.ceil((sample.geometry.short_of_source(needed) / pixel_size - size) / 2))
    return Level(sample.geometry, size + 2 * margin, (size + 2 * margin) * pixel_size, margin)
