"""From stored values to line integrals: flats, darks and the logarithm."""

import numpy as np

from drip_odl.errors import InputError
from drip_odl.scans.air import between_slits, edge_levels
from drip_odl.scans.frames import Frames
from drip_odl.scans.scan import Scan

_COUNTS_FROM = 200.0  # line integrals in pixels can come near this
_UNLIT = 0.02  # of the usual flat
_CLIPPED = 0.1  # of the pixels
_FEW_VALUES = 4
_OPAQUE = 5.0  # no scan has this line integral on all of its rays


def line_integrals(scan: Scan, slices: slice) -> np.ndarray:
    """(slices, views, bins), with NaN where the value is unusable."""
    return as_line_integrals(scan, slices, scan.frames.read(slices))


def as_line_integrals(scan: Scan, slices: slice, values: np.ndarray) -> np.ndarray:
    """The same, from the `values` that are stored for these slices."""
    if scan.flats is None and not scan.options.counts:
        return np.where(np.isfinite(values), values, np.nan)
    dark = _typical(scan.darks, slices) if scan.darks else 0
    values = values - dark
    if scan.flats is None:
        incident = np.stack([_open_beam(counts) for counts in np.nan_to_num(values, posinf=0)])
    else:
        incident = _typical(scan.flats, slices) - dark
        # Behind a slit, the flats hold only noise.
        lit = incident > _UNLIT * np.quantile(np.nan_to_num(incident), 0.7, axis=2, keepdims=True)
        incident = np.where(lit, incident, 0)
    with np.errstate(all="ignore"):
        usable = (values > 0) & (incident > 0) & np.isfinite(values) & np.isfinite(incident)
        return np.where(usable, np.log(incident / values), np.nan).astype("float32")


def _open_beam(counts: np.ndarray) -> np.ndarray:
    """In place of a flat, from the air beside the object in (views, bins)."""
    lit, incident = between_slits(counts), np.zeros_like(counts[:1])
    incident[:, lit] = np.quantile(edge_levels(counts[:, lit]), 0.9, axis=1).max()
    return incident


def _typical(frames: Frames, slices: slice) -> np.ndarray:
    """The mean of the middle values, which one failed frame or cosmic ray does not move."""
    values = np.sort(frames.read(slices), axis=1)
    trimmed = (values.shape[1] + 2) // 5
    return values[:, trimmed : values.shape[1] - trimmed].mean(1, keepdims=True)


def check_values(scan: Scan, stored: np.ndarray, integrals: np.ndarray) -> None:
    """Refuse sampled slices that are not of the kind that the file or the options claim."""
    if scan.flats is not None:
        _check_against_flats(scan, scan.flats, stored, integrals)
    elif not scan.options.line_integrals:
        _check_edges(scan, np.nan_to_num(stored, posinf=0, neginf=0))


def _check_against_flats(
    scan: Scan, flats: Frames, stored: np.ndarray, integrals: np.ndarray
) -> None:
    flat = _typical(flats, scan.sample)
    dark = _typical(scan.darks, scan.sample) if scan.darks else np.zeros(1)
    if np.mean(flat - dark > 0, axis=(1, 2)).max() < 0.7:
        raise InputError(
            f"The flats of {scan.name} are zero, or no brighter than the darks. Give good ones "
            "with --flats, or use --counts to compare with the air beside the object."
        )
    least, most = np.quantile(np.nan_to_num(integrals, nan=99), [0.02, 0.9])
    if least > _OPAQUE or most < -0.5:
        raise InputError(
            f"The projections of {scan.name} are far {'brighter' if most < 0 else 'darker'} than "
            "its flats. If they are already normalised, give --counts or --line-integrals."
        )
    if _saturated(stored, flat, dark):
        raise InputError(
            f"The detector of {scan.name} saturates at {flat.max():g}, in the flats and in the "
            "projections, so thin parts would vanish and the rest read too low. Scan again with a "
            "shorter exposure, or give --counts to accept that."
        )


def _saturated(stored: np.ndarray, flat: np.ndarray, dark: np.ndarray) -> bool:
    """A simulation's air can be as even, but then its flats and darks have no noise either."""
    ceiling = flat.max()
    shadowed = stored.min(1, keepdims=True) < 0.9 * ceiling  # unlike a gap between modules
    clipped = np.mean((flat == ceiling) & shadowed) > _CLIPPED and stored.max() == ceiling
    return bool(clipped) and max(np.unique(flat).size, np.unique(dark).size) > _FEW_VALUES


def _check_edges(scan: Scan, stored: np.ndarray) -> None:
    """The air is at the detector's edges: bright in counts, and zero in line integrals."""
    if not scan.options.operator and (scan.options.counts or stored.max() > _COUNTS_FROM):
        stored = stored[..., between_slits(stored[stored.mean((1, 2)).argmax()])]
    (low, high), edges = np.quantile(stored, [0.02, 0.98]), edge_levels(stored)
    edge = np.median(min(edges, key=np.std))  # the object may cover the other one
    if scan.options.counts:
        if high <= 0 or (edge < low + 0.2 * (high - low) and low < 0.1 * high):
            raise InputError(
                f"{scan.name} is not high at the detector's edges, as counts are. For line "
                "integrals, leave out --counts."
            )
        return
    more_than_noise = stored.std() > np.diff(stored, axis=2).std()
    bright_edge = more_than_noise and edge > max(stored.mean(), high - 0.25 * (high - low))
    if scan.options.operator and low < 0.1 * high:  # its data need not have air at the edges
        return
    if bright_edge and low < -abs(high):
        raise InputError(
            f"{scan.name} is negative inside the object. Change its sign: line integrals are "
            "−log of the transmission."
        )
    if bright_edge or low > max(_COUNTS_FROM, 0.1 * high):
        raise InputError(
            f"{scan.name} is high at the detector's edges, as raw counts or transmission are. "
            "Give --counts or --flats; if the values are line integrals, give --line-integrals."
        )
