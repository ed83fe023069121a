"""Only numbers: arrays in memory, .npy, CSV, and TIFF files and folders."""

import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from drip_odl.errors import InputError, blame
from drip_odl.files import files_in
from drip_odl.linear.linear_map import as_tensor
from drip_odl.scans.frames import Frames, Stored
from drip_odl.tables import read_table

_TIFF = (".tif", ".tiff")
_TEXT = (".csv", ".tsv", ".txt")
_ROLES = {
    "flats": r"flat|white|open.?beam|(?<![a-z])(ob|ff)(?![a-z])",
    "darks": r"dark|(?<![a-z])df(?![a-z])",
}


def read_arrays(path: Path) -> Stored:
    suffix = path.suffix.lower()
    if path.is_dir():
        return _read_folder(path)
    if suffix in _TEXT:
        table, notes = without_labels(read_table(path, "a sinogram"))
        frames = Frames.of(str(path), lambda: nullcontext(table))
        return Stored("CSV", frames, fixed_layout=False, notes=notes)
    if suffix == ".npy":
        frames = Frames.of(str(path), lambda: nullcontext(np.load(path, "r", allow_pickle=False)))
        return Stored("NumPy", frames, fixed_layout=False)
    if suffix in _TIFF:
        return Stored("TIFF", Frames.of(str(path), lambda: _opened_tiff(path)), fixed_layout=False)
    raise InputError(
        f"{path} is of no known format. Give a Helsinki .mat, HDF5, NeXus, TIFF, .npy or CSV "
        "file, or a folder of TIFF files."
    )


def in_memory(values: Any, name: str) -> Stored:
    """Masked entries count as NaN."""
    if isinstance(values, np.ma.MaskedArray):
        values = np.ma.filled(values.astype("float32"), np.nan)
    elif not isinstance(values, np.ndarray):  # a memory map is not copied
        values = as_tensor(values).numpy(force=True)
    return Stored("array", Frames.of(name, lambda: nullcontext(values)), fixed_layout=False)


def without_labels(table: np.ndarray) -> tuple[np.ndarray, tuple[str, ...]]:
    """No detector gives a first row or column that climbs in even steps."""

    def climbs(line: np.ndarray) -> bool:
        steps = np.diff(line[1:])
        return len(steps) > 4 and steps.min() > 0 and np.ptp(steps) <= 0.05 * steps.min()

    rows, columns = (
        int(climbs(table[0]) and len(table) > 1),
        int(climbs(table[:, 0]) and table.shape[1] > 1),
    )
    dropped = [kind for kind, count in (("row", rows), ("column", columns)) if count]
    return table[rows:, columns:], tuple(f"The first {kind} holds labels." for kind in dropped)


@dataclass(frozen=True)
class _Pages:
    """Pictures of one shape as one array, decoded one at a time."""

    sources: Sequence[Any]
    shape: tuple[int, ...]
    dtype: np.dtype

    def __getitem__(self, index: tuple[Any, ...]) -> np.ndarray:
        if isinstance(index[0], slice):
            return np.stack([self._part(source, index[1:]) for source in self.sources[index[0]]])
        return self._part(self.sources[index[0]], index[1:])

    def _part(self, source: Any, index: tuple[Any, ...]) -> np.ndarray:
        name = source if isinstance(source, Path) else source.parent.filehandle.name
        remedy = "Copy it again, or remove it."
        with (
            blame(f"{name} cannot be read", remedy),
            (
                _opened_tiff(source) if isinstance(source, Path) else nullcontext(source.asarray())
            ) as picture,
        ):
            if picture.shape != self.shape[1:]:
                raise InputError(
                    f"{name} has shape {picture.shape}, not {self.shape[1:]}. {remedy}"
                )
            return np.array(picture[index])


def _refuse_damage(record: logging.LogRecord) -> bool:
    """tifffile only logs a broken chain of pages, and returns those before the break."""
    if record.levelno >= logging.ERROR:
        raise ValueError(record.getMessage().rpartition("> ")[2])
    return False


@contextmanager
def _opened_tiff(path: Path) -> Iterator[Any]:
    tifffile.logger().addFilter(_refuse_damage)
    try:
        with tifffile.TiffFile(path) as file:
            series, first = file.series[0], file.pages.first
            # Without a description, tifffile stores any 3 or 4 pictures as colours.
            if series.axes.endswith("S") and not file.is_shaped:
                raise InputError(f"{path} is in colour. Give the detector's own grey values.")
            if len(file.series) == 1 and series.dataoffset is not None:
                yield np.memmap(
                    path, file.byteorder + series.dtype.char, "r", series.dataoffset, series.shape
                )
            elif len(pages := [page for page in file.pages if not page.aspage().is_reduced]) == 1:
                yield first.asarray()
            else:
                yield _Pages(pages, (len(pages), *first.shape), series.dtype)
    finally:
        tifffile.logger().removeFilter(_refuse_damage)


def _read_folder(folder: Path) -> Stored:
    groups: dict[str, list[Path]] = {}
    for path in files_in(folder):
        if path.suffix.lower() in _TIFF:
            name = str(path.relative_to(folder)).lower()
            role = next((r for r in ("darks", "flats") if re.search(_ROLES[r], name)), "frames")
            groups.setdefault(role, []).append(path)
    if not groups:
        raise InputError(f"{folder} holds no TIFF files. Give a folder with one per view or slice.")
    if len(groups) == 1:  # then a word such as "white" names the sample
        groups = {"frames": next(iter(groups.values()))}
    if "frames" not in groups:
        raise InputError(f"{folder} holds only flats and darks. Give a folder with projections.")
    frames = {role: _stacked(paths, folder) for role, paths in groups.items()}
    stored = Stored("TIFF folder", **frames, fixed_layout=False)  # type: ignore[arg-type]
    return replace(stored, gap=_gap(groups["frames"]))


def _stacked(paths: list[Path], folder: Path) -> Frames:
    first = Frames.of(str(paths[0]), lambda: _opened_tiff(paths[0]))
    if len(paths) == 1:
        return first
    pages = _Pages(paths, (len(paths), *first.stored_shape), np.dtype("float32"))
    return Frames.of(str(folder), lambda: nullcontext(pages))


def _gap(paths: list[Path]) -> str:
    """Where the files' names stop forming one evenly numbered series."""
    numbers = [float((re.findall(r"\d+(?:\.\d+)?", path.stem) or [0])[-1]) for path in paths]
    steps = np.diff(numbers)
    uneven = np.flatnonzero(np.abs(steps - np.median(steps)) > 0.5) if len(steps) else steps
    return f"{paths[uneven[0] + 1].name} follows {paths[uneven[0]].name}" if len(uneven) else ""
