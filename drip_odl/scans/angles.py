"""A scan's angles in degrees, from its file or from options."""

import math
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from drip_odl.errors import InputError, blame
from drip_odl.scans.frames import Stored
from drip_odl.scans.layout import transposed_hint
from drip_odl.scans.options import ScanOptions
from drip_odl.tables import read_table

_RADIANS_AT_MOST = 2.02 * math.pi
_SLACK_DEG = 1e-3


def read_angles(source: Any) -> np.ndarray:
    """From a file's path or from numbers."""
    name: Path | str = "The array of angles"
    if not isinstance(source, str | PathLike):
        with blame("The angles are not numbers", "Give a path, or one number per view."):
            table = np.atleast_2d(np.asarray(source, float))
    elif not (name := Path(source)).is_file():
        raise InputError(f"{name} does not exist. Give --angles a file with one angle per view.")
    elif name.suffix.lower() == ".npy":
        with blame(f"{name} cannot be read", "Save the angles with numpy.save."):
            table = np.atleast_2d(np.load(name, allow_pickle=False)).astype(float)
    else:
        table = read_table(name, "angles")
    if table.shape[1:] == (2,) and len(table) > 1 and (np.diff(table[:, 0]) == 1).all():
        table = table[:, 1:]  # numbered rows
    if sum(length > 1 for length in table.shape) > 1:
        raise InputError(
            f"{name} is a table of shape {table.shape}. Give --angles one column of numbers, "
            "with points for decimals."
        )
    return table.ravel()


def angles_deg(stored: Stored, options: ScanOptions) -> np.ndarray:
    frames, views = stored.frames, stored.frames.length("views")
    if options.arc_deg is not None:
        return _even_angles(options.arc_deg, stored)
    if stored.angles is None:
        raise InputError(f"{frames.name} has no angles. Give --arc-deg, or --angles FILE.")
    angles, source = stored.angles.ravel(), options.angles or frames.name
    if len(angles) != views:
        raise InputError(
            f"There are {len(angles)} angles for {views} views. "
            + (
                transposed_hint(frames)
                if len(angles) == frames.length("bins")
                else "Give --angles a file with one per view, or --arc-deg for even steps."
            )
        )
    if not np.isfinite(angles).all() or np.ptp(angles) == 0:
        raise InputError(
            f"The angles of {source} are all equal or hold NaN. Give --angles or --arc-deg."
        )
    in_radians = (options.angle_unit or stored.angle_unit).startswith("rad")
    span = np.ptp(angles)
    if not options.angle_unit and (
        span > 2 * _RADIANS_AT_MOST if in_radians else span <= _RADIANS_AT_MOST
    ):
        said, seem = ("radians", "degrees") if in_radians else ("degrees", "radians")
        raise InputError(
            f"The angles of {source} span {span:.4g} {said}, and look like {seem}. Give "
            f"--angle-unit {seem}, or --angle-unit {said} if they are right."
        )
    return np.rad2deg(angles) if in_radians else angles


def _even_angles(arc_deg: float, stored: Stored) -> np.ndarray:
    if not _RADIANS_AT_MOST < abs(arc_deg) <= 2 * 360:
        raise InputError(
            f"--arc-deg is {arc_deg:g}. Give degrees, not radians: from 7 to 720. For another "
            "arc, give --angles."
        )
    if stored.gap:
        raise InputError(
            f"Files may be missing or stray in {stored.frames.name}: {stored.gap}. Correct the "
            "folder, or give --angles with one angle per file."
        )
    return np.linspace(0, arc_deg, stored.frames.length("views"), endpoint=False)


def in_one_turn(angles: np.ndarray) -> np.ndarray:
    """Within 360°, and in one piece if the arc passes through zero."""
    gaps = np.diff(np.sort(angles))
    if np.ptp(angles) <= 360 and gaps.max() < 361 - np.ptp(angles) + np.median(gaps):
        return angles
    folded = np.sort(angles % 360)
    start = folded[(np.diff(folded, append=folded[0] + 360).argmax() + 1) % len(folded)]
    return start + (angles % 360 - start) % 360


def kept_views(angles: np.ndarray, options: ScanOptions) -> np.ndarray:
    """Their indices, by ascending angle from the start of the kept arc."""
    order = np.argsort(angles, kind="stable")
    start = angles.min() if options.keep_from_deg is None else options.keep_from_deg
    if options.keep_arc_deg is not None or options.keep_from_deg is not None:
        along = (angles - start + _SLACK_DEG) % 360
        first_turn = angles - angles.min() < 360 - _SLACK_DEG  # the view at 360° repeats the first
        order = np.argsort(along, kind="stable")
        order = order[
            first_turn[order] & (along[order] <= (options.keep_arc_deg or 360) + 2 * _SLACK_DEG)
        ]
        covered = np.ptp(along[order]) if len(order) else 0
        if (options.keep_arc_deg or 0) > covered + 2.5 * np.median(np.diff(np.sort(angles))):
            raise InputError(
                f"The scan runs from {angles.min():g}° to {angles.max():g}°, and has only "
                f"{covered:g}° of the arc to keep. Lower --keep-arc-deg or --keep-from-deg."
            )
    count = len(order) if options.keep_views is None else options.keep_views
    if not 2 <= count <= len(order):
        raise InputError(
            f"{count} of {len(order)} views would be kept. Keep at least 2 and at most all, with "
            "--keep-views and --keep-arc-deg."
        )
    return order[np.arange(count) * len(order) // count]
