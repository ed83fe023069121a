"""Discs of one material with holes, as in the Helsinki Tomography Challenge 2022."""

import numpy as np
from PIL import Image

from drip_odl.images import shapes
from drip_odl.images.shapes import Random

RADIUS = 0.918  # of half the field of view
_DRAWN_SIDE = 384
_PLANNED_SIDE = 64
_ATTEMPTS = 60


def disc(random: Random, side: int) -> np.ndarray:
    """A centred disc: 1 in the material and 0 in air."""
    reach = RADIUS - random.uniform(0.05, 0.2)
    pattern = (_separate_holes, _honeycomb, _puddles)[random.choice(3, p=[0.62, 0.26, 0.12])]
    holes = shapes.rounded(pattern(random, reach), shapes.log_uniform(random, 0.004, 0.03))
    inside = (0.5 + (RADIUS - np.abs(shapes.grid(_DRAWN_SIDE))) * _DRAWN_SIDE / 2).clip(0, 1)
    picture = Image.fromarray(inside * ~holes)
    return np.asarray(picture.resize((side, side), Image.Resampling.BOX))


def _separate_holes(random: Random, reach: float) -> np.ndarray:
    count = int(random.integers(1, 19) if random.uniform() < 0.9 else random.integers(19, 40))
    size = min(0.75, reach * random.uniform(0.4, 1.15) / np.sqrt(count))
    kinds = random.choice(len(shapes.OUTLINES), random.choice([1, 1, 2, 6]))
    gap, spread = random.uniform(0.025, 0.1), random.choice([0.05, 0.2, 0.45])
    heading, scatter = shapes.direction(random), random.choice([0.15, 3, 3, 3])
    taken = np.abs(shapes.grid(_PLANNED_SIDE)) > reach
    holes: list[np.ndarray] = []
    for _ in range(count):
        outline = shapes.OUTLINES[random.choice(kinds)](random) * heading
        outline = size * outline * np.exp(random.normal(0, spread) + 1j * random.normal(0, scatter))
        # Every attempt at once, each a little smaller than the one before.
        inside = np.outer([0.4, 0.7, 1], _resampled(outline)).ravel()
        places = reach * np.sqrt(random.random(_ATTEMPTS)) * 1j ** (4 * random.random(_ATTEMPTS))
        scales = np.linspace(1.1, 0.55, _ATTEMPTS)
        pixels = (places[:, None] + scales[:, None] * inside + 1 + 1j) * _PLANNED_SIDE / 2
        rows, columns = (
            p.astype(int).clip(0, _PLANNED_SIDE - 1) for p in (pixels.imag, pixels.real)
        )
        free = np.flatnonzero(~taken[rows, columns].any(1))
        if len(free):
            holes.append(places[free[0]] + scales[free[0]] * outline)
            taken |= shapes.filled(holes[-1:], _PLANNED_SIDE, gap)
    return shapes.filled(holes, _DRAWN_SIDE)


def _resampled(outline: np.ndarray) -> np.ndarray:
    steps = np.linspace(0, len(outline), 48, endpoint=False)
    return np.interp(steps, np.arange(len(outline)), outline, period=len(outline))


def _honeycomb(random: Random, reach: float) -> np.ndarray:
    seeds = shapes.spaced_points(random, int(random.integers(3, 24)), 0.9 * reach)
    cell, wall = shapes.cells(random, 96, seeds)
    thickness = shapes.log_uniform(random, 0.018, 0.08) * random.uniform(0.8, 1.25, len(seeds))
    drilled = random.random(len(seeds)) < random.choice([0.6, 0.85, 1, 1, 1])
    return _within_rim(random, wall * drilled[cell] - thickness[cell], reach)


def _puddles(random: Random, reach: float) -> np.ndarray:
    noise = shapes.field(random, 96, int(random.integers(3, 9)))
    depth = np.abs(noise) if random.uniform() < 0.4 else noise
    return _within_rim(random, 0.1 * (depth - random.uniform(0.25, 0.9)), reach)


def _within_rim(random: Random, depth: np.ndarray, reach: float) -> np.ndarray:
    ragged = random.uniform(0, 0.08) * np.abs(shapes.field(random, len(depth), 3))
    rim = reach - ragged - np.abs(shapes.grid(len(depth)))
    return shapes.enlarged(np.minimum(depth, rim), _DRAWN_SIDE) > 0
