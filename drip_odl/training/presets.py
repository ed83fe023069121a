"""The scanners, images and networks behind the shipped models."""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from drip_odl.errors import InputError
from drip_odl.images.dataset import ImageSets, evenly_spaced, load_images
from drip_odl.images.discs import disc
from drip_odl.images.shapes import Random, log_uniform
from drip_odl.images.specimens import specimen
from drip_odl.linear.linear_map import wrap
from drip_odl.operators import fan_beam, limited_angle
from drip_odl.training.scanners import ManyScanners, Scanner, turned, zoomed

_CT_SCANNERS = 36
# Pixels per side, the share of them that the detector spans, and the arc.
_NARROW_DETECTORS = (
    (96, 0.67, 180),
    (96, 0.5, 180),
    (128, 0.67, 180),
    (80, 0.75, 180),
    (96, 0.67, 120),
    (64, 0.6, 180),
    (80, 0.45, 180),
    (112, 0.85, 150),
)
_CT_SIDE = 192
_MOST_FINE_VIEWS = 120  # beyond, the finer grid's projection slows a step down
MOST_RAYS = 3800  # beyond, the exact data fit takes longer than the networks
SMALL_SIDE = 56  # for more rays, so that the fit can go through the pixels instead
_DISC_SIDE = 96
_DISC_ARCS_DEG = (30, 30, 35, 40, 40, 50, 50, 60, 70, 80, 90)  # short arcs have more to learn
_DISC_VIEWS = 31


@dataclass(frozen=True)
class Preset:
    images: Callable[[Path | None, float], ImageSets]
    scanners: Callable[[], list[Scanner]]
    conditions: dict[str, Any]  # the other fields of `ManyScanners`
    settings: dict[str, Any]  # of the guided model
    grid: dict[str, Any] = field(default_factory=dict)  # if the model knows only one

    def examples(
        self, data: Path | None, scanners: list[Scanner] | None = None, share: float = 1.0
    ) -> ManyScanners:
        """With a `share` of the usual number of phantoms."""
        images = self.images(data, share)
        return ManyScanners(scanners or self.scanners(), images, **self.conditions)


def _phantom_sets(
    paint: Callable[[Random, int], np.ndarray], train: int, val: int, side: int
) -> list[Tensor]:
    sets = [torch.empty(count, 1, side, side, dtype=torch.float16) for count in (train, val)]

    def draw(seed: int, index: int) -> None:
        sets[seed][index] = torch.tensor(paint(np.random.default_rng([seed, index]), side))

    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        for seed, images in enumerate(sets):
            list(pool.map(partial(draw, seed), range(len(images))))
    return sets


def _ct_images(data: Path | None, share: float) -> ImageSets:
    train, val = _phantom_sets(specimen, round(6000 * share), 48, _CT_SIDE)
    train = train[train.flatten(1).amax(1) > 0]
    if data is None:
        return ImageSets(train, val, val[:0], "random specimens")
    own = load_images(data, (_CT_SIDE, _CT_SIDE))
    # However few the given images are, they make up about two fifths of the training.
    repeats = max(1, round(4000 * share / len(own.train)))
    return ImageSets(
        torch.cat([train, *[own.train.half()] * repeats]),
        torch.cat([val, evenly_spaced(own.val, len(val)).half()]),
        val[:0],
        f"{own.description} and random specimens",
    )


def _ct_scanners() -> list[Scanner]:
    random, scanners = np.random.default_rng(0), []
    for index in range(_CT_SCANNERS):
        arc_deg = min(180, 40 + 215 * (0.618 * index % 1))  # a third have the whole half turn
        if index < 10:  # so many rays need a small image
            size, views = SMALL_SIDE, round(60 * 6 ** (index / 9))
        else:
            size = int(random.choice([64, 80, 96, 96, 112, 128]))
            views = round(log_uniform(random, 12, MOST_RAYS / (1.25 * size)))
        start_deg = random.choice([0, random.uniform(0, 180)])
        angles = start_deg + np.linspace(0, arc_deg, views, endpoint=False)
        round_view = random.uniform() < 0.25
        bins = math.ceil(1.04 * size) if round_view else None
        scanners.append(_ct_scanner(random, size, angles, bins, round_view))
    for index, (size, share, arc_deg) in enumerate(_NARROW_DETECTORS):
        bins = round(share * size)
        views = round(log_uniform(random, 24, MOST_RAYS / bins))
        angles = np.linspace(0, arc_deg, views, endpoint=False)
        scanners.append(_ct_scanner(random, size, angles, bins, round_view=index % 2 == 0))
    return scanners


def _ct_scanner(
    random: Random, size: int, angles: np.ndarray, bins: int | None, round_view: bool
) -> Scanner:
    beam: Callable[..., Any] = partial(limited_angle, views=angles)
    if random.uniform() < 0.35:
        beam = partial(fan_beam, views=angles, source_distance=size * random.uniform(1.5, 6))
    A, fine = wrap(beam(size, bins=bins)), None
    if 2 * size <= _CT_SIDE and len(angles) <= _MOST_FINE_VIEWS:
        fine = wrap(beam(2 * size, pixel_size=0.5, bins=2 * A.range_shape[-1]))
    return Scanner(A, fine, round_view)


def _disc_images(data: Path | None, share: float) -> ImageSets:
    if data is not None:
        raise InputError("The htc2022 model learns from its own simulated discs. Leave out --data.")
    train, val = _phantom_sets(disc, round(16000 * share), 96, 2 * _DISC_SIDE)
    return ImageSets(train, val, val[:0], "simulated discs")


def _disc_scanners() -> list[Scanner]:
    def scanner(arc_deg: float) -> Scanner:
        angles = np.linspace(-arc_deg / 2, arc_deg / 2, _DISC_VIEWS)
        coarse, fine = (
            fan_beam(
                side,
                angles,
                source_distance=410.66,
                detector_distance=143.08,
                pixel_size=75.941 / side,
                bins=560 * side // 512,
            )
            for side in (_DISC_SIDE, 2 * _DISC_SIDE)
        )
        return Scanner(wrap(coarse), wrap(fine))

    by_arc = {arc_deg: scanner(arc_deg) for arc_deg in set(_DISC_ARCS_DEG)}
    return [by_arc[arc_deg] for arc_deg in _DISC_ARCS_DEG]


PRESETS = {
    "ct": Preset(
        _ct_images,
        _ct_scanners,
        {"pose": zoomed, "flawed": 0.3, "systematic": (0.2, 0.95), "drafts": True},
        {"rounds": 4, "widths": (16, 32, 64, 96), "blocks": (1, 2, 2, 1)},
    ),
    "htc2022": Preset(
        _disc_images,
        _disc_scanners,
        {"pose": turned, "flawed": 1.0, "systematic": (0.85, 0.99)},
        {"rounds": 4, "widths": (16, 32, 64, 96), "blocks": (1, 2, 2, 2)},
        {"size": _DISC_SIDE, "views": _DISC_VIEWS, "most_arc_deg": max(_DISC_ARCS_DEG)},
    ),
}
