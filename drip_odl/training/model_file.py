"""Saving and loading models."""

from pathlib import Path
from typing import Any

import torch

from drip_odl.errors import blame
from drip_odl.models.base import Model
from drip_odl.models.catalogue import MODELS
from drip_odl.training import tensor_file

MODEL_FILE = "model.safetensors"


def save(model: Model, path: Path | str) -> None:
    record: dict[str, Any] = {
        "model": model.name,
        "settings": model.settings,
        "trained": model.trained,
    }
    tensor_file.write(Path(path), "model", model.state_dict(), record)


def load(path: Path | str) -> Model:
    """The model in a `model.safetensors` file, or in a run's folder. No code is run from it."""
    path = Path(path)
    tensors, record = tensor_file.read(path / MODEL_FILE if path.is_dir() else path, "model")
    with blame(f"{path} holds a model that this version lacks", "Upgrade drip-odl."):
        with torch.random.fork_rng(devices=[]):
            model = MODELS[record["model"]](**record["settings"])
        model.load_state_dict(tensors)
    model.trained = record["trained"]
    return model.eval()
