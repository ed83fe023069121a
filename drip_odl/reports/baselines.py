"""The classical methods, each with its parameter tuned on validation images."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from drip_odl.classical.fbp import fbp, has_fbp
from drip_odl.classical.tv import tv
from drip_odl.classical.wiener import wiener
from drip_odl.fitting.projection import fit_data
from drip_odl.fitting.result import Result
from drip_odl.images.metrics import psnr
from drip_odl.images.simulate import measure
from drip_odl.linear.linear_map import LinearMap
from drip_odl.sparse.thresholding import fista

TV = "TV (pdhg)"
WAVELET = "Wavelet FISTA"
_WAVELETS = ("sym4", "haar", "db2")
_WAVELET_ITERATIONS = 300  # tiny weights, which tuning tries, would take thousands to settle
_MOST_DOUBLINGS = 10


@dataclass(frozen=True)
class Method:
    name: str
    solve: Callable[[Tensor, Tensor], Result]  # from the data and its true σ
    settings: dict[str, Any]


def best_value(score: Callable[[float], float], guess: float, most: float = math.inf) -> float:
    """Climb from `guess` by factors of two, then take the top of the parabola through the best."""
    at = functools.cache(
        lambda step: score(guess * 2.0**step) if guess * 2.0**step <= most else -math.inf
    )
    step = 0
    while abs(step) < _MOST_DOUBLINGS and (better := max(step, step - 1, step + 1, key=at)) != step:
        step = better
    bend = 2 * at(step) - at(step - 1) - at(step + 1)
    shift = (at(step + 1) - at(step - 1)) / (2 * bend) if 0 < bend < math.inf else 0
    return guess * 2.0 ** (step + max(-0.5, min(0.5, shift)))


def tuned_baselines(A: LinearMap, val: Tensor, level: float) -> list[Method]:
    """FBP, Wiener or Tikhonov, TV by both solvers, and for CT wavelets, each at its best PSNR."""
    data, sigma = measure(A, val, level, torch.Generator().manual_seed(1))

    def score(method: Method, some: slice = slice(None)) -> float:
        return float(psnr(method.solve(data[some], sigma[some]).image, val[some]).mean())

    def filtered(kind: str, cutoff: float) -> Method:
        settings = {"filter": kind, "frequency_scaling": cutoff}
        return Method("FBP", lambda b, _: fbp(A, b, kind, cutoff), settings)

    def tikhonov(tau: float) -> Method:
        return Method("Tikhonov", lambda b, s: fit_data(A, b, alpha=(s / tau) ** 2), {"tau": tau})

    def deconvolved(factor: float) -> Method:
        return Method(
            "Wiener", lambda b, s: wiener(A, b, factor * s, val), {"noise_factor": factor}
        )

    def variation(name: str, solver: Any, factor: float) -> Method:
        # A weight in proportion to each sample's true noise beats one weight for all.
        settings = {"weight_over_sigma": factor}
        return Method(name, lambda b, s: tv(A, b, factor * s, solver), settings)

    def wavelets(basis: str, factor: float) -> Method:
        settings = {"basis": basis, "weight_over_sigma": factor}
        return Method(
            WAVELET,
            lambda b, s: fista(A, b, factor * s, basis=basis, iterations=_WAVELET_ITERATIONS),
            settings,
        )

    if has_fbp(A):
        cutoff = best_value(lambda c: score(filtered("Hann", c)), 0.5, most=1)
        choices = [filtered("Hann", cutoff), *(filtered(k, 1.0) for k in ("Cosine", "Ram-Lak"))]
        direct = max(choices, key=score)
    elif getattr(A.operator, "transfer_function", None) is not None:
        direct = deconvolved(best_value(lambda factor: score(deconvolved(factor)), 1.0))
    else:
        direct = tikhonov(best_value(lambda tau: score(tikhonov(tau)), float(val.mean())))
    guess = A.gain * 4 * level**0.3
    factor = best_value(lambda f: score(variation(TV, "pdhg", f)), guess)
    methods = [direct, variation(TV, "pdhg", factor), variation("TV (admm)", "admm", factor)]
    if has_fbp(A):
        quick_score = functools.partial(score, some=slice(None, None, math.ceil(len(val) / 8)))
        factor = best_value(lambda f: quick_score(wavelets(_WAVELETS[0], f)), guess)
        methods.append(max((wavelets(basis, factor) for basis in _WAVELETS), key=quick_score))
    return methods
