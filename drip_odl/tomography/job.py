"""What is asked for of a scan."""

import math
from dataclasses import dataclass, field

from drip_odl.errors import InputError, check_choices
from drip_odl.memory import require_memory
from drip_odl.models.base import BYTES_PER_PIXEL, Model
from drip_odl.scans.options import Corrections, Method
from drip_odl.scans.scan import Scan

_SIZES = range(16, 8193)
_MOST_TILT_DEG = 45
_BYTES_PER_RAY = 1200  # in the Fourier projectors of all grids


@dataclass(frozen=True)
class Job:
    scan: Scan
    model: Model
    size: int | None = None
    method: Method = "drip"
    tv_weight: float | None = None
    corrections: Corrections = field(default_factory=Corrections)
    device: str = "cpu"

    @property
    def side(self) -> int:
        return self.scan.size if self.size is None else self.size

    def __post_init__(self) -> None:
        check_choices(self)
        check_choices(self.corrections)
        if self.tv_weight is not None and not (
            self.method == "tv" and 0 < self.tv_weight < math.inf
        ):
            raise InputError("--tv-weight must be above zero, and goes with --method tv.")
        percent, side = self.corrections.misfit_percent, self.side
        if percent is not None and not 0 <= percent <= 100:
            raise InputError(f"--misfit-percent must lie in 0…100, not {percent}.")
        if not abs(tilt := self.corrections.axis_tilt_deg or 0) <= _MOST_TILT_DEG:
            raise InputError(f"--axis-tilt-deg must lie within ±{_MOST_TILT_DEG}, not {tilt}.")
        if side not in _SIZES:
            raise InputError(
                f"The image would have {side} pixels per side. Give --size 16 to 8192."
            )
        self.require_memory(side)

    def require_memory(self, grid_side: int) -> None:
        """The grid around a wide object is larger than the image."""
        side, geometry = self.side, self.scan.geometry
        rays = min(side, geometry.bins) * min(4 * grid_side, len(geometry.angles_deg))
        needed = BYTES_PER_PIXEL * grid_side**2 + _BYTES_PER_RAY * rays
        require_memory(needed, f"An image of {side} pixels per side", "Lower --size.", self.device)
