"""`drip-odl reconstruct` and `train --like` on a small stack."""

import json
from pathlib import Path

import numpy as np
import pytest
import tifffile
import torch
from ellipses import noisy, picture, sinogram
from helpers import distance, failure
from PIL import Image
from solving import HALF_TURN

from drip_odl import load, read_scan
from drip_odl.cli import volume_file
from drip_odl.cli.main import main
from drip_odl.tomography.lookalike import examples_like


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("drip_odl.training.presets._CT_SIDE", 64)  # phantoms are slow to draw


@pytest.fixture
def stack():
    zooms = np.linspace(0.6, 1, 7)
    np.save("stack.npy", noisy(np.stack([sinogram(HALF_TURN[::3], 32, zoom=z) for z in zooms], 1)))
    return ["reconstruct", "stack.npy", "--arc-deg", "180", "--bin-size", "0.0625"]


def test_the_command_writes_an_image_a_report_and_a_figure(stack, capsys, tmp_path):
    main([*stack, "--out", "new/$x$.tif", "--slices", "2::4"])
    assert "The image fits" in capsys.readouterr().out
    images, report = tifffile.imread("new/$x$.tif"), Path("new/$x$.json").read_text()
    assert images.dtype == np.float32 and distance(images[1], picture(32)) < 0.12
    assert [row["slice"] for row in json.loads(report)["slices"]] == [2, 6]
    assert str(tmp_path) not in report and Image.open("new/$x$.png").width > 1000
    assert len(list(Path("new").iterdir())) == 3
    assert "--overwrite" in failure(*stack, "--out", "new/$x$.npy")
    assert "part of the scan" in failure(*stack, "--out", "stack.npy", "--overwrite")
    assert "slices 0 to 6" in failure(*stack, "--out", "x.npy", "--slices", "7")
    assert ".tif or .npy" in failure(*stack, "--out", "x.png")
    main([*stack, "--out", "one.npy", "--slices", "6", "--axis-bin", "19"])
    assert "does NOT fit" in capsys.readouterr().out and np.load("one.npy").shape == (32, 32)


def test_an_interruption_keeps_the_finished_slices(stack, monkeypatch):
    monkeypatch.setattr("drip_odl.tomography.stack.samples_per_pass", lambda pixels, device: 2)
    # Searching for either would add seconds to each run.
    stack += ["--layout", "views,slices,bins", "--beam-hardening", "off"]
    main([*stack, "--out", "whole.npy"])
    write = volume_file.write_slices

    def interrupted(path, first, images):
        if first == 4:
            raise KeyboardInterrupt
        write(path, first, images)

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(volume_file, "write_slices", interrupted)
        main([*stack, "--out", "x.npy"])
    assert distance(np.load("x.partial.npy")[:4], np.load("whole.npy")[:4]) < 1e-5
    assert "--resume" in failure(*stack, "--out", "x.npy")
    assert "other options" in failure(*stack, "--out", "x.npy", "--resume", "--size", "20")
    main([*stack, "--out", "x.npy", "--resume"])
    assert distance(np.load("x.npy"), np.load("whole.npy")) < 1e-5
    assert not list(Path().glob("*partial*"))


def test_fine_tuning_has_the_views_per_pixel_of_each_grid(monkeypatch):
    monkeypatch.setattr("drip_odl.tomography.lookalike._IMAGE_SHARE", 0.002)
    monkeypatch.setattr("drip_odl.training.scanners.factorise", lambda A: None)
    np.save("large.npy", noisy(sinogram(np.arange(60) * 2, 384)))
    examples, _ = examples_like(read_scan("large.npy", arc_deg=120), load("ct"), None, None)
    shapes = [(each.A.range_shape[0], each.A.domain_shape[0]) for each in examples.scanners]
    expected = [60 / 96, 60 / 192, 60 / 384]
    assert [views / side for views, side in shapes] == pytest.approx(expected, rel=0.03)
    for scanner in examples.scanners:
        truth, data = scanner.scan(torch.tensor(picture(scanner.side)).float()[None, None])
        assert 1e-4 < distance(scanner.A(truth), data) < 0.02


def test_fine_tuning_for_a_scan(stack, monkeypatch):
    monkeypatch.setattr("drip_odl.tomography.lookalike._IMAGE_SHARE", 0.002)
    main(["train", "--like", *stack[1:], "--epochs", "0.3", "--out", "mine"])
    trained = load("mine").trained
    assert trained["geometry"]["like"]["views"] == 20 and trained["init"] == "ct"
    assert trained["drafts"]
    assert [entry["step"] for entry in trained["validations"]] == [0, 1]
    main([*stack, "--model", "mine", "--out", "x.npy", "--slices", "6"])
    assert distance(np.load("x.npy"), picture(32)) < 0.12
    assert "--like" in failure("train", "--counts")
