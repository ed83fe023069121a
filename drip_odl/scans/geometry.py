"""A scanner's geometry, and its data on coarser detectors."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import odl
from scipy.interpolate import make_interp_spline

from drip_odl.operators import fan_beam, limited_angle

LENGTHS = ("bin_size", "source_distance", "detector_distance")
_WIDE = 1.5  # a wide object is taken to be this many times as wide as the detector
_SMEAR = 0.7  # in pixels: the most that averaging views may move the rim of the image


@dataclass(frozen=True)
class ScanGeometry:
    """Lengths share one unit. Without a source distance, the beam is parallel."""

    angles_deg: np.ndarray
    bins: int
    axis_bin: float
    bin_size: float = 1.0
    source_distance: float | None = None
    detector_distance: float = 0.0
    turn_deg: float = 0.0  # added to the angles, which turns the image

    @property
    def pitch(self) -> float:
        """The width of a bin at the rotation axis."""
        return self.bin_size / (1 + self.detector_distance / (self.source_distance or math.inf))

    @property
    def width(self) -> float:
        return self.bins * self.pitch

    @property
    def reach(self) -> float:
        """The diameter around the axis that the farthest bin touches."""
        return 2 * max(self.axis_bin + 0.5, self.bins - 0.5 - self.axis_bin) * self.pitch

    @property
    def arc_deg(self) -> float:
        """With the step after the last view."""
        views = len(self.angles_deg)
        return float(np.ptp(self.angles_deg)) * views / max(1, views - 1)

    def enclosing(self, wide: bool) -> float:
        """The diameter that is taken to hold the whole object."""
        return self.short_of_source(self.reach * (_WIDE if wide else 1))

    def short_of_source(self, diameter: float) -> float:
        return min(diameter, 1.25 * (self.source_distance or math.inf))

    def operator(self, size: int, pixel_size: float) -> odl.Operator:
        angles = self.angles_deg + self.turn_deg
        common: dict[str, Any] = {"pixel_size": pixel_size, "bin_size": self.bin_size}
        common |= {"bins": self.bins, "axis_bin": self.axis_bin}
        if self.source_distance is None:
            return limited_angle(size, angles, **common)
        distances = {name: getattr(self, name) for name in ("source_distance", "detector_distance")}
        return fan_beam(size, angles, **common, **distances)


@dataclass(frozen=True)
class Sinograms:
    geometry: ScanGeometry
    values: np.ndarray  # (slices, views, bins), with the angles ascending
    averaged: float = 1.0  # the measurements behind each value

    def for_pixels(self, pixel_size: float, size: int) -> Sinograms:
        """Without the bins and views that pixels of this size cannot tell apart."""
        step_deg = math.degrees(_SMEAR / (size / 2))
        return self.with_pitch(pixel_size).with_views(step_deg)

    def with_pitch(self, pitch: float) -> Sinograms:
        old = self.geometry
        bins = max(2, round(old.width / pitch))
        if bins > 0.8 * old.bins:
            return self
        ratio = old.bins / bins
        totals = np.cumsum(self.values, axis=-1, dtype=float)
        edges = np.arange(1, bins + 1) * ratio
        last = np.minimum(edges.astype(int), old.bins - 1)
        upto = totals[..., last] - self.values[..., last] * (last + 1 - edges)
        values = (np.diff(upto, prepend=0) / ratio).astype("float32")
        axis_bin = (old.axis_bin + 0.5) / ratio - 0.5
        geometry = replace(old, bins=bins, bin_size=old.bin_size * ratio, axis_bin=axis_bin)
        return Sinograms(geometry, values, self.averaged * ratio)

    def with_views(self, step_deg: float) -> Sinograms:
        """Views within one step become their mean, as do repeated ones. An arc stays an arc."""
        angles, firsts = self.geometry.angles_deg, [0]
        step_deg = min(step_deg, self.geometry.arc_deg / 4)
        for view, angle in enumerate(angles):
            if angle - angles[firsts[-1]] > step_deg:
                firsts.append(view)
        counts = np.diff(firsts, append=len(angles))
        values = np.add.reduceat(self.values, firsts, axis=1) / counts[:, None].astype("float32")
        geometry = replace(self.geometry, angles_deg=np.add.reduceat(angles, firsts) / counts)
        return Sinograms(geometry, values, self.averaged / np.mean(1 / counts))

    def within(self, diameter: float) -> Sinograms:
        """On a detector that just covers this circle: cut, or continued with zeros."""
        old = self.geometry
        half = diameter / 2 / old.pitch
        first, end = math.floor(old.axis_bin - half), math.ceil(old.axis_bin + half) + 1
        padding = max(0, -first), max(0, end - old.bins)
        values = np.pad(self.values[..., max(0, first) : end], ((0, 0), (0, 0), padding))
        geometry = replace(old, bins=end - first, axis_bin=old.axis_bin - first)
        return replace(self, geometry=geometry, values=values)

    def middle(self, arc_deg: float) -> Sinograms:
        angles = self.geometry.angles_deg
        return self._of_views(np.abs(angles - angles[[0, -1]].mean()) <= arc_deg / 2 + 1e-3)

    def _of_views(self, kept: np.ndarray) -> Sinograms:
        geometry = replace(self.geometry, angles_deg=self.geometry.angles_deg[kept])
        return replace(self, geometry=geometry, values=self.values[:, kept])

    def thinned(self, views: int) -> Sinograms:
        last = len(self.geometry.angles_deg) - 1
        return self._of_views(np.unique(np.linspace(0, last, views).round().astype(int)))

    def with_axis(self, axis_bin: float) -> Sinograms:
        return replace(self, geometry=replace(self.geometry, axis_bin=axis_bin))


def shifted(values: np.ndarray, bins: np.ndarray) -> np.ndarray:
    """Each slice moved along the detector, by a spline that hardly blurs it."""
    if not bins.any():
        return values
    places = np.arange(values.shape[2])
    moved = [
        make_interp_spline(places, each, 5, axis=1)((places - by).clip(0, places[-1]))
        for each, by in zip(values, bins, strict=True)
    ]
    return np.array(moved, values.dtype)
