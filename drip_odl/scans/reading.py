"""`read_scan`: a file or an array, and the user's options, as one scan."""

import math
from collections.abc import Container
from dataclasses import replace
from functools import cache
from os import PathLike
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from drip_odl.errors import InputError, blame, check_choices, flag
from drip_odl.scans.angles import angles_deg, in_one_turn, kept_views, read_angles
from drip_odl.scans.arrays import in_memory, read_arrays
from drip_odl.scans.frames import Frames, Stored
from drip_odl.scans.geometry import LENGTHS, ScanGeometry
from drip_odl.scans.hdf5 import open_file, read_exchange
from drip_odl.scans.helsinki import read_helsinki
from drip_odl.scans.intensities import as_line_integrals, check_values
from drip_odl.scans.layout import (
    like_projections,
    likely_layouts,
    refuse_transposed,
    with_given_layout,
)
from drip_odl.scans.lost_views import lost_views, without_views
from drip_odl.scans.nexus import read_nexus
from drip_odl.scans.options import ScanOptions
from drip_odl.scans.rotation import where_it_turns
from drip_odl.scans.scan import Scan

MOST_BINS, MOST_VIEWS = 16_384, 50_000
_FEWEST_BINS = 8
_HDF5 = (".h5", ".hdf5", ".hdf", ".nxs", ".nx", ".nx5", ".nexus")
_EXTRAS = ("angles", "flats", "darks")
_POSITIVE = ("bin_size", "source_distance", "field_of_view", "keep_arc_deg")


def read_scan(source: Any, **options: Any) -> Scan:
    """A measured scan. The options are those of `drip-odl inspect`, such as `arc_deg=180`.

    The scan, `angles`, `flats` and `darks` are each a path or an array.
    """
    extras = {name: options[name] for name in _EXTRAS if options.get(name) is not None}
    arrays = [name for name in extras if not isinstance(extras[name], str | PathLike)]
    given = ScanOptions(**{name: options[name] for name in options if name not in arrays})
    _check(given, extras)
    stored = _read(source, "the array", given.entry)
    name = Path(source).resolve().name if isinstance(source, str | PathLike) else "the array"
    if "angles" in extras:
        stored = replace(stored, angles=read_angles(extras["angles"]), angle_unit="")
    flats, darks = (
        _read(extras[role], f"the array of {role}").frames if role in extras else own
        for role, own in (("flats", stored.flats), ("darks", stored.darks))
    )
    stored = replace(stored, flats=flats, darks=darks)
    if given.layout:
        stored = replace(stored, frames=with_given_layout(stored.frames, given.layout))
    if given.layout or stored.fixed_layout:
        return _scan(name, replace(stored, fixed_layout=True), given)
    return _in_found_layout(name, stored, given)


def _in_found_layout(name: str, stored: Stored, given: ScanOptions) -> Scan:
    """The one in which the object turns, else the one that the shape and the totals suggest."""

    @cache  # the likely layout is needed again if the object turns in none
    def read(frames: Frames) -> Scan:
        note = f"The array's axes are read as {', '.join(frames.axes)}."
        notes = stored.notes + (note,) * (frames.axes != stored.frames.axes)
        return _scan(name, replace(stored, frames=frames, notes=notes), given)

    frames, angles = stored.frames, None if stored.angles is None else stored.angles.size
    likely = [frames] if stored.flats else likely_layouts(frames, angles)
    if not given.operator and (scan := where_it_turns(likely, read)):
        return scan
    if len(likely) > 1:
        raise InputError(
            f"{frames.name} has shape {frames.stored_shape}, and may hold projections or "
            "sinograms. Give --layout views,slices,bins or --layout slices,views,bins, or "
            "views,bins,slices for projections whose rotation axis is horizontal."
        )
    return read(likely[0])


def _scan(name: str, stored: Stored, given: ScanOptions) -> Scan:
    frames, views, bins = stored.frames, *map(stored.frames.length, ("views", "bins"))
    if not (_FEWEST_BINS <= bins <= MOST_BINS and 2 <= views <= MOST_VIEWS):
        raise InputError(
            f"{frames.name} has {views} views of {bins} bins. Give 2 to {MOST_VIEWS:,} views of "
            f"{_FEWEST_BINS} to {MOST_BINS:,} bins: check --layout, or bin the frames."
        )
    if given.operator:
        kept = np.arange(views)
        angles = kept.astype(float)  # the operator has its own
    else:
        angles = in_one_turn(angles_deg(stored, given))
        kept = kept_views(angles, given)
        frames = replace(frames, chosen=kept if frames.chosen is None else frames.chosen[kept])
        angles = angles[kept] + 360 * (angles[kept] < angles[kept[0]])
    geometry = _geometry(stored, given, angles)
    flats, darks = (
        field and like_projections(field, stored.frames, role)
        for role, field in (("flats", stored.flats), ("darks", stored.darks))
    )
    scan = Scan(
        name,
        stored.format,
        frames,
        None if given.counts or given.line_integrals else flats,
        None if given.line_integrals else darks,
        geometry,
        given,
        given.field_of_view or _own_field_of_view(stored, given) or geometry.width,
        stored.size
        or (round(given.field_of_view / geometry.pitch) if given.field_of_view else bins),
        "as given" if given.bin_size else "mm" if "bin_size" in stored.geometry else "bin",
        "axis_bin" in stored.geometry,
        stored.notes,
    )
    all_views = stored.frames.read(scan.sample)
    sample = all_views[:, kept]
    values = as_line_integrals(scan, scan.sample, sample)
    lost = lost_views(scan, values)
    if not (stored.fixed_layout or given.operator):
        refuse_transposed(stored.frames, np.delete(all_views, kept[lost], axis=1))
    check_values(scan, sample, values)
    return without_views(scan, lost) if lost.any() else scan


def _check(given: ScanOptions, extras: Container[str]) -> None:
    check_choices(given)
    for name in (*_POSITIVE, "detector_distance"):
        value = getattr(given, name)
        if value is not None and not (0 <= value < math.inf and (value or name not in _POSITIVE)):
            raise InputError(f"{flag(name)} must be above zero, not {value}.")
    geometric = (
        "arc_deg",
        "angles",
        *LENGTHS,
        "field_of_view",
        "keep_arc_deg",
        "keep_views",
        "cone_beam",
    )
    clashes = [("arc_deg", "angles"), ("counts", "line_integrals"), ("counts", "flats")]
    clashes += [("line_integrals", "flats"), *(("operator", name) for name in geometric)]
    for pair in clashes:
        if all(name in extras or getattr(given, name) for name in pair):
            raise InputError(f"Give {flag(pair[0])} or {flag(pair[1])}, not both.")


def _read(source: Any, array_name: str, entry: str | None = None) -> Stored:
    if not isinstance(source, str | PathLike):
        return in_memory(source, array_name)
    if not (path := Path(source)).exists():
        raise InputError(f"{path} does not exist. Check the path.")
    if path.suffix.lower() == ".mat":
        return read_helsinki(path)
    if path.is_dir() or not (path.suffix.lower() in _HDF5 or h5py.is_hdf5(path)):
        return read_arrays(path)
    remedy = "It may be cut short or damaged: copy it again."
    with blame(f"{path} cannot be read as HDF5", remedy), open_file(path) as file:
        if entry is None and "data" in list(file.get("exchange", ())):
            return read_exchange(path, file)
        return read_nexus(path, file, entry)


def _own_field_of_view(stored: Stored, given: ScanOptions) -> float | None:
    return None if any(getattr(given, name) for name in LENGTHS) else stored.field_of_view


def _geometry(stored: Stored, given: ScanOptions, angles: np.ndarray) -> ScanGeometry:
    bins = stored.frames.length("bins")
    lengths = {n: getattr(given, n) for n in LENGTHS if getattr(given, n) is not None}
    fields = {"axis_bin": (bins - 1) / 2} | stored.geometry | lengths
    missing = [name for name in LENGTHS if name not in fields]
    if missing and (given.cone_beam or {"source_distance", "detector_distance"} & fields.keys()):
        raise InputError(
            "A fan or cone needs --source-distance, --detector-distance and --bin-size, all in one "
            f"unit. Add {flag(missing[0])}."
        )
    geometry = ScanGeometry(angles, bins, **fields)
    if (geometry.source_distance or math.inf) <= 0.75 * (given.field_of_view or geometry.width):
        raise InputError(
            f"The source, {geometry.source_distance:g} from the axis, would lie in the image. Give "
            "--source-distance in the unit of --bin-size, or a smaller --field-of-view."
        )
    return geometry
