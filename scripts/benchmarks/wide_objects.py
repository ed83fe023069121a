"""Scans of the inside of objects that are wider than the detector."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from drip_odl.operators import limited_angle
from scipy import ndimage

from benchmarks.timing import Row
from drip_odl import load, reconstruct_scan, wrap

_BINS, _VIEWS, _PHOTONS, _THICKEST = 96, 120, 1e5, 1.5
_KINDS = ("rod", "block", "filled pipe", "dense core", "plate", "rod between posts")
_SAMPLES = 2


def _specimen(kind: str, width: int, random: np.random.Generator) -> np.ndarray:
    """Porous and of two materials, on pixels of half a bin."""
    side = 2 * _BINS * width
    axis = np.linspace(-1, 1, side)
    radius = np.hypot(axis[:, None], axis - random.uniform(-0.08, 0.08))
    grains, pores = (ndimage.gaussian_filter(random.normal(size=radius.shape), s) for s in (7, 4))
    rock = (1 + 0.3 * (grains > 0)) * (pores < 1.2 * pores.std())
    return {
        "rod": rock * (radius < 0.9),
        "block": rock * np.outer(abs(axis) < 0.6, abs(axis) < 0.75),
        "filled pipe": np.where(radius < 0.75, rock, 6.0 * (radius < 0.9)),
        "dense core": rock * (radius < 0.7 / width) + 0.4 * (radius < 0.9),
        "plate": rock * np.outer(abs(axis) < 0.5 / width, abs(axis) < 0.9),
        "rod between posts": rock * (radius < 0.7 / width)
        + (np.hypot(axis[:, None] - 0.2, abs(axis) - 0.8) < 0.1),
    }[kind].astype("float32")


def _scan(image: np.ndarray, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Noisy line integrals, and the part of the image that they are centred on."""
    ray = limited_angle(len(image), _VIEWS, pixel_size=0.5, bins=2 * _BINS)
    lengths = wrap(ray)(image).numpy()
    scale, first = _THICKEST / lengths.max(), len(image) // 2 - _BINS
    counts = random.poisson(_PHOTONS * np.exp(-scale * lengths).reshape(-1, _BINS, 2).mean(2))
    inside = image[first:-first, first:-first].reshape(_BINS, 2, _BINS, 2).mean((1, 3))
    return np.log(_PHOTONS / counts), scale * inside


def rows() -> Iterator[Row]:
    model, random, axis = load("ct"), np.random.default_rng(0), np.linspace(-1, 1, _BINS)
    seen = np.hypot(axis, axis[:, None]) < 0.92
    for kind in _KINDS:
        for width in (2, 3, 5):
            levels, fitting = [], 0
            for _ in range(_SAMPLES):
                values, truth = _scan(_specimen(kind, width, random), random)
                with tempfile.TemporaryDirectory() as folder:
                    np.save(path := Path(folder, "scan.npy"), values)
                    result = reconstruct_scan(
                        path, model, arc_deg=180, line_integrals=True, layout="views,bins"
                    )
                levels.append(result.image[0].numpy()[seen].mean() / truth[seen].mean() - 1)
                fitting += int(result.report["fits"])
            found = f"{', '.join(f'{level:+.0%}' for level in levels)}; {fitting} of {_SAMPLES} fit"
            yield Row(f"The level in a {kind} of {width} detector widths", found)
