"""Finding measurements that are grossly wrong."""

from collections.abc import Callable

import torch
from torch import Tensor

from drip_odl.fitting.measurements import Measurements
from drip_odl.fitting.noise import noise_of
from drip_odl.fitting.per_sample import select, spread

_FIRST_LEVEL = 0.2
_GROSS = 4.0  # times the assumed noise
_LEAST_KEPT = 0.8
_MOST_STAGES = 12


def gross_outliers(
    given: Measurements, sigma: Tensor | None, reconstruct: Callable[[Measurements, Tensor], Tensor]
) -> Tensor:
    """True where a measurement is far from the image that the others give.

    With few views, an image can bend to explain any one ray, even under Huber's loss. So the noise
    is first taken to be high, which keeps the image stiff, and is halved down to its real value.
    """
    outliers = torch.zeros_like(given.data, dtype=torch.bool)
    assumed = torch.full_like(given.signal, torch.inf)
    active = torch.arange(len(outliers), device=outliers.device)
    for _ in range(_MOST_STAGES):
        part, before = given.select(active), outliers[active]
        kept = part.without(before)
        noise = noise_of(kept, select(sigma, active))
        level = assumed[active].minimum(_FIRST_LEVEL * kept.signal).maximum(noise)
        misfit = part.term.scaled(part.A(reconstruct(kept, level)) - part.data).abs()
        ranked = misfit.flatten(1).sort(dim=1, descending=True).values
        floor = ranked.gather(1, ((1 - _LEAST_KEPT) * part.count).long()[:, None])[:, 0]
        outliers[active] = misfit > spread(floor.maximum(_GROSS * level), misfit)
        assumed[active] = level / 2
        active = active[(level > noise) | (outliers[active] != before).flatten(1).any(dim=1)]
        if not len(active):
            break
    return outliers
