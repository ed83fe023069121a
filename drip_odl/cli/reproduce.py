"""`drip-odl reproduce-paper`."""

import json
import math
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from drip_odl.cli import train
from drip_odl.cli.compare import REPORT_VERSION, console
from drip_odl.cli.options import PAPER_BLUR_SIGMA, Geometry, Reproduce, Train
from drip_odl.cli.output_folder import CHECKPOINT_FILE, REPORT_FILE, claimed
from drip_odl.cli.setting import Setting, prepare
from drip_odl.errors import InputError, blame
from drip_odl.files import write_atomically
from drip_odl.images.dataset import evenly_spaced, load_images
from drip_odl.paper import experiments, figures
from drip_odl.paper.claims import as_markdown, claims
from drip_odl.paper.experiments import MODEL_NAMES, TRAINING_PERCENT, Measured
from drip_odl.reports.figure import png
from drip_odl.training import tensor_file
from drip_odl.training.model_file import MODEL_FILE, load_image_model
from drip_odl.training.recipe import Recipe

_DEFAULT_MINUTES = 45.0
_FULL = Recipe(epochs=250, optimizer="paper", residual_weight=1.0, similarity_weight=0.1)
_SETTINGS_FILE, _MEASURED_FILE = "settings.json", "measurements.safetensors"


@dataclass(frozen=True)
class _Pairing:
    """One of the paper's three problems, with its held-out images."""

    name: str
    training: Train
    setting: Setting
    held_out: Measured
    title: str


def run(options: Reproduce) -> None:
    recipe = _recipe(options)
    tomography, blur = (
        Geometry(size=(options.size,)),
        Geometry(size=(options.size,), blur_sigma=PAPER_BLUR_SIGMA),
    )
    with console.status("Preparing the images"):
        pairings = [
            _pairing(name, Train(data=data, geometry=geometry, training=recipe), options)
            for name, data, geometry in (
                ("Tomography of photographs", options.photos, tomography),
                ("Tomography of CT", options.ct, tomography),
                ("Deblurring of photographs", options.photos, blur),
            )
        ]
    settings = {"recipe": asdict(recipe), "problems": [pairing.title for pairing in pairings]}
    try:
        with claimed(options.out, fresh=False):
            _begin_or_go_on(options.out, settings | {"test_images": options.test_images})
            measured = {
                pairing.name: _measure(pairing, pairing is pairings[0]) for pairing in pairings
            }
            _write_results(options.out, pairings, measured, settings)
    except KeyboardInterrupt:
        raise KeyboardInterrupt("Run the same command again to go on.") from None


def _recipe(options: Reproduce) -> Recipe:
    if options.full and options.minutes is not None:
        raise InputError("--full trains for 250 epochs. Leave out --minutes.")
    if options.test_images < 1:
        raise InputError(f"--test-images must be 1 or more, not {options.test_images}.")
    minutes = _DEFAULT_MINUTES if options.minutes is None else options.minutes
    Recipe(minutes=minutes).check()
    recipe = _FULL if options.full else Recipe(minutes=minutes / (3 * len(MODEL_NAMES)))
    return replace(recipe, noise_percent=TRAINING_PERCENT)


def _pairing(name: str, training: Train, options: Reproduce) -> _Pairing:
    folder = options.out / name.lower().replace(" ", "-")
    training = replace(training, out=folder, test_images=0, device=options.device)
    setting = prepare(training, training.training.batch_size)
    images = load_images(training.data, setting.shape, cropped=setting.blurs)
    held_out = {
        split: evenly_spaced(getattr(images, split), options.test_images).to(setting.device)
        for split in ("val", "test")
    }
    return _Pairing(name, training, setting, held_out, f"{images.description}, {setting.title}")


def _begin_or_go_on(folder: Path, settings: dict[str, Any]) -> None:
    path, text = folder / _SETTINGS_FILE, json.dumps(settings, indent=2)
    if path.exists():
        with blame(f"{path} cannot be read", "Choose another --out."):
            same = json.loads(path.read_text()) == json.loads(text)
        if not same:
            raise InputError(
                f"{folder} was begun with other options; see {path}. Repeat them, or "
                "choose another --out."
            )
    elif any(not entry.name.startswith(".") for entry in folder.iterdir()):
        raise InputError(f"{folder} holds other files. Choose an empty or new --out.")
    else:
        write_atomically(path, text.encode())


def _measure(pairing: _Pairing, with_iterations: bool) -> Measured:
    """Train and measure each model, unless an earlier call has."""
    A, val, test = pairing.setting.A, pairing.held_out["val"], pairing.held_out["test"]
    assert pairing.training.out is not None
    found: Measured = {}
    for name in MODEL_NAMES:
        folder = pairing.training.out / name
        if not (folder / MODEL_FILE).exists():
            resume = (folder / CHECKPOINT_FILE).exists()
            train.run(replace(pairing.training, model=name, out=folder, resume=resume))  # type: ignore[arg-type]
        if not (folder / _MEASURED_FILE).exists():
            with console.status(f"Measuring {name}"):
                model = load_image_model(folder)
                own = experiments.against_noise(name, model, A, val, test)
                if with_iterations:
                    own |= experiments.against_iterations(name, model, A, test)
            tensor_file.write(folder / _MEASURED_FILE, "measurements", own, {})
        found |= tensor_file.read(folder / _MEASURED_FILE, "measurements")[0]
    return found


def _write_results(
    folder: Path, pairings: list[_Pairing], measured: dict[str, Measured], settings: dict[str, Any]
) -> None:
    photos, ct, blurred = ((measured[pairing.name], pairing.title) for pairing in pairings)
    spectra = {p.setting.title: experiments.singular_values(p.setting.A) for p in pairings[:0:-1]}
    drawn = {
        "2": figures.singular_values(spectra),
        "3": figures.examples(*photos),
        "3b": figures.examples(*blurred),
        "4": figures.examples(*ct),
        "5": figures.against_noise(*photos),
        "6": figures.against_noise(*ct),
        "7": figures.against_noise(*blurred),
        "8": figures.phantom_iterations(*photos),
        "9": figures.against_iterations(*photos),
    }
    for number, figure in drawn.items():
        write_atomically(folder / f"figure-{number}.png", png(figure))
    verdicts = claims(measured)
    write_atomically(folder / "claims.md", as_markdown(verdicts).encode())
    scores = {
        name: {
            key: [
                [value if math.isfinite(value) else None for value in row]
                for row in values.tolist()
            ]
            for key, values in sorted(found.items())
            if key.startswith(("noise/", "iterations/"))
        }
        for name, found in measured.items()
    }
    report = {
        "format_version": REPORT_VERSION,
        **settings,
        "noise_percent": experiments.NOISE_PERCENT,
        "iterations": [*experiments.ITERATIONS, "as trained"],
        "residual_and_error": scores,
    }
    write_atomically(folder / REPORT_FILE, json.dumps(report).encode())
    held = sum(claim.passed == claim.cases for claim in verdicts)
    console.print(
        f"{held} of {len(verdicts)} claims held. The figures and claims.md are in {folder}",
        soft_wrap=True,
    )
