"""Which axis of a bare array holds the views. Every view sees the same total attenuation."""

import re

import numpy as np

from drip_odl.errors import InputError
from drip_odl.scans.frames import Frames

_SAMPLES = 48
_CLEARLY = 3.0
_FEWEST_VIEWS = 4
_STEADY = 0.02  # totals that vary by less count as equal


def with_given_layout(frames: Frames, layout: str) -> Frames:
    names = re.findall(r"[a-z]+", layout.lower())
    expected = [axis for axis in frames.layout if axis]
    if sorted(names) != sorted(expected):
        raise InputError(
            f"--layout is {layout}, but {frames.name} has shape {frames.stored_shape}. Give "
            f"{','.join(expected)} in the order that it stores them."
        )
    given = iter(names)
    return frames.with_layout(tuple(axis and next(given) for axis in frames.layout))


def with_found_layout(frames: Frames, angles: int | None) -> Frames:
    """Projections or sinograms, by the number of angles where that tells, else by the values."""
    views, slices = frames.length("views"), frames.length("slices")
    swap = {"views": "slices", "slices": "views"}
    swapped = frames.with_layout(tuple(swap.get(axis, axis) for axis in frames.layout))
    if slices < _FEWEST_VIEWS or (angles == views != slices):
        return frames
    if views < _FEWEST_VIEWS or (angles == slices != views):
        return swapped
    cube = np.nan_to_num(
        frames.read(*(slice(0, n, -(-n // _SAMPLES)) for n in (slices, views))), posinf=0, neginf=0
    )
    totals = cube.sum(2, dtype=float)
    least = _STEADY * cube.shape[2] * cube.std()
    over_slices, over_views = (totals.std(axis).mean() + least for axis in (0, 1))
    # In a uniform rod the totals are the same both ways, but only the views differ.
    profiles = np.cumsum(cube - cube.mean(2, keepdims=True), axis=2, dtype=float)
    between_slices, between_views = (profiles.std(axis).mean() for axis in (0, 1))
    for_views, for_slices = over_slices * between_views, over_views * between_slices
    if max(for_views, for_slices) <= _CLEARLY * min(for_views, for_slices):
        raise InputError(
            f"{frames.name} has shape {frames.stored_shape}, and may hold projections or "
            "sinograms. Give --layout views,slices,bins or --layout slices,views,bins."
        )
    return frames if for_views > for_slices else swapped


def refuse_transposed(frames: Frames, sinograms: np.ndarray) -> None:
    """For (slices, views, bins) of counts or line integrals."""
    values = np.nan_to_num(sinograms, posinf=0, neginf=0)
    over_views, over_bins = (values.mean(axis).std(1).mean() for axis in (2, 1))
    if over_views > _CLEARLY * over_bins and over_views > 0.2 * values.std(axis=(1, 2)).mean():
        raise InputError(f"{transposed_hint(frames)} Its rows differ in total, as views do not.")


def transposed_hint(frames: Frames) -> str:
    swap = {"views": "bins", "bins": "views"}
    stored, other = (",".join(m.get(a, a) for a in frames.layout if a) for m in ({}, swap))
    return (
        f"{frames.name} looks transposed. If so, give --layout {other}; if not, --layout {stored}."
    )
