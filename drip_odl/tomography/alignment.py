"""The rotation axis of a whole stack: where it is, and how it leans."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from drip_odl.errors import InputError
from drip_odl.scans.axis import Axis, find_axis, find_tilt
from drip_odl.scans.cleaning import Cleaned
from drip_odl.scans.geometry import Sinograms, shifted
from drip_odl.scans.options import Corrections
from drip_odl.scans.scan import Scan


@dataclass(frozen=True)
class Alignment:
    """Positions are those in the stack's middle."""

    bin: float
    source: str
    found: Axis
    tilt: float = 0.0  # in bins per slice
    middle: float = 0.0

    def upright(self, values: np.ndarray, slices: range) -> np.ndarray:
        """Each slice moved to the middle's axis, so that one operator serves them all."""
        return shifted(values, -self.tilt * (np.array(slices) - self.middle))

    def record(self, bins: int) -> dict[str, Any]:
        return {
            "bin": self.bin,
            "source": self.source,
            "found_bin": self.found.bin,
            "uncertainty_bins": min(self.found.uncertainty, bins),
            "tilt_deg": math.degrees(math.atan(self.tilt)),
        }


def align(scan: Scan, sample: Cleaned, corrections: Corrections, wide: bool) -> Alignment:
    middle, tilt = (scan.slices - 1) / 2, math.tan(math.radians(corrections.axis_tilt_deg or 0))
    heights, richest = np.array(range(scan.slices)[scan.sample]) - middle, sample.richest
    found = Axis(scan.geometry.axis_bin, math.inf)
    if not sample.blank[richest]:
        found = find_axis(Sinograms(scan.geometry, sample.values[[richest]]), wide)
    if found.uncertainty < math.inf:
        if corrections.axis_tilt_deg is None and corrections.axis_bin is None:
            seen = Sinograms(scan.geometry, sample.values[~sample.blank]).with_axis(found.bin)
            tilt = find_tilt(seen, heights[~sample.blank] - heights[richest], wide)
        found = replace(found, bin=found.bin - tilt * float(heights[richest]))
    return Alignment(*_axis_to_use(scan, found, corrections), found, tilt, middle)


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
