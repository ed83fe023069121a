"""The shipped models, and the presets that train them."""

import json
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from drip_odl.operators import limited_angle
from ellipses import picture
from helpers import distance

from drip_odl import load, wrap
from drip_odl.training import presets
from drip_odl.training.model_file import SHIPPED


@pytest.mark.parametrize("name", SHIPPED)
def test_a_shipped_model_is_small_and_is_what_its_preset_trains(name):
    folder, model = Path(presets.__file__).parents[1] / "shipped", load(name)
    assert (folder / f"{name}.safetensors").stat().st_size <= 5e6
    assert f"--preset {name}" in (folder / f"{name}.md").read_text()
    preset = presets.PRESETS[name]
    assert model.trained["geometry"]["grid"] == preset.grid
    assert model.knows_drafts == ("drafts" in preset.conditions)
    assert json.loads(json.dumps(preset.settings)).items() <= model.settings.items()


def test_ct_undoes_a_missing_wedge_equally_in_either_direction():
    truth = torch.tensor(picture(48)).float()
    errors = []
    for arc_deg, image in ((80, truth), (-80, truth.flip(1))):
        A = wrap(limited_angle(48, np.linspace(0, arc_deg, 16)))
        errors.append(distance(load("ct").reconstruct(A, A(image), 0.05).image, image))
    assert errors[1] == pytest.approx(errors[0], rel=0.002)


def test_ct_heaps_no_rim_where_the_detector_ends():
    axis = torch.linspace(-1, 1, 64)
    truth = (torch.hypot(axis, 1.2 * axis[:, None]) < 0.9).float()
    A = wrap(limited_angle(64, 24, bins=34))
    assert load("ct").reconstruct(A, A(truth), 0.3).image.max() < 1.3


def test_the_ct_presets_finer_grids_measure_the_same_object(monkeypatch):
    monkeypatch.setattr(
        presets, "wrap", lambda ray: SimpleNamespace(ray=ray, range_shape=ray.range.shape)
    )
    for each in [each for each in presets.PRESETS["ct"].scanners() if each.fine][::5]:
        scanner = replace(each, A=wrap(each.A.ray), fine=wrap(each.fine.ray))
        truth, data = scanner.scan(torch.tensor(picture(scanner.side)).float()[None, None])
        assert 5e-4 < distance(data, scanner.A(truth)) < 0.02
