"""`ct` on fine, regular structure, which it was not trained on."""

from collections.abc import Iterator
from functools import cache
from typing import Any

import torch
from drip_odl.operators import limited_angle
from torch import Tensor
from torch.nn import functional

from benchmarks.timing import Row
from drip_odl import from_counts, reconstruct_scan, wrap
from drip_odl.images.metrics import psnr
from drip_odl.reports.baselines import best_value

_SIDE, _PHOTONS, _DEPTH = 256, 1e4, 2


def _objects() -> dict[str, Tensor]:
    """On a grid twice as fine, with periods of 4 to 7 of the image's pixels."""
    axis = (torch.arange(2 * _SIDE) - _SIDE + 0.5) / 2
    place = axis + 1j * axis[:, None]
    roll, trunk, plate = place - 7 + 9j, place + 40 - 25j, place * torch.tensor(0.4j).exp()
    turns = roll.abs() / 4.5 + roll.angle() / (2 * torch.pi)
    years = (trunk.abs() + 2 * (place.real / 23).sin()) / 7
    plies = plate.real / 5
    return {
        "A wound roll": (roll.abs() < 105) * (roll.abs() > 14) * (1 + 0.25 * (turns % 1 > 0.5)),
        "Growth rings": (place.abs() < 110) * (1 + 0.3 * (years % 1)),
        "A laminate": (plies.abs() < 11) * (plate.imag.abs() < 90) * (1 + 0.2 * (plies % 1 > 0.5)),
    }


def rows() -> Iterator[Row]:
    torch.manual_seed(0)
    for views, arc_deg in ((240, 180), (90, 120)):
        A = wrap(limited_angle(2 * _SIDE, views, arc_deg, pixel_size=0.5, bins=2 * _SIDE))
        for name, fine in _objects().items():
            clean = functional.avg_pool1d(A(fine), 2)
            factor = _DEPTH / clean.max()
            values = from_counts(torch.poisson(_PHOTONS * (-factor * clean).exp()), _PHOTONS)[0]
            truth = factor * functional.avg_pool2d(fine[None], 2)
            yield _compared(f"{name}, {views} views over {arc_deg}°", values, truth, arc_deg)


def _compared(name: str, values: Tensor, truth: Tensor, arc_deg: float) -> Row:
    """TV's weight is tuned on the very slice that is scored."""

    def score(**options: Any) -> float:
        image = reconstruct_scan(values.numpy(), arc_deg=arc_deg, **options).image
        return float(psnr(image, truth, float(truth.max())))

    variation = cache(lambda weight: score(method="tv", tv_weight=weight))
    ours, filtered, theirs = score(), score(method="fbp"), variation(best_value(variation, 0.1))
    found = f"{ours:.2f} dB; FBP {filtered:.2f}, TV {theirs:.2f}"
    return Row(name, found, "ahead", ours > max(filtered, theirs))
