"""From the options of `drip-odl train` to the examples that it learns from."""

from dataclasses import dataclass
from typing import Any

from drip_odl.cli.options import Geometry, Train
from drip_odl.cli.setting import Setting, choose_device, prepare
from drip_odl.errors import InputError
from drip_odl.images.dataset import load_images
from drip_odl.training.examples import Examples, OneOperator
from drip_odl.training.presets import PRESETS


@dataclass(frozen=True)
class Task:
    examples: Examples
    settings: dict[str, Any]  # of the model
    title: str
    record: dict[str, Any]  # the geometry, for the model's file
    device: str
    setting: Setting | None = None  # the one problem to compare on afterwards


def training_task(options: Train) -> Task:
    settings = _model_settings(options)
    if options.preset is None:
        setting = prepare(options, options.training.batch_size)
        examples = OneOperator(
            setting.A, load_images(options.data, setting.shape, cropped=setting.blurs)
        )
        return Task(examples, settings, setting.title, setting.record, setting.device, setting)
    if options.geometry != Geometry() or options.model != "guided":
        raise InputError("--preset fixes the model and the geometries. Leave those options out.")
    device, preset = choose_device(options.device), PRESETS[options.preset]
    record = {"preset": options.preset, "grid": preset.grid}
    title = f"the scanners of {options.preset}"
    return Task(preset.examples(options.data), preset.settings, title, record, device)


def _model_settings(options: Train) -> dict[str, Any]:
    if options.potential is None:
        return {}
    if options.model not in ("la-net", "hyper-resnet"):
        raise InputError(f"--potential is for la-net and hyper-resnet, not {options.model}.")
    return {"potential": options.potential}
