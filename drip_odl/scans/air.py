"""The rays that miss the object."""

import numpy as np
from scipy import ndimage

_AIR_BAND = 0.015  # of the strongest line integral
_UNEVEN, _DARK, _BRIGHT = 0.002, 0.15, 0.85  # of the air's counts
_EDGE_RISE = 0.03  # of the strongest line integral; a wide cylinder rises twice as fast or more
_UNSTEADY = 0.03  # likewise
_WIDE_FROM = 0.1  # of the strongest line integral, left at the detector's edge
_UNSTEADY_TOTALS = 0.1  # of their mean, or in a faint slice of the drift
_OPENING = 12  # times a slit's edge; the shadow of a rod is 4 to 8 times as wide as its own
_EVEN = 0.003  # a cylinder four times as wide as the detector rises by this much in a margin


def edge_levels(values: np.ndarray) -> np.ndarray:
    """The level at both ends of each view: (2, slices, views)."""
    width = max(2, values.shape[-1] // 60)
    return np.stack([np.median(values[..., :width], -1), np.median(values[..., -width:], -1)])


def between_slits(counts: np.ndarray) -> slice:
    """The bins of (views, bins) that the beam reaches in full.

    A slit is evenly dark in every view, and the air beside it is wider than its edge.
    """
    (least, most), margins = np.quantile(counts, [0.1, 0.9], axis=0), []
    air = ndimage.median_filter(least, 3).max()
    lit = most > _DARK * air
    opening = len(lit) - lit.argmax() - lit[::-1].argmax()
    for side in (slice(None), slice(None, None, -1)):
        bright = least[side] > _BRIGHT * air
        start, dark = int(bright.argmax()), int(lit[side].argmax())
        edge, plateau = start - dark, int(np.append(bright[start:], False).argmin())
        even = dark >= 2 and abs(most[side][0] - most[side][(dark - 1) // 2]) < _UNEVEN * air
        sharp = plateau >= max(4, 3 * edge) and opening >= _OPENING * edge
        margins.append(start + edge if even and sharp else 0)
    return slice(margins[0], len(least) - margins[1])


def air_level(sinogram: np.ndarray, noise: float) -> np.ndarray:
    """What the air reads in each entry of (views, bins); zero if there is none."""
    strips, peak = edge_levels(sinogram), np.quantile(sinogram, 0.995)
    lowest = strips.min(0)
    low = np.quantile(lowest, 0.25)  # far below zero in signed integers
    level = np.median(lowest[lowest <= low + 0.03 * abs(peak - min(low, 0)) + 2 * noise])
    # Air runs in from an edge for as long as no view rises above that edge.
    band, found = max(4.5 * noise, _AIR_BAND * (peak - level)), []
    even = _has_even_margins(sinogram, noise)
    for side, strip in ((sinogram, strips[0]), (sinogram[:, ::-1], strips[1])):
        flat = np.quantile(np.abs(side - strip[:, None]), 0.98, axis=0) < band
        width = int(0.8 * (np.argmin(flat) if not flat.all() else len(flat) // 2))
        faint = even or np.quantile(strip, 0.98) < 0.35 * peak
        if (faint and width >= max(2, len(flat) // 100)) or flat.all():
            found.append((side[:, :width].mean(1), width))
    views, bins = sinogram.shape
    steady = np.full((views, bins), level if 2 * noise < abs(level) and level < 0.03 * peak else 0)
    if not found:
        return steady
    left, right = (
        _beyond_noise(values, noise**2 / width) for values, width in (found[0], found[-1])
    )
    first, last = found[0][1] / 2, bins - found[-1][1] / 2
    share = ((np.arange(bins) - first) / max(1, last - first)).clip(0, 1)
    air = left[:, None] + (right - left)[:, None] * share
    return air if _is_the_beam(air, sinogram, peak) else steady


def _is_the_beam(air: np.ndarray, sinogram: np.ndarray, peak: float) -> bool:
    """A plate or a far holder shades an edge evenly too, but the rest then has unsteady totals."""
    totals, drift = (sinogram - air).mean(1), np.ptp(np.quantile(air.mean(1), [0.02, 0.98]))
    steady = totals.std() <= _UNSTEADY_TOTALS * max(abs(totals.mean()), drift)
    return bool(steady or drift <= _WIDE_FROM * abs(peak))


def _has_even_margins(sinogram: np.ndarray, noise: float) -> bool:
    """Air reads high where the flats had a longer exposure, but no wide object is as even."""
    width = max(2, sinogram.shape[1] // 40)
    margins = np.hstack([sinogram[:, : 2 * width], sinogram[:, -2 * width :]])
    parts = np.array_split(margins, min(4, len(margins)))
    levels = np.array([part.reshape(len(part), 4, width).mean((0, 2)) for part in parts])
    chance = 6 * noise * (levels.size / margins.size) ** 0.5
    return bool(np.ptp(levels) < min(_EVEN * levels.mean() + chance, _AIR_BAND * levels.mean()))


def _beyond_noise(values: np.ndarray, variance: float) -> np.ndarray:
    """The mean and the drift of `values`, each only as far as noise does not explain it."""
    mean = values.mean()
    drift = max(0, 1 - 1.5 * variance / max(values.var(), 1e-30)) * (values - mean)
    return drift + mean * (mean**2 > 9 * variance / len(values))


def lacks_air(sinogram: np.ndarray, noise: float) -> bool:
    """Whether even the brightest views differ, or darken inwards, at both of their edges."""
    strips, width = edge_levels(sinogram), max(1, sinogram.shape[1] // 120)
    peak = np.quantile(sinogram, 0.9) - np.quantile(strips, 0.1)

    def is_air(side: np.ndarray, strip: np.ndarray) -> bool:
        lowest, low = np.quantile(strip, [0.02, 0.15])
        profile = side[strip <= low].mean(0)
        scatter = np.median(np.abs(np.diff(profile, 2))) / width**0.5
        levels = profile[: 3 * width].reshape(3, width).mean(1)
        # A rise that begins only in the third strip is the rim of an object that just fits.
        rise = min(levels[2] - levels[0], 4 * (levels[1] - levels[0]))
        steady = low - lowest <= _UNSTEADY * peak + 2 * noise / width**0.5
        return steady and rise <= _EDGE_RISE * peak + 2 * scatter

    return not (is_air(sinogram, strips[0]) or is_air(sinogram[:, ::-1], strips[1]))


def is_wide(sinograms: np.ndarray, noise: np.ndarray) -> bool:
    """Whether the object reaches beyond the detector's edges."""
    edges = np.quantile(edge_levels(sinograms), 0.95, axis=2).max(0) - 2 * noise
    peaks = np.quantile(sinograms, 0.995, axis=(1, 2))
    return bool(edges.max() > _WIDE_FROM * max(peaks.max(), 1e-30))
