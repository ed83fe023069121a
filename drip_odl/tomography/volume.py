"""A scan whose rays cross its slices: the networks work by slice, and one data fit joins them."""

import math
from collections.abc import Container, Iterator
from dataclasses import dataclass, replace

import numpy as np
import odl
import torch
from torch import Tensor
from torch.nn import functional

from drip_odl.errors import InputError
from drip_odl.fitting.data_fit import LOOSE_TOLERANCE
from drip_odl.fitting.measurements import Measurements
from drip_odl.fitting.per_sample import norms, or_one
from drip_odl.linear.linear_map import LinearMap, wrap
from drip_odl.linear.rays import is_ray_transform
from drip_odl.linear.translate import factors
from drip_odl.memory import require_memory
from drip_odl.models.base import BYTES_PER_PIXEL
from drip_odl.models.request import Request
from drip_odl.operators import cone_beam
from drip_odl.scans.cleaning import clean
from drip_odl.scans.geometry import LENGTHS, Sinograms
from drip_odl.scans.misfit import operator_misfit, own_error, root_mean_square
from drip_odl.scans.noise import in_one_value
from drip_odl.tomography import methods
from drip_odl.tomography.calibration import Calibration, calibrate, with_misfit
from drip_odl.tomography.hardening import Hardening
from drip_odl.tomography.job import Job
from drip_odl.tomography.levels import OwnLevel
from drip_odl.tomography.pyramid import Errors, Pyramid
from drip_odl.tomography.result import ScanResult, allowed_residual, judged

_BYTES_PER_VALUE = 60


@dataclass(frozen=True)
class Volume:
    job: Job
    calibration: Calibration
    A: LinearMap
    scan: Sinograms  # corrected, as (detector rows, views, bins)
    notes: dict[str, float]

    @property
    def slices(self) -> range:
        return range(self.A.domain_shape[0])

    @property
    def slices_per_pass(self) -> int:
        return len(self.slices)

    @property
    def shape(self) -> tuple[int, ...]:
        margin = self.calibration.pyramid.output.margin
        return tuple(side - 2 * margin for side in self.A.domain_shape[1:])

    @torch.no_grad()
    def blocks(self, slices: range, detailed: Container[int] = ()) -> Iterator[ScanResult]:
        """One block. Each slice reports the figures of the whole volume."""
        job, A, values = self.job, self.A, self.scan.values
        misfit, pyramid = self.calibration.misfit, self.calibration.pyramid
        noise, width = (np.array([self.notes[name]]) for name in ("white_noise", "noise_width"))
        smooth = misfit.share * root_mean_square(values)
        error, parts = own_error(self.scan, noise, width, smooth, pyramid.cut_at)
        parts["white_noise"] = in_one_value(noise, width, 1)
        notes = self.notes | {name: _overall(part) for name, part in parts.items()}
        data = torch.from_numpy(_as_range(values, A).copy())[None, None].to(job.device)
        sigma, margin = data.new_tensor([_overall(error)]), pyramid.output.margin
        bound = allowed_residual(data, sigma)
        if job.method == "tv":
            image = methods.by_tv(A, data, sigma, job.tv_weight)
        else:
            errors = Errors(noise, np.hypot(notes["misfit"], [notes["graininess"]]))
            given, told = Measurements.of(A, data), or_one(errors.total(self.scan).to(data))
            request = Request(
                bound if misfit.geometry_agrees else bound + math.inf,
                coarse=job.model.draft(given, told),
                tolerance=LOOSE_TOLERANCE,
            )
            image = job.model.run(given, told, request)[0]
        difference, inner = data - A(image), slice(margin, -margin or None)
        shown, measured = (
            v[0, 0, list(slices), inner, inner] for v in (image, methods.measured(A, image, sigma))
        )
        residual, bound, sigma = (v.expand(len(slices)) for v in (norms(difference), bound, sigma))
        result = judged(
            shown, residual, bound, sigma, misfit, [{"slice": index} | notes for index in slices]
        )
        rows = [(2 * index + 1) * len(values) // (2 * len(self.slices)) for index in slices]
        by_row = difference[0, 0].permute(*np.argsort(_range_axes(A)))
        yield replace(
            result,
            measured_part=measured,
            prior_part=shown - measured,
            residual_sinogram=by_row[rows],
        )


def _overall(per_row: np.ndarray) -> float:
    return float(np.sqrt(np.mean(np.square(per_row))))


def _range_axes(A: LinearMap) -> tuple[int, int, int]:
    """Where the operator keeps the detector rows (0), the views (1) and the bins (2)."""
    if isinstance(A.operator.range, odl.ProductSpace):
        return 0, 1, 2
    return (1, 2, 0) if any(map(is_ray_transform, factors(A.operator))) else (1, 0, 2)


def _as_range(values: np.ndarray, A: LinearMap) -> np.ndarray:
    ordered = values.transpose(_range_axes(A))
    if ordered.shape != A.range_shape:
        names = ", ".join(np.array(["slices", "views", "bins"])[list(_range_axes(A))])
        raise InputError(
            f"The operator gives data of shape {A.range_shape}, but the scan's {names} are "
            f"{ordered.shape}. Make them agree, or check --layout."
        )
    return ordered


def plan_volume(job: Job, A: LinearMap | None) -> Volume:
    """For the user's 3D operator, or without one, for the scan's cone beam."""
    scan = job.scan
    if job.method == "fbp":
        raise InputError("FBP is for independent slices. Use --method drip or tv.")
    voxels = A.domain_size if A else job.side**3 * scan.slices / scan.geometry.bins
    rays = scan.slices * scan.geometry.bins * len(scan.geometry.angles_deg)
    needed = BYTES_PER_PIXEL * voxels + _BYTES_PER_VALUE * rays
    require_memory(needed, "This volume", "Lower --size.", job.device)
    cleaned = clean(scan, slice(None), job.corrections)
    values, noise = cleaned.values, cleaned.noise
    if A is None:
        calibration = calibrate(job)  # on the middle row, which is a fan beam
        noise = noise * calibration.hardening.noise_gain(values)
        values = calibration.straightened(values, range(scan.slices))
        A, binned = _cone(calibration, values - calibration.outside(values))
    else:
        binned, level = Sinograms(scan.geometry, values), OwnLevel(scan.geometry, 1, 1, A=A)
        misfit = operator_misfit(A, _as_range(values, A), _overall(noise))
        pyramid = Pyramid(job.model, level, False, job.device)
        calibration = with_misfit(Calibration(pyramid, Hardening(), misfit, {}), job)
    notes = {name: float(cleaned.each(name).mean()) for name in cleaned.notes[0]}
    return Volume(job, calibration, A, binned, notes | {"white_noise": _overall(noise)})


def _cone(calibration: Calibration, values: np.ndarray) -> tuple[LinearMap, Sinograms]:
    level = calibration.pyramid.output
    scan = level.data(values)
    geometry = scan.geometry
    rows = max(1, round(len(values) * level.geometry.bin_size / geometry.bin_size))
    columns: Tensor = torch.from_numpy(scan.values).permute(1, 2, 0)
    binned = functional.interpolate(columns, rows, mode="area").permute(2, 0, 1).numpy()
    operator = cone_beam(
        level.side,
        geometry.angles_deg + geometry.turn_deg,
        slices=max(1, round(rows * geometry.pitch / level.pixel_size)),
        pixel_size=level.pixel_size,
        bins=geometry.bins,
        detector_rows=rows,
        axis_bin=geometry.axis_bin,
        **{name: getattr(geometry, name) for name in LENGTHS},
    )
    return wrap(operator), Sinograms(geometry, binned, scan.averaged * len(values) / rows)
