"""What Data Exchange and NeXus files share, and the Data Exchange reader."""

import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from drip_odl.errors import InputError
from drip_odl.scans.frames import Frames, Stored

_MILLIMETRES = {"m": 1e3, "cm": 10.0, "mm": 1.0, "um": 1e-3, "µm": 1e-3, "μm": 1e-3, "nm": 1e-6}
_MILLIMETRES |= {"metre": 1e3, "meter": 1e3, "millimetre": 1.0, "millimeter": 1.0, "micron": 1e-3}
_MILLIMETRES |= {"micrometre": 1e-3, "micrometer": 1e-3}


def open_file(path: Path) -> h5py.File:
    importlib.import_module("hdf5plugin")  # registers the detectors' compression filters
    return h5py.File(path, "r", locking=False)


def texts(node: Any, attribute: str) -> list[str]:
    values = np.atleast_1d(node.attrs.get(attribute, [])).ravel()
    return [(v.decode() if isinstance(v, bytes) else str(v)).strip() for v in values]


def text(node: Any, attribute: str) -> str:
    return "".join(texts(node, attribute)[:1])


def unit(node: Any) -> str:
    return (text(node, "units") or text(node, "unit")).lower()


def millimetres(node: Any) -> float | None:
    """None unless the field holds a length other than zero, with its unit."""
    factor = _MILLIMETRES.get(unit(node).removesuffix("s")) if node is not None else None
    length = abs(factor * float(np.ravel(node[()])[0])) if factor else 0
    return length if 0 < length < np.inf else None


def frames_at(path: Path, file: h5py.File, location: str) -> Frames:
    _check_links(path, file, location)

    @contextmanager
    def opener() -> Iterator[h5py.Dataset]:
        with open_file(path) as opened:
            yield opened[location]

    return Frames.of(f"{location} in {path}", opener)


def _check_links(path: Path, file: h5py.File, location: str) -> None:
    if file.get(location) is None:
        link = file.get(location, getlink=True)
        target = getattr(link, "filename", None) or getattr(link, "path", "nothing")
        raise InputError(
            f"{location} in {path} leads to {target}, which cannot be opened. Put the files "
            "that it links to beside it."
        )
    _check_sources(file[location])


def _check_sources(data: Any) -> None:
    """HDF5 reads a virtual data set's missing parts as zeros, without an error."""
    if not getattr(data, "is_virtual", False):
        return
    home = Path(data.file.filename)
    for name, location in {source[1:3] for source in data.virtual_sources()}:
        if "%b" in name + location:  # a series, which is as long as the files that exist
            continue
        places = [home.parent / name, home.parent / Path(name).name, Path(name)]
        found = home if name == "." else next(filter(Path.is_file, places), None)
        if found is None:
            raise InputError(
                f"{data.name} in {home} takes frames from {name}, which is missing. Put the files "
                "that it links to beside it."
            )
        with open_file(found) as source:
            _check_links(found, source, location)


def read_exchange(path: Path, file: h5py.File) -> Stored:
    def frames(name: str) -> Frames | None:
        location = f"exchange/{name}"
        if file.get(location, getlink=True) is None or getattr(file.get(location), "size", 1) == 0:
            return None
        found = frames_at(path, file, location)
        axes = ":".join(texts(file[location], "axes")).lower().split(":")
        names = tuple({"x": "bins", "y": "slices"}.get(axis, "views") for axis in axes)
        return found.with_axes(names) if sorted(names) == sorted(found.layout) else found

    data, theta = frames("data"), file.get("exchange/theta")
    if data is None:
        raise InputError(f"exchange/data in {path} is empty. Give a scan with projections.")
    detector = "measurement/instrument/detector"
    sizes = (millimetres(file.get(f"{detector}/{n}pixel_size_x")) for n in ("actual_", ""))
    bin_size = next(filter(None, sizes), None)
    return Stored(
        "Data Exchange",
        data,
        frames("data_white"),
        frames("data_dark"),
        angles=None if theta is None else np.array(theta, dtype=float),
        angle_unit="" if theta is None else unit(theta),
        geometry={"bin_size": bin_size} if bin_size else {},
    )
