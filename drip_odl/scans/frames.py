"""Detector frames on disk, read a few slices at a time, and what a file says about them."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from drip_odl.errors import InputError, blame

Opener = Callable[[], AbstractContextManager[Any]]
"""Gives something sliced like an array. Reopening for each read keeps no pages in memory."""


@dataclass(frozen=True)
class Frames:
    name: str
    open: Opener
    stored_shape: tuple[int, ...]
    layout: tuple[str, ...]  # per stored axis: views, slices, bins, or "" for a length of 1
    chosen: np.ndarray | None = None  # of the stored views

    @classmethod
    def of(cls, name: str, opener: Opener) -> Frames:
        """In the layout that detectors write: views, slices, bins."""
        with (
            blame(f"{name} cannot be read", "It may be cut short: copy it again."),
            opener() as data,
        ):
            shape, kind = tuple(data.shape), np.dtype(data.dtype).kind
        if kind not in "iuf":
            raise InputError(f"{name} does not hold real numbers. Give counts or line integrals.")
        axes = [axis for axis, length in enumerate(shape) if length > 1 or len(shape) <= 3]
        if not 1 <= len(axes) <= 3 or 0 in shape:
            raise InputError(
                f"{name} has shape {shape}. Give (views, bins) or (views, slices, bins)."
            )
        names = {1: ["bins"], 2: ["views", "bins"], 3: ["views", "slices", "bins"]}[len(axes)]
        layout = dict(zip(axes, names, strict=True))
        return cls(name, opener, shape, tuple(layout.get(a, "") for a in range(len(shape))))

    @property
    def axes(self) -> list[str]:
        """The named ones, in the stored order."""
        return [axis for axis in self.layout if axis]

    def with_axes(self, axes: Iterable[str]) -> Frames:
        names = iter(axes)
        return replace(self, layout=tuple(axis and next(names) for axis in self.layout))

    def length(self, axis: str) -> int:
        if axis == "views" and self.chosen is not None:
            return len(self.chosen)
        return self.stored_shape[self.layout.index(axis)] if axis in self.layout else 1

    def read(self, slices: slice, views: slice = slice(None)) -> np.ndarray:
        """(slices, views, bins) in float32. `views` counts among the stored ones."""
        if self.chosen is not None:
            views = slice(int(self.chosen.min()), int(self.chosen.max()) + 1)
        wanted = {"slices": slices, "views": views, "bins": slice(None), "": 0}
        remedy = "It may be cut short or damaged: copy it again."
        with blame(f"{self.name} cannot be read", remedy), self.open() as data:
            values = np.array(data[tuple(wanted[axis] for axis in self.layout)], dtype="float32")
        axes = self.axes
        for axis in ("slices", "views"):
            if axis not in axes:
                values, axes = values[None], [axis, *axes]
        values = values.transpose([axes.index(axis) for axis in ("slices", "views", "bins")])
        return values if self.chosen is None else values[:, self.chosen - views.start]


@dataclass(frozen=True)
class Stored:
    """What a reader found."""

    format: str
    frames: Frames
    flats: Frames | None = None
    darks: Frames | None = None
    angles: np.ndarray | None = None
    angle_unit: str = ""
    fixed_layout: bool = True
    geometry: dict[str, Any] = field(default_factory=dict)  # fields of `ScanGeometry`
    field_of_view: float | None = None
    size: int | None = None
    gap: str = ""  # where a folder's numbering breaks
    notes: tuple[str, ...] = ()
