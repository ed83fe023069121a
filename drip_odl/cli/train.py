"""`drip-odl train`."""

import shlex
import time
from dataclasses import asdict, replace
from pathlib import Path

from rich import progress

from drip_odl import team
from drip_odl.cli.checkpoint import Checkpoint, write_checkpoint
from drip_odl.cli.compare import write_report
from drip_odl.cli.console import console
from drip_odl.cli.options import PAPER_BLUR_SIGMA, Train, TrainDeblur
from drip_odl.cli.output_folder import (
    CHECKPOINT_FILE,
    REPORT_FILE,
    claimed,
    folder_to_resume,
    new_folder,
)
from drip_odl.cli.stopping import stop_requests
from drip_odl.cli.training_task import first_model, initial_name, training_task
from drip_odl.training.loop import Trainer
from drip_odl.training.model_file import MODEL_FILE, save

CHECKPOINT_SECONDS = 20


def run(options: Train) -> None:
    folder = folder_to_resume(options.out) if options.resume else new_folder(options.out, "train")
    checkpoint = Checkpoint.read(folder / CHECKPOINT_FILE) if options.resume else None
    if checkpoint:
        options = checkpoint.options(options)
    elif isinstance(options, TrainDeblur) and not options.geometry.blurs:
        options = replace(options, geometry=replace(options.geometry, blur_sigma=PAPER_BLUR_SIGMA))
    options.training.check()
    with console.status("Preparing the images and operators"):
        task = training_task(options)
    images, setting = task.examples.images, task.setting
    model = first_model(options, task, checkpoint.record["settings"] if checkpoint else None)
    trainer = Trainer(model, task.examples, task.recipe, task.device)
    if task.initial and not checkpoint:
        trainer.validate()  # so that fine-tuning never ends with a worse model
    if checkpoint:
        checkpoint.restore(trainer)
        if trainer.progress >= 1 and (folder / (REPORT_FILE if setting else MODEL_FILE)).exists():
            console.print(f"The run in {folder} is finished. Raise its budget to train it further.")
            return
    console.print(
        f"Training {model.name} on {images.description}: {len(images.train)} images, "
        f"{task.title}, on {task.device}",
        soft_wrap=True,
    )
    try:
        if not team.leads():
            _train(trainer, options, folder)
            return
        with claimed(folder, fresh=checkpoint is None):
            _train(trainer, options, folder)
            best = trainer.best_model()
            best.trained |= {
                "data": images.description,
                "geometry": task.record,
                "recipe": asdict(task.recipe),
                "init": initial_name(options) and Path(initial_name(options) or "").name,
                "epochs": trainer.epochs,
                **asdict(trainer.history),
            }
            (folder / REPORT_FILE).unlink(missing_ok=True)  # it would describe the older model
            save(best, folder / MODEL_FILE)
            if setting and options.test_images:
                write_report(folder, {best.name: best}, setting, images, options.test_images)
            elif setting is None:
                console.print(f"The model is {folder / MODEL_FILE}", soft_wrap=True)
    except KeyboardInterrupt:
        raise KeyboardInterrupt(f"Go on with --out {shlex.quote(str(folder))} --resume") from None


def _train(trainer: Trainer, options: Train, folder: Path) -> None:
    def checkpoint() -> float:
        if team.leads():
            write_checkpoint(folder / CHECKPOINT_FILE, trainer, options)
        return time.monotonic()

    bar = progress.Progress(
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(compact=True),
        progress.TextColumn("left{task.description}"),
        console=console,
        refresh_per_second=2,
    )
    with stop_requests() as stop, bar:
        task = bar.add_task("", total=1)
        saved, history = checkpoint(), trainer.history
        reported = len(history.validations)
        for _ in trainer.run():
            bar.update(task, completed=trainer.progress, description=f", step {history.steps}")
            if len(history.validations) > reported:
                reported, latest = len(history.validations), history.validations[-1]
                console.print(f"Step {latest['step']}: {latest['psnr']:.2f} dB on validation")
            if team.greatest(stop.is_set())[0]:
                stop.set()
                break
            if time.monotonic() - saved > CHECKPOINT_SECONDS:
                saved = checkpoint()
        checkpoint()
    if stop.is_set():
        raise KeyboardInterrupt
