"""Saving and loading models."""

from pathlib import Path
from typing import Any

import torch

from drip_odl.errors import InputError, blame
from drip_odl.models.base import Model
from drip_odl.models.catalogue import MODELS
from drip_odl.models.learned import Learned
from drip_odl.sparse.catalogue import SPARSE_MODELS
from drip_odl.training import tensor_file

MODEL_FILE = "model.safetensors"
SHIPPED = ("ct", "htc2022")


def save(model: Learned, path: Path | str) -> None:
    record: dict[str, Any] = {
        "model": model.name,
        "settings": model.settings,
        "trained": model.trained,
    }
    tensor_file.write(Path(path), "model", model.state_dict(), record)


def load(path: Path | str) -> Any:
    """The model in a `model.safetensors` file or a run's folder, else the shipped one of that name.

    No code is run from a file.
    """
    name, path = str(path), Path(path)
    path = path / MODEL_FILE if path.is_dir() else path
    if not path.is_file() and name in SHIPPED:
        path = Path(__file__).parents[1] / "shipped" / f"{name}.safetensors"
    tensors, record = tensor_file.read(path, "model")
    with blame(f"{path} holds a model that this version lacks", "Upgrade drip-odl."):
        with torch.random.fork_rng(devices=[]):
            model = (MODELS | SPARSE_MODELS)[record["model"]](**record["settings"])
        model.load_state_dict(tensors)
    model.trained = record["trained"]
    return model.eval()


def load_image_model(path: Path | str) -> Model:
    model = load(path)
    if not isinstance(model, Model):
        raise InputError(f"{path} is a {model.name} model for sparse signals. Give one for images.")
    return model
