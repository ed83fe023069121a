"""A training run's options and state on disk, for `--resume`."""

import json
import math
from dataclasses import asdict, dataclass, fields, is_dataclass, replace
from pathlib import Path
from typing import Any

from torch import Tensor

from drip_odl.cli.options import Train
from drip_odl.errors import InputError, flag
from drip_odl.training import tensor_file
from drip_odl.training.examples import ImageExamples
from drip_odl.training.loop import Trainer

_PATHS = {"data", "operator", "kernel", "like", "angles", "flats", "darks"}
_FREE_TO_CHANGE = {"minutes", "epochs", "test_images", *_PATHS}
_NOT_STORED = {"out", "resume", "device"}


@dataclass(frozen=True)
class Checkpoint:
    tensors: dict[str, Tensor]
    record: dict[str, Any]

    @classmethod
    def read(cls, path: Path) -> Checkpoint:
        return cls(*tensor_file.read(path, "checkpoint"))

    def options(self, typed: Train) -> Train:
        """The stored options, with the changes from `typed` that leave the run the same one."""
        return _merge(typed, Train(), self.record["options"])

    def restore(self, trainer: Trainer) -> None:
        assert isinstance(trainer.examples, ImageExamples)
        pairs = zip(self.record["fingerprint"], trainer.examples.fingerprint, strict=True)
        if not all(math.isclose(*pair, rel_tol=1e-4) for pair in pairs):
            raise InputError(
                "The images or the operator have changed since this run began. Restore them, or "
                "start a new run with another --out."
            )
        trainer.restore(self.tensors, self.record["history"])


def write_checkpoint(path: Path, trainer: Trainer, options: Train) -> None:
    assert isinstance(trainer.examples, ImageExamples)
    tensors, history = trainer.state()
    stored = json.dumps(asdict(options), default=_whole_path)
    record = {
        "options": json.loads(stored),
        "settings": trainer.model.settings,
        "history": history,
        "fingerprint": trainer.examples.fingerprint,
    }
    tensor_file.write(path, "checkpoint", tensors, record)


def _whole_path(path: Path) -> str:
    return str(path.resolve() if path.exists() else path)  # else it names a data set


def _merge(typed: Any, default: Any, stored: dict[str, Any]) -> Any:
    merged = {}
    for name in {field.name for field in fields(typed)} & stored.keys() - _NOT_STORED:
        new, old = getattr(typed, name), stored[name]
        if is_dataclass(new):
            merged[name] = _merge(new, getattr(default, name), old)
            continue
        if isinstance(old, list):
            old = tuple(old)
        elif old is not None and name in _PATHS:
            old = Path(old)
        if new == getattr(default, name):
            merged[name] = old
        elif new != old and name not in _FREE_TO_CHANGE:
            raise InputError(
                f"This run began with {flag(name)} {'at its default' if old is None else old}. "
                "Leave that option out to resume, or start a new run with another --out."
            )
    return replace(typed, **merged)
