from pathlib import Path

import pytest
import safetensors.torch
import torch
from drip_odl.operators import limited_angle
from helpers import arbitrary_model, distance, scan

from drip_odl import InputError, load, save, wrap
from drip_odl.files import write_atomically
from drip_odl.models.catalogue import MODELS
from drip_odl.training import tensor_file

STORED = Path(__file__).parent / "stored"


@pytest.mark.parametrize("name", MODELS)
def test_a_saved_model_gives_the_same_image(name, tmp_path):
    A, model = wrap(limited_angle(16, 6)), arbitrary_model(name)
    _, b, sigma = scan(A)
    save(model, tmp_path / "model.safetensors")
    found = load(tmp_path).reconstruct(A, b, sigma).image
    assert distance(found, model.reconstruct(A, b, sigma).image) < 1e-6


@pytest.mark.parametrize("name", MODELS)
def test_models_of_format_1_still_give_their_images(name):
    """These files are never regenerated: a change that fails here breaks users' models."""
    stored = safetensors.torch.load_file(STORED / "format-1" / "results.safetensors")
    model = load(STORED / "format-1" / f"{name}.safetensors")
    result = model.reconstruct(limited_angle(16, 6), stored["data"], stored["sigma"])
    assert distance(result.image, stored[name]) < 1e-3


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda p: p.unlink(), "no model at"),
        (lambda p: p.write_bytes(b""), "damaged"),
        (lambda p: p.write_bytes(p.read_bytes()[:-9]), "damaged"),
        (lambda p: p.write_bytes(p.read_bytes()[:-4] + b"oops"), "checksum"),
        (lambda p: torch.save({"weights": torch.ones(1)}, p), "not a model"),
        (lambda p: safetensors.torch.save_file({"a": torch.ones(1)}, p), "not a drip-odl model"),
        (lambda p: p.write_bytes(p.read_bytes().replace(b'n":"1"', b'n":"9"')), "newer"),
        (lambda p: tensor_file.write(p, "model", {}, {"model": "other"}), "Upgrade"),
    ],
)
def test_a_damaged_file_is_named(damage, message, tmp_path):
    path = tmp_path / "model.safetensors"
    save(arbitrary_model("la-net"), path)
    damage(path)
    with pytest.raises(InputError, match=message):
        load(path)


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    def full(_):
        raise OSError("No space left on device")

    write_atomically(tmp_path / "file", b"old")
    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(OSError, match="No space"):
        write_atomically(tmp_path / "file", b"new")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]
