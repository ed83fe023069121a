"""Models against the tuned baselines, on test images that neither has seen."""

import functools
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from drip_odl.errors import InputError
from drip_odl.fitting.noise import estimate_noise
from drip_odl.fitting.result import Result
from drip_odl.images.dataset import ImageSets, evenly_spaced
from drip_odl.images.metrics import psnr, relative_error, ssim
from drip_odl.images.simulate import measure
from drip_odl.linear.linear_map import LinearMap
from drip_odl.models.base import Model
from drip_odl.reports.baselines import TV, WAVELET, Method, tuned_baselines

_TUNING_PIXELS = 32 * 96**2
_PICTURED_PERCENT = 5


@dataclass(frozen=True)
class Example:
    """One test image under every method. Each tensor has a colour axis first."""

    noise_percent: float
    truth: Tensor
    data: Tensor
    images: dict[str, Tensor]
    model: str
    measured_part: Tensor
    prior_part: Tensor
    peak: float


@dataclass
class Comparison:
    test_images: int
    tuning_images: int
    rows: list[dict[str, Any]] = field(default_factory=list)
    example: Example | None = None


def compare(
    models: dict[str, Model],
    A: LinearMap,
    images: ImageSets,
    noise_percent: Sequence[float] = (1, 5, 10),
    most_images: int = 200,
    device: str = "cpu",
    announce: Callable[[str], None] = lambda text: None,
) -> Comparison:
    """The baselines are told each sample's noise. The models estimate it if the data can tell."""
    truth = evenly_spaced(images.test, most_images).to(device)
    val = evenly_spaced(images.val, min(32, max(8, _TUNING_PIXELS // truth[0].numel()))).to(device)
    comparison = Comparison(len(truth), len(val))
    pictured = min(noise_percent, key=lambda percent: abs(percent - _PICTURED_PERCENT))
    for percent in noise_percent:
        announce(f"Tuning the baselines at {percent:g}% noise")
        methods = tuned_baselines(A, val, percent / 100)
        data, sigma = measure(A, truth, percent / 100, torch.Generator().manual_seed(2))
        told = not _noise_can_be_estimated(A, data)
        for name, model in models.items():
            solve = functools.partial(_reconstruct, model, A, told)
            methods.append(Method(name, solve, {"sigma": "given" if told else "estimated"}))
        results = {}
        for method in methods:
            announce(f"Running {method.name} at {percent:g}% noise")
            began = time.perf_counter()
            result = results[method.name] = method.solve(data, sigma)
            over_noise = (result.residual / (sigma * math.sqrt(data[0].numel()))).cpu()
            seconds = time.perf_counter() - began
            comparison.rows.append(
                {
                    "noise_percent": percent,
                    "method": method.name,
                    "psnr": float(psnr(result.image, truth, images.peak).mean()),
                    "ssim": float(ssim(result.image, truth, images.peak).mean()),
                    "relative_error": float(relative_error(result.image, truth).mean()),
                    "residual_over_noise": float(over_noise.mean()),
                    "worst_residual_over_noise": float(over_noise.max()),
                    "not_fitting": None if result.fits is None else int((~result.fits).sum()),
                    "seconds_per_image": seconds / len(truth),
                    "settings": method.settings,
                }
            )
        if percent == pictured:
            first = next(iter(models))
            comparison.example = _example(percent, truth, data, results, first, images.peak)
    return comparison


def _reconstruct(model: Model, A: LinearMap, told: bool, data: Tensor, sigma: Tensor) -> Result:
    return model.reconstruct(A, data, sigma if told else None)


def _noise_can_be_estimated(A: LinearMap, data: Tensor) -> bool:
    try:
        estimate_noise(A, data)
    except InputError:
        return False
    return True


def _example(
    percent: float, truth: Tensor, data: Tensor, results: dict[str, Result], model: str, peak: float
) -> Example:
    """The image with the median gain over TV, so that the picture is typical."""
    result = results[model]
    index = (psnr(result.image, truth) - psnr(results[TV].image, truth)).cpu().median(dim=0).indices
    assert result.measured_part is not None and result.prior_part is not None

    def pick(batch: Tensor) -> Tensor:
        return batch[int(index)].cpu()

    shown = {
        name: pick(r.image) for name, r in results.items() if name not in ("TV (admm)", WAVELET)
    }
    parts = pick(result.measured_part), pick(result.prior_part)
    return Example(percent, pick(truth), pick(data), shown, model, *parts, peak)
