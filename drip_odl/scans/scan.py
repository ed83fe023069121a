"""A scan that has been understood."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from drip_odl.errors import InputError
from drip_odl.scans.frames import Frames
from drip_odl.scans.geometry import LENGTHS, ScanGeometry
from drip_odl.scans.options import ScanOptions

_SAMPLED_SLICES = 5


@dataclass(frozen=True)
class Scan:
    """Nothing large is in memory: `frames.read` fetches slices."""

    name: str
    format: str
    frames: Frames  # the kept views, by ascending angle
    flats: Frames | None
    darks: Frames | None
    geometry: ScanGeometry
    options: ScanOptions
    field_of_view: float
    size: int  # of the image, unless the user gives one
    unit: str  # of length
    states_axis: bool
    notes: tuple[str, ...]

    @property
    def slices(self) -> int:
        return self.frames.length("slices")

    @property
    def sample(self) -> slice:
        """A few slices spread over the stack."""
        if self.options.cone_beam:  # only the middle row is a plane
            return slice(self.slices // 2, self.slices // 2 + 1)
        step = math.ceil(self.slices / _SAMPLED_SLICES)
        return slice((self.slices - 1) % step // 2, self.slices, step)

    def summary(self) -> dict[str, Any]:
        geometry = self.geometry
        found = {
            "file": self.name,
            "format": self.format,
            "slices": self.slices,
            "views": len(geometry.angles_deg),
            "bins": geometry.bins,
            "values": "counts" if self.flats or self.options.counts else "line integrals",
            "flats": self.flats.length("views") if self.flats else 0,
            "darks": self.darks.length("views") if self.darks else 0,
            "notes": list(self.notes),
        }
        if self.options.operator:
            return found | {"operator": Path(self.options.operator).name}
        return found | {
            "beam": ("cone" if self.options.cone_beam else "fan")
            if geometry.source_distance
            else "parallel",
            "first_angle_deg": float(geometry.angles_deg[0]),
            "last_angle_deg": float(geometry.angles_deg[-1]),
            "length_unit": self.unit,
            "field_of_view": self.field_of_view,
            **{name: getattr(geometry, name) for name in LENGTHS if getattr(geometry, name)},
        }


def chosen_slices(scan: Scan, slices: int | slice | str | None) -> range:
    """From an index, a slice, or text such as `7`, `10:20` or `::5`."""
    try:
        if isinstance(slices, str):
            parts = [int(part) if part.strip() else None for part in slices.split(":")]
            slices = slice(*parts) if len(parts) > 1 else int(slices)
        chosen = range(scan.slices)[slice(None) if slices is None else slices]
    except ValueError, TypeError, IndexError:
        chosen = range(0)
    chosen = chosen if isinstance(chosen, range) else range(chosen, chosen + 1)
    if not chosen or chosen.step < 0:
        raise InputError(
            f"{scan.name} has slices 0 to {scan.slices - 1}. Give --slices one of them, or "
            "FIRST:END or FIRST:END:STEP, where END is left out."
        )
    return chosen
