"""What a user can say about a scan. It imports no torch, so that `--help` is quick."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

Method = Literal["drip", "tv", "fbp"]
Switch = Literal["auto", "on", "off"]


@dataclass(frozen=True, kw_only=True)
class ScanOptions:
    """What the file does not say, or says wrongly."""

    arc_deg: float | None = None
    """The views lie at 0°, arc / views, and so on. Negative if the sample turns the other way."""
    angles: Path | None = None
    """One angle per view, as text, CSV or .npy."""
    angle_unit: Literal["degrees", "radians"] | None = None
    """Default: what the file says, else degrees."""
    source_distance: float | None = None
    """For a fan beam: from the source to the rotation axis, in the unit of --bin-size."""
    detector_distance: float | None = None
    """For a fan beam: from the rotation axis to the detector."""
    cone_beam: bool = False
    """With those distances, join the slices as a cone beam centred on the detector. Needs a GPU."""
    bin_size: float | None = None
    """The width of a detector pixel. The image is in attenuation per this length's unit."""
    field_of_view: float | None = None
    """The width of the image, in that unit. Default: the detector's width at the axis."""
    operator: Path | None = None
    """A Python file that gives your own ODL operator, in place of the geometry above."""
    layout: str | None = None
    """The array's axes in order, such as views,bins or slices,views,bins. Default: detected."""
    entry: str | None = None
    """In a NeXus file with several scans: the path of the entry or NXdata group to read."""
    flats: Path | None = None
    """Frames without the sample, as TIFF, .npy or CSV."""
    darks: Path | None = None
    """Frames without the beam."""
    counts: bool = False
    """The values are raw counts and there are no usable flats: compare with the air."""
    line_integrals: bool = False
    """The values are already −log of the transmission, whatever they look like."""
    keep_arc_deg: float | None = None
    """Use only this arc of the scan, both ends included."""
    keep_from_deg: float | None = None
    """Where that arc begins. Default: at the least angle."""
    keep_views: int | None = None
    """Use only this many views, evenly spread."""
    lost_views: Literal["auto", "drop", "keep"] = "auto"
    """Views that are blank, dark, NaN or torn. auto leaves out up to 30%, and refuses more."""


@dataclass(frozen=True, kw_only=True)
class Corrections:
    """auto corrects where the data calls for it."""

    axis_bin: float | None = None
    """The rotation axis on the detector, with the first bin's centre as 0. Default: found."""
    axis_tilt_deg: float | None = None
    """How the axis leans to higher bins in later slices. Default: found, or 0 with --axis-bin."""
    dead_pixels: Literal["auto", "off"] = "auto"
    """Interpolate over stuck pixels, zingers, NaN and counts of zero or less."""
    rings: Literal["auto", "strong", "off"] = "auto"
    """Remove each detector pixel's own offset. strong is algotom's filters, for wide rings."""
    air: Literal["auto", "off"] = "auto"
    """Shift each view so that the air beside the object is zero."""
    wide_object: Switch = "auto"
    """Let the object reach beyond the detector."""
    beam_hardening: Switch = "auto"
    """Straighten attenuation against thickness."""
    misfit_percent: float | None = None
    """The error beyond white noise that the image need not explain. Default: estimated."""
