"""`reconstruct_scan`, and the same a few slices at a time."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any, get_args

import numpy as np
import torch
from torch import Tensor

from drip_odl.classical.fbp import fbp, has_fbp
from drip_odl.classical.tv import tv
from drip_odl.errors import InputError
from drip_odl.fitting.data_fit import fit, measured_part
from drip_odl.fitting.discrepancy import largest_fitting_alpha
from drip_odl.fitting.per_sample import norms, or_one
from drip_odl.fitting.result import FIT_MARGIN, Result
from drip_odl.memory import require_memory
from drip_odl.models.base import Model
from drip_odl.models.problem import START_SPREAD, object_level
from drip_odl.scans.cleaning import clean
from drip_odl.scans.geometry import Sinograms
from drip_odl.scans.misfit import graininess, root_mean_square
from drip_odl.scans.options import Corrections, Method
from drip_odl.scans.reading import read_scan
from drip_odl.scans.scan import Scan, chosen_slices
from drip_odl.scans.wide_objects import continued
from drip_odl.tomography.calibration import calibrate
from drip_odl.tomography.levels import OwnLevel
from drip_odl.tomography.pyramid import TOLERANCE, Errors, as_data
from drip_odl.training.model_file import load

REPORT_VERSION = 1
_SIZES = range(16, 8193)
_BYTES_PER_PIXEL, _BYTES_PER_RAY = 700, 400
_PIXELS_PER_PASS = 16 * 96**2
_VALUES_PER_READ = 2**23
_SHARPENING_ALPHA = 3.0  # times the squared gain, for the fit after a change of grid
_LEAST_ALPHA = 1e-5  # times ‖A‖²


@dataclass(frozen=True)
class ScanResult(Result):
    """The first axis of each field counts the slices. `sigma` holds every kind of error."""

    report: dict[str, Any] | None = None
    fbp: Tensor | None = None
    residual_sinogram: Tensor | None = None


class ScanReconstruction:
    """Calibrates at once; `blocks` then reconstructs in constant memory."""

    def __init__(
        self,
        scan: Scan,
        model: Model | Path | str = "ct",
        size: int | None = None,
        method: Method = "drip",
        corrections: Corrections | None = None,
        tv_weight: float | None = None,
        device: str = "cpu",
    ) -> None:
        self.scan, self._method, self._tv_weight, self._device = scan, method, tv_weight, device
        self._corrections = corrections or Corrections()
        if method not in get_args(Method):
            raise InputError(f"--method must be drip, tv or fbp, not {method!r}.")
        if tv_weight is not None and not (method == "tv" and 0 < tv_weight < math.inf):
            raise InputError("--tv-weight must be above zero, and goes with --method tv.")
        side = scan.size if size is None else size
        if side not in _SIZES:
            raise InputError(
                f"The image would have {side} pixels per side. Give --size 16 to 8192."
            )
        rays = min(side, scan.geometry.bins) * min(4 * side, len(scan.geometry.angles_deg))
        needed = _BYTES_PER_PIXEL * side**2 + _BYTES_PER_RAY * rays
        require_memory(needed, f"An image of {side} pixels per side", "Lower --size.")
        self._model = model if isinstance(model, Model) else load(model)
        self._name = model.name if isinstance(model, Model) else Path(model).name
        self._calibration = calibrate(scan, size, self._model, self._corrections, device)
        self._level = self._calibration.pyramid.output
        self._inner = slice(self._level.margin, -self._level.margin or None)
        self.shape = tuple(n - 2 * self._level.margin for n in self._level.exact.domain_shape)

    def report(self) -> dict[str, Any]:
        """All but the figures of each slice."""
        return {
            "format_version": REPORT_VERSION,
            "versions": {name: version(name) for name in ("drip-odl", "odl", "torch")},
            "scan": self.scan.summary(),
            "method": self._method,
            "model": self._name,
            "shape": list(self.shape),
            "pixel_size": None if self.scan.options.operator else self._level.pixel_size,
            "corrections": self._calibration.record,
        }

    def blocks(self, slices: range, detailed: Any = ()) -> Iterator[ScanResult]:
        """Slices in `detailed` also get their FBP, residual sinogram and measured part."""
        geometry = self.scan.geometry
        per_pass = max(1, _PIXELS_PER_PASS // self._level.exact.domain_size)
        per_read = max(1, _VALUES_PER_READ // (geometry.bins * len(geometry.angles_deg)))
        per_read = min(per_read, 4 * per_pass + 16)
        for read in (slices[first : first + per_read] for first in range(0, len(slices), per_read)):
            cleaned = clean(self.scan, slice(read.start, read.stop, read.step), self._corrections)
            for part in (slice(first, first + per_pass) for first in range(0, len(read), per_pass)):
                notes = [
                    {"slice": i} | n for i, n in zip(read[part], cleaned.notes[part], strict=True)
                ]
                wanted = any(index in detailed for index in read[part])
                yield self._block(cleaned.values[part], cleaned.noise[part], notes, wanted)

    @torch.no_grad()
    def _block(
        self, values: np.ndarray, noise: np.ndarray, notes: list[dict[str, Any]], detailed: bool
    ) -> ScanResult:
        hardening, misfit = self._calibration.hardening, self._calibration.misfit
        values, noise = hardening.straightened(values), noise * hardening.noise_gain(values)
        errors = Errors(noise, misfit.share * root_mean_square(values))
        scan = self._level.data(values)
        data, grain = as_data(scan, self._device), graininess(scan, noise)
        sigma = errors.total(scan).hypot(torch.tensor(grain).float()).to(data)
        bound = FIT_MARGIN * math.sqrt(data[0].numel()) * sigma
        if self._method == "drip":
            image = self._learned(values, errors, data, bound)
        elif self._method == "tv":
            weight = self._tv_weight or 0.5 * self._level.fast.gain * or_one(sigma)
            image = tv(self._level.fast, data, weight).image
        else:
            image = self._filtered(values)
        difference = data - self._level.exact(image)
        residual = norms(difference)
        fits = (residual <= bound) & misfit.geometry_agrees
        rows = [
            note
            | {"white_noise": noise[i], "misfit": errors.misfit[i], "graininess": grain[i]}
            | {"sigma": sigma[i].item(), "residual": residual[i].item(), "fits": fits[i].item()}
            | {"residual_over_sigma": (FIT_MARGIN * residual[i] / or_one(bound[i])).item()}
            for i, note in enumerate(notes)
        ]
        result = ScanResult(
            self._cropped(image), residual, sigma, fits=fits, report={"slices": rows}
        )
        if not detailed:
            return result
        A, level = self._level.fast, object_level(image)
        alpha = (or_one(sigma) / (START_SPREAD * level)).square().clamp(min=_LEAST_ALPHA * A.norm**2)
        measured = self._cropped(measured_part(A, image, alpha, TOLERANCE))
        filtered = (
            image if self._method == "fbp" else self._filtered(values) if has_fbp(A) else None
        )
        return replace(
            result,
            measured_part=measured,
            prior_part=result.image - measured,
            fbp=None if filtered is None else self._cropped(filtered),
            residual_sinogram=difference[:, 0],
        )

    def _cropped(self, images: Tensor) -> Tensor:
        return images[:, 0, self._inner, self._inner]

    def _learned(self, values: np.ndarray, errors: Errors, data: Tensor, bound: Tensor) -> Tensor:
        """The model's image, then a data fit just close enough to keep within the bound."""
        pyramid, A = self._calibration.pyramid, self._level.fast
        prior, last = pyramid.images(values, errors), pyramid.levels[-1]
        alpha = torch.full_like(bound, _SHARPENING_ALPHA * A.gain**2)
        # The fits use a faster projector than the check does, so they aim a little lower.
        aim = 0.98 * bound if self._calibration.misfit.geometry_agrees else bound + math.inf
        if last is not self._level:
            prior = self._level.resampled(prior, last)
        elif (norms(A(prior) - data) <= aim).all():
            return prior
        else:
            alpha = alpha.where(norms(A(prior) - data) > aim, 1e6 * A.norm**2)

        def solve(samples: Tensor, alpha: Tensor) -> tuple[Tensor, Tensor]:
            image = fit(A, data[samples], prior[samples], alpha, TOLERANCE / 10)
            return (norms(A(image) - data[samples]) / aim[samples]).nan_to_num(), image

        return largest_fitting_alpha(solve, alpha, _LEAST_ALPHA * A.norm**2)[1][0]

    def _filtered(self, values: np.ndarray) -> Tensor:
        level = self._level
        if not isinstance(level, OwnLevel):
            scan, wide = Sinograms(level.geometry, values), self._calibration.pyramid.wide
            # The filter spreads each view beyond the detector, onto the image's corners.
            scan = (continued(scan, level.extent) if wide else scan).within(1.42 * level.extent)
            level, values = replace(level, geometry=scan.geometry), scan.values
        return fbp(level.exact, as_data(level.data(values), self._device)).image


def reconstruct_scan(
    scan: Scan | Path | str,
    model: Model | Path | str = "ct",
    *,
    size: int | None = None,
    slices: int | slice | str | None = None,
    method: Method = "drip",
    tv_weight: float | None = None,
    device: str = "cpu",
    **options: Any,
) -> ScanResult:
    """Images of shape (slices, size, size). The options are those of `drip-odl reconstruct`."""
    names = {field.name for field in fields(Corrections)} & options.keys()
    corrections = Corrections(**{name: options.pop(name) for name in names})
    if not isinstance(scan, Scan):
        scan = read_scan(scan, **options)
    elif options:
        raise InputError(f"The scan is already read. Give {', '.join(options)} to read_scan.")
    chosen = chosen_slices(scan, slices)
    work = ScanReconstruction(scan, model, size, method, corrections, tv_weight, device)
    blocks = [vars(block) for block in work.blocks(chosen, detailed=chosen)]
    tensors = {
        name: torch.cat([block[name] for block in blocks])
        for name, value in blocks[0].items()
        if isinstance(value, Tensor)
    }
    rows = [row for block in blocks for row in block["report"]["slices"]]
    return ScanResult(**tensors, report=with_slices(work.report(), rows))


def with_slices(report: dict[str, Any], rows: list[dict[str, Any]]) -> dict[str, Any]:
    return report | {"fits": all(row["fits"] for row in rows), "slices": rows}
