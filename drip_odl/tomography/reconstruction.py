"""`reconstruct_scan`."""

from dataclasses import fields
from importlib.metadata import version
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from drip_odl.errors import InputError
from drip_odl.linear.cuda_rays import require_astra_cuda
from drip_odl.models.base import Model
from drip_odl.scans.options import Corrections, Method
from drip_odl.scans.reading import read_scan
from drip_odl.scans.scan import Scan, chosen_slices
from drip_odl.tomography.calibration import calibrate, own_operator
from drip_odl.tomography.job import Job
from drip_odl.tomography.result import ScanResult, joined
from drip_odl.tomography.stack import Stack
from drip_odl.tomography.volume import Volume, plan_volume
from drip_odl.training.model_file import load_image_model

REPORT_VERSION = 1
Plan = Stack | Volume


def plan(job: Job, slices: int | slice | str | None) -> Plan:
    """Calibrated, and ready to reconstruct."""
    chosen, A = chosen_slices(job.scan, slices), own_operator(job)
    if job.scan.options.cone_beam:
        require_astra_cuda("--cone-beam")
    elif A is None or len(A.domain_shape) != 3:
        return Stack(job, calibrate(job, A), chosen)
    if slices is not None:
        raise InputError("A 3D operator joins the slices. Leave out --slices.")
    return plan_volume(job, A)


def report_of(work: Plan, model_name: str) -> dict[str, Any]:
    """All but the figures of each slice."""
    scan, level = work.job.scan, work.calibration.pyramid.output
    return {
        "format_version": REPORT_VERSION,
        "versions": {name: version(name) for name in ("drip-odl", "odl", "torch")},
        "scan": scan.summary(),
        "method": work.job.method,
        "model": model_name,
        "shape": list(work.shape),
        "pixel_size": None if scan.options.operator else level.pixel_size,
        "corrections": work.calibration.record,
    }


def reconstruct_scan(
    scan: Scan | Path | str | ArrayLike,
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
    name, model = (
        (model.name, model)
        if isinstance(model, Model)
        else (Path(model).name, load_image_model(model))
    )
    work = plan(Job(scan, model, size, method, tv_weight, corrections, device), slices)
    return joined(list(work.blocks(work.slices, detailed=work.slices)), report_of(work, name))
