"""What the paper's figures measure."""

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from skimage.data import shepp_logan_phantom
from torch import Tensor
from torch.nn import functional

from drip_odl.fitting.per_sample import norms
from drip_odl.fitting.spectrum import data_spectra
from drip_odl.images.metrics import relative_error
from drip_odl.images.simulate import measure
from drip_odl.linear.linear_map import LinearMap
from drip_odl.models.base import Model
from drip_odl.models.drip import DripModel
from drip_odl.models.hyper_resnet import HyperResNet

BASELINES = ("unet-prox", "resnet-prox", "neural-pgd")
PAPERS_DRIP = ("la-net", "hyper-resnet")
MODEL_NAMES = (*BASELINES, *PAPERS_DRIP, "guided")
TRAINING_PERCENT = (5.0, 10.0)
USUAL_PERCENT, LOW_PERCENT = 7.5, 1.0
NOISE_PERCENT = (0.03, 0.1, 0.3, LOW_PERCENT, 3.0, USUAL_PERCENT)
ITERATIONS = (1, 2, 4, 8, 16, 32, 64)
MODES = ("automatic", "fixed")
"""Automatic models are told the noise. Fixed ones, like the paper's, keep the σ of their training,
and DRIP keeps one α."""
_EXAMPLES = 3

Measured = dict[str, Tensor]
"""Arrays by a path such as "noise/fixed/la-net". Scores are rows of (residual, error)."""


@dataclass(frozen=True)
class _Scan:
    A: LinearMap
    truth: Tensor
    percent: float

    @cached_property
    def measured(self) -> tuple[Tensor, Tensor]:
        return measure(self.A, self.truth, self.percent / 100, torch.Generator().manual_seed(2))

    def score(self, images: Tensor) -> Tensor:
        """Means of the residual and the error of equation (31). Overflow counts as infinite."""
        data = self.measured[0]
        each = [norms(self.A(images) - data) / norms(data), relative_error(images, self.truth)]
        return torch.stack(each).mean(1).nan_to_num(math.inf, math.inf)


def singular_values(A: LinearMap) -> Tensor:
    white = list(data_spectra(A, torch.zeros(1, *A.range_shape, dtype=torch.float64)))[-1][1]
    values = white.values[0].repeat_interleave(white.energy[0].round().long())
    return values.sqrt().sort(descending=True).values


def against_noise(name: str, model: Model, A: LinearMap, val: Tensor, test: Tensor) -> Measured:
    """Figures 3 to 7."""
    fixed = {}
    if isinstance(model, DripModel):
        alpha = model.reconstruct(A, *_Scan(A, val, USUAL_PERCENT).measured).alpha
        assert alpha is not None
        fixed["alpha"] = alpha.median()
    data, usual_sigma = _Scan(A, test, USUAL_PERCENT).measured
    shown = torch.linspace(0, len(test) - 1, _EXAMPLES).long()
    found = {"examples/truth": test[shown], "examples/data": data[shown]}
    scores: dict[str, list[Tensor]] = {mode: [] for mode in MODES}
    for percent in NOISE_PERCENT:
        data, sigma = (scan := _Scan(A, test, percent)).measured
        images = model.reconstruct(A, data, sigma).image
        scores["automatic"].append(scan.score(images))
        scores["fixed"].append(scan.score(model.reconstruct(A, data, usual_sigma, **fixed).image))  # type: ignore[arg-type]
        if percent == USUAL_PERCENT:
            found[f"examples/{name}"] = images[shown]
    return found | {f"noise/{mode}/{name}": torch.stack(scores[mode]) for mode in MODES}


def against_iterations(name: str, model: Model, A: LinearMap, test: Tensor) -> Measured:
    """Figures 8 and 9."""
    phantom = torch.from_numpy(shepp_logan_phantom()).to(test)[None, None]
    phantom = functional.interpolate(phantom, A.domain_shape, mode="bilinear", antialias=True)
    scans = {
        "usual": _Scan(A, test, USUAL_PERCENT),
        "low": _Scan(A, test, LOW_PERCENT),
        "phantom": _Scan(A, phantom, LOW_PERCENT),
    }
    found = {
        "phantom/truth": phantom,
        f"trained_iterations/{name}": torch.tensor(model.settings["iterations"]),
    }
    for kind, scan in scans.items():
        images = _iterates(model, scan, [*ITERATIONS, None])
        found[f"iterations/{kind}/{name}"] = torch.stack([scan.score(each) for each in images])
    return found | {f"phantom/{name}": torch.cat(images)}


def _iterates(model: Model, scan: _Scan, counts: Sequence[int | None]) -> list[Tensor]:
    """The last, for None, has the count of training."""
    bare = copy.copy(model)
    if isinstance(bare, HyperResNet):  # the paper has no guard against further iterations
        bare.iterations = max(ITERATIONS)
    usual = model.settings["iterations"]
    return [bare.reconstruct(scan.A, *scan.measured, count or usual).image for count in counts]
