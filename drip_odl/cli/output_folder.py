"""The folder that a command writes into."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock

from drip_odl.errors import InputError
from drip_odl.training.model_file import MODEL_FILE

CHECKPOINT_FILE = "checkpoint.safetensors"
REPORT_FILE = "report.json"
FIGURE_FILE = "comparison.png"
_RUNS = Path("runs")


def new_folder(asked: Path | None, stem: str) -> Path:
    """`asked` if it holds no results, or the first unused runs/stem-N. Nothing is created yet."""
    if asked is None:
        return next(p for n in itertools.count(1) if not (p := _RUNS / f"{stem}-{n}").exists())
    if asked.exists() and not asked.is_dir():
        raise InputError(f"{asked} is a file. Give --out a folder.")
    for name in (CHECKPOINT_FILE, MODEL_FILE, REPORT_FILE, FIGURE_FILE):
        if (asked / name).exists():
            resumable = name == CHECKPOINT_FILE and stem == "train"
            raise InputError(
                f"{asked} holds another run ({name}). Choose another --out"
                + (", or add --resume to go on with that one." if resumable else ".")
            )
    return asked


def folder_to_resume(asked: Path | None) -> Path:
    """`asked`, or the default folder that was written last."""
    found = [asked / CHECKPOINT_FILE] if asked else _RUNS.glob(f"train-*/{CHECKPOINT_FILE}")
    latest = max(filter(Path.is_file, found), key=lambda p: p.stat().st_mtime, default=None)
    if latest is None:
        raise InputError(
            f"There is no run to resume in {asked or _RUNS}. Check --out, or leave out --resume."
        )
    return latest.parent


@contextmanager
def claimed(folder: Path, fresh: bool) -> Iterator[None]:
    """Create the folder and keep other runs out of it. A killed process frees the lock."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with filelock.FileLock(folder / ".lock", blocking=False):
            if fresh:  # another run may have ended there while this one read its images
                new_folder(folder, "")
            yield
    except filelock.Timeout:
        raise InputError(f"Another run is writing to {folder}. Choose another --out.") from None
