"""`drip-odl compare`, and the report that `train` ends with."""

import json
from collections.abc import Sequence
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

from rich.text import Text

from drip_odl.cli.blur_choice import trained_blur
from drip_odl.cli.console import console
from drip_odl.cli.options import Compare, Geometry
from drip_odl.cli.output_folder import FIGURE_FILE, REPORT_FILE, claimed, new_folder
from drip_odl.cli.setting import Setting, prepare
from drip_odl.errors import InputError
from drip_odl.files import write_atomically
from drip_odl.images.dataset import ImageSets, load_images
from drip_odl.models.base import Model
from drip_odl.reports.comparison import compare
from drip_odl.reports.figure import comparison_png
from drip_odl.reports.table import comparison_table, fit_verdicts
from drip_odl.training.model_file import load_image_model

REPORT_VERSION = 1


def run(options: Compare) -> None:
    if not options.model:
        raise InputError("Give --model a model file or a run's folder.")
    if not options.noise_percent or not all(0 < level <= 100 for level in options.noise_percent):
        raise InputError("--noise-percent takes levels above 0 and at most 100.")
    folder = new_folder(options.out, "compare")
    loaded = [load_image_model(path) for path in options.model]
    names = [model.name for model in loaded]
    models = {
        name if names.count(name) == 1 else f"{name} {number}": model
        for number, (name, model) in enumerate(zip(names, loaded, strict=True), start=1)
    }
    setting = prepare(
        replace(options, geometry=_inherit(options.geometry, loaded[0])),
        default_blur=trained_blur(loaded[0].trained),
    )
    images = load_images(options.data, setting.shape, training=False, cropped=setting.blurs)
    with claimed(folder, fresh=True):
        write_report(folder, models, setting, images, options.test_images, options.noise_percent)


def _inherit(geometry: Geometry, model: Model) -> Geometry:
    """Fill what the user left out from the geometry that the model was trained on."""
    trained = model.trained.get("geometry", {})
    if geometry.operator is not None:
        return geometry
    if "operator" in trained and geometry.views is None and not geometry.blurs:
        raise InputError(
            f"The model was trained on {trained['operator']}. Give that file as --operator, or "
            "give --views for a parallel beam."
        )
    size = trained.get("size", 96)
    inherited = trained | {"size": tuple(size) if isinstance(size, list) else (size,)}
    names = ("size",) if geometry.blurs else ("size", "views", "arc_deg")
    missing = [name for name in names if getattr(geometry, name) is None]
    return replace(geometry, **{name: inherited.get(name) for name in missing})


def write_report(
    folder: Path,
    models: dict[str, Model],
    setting: Setting,
    images: ImageSets,
    most_images: int,
    noise_percent: Sequence[float] = (1, 5, 10),
) -> None:
    with console.status("") as status:
        comparison = compare(
            models,
            setting.A,
            images,
            noise_percent,
            most_images,
            setting.device,
            announce=lambda text: status.update(Text(text)),
        )
    title = f"{images.description}, {setting.title}"
    report = {
        "format_version": REPORT_VERSION,
        "versions": {name: version(name) for name in ("drip-odl", "odl", "torch")},
        "data": images.description,
        "geometry": setting.record,
        "device": setting.device,
        "test_images": comparison.test_images,
        "tuning_images": comparison.tuning_images,
        "peak": images.peak,
        "models": {
            name: {"settings": m.settings, "trained": m.trained} for name, m in models.items()
        },
        "results": comparison.rows,
    }
    assert comparison.example is not None
    write_atomically(folder / FIGURE_FILE, comparison_png(comparison.example, title))
    # Written last, since its presence marks a finished run.
    write_atomically(folder / REPORT_FILE, json.dumps(report, indent=2).encode())
    console.print(f"\n{title}: means over {comparison.test_images} test images", soft_wrap=True)
    console.print(comparison_table(comparison.rows))
    for line in (
        *fit_verdicts(comparison.rows, comparison.test_images),
        f"Results are in {folder}",
    ):
        console.print(line, soft_wrap=True)
