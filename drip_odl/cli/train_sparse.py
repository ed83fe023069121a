"""`drip-odl train-sparse`."""

import json
from dataclasses import asdict
from pathlib import Path

import numpy as np
import odl
import torch
from rich.table import Table
from rich.text import Text

from drip_odl.cli.console import console, say
from drip_odl.cli.device import choose_device
from drip_odl.cli.options import TrainSparse
from drip_odl.cli.output_folder import REPORT_FILE, claimed, new_folder
from drip_odl.errors import InputError, blame, whole_number
from drip_odl.files import write_atomically
from drip_odl.linear.linear_map import LinearMap, wrap
from drip_odl.reports.sparse_study import study, study_png
from drip_odl.scans.arrays import without_labels
from drip_odl.sparse.catalogue import SPARSE_MODELS
from drip_odl.sparse.diagnostics import MOST_COLUMNS, coherence
from drip_odl.sparse.learned import SparseModel
from drip_odl.sparse.signals import correlated_dictionary, gaussian_dictionary
from drip_odl.tables import read_table
from drip_odl.training.loop import Trainer
from drip_odl.training.model_file import save
from drip_odl.training.recipe import Recipe
from drip_odl.training.sparse_examples import SparseExamples

REPORT_VERSION = 1
_RANDOM = {
    "gaussian": (gaussian_dictionary, (250, 500), 50),
    "correlated": (correlated_dictionary, (20, 100), 4),
}
_NO_NOISE_PERCENT = 1e-4


def run(options: TrainSparse) -> None:
    folder, A = new_folder(options.out, "sparse"), _dictionary(options)
    shape, name = (A.range_size, A.domain_size), Path(options.dictionary).name
    usual = _RANDOM[name][2] / _RANDOM[name][1][0] if options.dictionary in _RANDOM else 0.2
    sparsity = max(1, round(usual * min(shape))) if options.sparsity is None else options.sparsity
    whole_number("--sparsity", sparsity, A.domain_size)
    whole_number("--test-signals", options.test_signals)
    if not 0 <= options.noise_percent <= 100:
        raise InputError(f"--noise-percent must lie in 0…100, not {options.noise_percent}.")
    Recipe(minutes=options.minutes, seed=options.seed).check()
    coherence(A)  # refuses a zero column
    for taken in filter(Path.exists, (folder / f"{model}.safetensors" for model in options.model)):
        raise InputError(f"{taken} exists. Choose another --out.")
    title = f"{name}, {shape[0]} × {shape[1]}, {sparsity} entries, {options.noise_percent:g}% noise"
    with claimed(folder, fresh=True):
        models = [
            _trained(model, A, sparsity, options, folder) for model in dict.fromkeys(options.model)
        ]
        with console.status("Comparing with IHT, FISTA and SBL"):
            found = study(A, models, sparsity, options.noise_percent / 100, options.test_signals)
        write_atomically(folder / "recovery.png", study_png(found, shape, title))
        problem = {
            "dictionary": name,
            "shape": shape,
            "sparsity": sparsity,
            "noise_percent": options.noise_percent,
        }
        report = {"format_version": REPORT_VERSION, **problem, **found}
        write_atomically(folder / REPORT_FILE, json.dumps(report, indent=2).encode())
    say(title)
    console.print(_table(found))
    for which, each in found["conditioning"].items():
        bound = "" if each["isometry_is_exact"] else " or more (a sampled lower bound)"
        figures = "coherence {coherence:.3f}, isometry constant {isometry:.3f}".format_map(each)
        say(f"{which}: {figures}{bound}")
    say(f"Results are in {folder}")


def _dictionary(options: TrainSparse) -> LinearMap:
    path = Path(options.dictionary)
    if options.dictionary in _RANDOM:
        make, shape, _ = _RANDOM[options.dictionary]
        rows, columns = (
            whole_number("--shape", side, MOST_COLUMNS) for side in options.shape or shape
        )
        return wrap(odl.MatrixOperator(make(rows, columns, options.seed).numpy()))
    if not path.is_file() or options.shape:
        raise InputError("Give --dictionary gaussian, correlated, or a file without --shape.")
    with blame(f"{path} cannot be read", "Save a matrix of real numbers with numpy.save."):
        is_array = path.suffix.lower() == ".npy"
        matrix = (
            np.load(path, allow_pickle=False)
            if is_array
            else without_labels(read_table(path, "a matrix"))[0]
        )
        matrix = matrix.astype(float, casting="same_kind")
    if matrix.ndim != 2 or not np.isfinite(matrix).all():
        raise InputError(f"{path} has shape {matrix.shape}. Give one matrix, without NaN.")
    return wrap(odl.MatrixOperator(matrix))


def _trained(
    name: str, A: LinearMap, sparsity: int, options: TrainSparse, folder: Path
) -> SparseModel:
    torch.manual_seed(options.seed)
    model, noise = SPARSE_MODELS[name].of(A), max(options.noise_percent, _NO_NOISE_PERCENT)
    recipe = Recipe(
        options.minutes,
        batch_size=model.batch_size,
        noise_percent=(noise, noise),
        seed=options.seed,
    )
    trainer = Trainer(model, SparseExamples(A, sparsity), recipe, choose_device(options.device))
    with console.status("") as status:
        for _ in trainer.run():
            status.update(Text(f"Training {name}: {trainer.progress:.0%}"))
    best = trainer.best_model()
    best.trained = {"sparsity": sparsity, "recipe": asdict(recipe), **asdict(trainer.history)}
    save(best, folder / f"{name}.safetensors")
    return best


def _table(found: dict) -> Table:
    errors, recovery = found["error_db_by_iteration"], found["support_recovered"]
    table = Table(
        "Method", "Error\n(dB)", *(f"Found\nat {k}" for k in found["sparsities"]), box=None
    )
    for name in errors | recovery:
        error = f"{errors[name][-1]:.1f}" if name in errors else ""
        table.add_row(name, error, *(f"{share:.0%}" for share in recovery.get(name, [])))
    return table
