"""From the options of `drip-odl train` to the model, the examples and the recipe."""

from dataclasses import asdict, dataclass, replace
from typing import Any

import torch

from drip_odl.cli.device import choose_device
from drip_odl.cli.options import Geometry, Like, Train
from drip_odl.cli.setting import Setting, prepare
from drip_odl.errors import InputError, flag
from drip_odl.images.dataset import load_images
from drip_odl.models.base import Model
from drip_odl.models.catalogue import MODELS
from drip_odl.scans.reading import read_scan
from drip_odl.tomography.lookalike import examples_like
from drip_odl.training.examples import ImageExamples, OneOperator
from drip_odl.training.model_file import load_image_model
from drip_odl.training.presets import PRESETS
from drip_odl.training.recipe import Recipe

_FINE_TUNING_RATE = 0.1  # at the full rate, the first steps would undo what the model knows
_BLUR_ROUNDS = 3  # each more costs a large photograph ten seconds


@dataclass(frozen=True)
class Task:
    examples: ImageExamples
    recipe: Recipe
    title: str
    record: dict[str, Any]  # the geometry, for the model's file
    device: str
    initial: Model | None  # to fine-tune
    setting: Setting | None = None  # the one problem to compare on afterwards


def initial_name(options: Train) -> str | None:
    """Of the model to fine-tune."""
    name = options.init or ("ct" if options.like else "random")
    return None if name == "random" else name


def first_model(options: Train, task: Task, settings: dict[str, Any] | None) -> Model:
    """`settings` are a checkpoint's, whose weights follow."""
    torch.manual_seed(options.training.seed)
    colours = task.examples.images.train.shape[1]
    if model := task.initial:
        if model.colours not in (1, colours) or options.model not in ("guided", model.name):
            raise InputError(
                f"{initial_name(options)} is a {model.name} model for {model.colours} colours. "
                "Leave out --model and give such images, or give --init random."
            )
        return model
    if settings is None:
        settings = PRESETS[options.preset].settings if options.preset else {}
        settings = settings | ({"potential": options.potential} if options.potential else {})
        if options.model in ("guided", "lpd") and task.setting and task.setting.blurs:
            settings = {"rounds": _BLUR_ROUNDS}
    return MODELS[options.model](**{"colours": colours} | settings)


def training_task(options: Train) -> Task:
    name = initial_name(options)
    if options.potential and (options.model not in ("la-net", "hyper-resnet") or name):
        raise InputError(f"--potential is for a new la-net and hyper-resnet, not {options.model}.")
    recipe, initial = options.training, load_image_model(name) if name else None
    if initial:
        recipe = replace(recipe, rate_factor=_FINE_TUNING_RATE * recipe.rate_factor)
    if options.like:
        return _like_scan(options, recipe, initial)
    for option, value in asdict(options.reading).items():
        if value != getattr(Like(), option):
            raise InputError(f"{flag(option)} describes a measured scan. Give that with --like.")
    if options.preset is None:
        setting = prepare(options, recipe.batch_size)
        images = load_images(options.data, setting.shape, cropped=setting.blurs)
        examples = OneOperator(setting.A, images, drafts=bool(initial and initial.knows_drafts))
        return Task(
            examples, recipe, setting.title, setting.record, setting.device, initial, setting
        )
    if options.geometry != Geometry() or options.model != "guided":
        raise InputError("--preset fixes the model and the geometries. Leave those options out.")
    device, preset = choose_device(options.device), PRESETS[options.preset]
    record = {"preset": options.preset, "grid": preset.grid}
    title = f"the scanners of {options.preset}"
    return Task(preset.examples(options.data), recipe, title, record, device, initial)


def _like_scan(options: Train, recipe: Recipe, initial: Model | None) -> Task:
    geometry, device = options.geometry, choose_device(options.device)
    if options.preset or geometry.views or geometry.blurs or len(geometry.size or ()) > 1:
        raise InputError(
            "--like takes the geometry from the scan. Leave out --preset, --views and any blur, "
            "and give --size one number."
        )
    assert options.like is not None
    shared = {"arc_deg": geometry.arc_deg, "operator": geometry.operator}
    scan = read_scan(options.like, **asdict(options.reading) | shared)
    model = initial or load_image_model("ct")
    examples, noise_percent = examples_like(scan, model, (geometry.size or [None])[0], options.data)
    if recipe.noise_percent == Recipe().noise_percent:
        recipe = replace(recipe, noise_percent=noise_percent)
    record = {"like": scan.summary(), "grid": model.trained.get("geometry", {}).get("grid", {})}
    title = "the geometry of {} at {:.2g} to {:.2g}% noise".format(scan.name, *recipe.noise_percent)
    return Task(examples, recipe, title, record, device, initial)
