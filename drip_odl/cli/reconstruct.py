"""`drip-odl reconstruct`."""

import json
import threading
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import filelock
from rich.progress import MofNCompleteColumn, Progress

from drip_odl import team
from drip_odl.cli import volume_file
from drip_odl.cli.console import console, say
from drip_odl.cli.device import choose_device
from drip_odl.cli.inspect import described
from drip_odl.cli.options import Reconstruct
from drip_odl.cli.scan_verdict import corrections_made, verdict
from drip_odl.cli.stopping import stop_requests
from drip_odl.errors import InputError, blame
from drip_odl.files import write_atomically
from drip_odl.reports.scan_figure import scan_png
from drip_odl.scans.reading import read_scan
from drip_odl.tomography.job import Job
from drip_odl.tomography.reconstruction import Plan, plan, report_of
from drip_odl.tomography.result import ScanResult, with_slices
from drip_odl.tomography.sharing import shared_blocks
from drip_odl.training.model_file import load_image_model

_SAVE_SECONDS = 2
_FREE_TO_CHANGE = ("scan", "out", "overwrite", "resume", "device")


@dataclass(frozen=True)
class _Files:
    image: Path
    report: Path
    figure: Path

    @classmethod
    def named(cls, out: Path, tag: str = "") -> _Files:
        return cls(*(out.with_name(out.stem + tag + end) for end in (out.suffix, ".json", ".png")))

    def __iter__(self) -> Any:
        return iter((self.figure, self.report, self.image))


def run(options: Reconstruct) -> None:
    final, partial = _Files.named(options.out), _Files.named(options.out, ".partial")
    _check_output(options, final, partial)
    device, scan = choose_device(options.device), read_scan(options.scan, **asdict(options.reading))
    say(*described(scan.summary()))
    choices = (options.size, options.method, options.tv_weight, options.corrections)
    with console.status("Calibrating"):
        work = plan(Job(scan, load_image_model(options.model), *choices, device), options.slices)
    if not team.leads():
        _help(work)
        return
    options = replace(options, model=Path(options.model).name)  # reports hold no folder names
    asked = {name: value for name, value in asdict(options).items() if name not in _FREE_TO_CHANGE}
    report = report_of(work, options.model) | {
        "options": json.loads(json.dumps(asked, default=lambda path: path.name))
    }
    options.out.parent.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(options.out.with_name(f".{options.out.stem}.lock"), blocking=False)
    try:
        with lock:
            _check_output(options, final, partial)  # another run may have ended meanwhile
            report = _fill(partial, work, report, options.resume)
            for source, target in zip(partial, final, strict=True):
                source.replace(target)
            Path(lock.lock_file).unlink()
    except filelock.Timeout:
        raise InputError(f"Another run is writing {options.out}. Choose another --out.") from None
    say(*corrections_made(report), verdict(report))
    say(f"The result is {final.image}, with {final.report.name} and {final.figure.name} beside it.")


def _check_output(options: Reconstruct, final: _Files, partial: _Files) -> None:
    if options.out.suffix.lower() not in volume_file.SUFFIXES or any(map(Path.is_dir, final)):
        raise InputError(f"--out is {options.out}. Give a file name that ends in .tif or .npy.")
    inputs = (options.scan, options.reading.flats, options.reading.darks, options.reading.angles)
    target = options.out.resolve()
    if any(path and (target.is_relative_to(path.resolve())) for path in inputs):
        raise InputError(f"{options.out} is part of the scan. Choose another --out.")
    if options.resume and not (partial.report.exists() and partial.image.exists()):
        raise InputError(
            f"There is no {partial.image} to resume. Check --out, or leave out --resume."
        )
    if options.overwrite:
        return
    for path in filter(Path.exists, reversed(list(final))):
        raise InputError(f"{path} exists. Choose another --out, or add --overwrite.")
    if partial.report.exists() and not options.resume:
        raise InputError(
            f"{partial.image} holds an unfinished run. Add --resume to go on, or --overwrite."
        )


def _fill(files: _Files, work: Plan, report: dict[str, Any], resume: bool) -> dict[str, Any]:
    """The report lists only slices that are on disk, so a kill at any time loses none of them."""
    rows = _finished_rows(files, report) if resume else []
    slices, saved = work.slices, time.monotonic()

    def save() -> dict[str, Any]:
        whole = with_slices(report, rows) | {"complete": len(rows) == len(slices)}
        write_atomically(files.report, json.dumps(whole, indent=2).encode())
        return whole

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with (
        stop_requests(len(slices) > work.slices_per_pass) as stop,
        Progress(*columns, console=console) as bar,
    ):
        task = bar.add_task("Slices", total=len(slices), completed=len(rows))
        try:
            for block in _blocks(work, len(rows), stop):
                if not rows:
                    files.report.unlink(missing_ok=True)
                    shape = work.shape if len(slices) == 1 else (len(slices), *work.shape)
                    volume_file.create(files.image, shape)
                volume_file.write_slices(files.image, len(rows), block.image.cpu().numpy())
                _draw(files.figure, block, _shown(work), report)
                rows += block.report["slices"]
                bar.update(task, completed=len(rows))
                if time.monotonic() - saved > _SAVE_SECONDS:
                    saved, _ = time.monotonic(), save()
            if len(rows) < len(slices):
                raise KeyboardInterrupt
        except (KeyboardInterrupt, InputError, OSError) as error:
            if not rows:
                raise
            save()
            kept = f"The first {len(rows)} of {len(slices)} slices are in {files.image}."
            if isinstance(error, KeyboardInterrupt):
                raise KeyboardInterrupt(f"{kept} Add --resume to go on.") from None
            raise InputError(f"{error} {kept}") from error
    return save()


def _shown(work: Plan) -> int:
    return work.slices[len(work.slices) // 2]


def _blocks(work: Plan, finished: int, stop: threading.Event) -> Iterator[ScanResult]:
    finished = int(team.greatest(finished)[0])
    return shared_blocks(work, work.slices[finished:], (_shown(work),), stop.is_set)


def _help(work: Plan) -> None:
    """Compute this process's share of the slices for the first one."""
    with stop_requests() as stop:
        list(_blocks(work, 0, stop))


def _finished_rows(files: _Files, report: dict[str, Any]) -> list[dict[str, Any]]:
    with blame(f"{files.report} is damaged", "Start again with --overwrite."):
        stored = json.loads(files.report.read_bytes())
        axes = [
            each["corrections"].get("axis", {}).get("found_bin", 0) for each in (stored, report)
        ]
        if abs(axes[0] - axes[1]) > 0.01 or any(
            stored[k] != report[k] for k in ("options", "scan", "shape")
        ):
            raise InputError(
                f"{files.image} was begun with another scan or other options. Give those, or "
                "start again with --overwrite."
            )
        return stored["slices"]


def _draw(path: Path, block: ScanResult, shown: int, report: dict[str, Any]) -> None:
    for place, row in enumerate(block.report["slices"]):
        if row["slice"] != shown:
            continue
        assert block.measured_part is not None and block.prior_part is not None
        assert block.residual_sinogram is not None
        images = {
            {"drip": "Image", "tv": "TV", "fbp": "Image"}[report["method"]]: block.image[place],
            "FBP": None if block.fbp is None else block.fbp[place],
            "Measured part": block.measured_part[place],
        }
        title = (
            f"{report['scan']['file']}, slice {shown}: residual {row['residual_over_sigma']:.2f} × "
            f"the scan's own error; {'fits' if row['fits'] else 'does NOT fit'}"
        )
        errors = block.residual_sinogram[place] / (row["sigma"] or 1)
        write_atomically(path, scan_png(title, images, block.prior_part[place], errors))
