"""Which axis of a bare array holds the views. Every view sees the same total attenuation."""

import re
from collections.abc import Sequence
from itertools import permutations

import numpy as np

from drip_odl.errors import InputError
from drip_odl.scans.air import edge_levels
from drip_odl.scans.frames import Frames

_SAMPLES = 48
_CLEARLY, _SURELY = 3.0, 6.0
FEWEST_VIEWS = 4
_CUT_OFF = 0.25  # the scatter at an edge, over that of all values
_STEADY = 0.005  # totals that vary by less count as equal


def with_given_layout(frames: Frames, layout: str) -> Frames:
    names = re.findall(r"[a-z]+", layout.lower())
    if sorted(names) != sorted(frames.axes):
        raise InputError(
            f"--layout is {layout}, but {frames.name} has shape {frames.stored_shape}. Give "
            f"{','.join(frames.axes)} in the order that it stores them."
        )
    return frames.with_axes(names)


def likely_layouts(frames: Frames, angles: int | None) -> list[Frames]:
    """Projections or sinograms, by the number of angles or else by the totals; both if unclear."""
    views, slices = frames.length("views"), frames.length("slices")
    if slices < FEWEST_VIEWS or (angles == views != slices):
        return [frames]
    swapped = frames.with_axes(["slices", "views", "bins"])
    if views < FEWEST_VIEWS or (angles == slices != views):
        return [swapped]
    cube = np.nan_to_num(
        frames.read(*(slice(0, n, -(-n // _SAMPLES)) for n in (slices, views))), posinf=0, neginf=0
    )
    if edge_levels(cube).std(axis=(1, 2)).max() > _CUT_OFF * cube.std():
        return [frames, swapped]  # the totals of a wide object say nothing
    totals = cube.sum(2, dtype=float)
    least = _STEADY * cube.shape[2] * cube.std()
    over_slices, over_views = (totals.std(axis).mean() + least for axis in (0, 1))
    # In a uniform rod the totals are the same both ways, but only the views differ.
    profiles = np.cumsum(cube - cube.mean(2, keepdims=True), axis=2, dtype=float)
    between_slices, between_views = (profiles.std(axis).mean() for axis in (0, 1))
    for_views, for_slices = over_slices * between_views, over_views * between_slices
    if max(for_views, for_slices) <= _SURELY * min(for_views, for_slices):
        return [frames, swapped]
    return [frames if for_views > for_slices else swapped]


def like_projections(frames: Frames, projections: Frames, role: str) -> Frames:
    """Flats or darks, with the detector's axes in the projections' order."""
    own = projections.axes
    detector = ["slices"] * ("slices" not in own) + [axis for axis in own if axis != "views"]
    for axes in (detector, ["views", *detector], own, frames.axes):
        if len(axes) == len(frames.axes):
            found = frames.with_axes(axes)
            if all(found.length(axis) == projections.length(axis) for axis in detector):
                return found
    raise InputError(
        f"The {role} in {frames.name} have shape {frames.stored_shape}, but the projections "
        f"{projections.stored_shape}. Give --{role} frames of the same detector, or check --layout."
    )


def refuse_transposed(frames: Frames, sinograms: np.ndarray) -> None:
    """For (slices, views, bins) of counts or line integrals."""
    values = np.nan_to_num(sinograms, posinf=0, neginf=0)
    over_views, over_bins = (values.mean(axis).std(1).mean() for axis in (2, 1))
    if over_views > _CLEARLY * over_bins and over_views > 0.2 * values.std(axis=(1, 2)).mean():
        raise InputError(f"{transposed_hint(frames)} Its rows differ in total, as views do not.")


def transposed_hint(frames: Frames, others: Sequence[list[str]] = ()) -> str:
    """Without `others` to offer, the views seem to lie where the bins were taken to be."""
    place = frames.axes.index("bins")
    others = others or [list(o) for o in permutations(frames.axes) if o[place] == "views"]
    return (
        f"{frames.name} looks transposed. If so, give --layout "
        f"{' or '.join(map(','.join, others))}; if not, --layout {','.join(frames.axes)}."
    )
