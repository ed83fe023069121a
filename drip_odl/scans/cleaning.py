"""The corrections that each slice gets on its own."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from drip_odl.errors import InputError
from drip_odl.scans.air import air_level
from drip_odl.scans.defects import (
    MOST_UNUSABLE,
    filled,
    frozen_bands,
    stuck_pixels,
    zingers,
)
from drip_odl.scans.intensities import line_integrals
from drip_odl.scans.noise import noise_blur, noise_law, white_noise
from drip_odl.scans.options import Corrections
from drip_odl.scans.rings import air_stripes, find_rings, strong_stripes
from drip_odl.scans.scan import Scan


@dataclass(frozen=True)
class Cleaned:
    values: np.ndarray  # (slices, views, bins) of line integrals
    notes: list[dict[str, float]]  # per slice: what was changed

    def __getitem__(self, slices: slice) -> Cleaned:
        return Cleaned(self.values[slices], self.notes[slices])

    def each(self, name: str) -> np.ndarray:
        """One of the notes, for all slices."""
        return np.array([note[name] for note in self.notes])

    @property
    def noise(self) -> np.ndarray:
        """Per slice: the white noise that would be as strong in means of several bins."""
        return self.each("white_noise") * self.each("noise_width") ** 0.5

    @cached_property
    def richest(self) -> int:
        """The place of the slice that shows the most."""
        return int(self.values.std(axis=(1, 2)).argmax())

    @cached_property
    def blank(self) -> np.ndarray:
        """Per slice: whether it shows little but noise."""
        return self.values.std(axis=(1, 2)) <= 1.5 * self.noise


def clean(scan: Scan, slices: slice, corrections: Corrections) -> Cleaned:
    values = line_integrals(scan, slices)
    indices = range(scan.slices)[slices]
    notes = [_clean_in_place(s, scan, i, corrections) for s, i in zip(values, indices, strict=True)]
    return Cleaned(values, notes)


def _clean_in_place(
    sinogram: np.ndarray, scan: Scan, index: int, corrections: Corrections
) -> dict[str, float]:
    unusable = np.isnan(sinogram)
    if unusable.mean() > (0 if corrections.dead_pixels == "off" else MOST_UNUSABLE):
        raise InputError(
            f"In slice {index} of {scan.name}, {unusable.mean():.2%} of the values are NaN, "
            "infinite, or have counts or flats no higher than the darks. "
            + (
                "Leave out --dead-pixels off."
                if corrections.dead_pixels == "off"
                else "Check the file, or choose other --slices."
            )
        )
    sinogram[:] = filled(sinogram, unusable)
    noise, stuck, spikes = white_noise(sinogram), np.zeros(0), np.zeros(0)
    # A user's operator need not give a sinogram, where a column is one detector pixel.
    automatic = scan.options.operator is None
    if corrections.dead_pixels == "auto" and automatic:
        most_noise = float(noise.max())
        spikes = zingers(sinogram, scan.geometry.angles_deg, most_noise)
        sinogram[:] = filled(sinogram, spikes)
        stuck = stuck_pixels(sinogram, most_noise) | frozen_bands(sinogram, most_noise)
        sinogram[:] = filled(sinogram, np.broadcast_to(stuck, sinogram.shape))
    blur = (
        noise_blur(sinogram, scan.geometry.angles_deg, float(noise[0])) if automatic else (1.0, 1.0)
    )
    rings = air = np.zeros(1)
    ring_spread = 0.0
    air_noise = blur[0] * float(noise[0])
    if corrections.rings == "strong":
        sinogram -= (rings := strong_stripes(sinogram))
    elif corrections.rings == "auto" and automatic:
        rings, ring_spread = find_rings(sinogram, scan.geometry.arc_deg)
        sinogram -= (rings := rings + air_stripes(sinogram - rings, air_noise))
    if corrections.air == "auto" and automatic:
        sinogram -= (air := air_level(sinogram, air_noise))
    return {
        "unusable_values": int(unusable.sum()),
        "stuck_pixels": int(stuck.sum()),
        "zingers": int(spikes.sum()),
        "ring_offsets_rms": float(np.sqrt(np.mean(rings**2))),
        "ring_spread": ring_spread * blur[1],  # the flats' noise is blurred as the scan's is
        "air_level": float(air.mean()),
        **noise_law(sinogram, noise, blur),
    }
