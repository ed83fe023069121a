"""A scan whose slices are independent, a few at a time in constant memory."""

from collections.abc import Container, Iterator
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from drip_odl.classical.fbp import has_fbp
from drip_odl.fitting.per_sample import norms
from drip_odl.memory import samples_per_pass
from drip_odl.scans.cleaning import Cleaned, clean
from drip_odl.scans.misfit import own_error, root_mean_square
from drip_odl.tomography import methods
from drip_odl.tomography.calibration import Calibration
from drip_odl.tomography.job import Job
from drip_odl.tomography.pyramid import Errors, as_data
from drip_odl.tomography.result import ScanResult, allowed_residual, judged
from drip_odl.tomography.wide_rings import wide_offsets

_VALUES_PER_READ = 2**23


@dataclass(frozen=True)
class Stack:
    job: Job
    calibration: Calibration
    slices: range

    @property
    def shape(self) -> tuple[int, ...]:
        level = self.calibration.pyramid.output
        return tuple(side - 2 * level.margin for side in level.exact.domain_shape)

    @property
    def slices_per_pass(self) -> int:
        return samples_per_pass(self.calibration.pyramid.output.exact.domain_size, self.job.device)

    def blocks(self, slices: range, detailed: Container[int] = ()) -> Iterator[ScanResult]:
        """Slices in `detailed` also get their FBP, residual sinogram and measured part."""
        scan, per_pass = self.job.scan, self.slices_per_pass
        per_read = _VALUES_PER_READ // (scan.geometry.bins * len(scan.geometry.angles_deg))
        per_read = per_pass * max(1, min(per_read, 16) // per_pass)
        for read in (slices[first : first + per_read] for first in range(0, len(slices), per_read)):
            cleaned = clean(scan, slice(read.start, read.stop, read.step), self.job.corrections)
            for part in (slice(first, first + per_pass) for first in range(0, len(read), per_pass)):
                wanted = any(index in detailed for index in read[part])
                yield self._block(cleaned[part], read[part], wanted)

    @torch.no_grad()
    def _block(self, cleaned: Cleaned, slices: range, detailed: bool) -> ScanResult:
        job, pyramid, misfit = self.job, self.calibration.pyramid, self.calibration.misfit
        level, hardening = pyramid.output, self.calibration.hardening
        values = self.calibration.straightened(cleaned.values, slices)
        gain = hardening.noise_gain(cleaned.values)
        noise, photons = gain * cleaned.noise, map(cleaned.each, ("photon_share", "noise_growth"))
        errors = Errors(noise, self.calibration.misfit_of(values, noise), *photons)
        values = values - self.calibration.outside(values)
        rings = wide_offsets(pyramid, values, errors, gain * cleaned.each("ring_spread"))
        values = values - rings
        scan = level.data(values)
        data, width = as_data(scan, job.device), cleaned.each("noise_width")
        error, parts = own_error(scan, noise, width, errors.misfit, pyramid.cut_at)
        sigma = torch.tensor(error).to(data)
        bound = allowed_residual(data, sigma)
        if job.method == "drip":
            whole = self.calibration.surroundings is None
            image = methods.learned(pyramid, values, errors, scan, whole)
        elif job.method == "tv":
            image = methods.by_tv(level.fast, data, sigma, job.tv_weight)
        else:
            image = methods.filtered(pyramid, values)
        if job.method == "drip" and misfit.geometry_agrees:
            image, difference = methods.within_bound(level, data, image, bound)
        else:
            difference = data - level.exact(image)
        figures = {
            "white_noise": gain * cleaned.each("white_noise"),
            "wide_ring_offsets_rms": root_mean_square(rings),
            **parts,
        }
        notes = [
            {"slice": index} | cleaned.notes[i] | {name: v[i] for name, v in figures.items()}
            for i, index in enumerate(slices)
        ]
        result = judged(self._cropped(image), norms(difference), bound, sigma, misfit, notes)
        if not detailed:
            return result
        measured, fbp = self._cropped(methods.measured(level.fast, image, sigma)), None
        if job.method == "fbp":
            fbp = result.image
        elif has_fbp(level.exact):
            fbp = methods.filtered(pyramid, values, to_compare=True)[:, 0]
        split: dict[str, Any] = {"measured_part": measured, "prior_part": result.image - measured}
        return replace(result, **split, fbp=fbp, residual_sinogram=difference[:, 0])

    def _cropped(self, images: Tensor) -> Tensor:
        margin = self.calibration.pyramid.output.margin
        inner = slice(margin, -margin or None)
        return images[:, 0, inner, inner]
