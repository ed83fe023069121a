"""The guarantee: lower α, sample by sample, until the image fits the data."""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from drip_odl.fitting.per_sample import norms
from drip_odl.linear.linear_map import LinearMap

_LEAST_ALPHA, _MOST_ALPHA = 1e-7, 1e4  # times ‖A‖²
_FIRST_STRIDE = 0.7  # in log α; each further stride is twice the last
_SMALL_CHANGE = 0.05
_WELL_SEEN = 0.5  # of what the operator sees of white noise

Solve = Callable[[Tensor, Tensor], Sequence[Tensor]]
"""From samples and their α to residual over allowed residual, then the solution's tensors."""


def alpha_limits(A: LinearMap) -> tuple[float, float]:
    return _LEAST_ALPHA * A.norm**2, _MOST_ALPHA * A.norm**2


def magnifies_errors(A: LinearMap, image: Tensor, change: Tensor, in_data: Tensor) -> Tensor:
    """Per sample: whether a `change` of `image` is large, though the data hardly shows it."""
    size = norms(change)
    return (size > _SMALL_CHANGE * norms(image)) & (norms(in_data) < _WELL_SEEN * A.gain * size)


def largest_fitting_alpha(solve: Solve, alpha: Tensor, least: float) -> tuple[Tensor, list[Tensor]]:
    """About the largest α up to `alpha` that fits, and the solution there.

    A sample that does not fit even at `least` keeps its α: fitting closer would only add noise.
    """
    bracket = _Bracket(solve, alpha, margin=0.999)
    bracket.lower(least)
    return bracket.refine(steps=4, close_enough=0.99)


def alpha_on_bound(
    solve: Solve, guess: Tensor, least: float, most: float
) -> tuple[Tensor, list[Tensor]]:
    """The α, above or below `guess`, whose residual is just within the bound."""
    bracket = _Bracket(solve, guess, margin=0.9999)
    bracket.lower(least)
    bracket.heighten(most)
    return bracket.refine(steps=30, close_enough=0.9998)


class _Bracket:
    """Per sample, the largest α known to fit with its solution, and the least known not to."""

    def __init__(self, solve: Solve, alpha: Tensor, margin: float) -> None:
        self._solve = solve
        self._margin = margin  # so that the bound also holds when checked in other arithmetic
        misfit, *self._solution = solve(torch.arange(len(alpha), device=alpha.device), alpha)
        misfit = (misfit / margin).to(alpha)
        self._high, self._high_misfit = alpha.clone(), misfit.clone()
        self._low, self._low_misfit = alpha.clone(), misfit.clone()

    def _probe(self, chosen: Tensor, trial: Tensor) -> None:
        samples = chosen.nonzero()[:, 0]
        misfit, *found = self._solve(samples, trial[samples])
        misfit = (misfit / self._margin).to(trial)
        fits = misfit <= 1
        good, bad = samples[fits], samples[~fits]
        self._low[good], self._low_misfit[good] = trial[good], misfit[fits]
        self._high[bad], self._high_misfit[bad] = trial[bad], misfit[~fits]
        for kept, new in zip(self._solution, found, strict=True):
            kept[good] = new[fits]

    def lower(self, least: float) -> None:
        stride = _FIRST_STRIDE
        while (searching := (self._low_misfit > 1) & (self._high > 1.01 * least)).any():
            self._probe(searching, (self._high * math.exp(-stride)).clamp(min=least))
            stride *= 2

    def heighten(self, most: float) -> None:
        stride = _FIRST_STRIDE
        while (searching := (self._high_misfit <= 1) & (self._low < 0.99 * most)).any():
            self._probe(searching, (self._low * math.exp(stride)).clamp(max=most))
            stride *= 2

    def refine(self, steps: int, close_enough: float) -> tuple[Tensor, list[Tensor]]:
        for _ in range(steps):
            low, high, misfit = self._low, self._high, self._low_misfit
            loose = (1.0001 * low < high) & (misfit < close_enough)
            if not loose.any():
                break
            share = ((1 + close_enough) / 2 / misfit).log() / (self._high_misfit / misfit).log()
            self._probe(loose, low * (high / low) ** share.nan_to_num(0.5).clamp(0.1, 0.9))
        return self._low, self._solution
