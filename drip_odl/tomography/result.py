"""The result of a scan, and its report."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from drip_odl.fitting.per_sample import or_one
from drip_odl.fitting.result import FIT_MARGIN, Result
from drip_odl.scans.misfit import Misfit


@dataclass(frozen=True, kw_only=True)
class ScanResult(Result):
    """The first axis of each field counts the slices. `sigma` holds every kind of error."""

    report: dict[str, Any]
    fbp: Tensor | None = None
    residual_sinogram: Tensor | None = None


def allowed_residual(data: Tensor, sigma: Tensor) -> Tensor:
    return FIT_MARGIN * data[0].numel() ** 0.5 * sigma


def judged(
    image: Tensor,
    residual: Tensor,
    bound: Tensor,
    sigma: Tensor,
    misfit: Misfit,
    notes: list[dict[str, Any]],
) -> ScanResult:
    fits = (residual <= bound) & misfit.geometry_agrees
    figures = {"sigma": sigma, "residual": residual, "fits": fits}
    figures["residual_over_sigma"] = FIT_MARGIN * residual / or_one(bound)
    rows = [note | {k: v[i].item() for k, v in figures.items()} for i, note in enumerate(notes)]
    return ScanResult(image, residual, sigma, fits=fits, report={"slices": rows})


def joined(blocks: Sequence[ScanResult], report: dict[str, Any] | None = None) -> ScanResult:
    fields = [vars(block) for block in blocks]
    tensors = {
        name: torch.cat([each[name] for each in fields])
        for name in fields[0]
        if all(isinstance(each[name], Tensor) for each in fields)
    }
    rows = [row for block in blocks for row in block.report["slices"]]
    return ScanResult(**tensors, report=with_slices(report or {}, rows))


def with_slices(report: dict[str, Any], rows: list[dict[str, Any]]) -> dict[str, Any]:
    return report | {"fits": all(row["fits"] for row in rows), "slices": rows}
