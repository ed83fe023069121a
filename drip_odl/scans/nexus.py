"""NeXus: NXtomo entries, and beamline files that only have an NXdata group."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from drip_odl.errors import InputError
from drip_odl.scans.frames import Frames, Stored
from drip_odl.scans.hdf5 import frames_at, millimetres, text, texts, unit

_PROJECTION, _FLAT, _DARK = 0, 1, 2
_NOT_ANGLE_NAME = re.compile(r"time|index|frame|image|number|point|pixel|^[xyz]$", re.IGNORECASE)
_ANGLE_NAME = re.compile(r"angle|theta|omega|rot(?!o)|phi(?![a-z])", re.IGNORECASE)

Groups = dict[str, h5py.Group]
"""By their path from the root, which for a linked group is not the one that h5py reports."""


def read_nexus(path: Path, file: h5py.File, wanted: str | None) -> Stored:
    groups = dict(_walk(file, "", set()))
    signal = _choose(path, groups, wanted)
    frames, home = frames_at(path, file, signal), signal.rpartition("/")[0]
    entries = [p for p in _of_class(groups, "NXentry", "NXsubentry") if home.startswith(f"{p}/")]
    entry = max(entries, key=len, default="")
    near = {home: groups[home]} | {
        p: g for p, g in groups.items() if f"{p}/".startswith(f"{entry}/")
    }
    angles, view_axis = _angles(groups[home], frames)
    if angles is None:
        angles = _field(near, "rotation_angle")
    if frames.layout[view_axis] in ("slices", "bins"):
        axes = [axis for axis in frames.axes if axis != "views"]
        axes.insert(frames.axes.index(frames.layout[view_axis]), "views")
        frames = frames.with_axes(axes)
    stored = Stored(
        "NXtomo" if _is_tomo(groups.get(entry)) else "NeXus",
        frames,
        angles=None if angles is None else np.array(angles, dtype=float).ravel(),
        angle_unit="" if angles is None else unit(angles),
        geometry=_geometry(near),
        notes=(
            f"Frames from {signal}" + ("." if angles is None else f", angles from {angles.name}."),
        ),
    )
    keys = _image_keys(near)
    return stored if keys is None else _sorted_by_key(stored, np.ravel(keys), path)


def _walk(group: h5py.Group, location: str, above: set[Any]) -> Iterator[tuple[str, h5py.Group]]:
    """Follows links, which h5py's own walk does not. `get` gives None for a dead one."""
    yield location, group
    for name in group:
        child = group.get(name)
        if isinstance(child, h5py.Group) and child.id not in above | {group.id}:
            yield from _walk(child, f"{location}/{name}", above | {group.id})


def _of_class(groups: Groups, *classes: str) -> Groups:
    return {path: group for path, group in groups.items() if text(group, "NX_class") in classes}


def _is_tomo(entry: h5py.Group | None) -> bool:
    definition = None if entry is None else entry.get("definition")
    return definition is not None and "nxtomo" in str(definition[()]).lower()


def _signal_name(group: h5py.Group) -> str:
    marked = (n for n in group if group.get(n) is not None and text(group[n], "signal") == "1")
    named = text(group, "signal")
    return named if named in list(group) else next(marked, "data")


def _choose(path: Path, groups: Groups, wanted: str | None) -> str:
    """The path of the frames: of all candidates, the only one of the most telling kind."""
    inside = "/" + (wanted or "").strip("/")
    ranks: dict[str, tuple[bool, ...]] = {}
    seen, tomo = set(), [f"{p}/" for p, group in groups.items() if _is_tomo(group)]
    for location, group in _of_class(groups, "NXdata", "NXdetector").items():
        name = _signal_name(group)
        data = group.get(name)
        if name not in list(group) or not f"{location}/".startswith(inside.rstrip("/") + "/"):
            continue
        if data is not None and sum(n > 1 for n in getattr(data, "shape", None) or ()) < 2:
            continue
        plotted = text(group, "NX_class") == "NXdata"
        turning = plotted and any(_is_angle(n, group.get(n)) for n in group)
        in_tomo, alive = location.startswith(tuple(tomo)), data is not None
        ranks[f"{location}/{name}"] = (
            alive and (turning or in_tomo),
            in_tomo,
            turning,
            alive,
            plotted,
        )
    best = []
    for location, rank in ranks.items():
        data = groups[""].get(location)
        identity = location if data is None else data.id
        if rank == max(ranks.values()) and identity not in seen:
            best.append(location)
            seen.add(identity)
    if len(best) != 1:
        places = ", ".join(location.rpartition("/")[0] for location in best)
        raise InputError(
            f"{path} holds several scans: {places}. Choose one with --entry."
            if best
            else f"{path} has no exchange/data, and no NXdata or NXdetector with frames under "
            f"{inside}. Check --entry, or save the projections as .npy or TIFF."
        )
    return best[0]


def _is_angle(name: str, field: Any) -> bool:
    if not isinstance(field, h5py.Dataset) or sum(n > 1 for n in field.shape or ()) != 1:
        return False
    return unit(field).startswith(("deg", "rad", "°")) or (
        not unit(field) and bool(_ANGLE_NAME.search(name))
    )


def _angles(group: h5py.Group, frames: Frames) -> tuple[h5py.Dataset | None, int]:
    """The field that turns the most, a declared axis before others, and the axis it runs along."""
    signal = group[_signal_name(group)]
    axes = re.split(r"\s*[:,]\s*", ":".join(texts(group, "axes") or texts(signal, "axes")))
    fields = {name: group.get(name) for name in group}
    turning = [n for n, field in fields.items() if _is_angle(n, field) and np.nanstd(field) > 0]
    first = max(0, "".join(a[:1] or " " for a in frames.layout).find("v"))
    # Else the frames' own axis, if it has no unit and is not named as something else.
    turning = turning or [
        name
        for name in axes[first : first + 1]
        if fields.get(name) is not None and not (unit(fields[name]) or _NOT_ANGLE_NAME.search(name))
    ]
    if not turning:
        return None, first
    name = max(turning, key=lambda n: (np.nanstd(fields[n]) > 0.1, n in axes, np.nanstd(fields[n])))
    declared = re.findall(r"\d+", text(group, f"{name}_indices"))[:1] or (
        [str(axes.index(name))] if name in axes else []
    )
    return fields[name], int(declared[0]) if declared else first


def _field(groups: Groups, *names: str) -> h5py.Dataset | None:
    """The first name that any group has, in any letter case."""
    links = [
        (g, name)
        for wanted in names
        for g in groups.values()
        for name in g
        if name.lower() == wanted
    ]
    found = (group.get(name) for group, name in links)
    return next((field for field in found if isinstance(field, h5py.Dataset)), None)


def _image_keys(groups: Groups) -> h5py.Dataset | None:
    keys = _field(groups, "image_key_control", "image_key", "imagekey")
    dead = [location for location, group in groups.items() if "image_key" in list(group)]
    if keys is None and dead:
        raise InputError(
            f"{dead[0]}/image_key is a dead link, so flats and darks cannot be told from "
            "projections. Put the file that it links to beside this one."
        )
    return keys


def _geometry(groups: Groups) -> dict[str, float]:
    detectors = _of_class(groups, "NXdetector")
    bin_size = millimetres(_field(detectors, "x_pixel_size"))
    behind = millimetres(_field(detectors, "distance"))
    source = millimetres(_field(_of_class(groups, "NXsource"), "distance"))
    # ESRF's files add the pixel's size at the sample, which allows for any optics.
    pitch = millimetres(_field(_of_class(groups, "NXsample"), "x_pixel_size"))
    # A synchrotron's source is so far away that its beam is parallel.
    if not (source and behind and source < 10_000):
        bin_size, distances = pitch or bin_size, {}
    else:
        bin_size = pitch * (1 + behind / source) if pitch else bin_size
        distances = {"source_distance": source, "detector_distance": behind}
    return {"bin_size": bin_size, **distances} if bin_size else {}


def _sorted_by_key(stored: Stored, keys: np.ndarray, path: Path) -> Stored:
    frames, angles = stored.frames, stored.angles
    if len(keys) != frames.length("views"):
        raise InputError(
            f"{path} has {len(keys)} image keys for {frames.length('views')} frames. The scan may "
            "have been cut short: write one key per frame."
        )
    projections, flats, darks = (
        replace(frames, chosen=np.flatnonzero(keys == key)) if key in keys else None
        for key in (_PROJECTION, _FLAT, _DARK)
    )
    if projections is None:
        raise InputError(f"No frame in {path} has image key 0. Give a scan with projections.")
    if angles is not None and len(angles) == len(keys):
        angles = angles[keys == _PROJECTION]
    return replace(stored, frames=projections, flats=flats, darks=darks, angles=angles)
