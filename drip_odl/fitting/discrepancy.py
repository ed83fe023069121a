"""The guarantee: lower α, sample by sample, until the image fits the data."""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

_FIRST_DROP = 0.7  # in log α; each further drop is twice the last
_REFINEMENTS = 4
_CLOSE_ENOUGH = 0.99


def largest_fitting_alpha(
    solve: Callable[[Tensor, Tensor], Sequence[Tensor]], alpha: Tensor, least: float
) -> tuple[Tensor, list[Tensor]]:
    """About the largest α up to `alpha` that fits, and the solution there.

    `solve(samples, α)` returns residual over allowed residual, then the solution's tensors. A
    sample that does not fit even at `least` keeps its α: fitting closer would only add noise.
    """
    first, *solution = solve(torch.arange(len(alpha), device=alpha.device), alpha)
    high, high_misfit = alpha.clone(), first.clone()
    low, low_misfit = alpha.clone(), first.clone()

    def probe(chosen: Tensor, trial: Tensor) -> None:
        samples = chosen.nonzero()[:, 0]
        misfit, *found = solve(samples, trial[samples])
        fits = misfit <= 1
        good, bad = samples[fits], samples[~fits]
        low[good], low_misfit[good] = trial[good], misfit[fits]
        high[bad], high_misfit[bad] = trial[bad], misfit[~fits]
        for kept, new in zip(solution, found, strict=True):
            kept[good] = new[fits]

    drop = _FIRST_DROP
    while (searching := (low_misfit > 1) & (high > 1.01 * least)).any():
        probe(searching, (high * math.exp(-drop)).clamp(min=least))
        drop *= 2
    for _ in range(_REFINEMENTS):
        loose = (low < high) & (low_misfit < _CLOSE_ENOUGH)
        if not loose.any():
            break
        share = ((1 + _CLOSE_ENOUGH) / 2 / low_misfit).log() / (high_misfit / low_misfit).log()
        probe(loose, low * (high / low) ** share.nan_to_num(0.5).clamp(0.1, 0.9))
    return low, solution
