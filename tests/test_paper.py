import json
from pathlib import Path

import numpy as np
import pytest
import torch
from drip_odl.operators import blur, limited_angle
from helpers import dense, distance, failure
from PIL import Image

from drip_odl import load, wrap
from drip_odl.cli import train
from drip_odl.cli.main import main
from drip_odl.images.phantoms import phantoms
from drip_odl.paper import experiments
from drip_odl.paper.claims import claims
from drip_odl.paper.experiments import (
    BASELINES,
    ITERATIONS,
    LOW_PERCENT,
    MODEL_NAMES,
    MODES,
    NOISE_PERCENT,
    USUAL_PERCENT,
)


@pytest.mark.parametrize("operator", [blur((8, 9), 0.7), limited_angle(8, 4)])
def test_singular_values_are_those_of_the_matrix(operator):
    expected = torch.linalg.svdvals(dense(A := wrap(operator)))
    assert distance(experiments.singular_values(A), expected) < 1e-6


def measurements(drip_is_good):
    """Good models fit at any noise and gain by iterating; bad ones do neither."""
    levels, counts = torch.tensor(NOISE_PERCENT) / 100, torch.tensor([*ITERATIONS, 4.0])
    found = {}
    for name in MODEL_NAMES:
        good = (name not in BASELINES) == drip_is_good
        by_noise = [levels, 0.1 + levels] if good else [0.16 - levels, 0.26 - levels]
        found |= {f"noise/{mode}/{name}": torch.stack(by_noise, 1) for mode in MODES}
        by_count = (1 / counts if good else counts)[:, None].expand(-1, 2)
        found |= {f"iterations/{kind}/{name}": by_count for kind in ("low", "phantom")}
    return {"problem": found}


def test_claims_hold_or_fail_with_the_measurements():
    assert {claim.verdict for claim in claims(measurements(True))} == {"Held"}
    # The first two claims are about all models alike.
    assert all("Failed" in claim.verdict for claim in claims(measurements(False))[2:])


def test_the_whole_run_goes_on_after_an_interruption(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("images.npy", phantoms(10, (12, 12), 0)[:, 0].numpy())
    command = ["reproduce-paper", "--photos", "images.npy", "--ct", "images.npy", "--size", "12"]
    command += ["--minutes", "0.001", "--test-images", "1"]
    trained, run = [], train.run
    monkeypatch.setattr("drip_odl.paper.figures._PICTURED_ITERATIONS", (1, 4))
    for module in ("experiments", "claims", "figures"):  # the other cases take most of the time
        monkeypatch.setattr(f"drip_odl.paper.{module}.ITERATIONS", (1, 2, 4))
        monkeypatch.setattr(f"drip_odl.paper.{module}.NOISE_PERCENT", (LOW_PERCENT, USUAL_PERCENT))

    def interrupt_the_third(options):
        trained.append(options.out)
        if len(trained) == 3:
            raise KeyboardInterrupt
        run(options)

    monkeypatch.setattr(train, "run", interrupt_the_third)
    with pytest.raises(SystemExit, match="130"):
        main(command)
    assert "other options" in failure(*command[:-1], "2")
    main(command)
    assert (len(trained), len(set(trained))) == (19, 18)
    assert load(trained[-1]).trained["recipe"]["noise_percent"] == [5, 10]
    assert all(Image.open(f"runs/paper/figure-{n}.png").width > 900 for n in range(2, 10))
    scores = json.loads(Path("runs/paper/report.json").read_text())["residual_and_error"]
    residual = scores["Tomography of CT"]["noise/automatic/guided"][-1][0]
    assert 0.03 < residual < 1.05 * 0.075
    assert "Verdict" in Path("runs/paper/claims.md").read_text()
    assert "other files" in failure(*command, "--out", ".")
