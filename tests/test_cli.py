import json
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import get_args

import numpy as np
import pytest
import torch
from helpers import failure
from PIL import Image

from drip_odl import load
from drip_odl.cli.checkpoint import Checkpoint
from drip_odl.cli.main import main
from drip_odl.cli.options import ModelName
from drip_odl.cli.output_folder import claimed
from drip_odl.images.phantoms import phantoms
from drip_odl.models.catalogue import MODELS
from drip_odl.reports.baselines import best_value

ROOT = Path(__file__).parents[1]
QUICK = ["--data", "images.npy", "--epochs", "1"]
SMALL = [*QUICK, "--size", "16", "--views", "6"]


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("images.npy", phantoms(10, (20, 20), 0)[:, 0].numpy())


def report(folder):
    return json.loads(Path(folder, "report.json").read_text())


def test_train_then_compare_on_another_geometry(capsys, tmp_path, quick_baselines, monkeypatch):
    main(["train", *QUICK, "--size", "17", "22", "--views", "7"])
    printed, first = capsys.readouterr().out, report("runs/train-1")
    assert [(row["noise_percent"], row["method"]) for row in first["results"]] == [
        (percent, method)
        for percent in (1, 5, 10)
        for method in ("FBP", "TV (pdhg)", "TV (admm)", "Wavelet FISTA", "guided")
    ]
    assert all(f"{row['psnr']:.2f}" in printed for row in first["results"])
    assert first["results"][1]["psnr"] > first["results"][0]["psnr"]
    assert Image.open("runs/train-1/comparison.png").width > 1000
    assert str(tmp_path).encode() not in Path("runs/train-1/model.safetensors").read_bytes()

    monkeypatch.setattr("drip_odl.reports.baselines.best_value", best_value)
    main(
        [
            "compare",
            "--model",
            "runs/train-1",
            "--arc-deg",
            "90",
            "--noise-percent",
            "3",
            *QUICK[:2],
        ]
    )
    assert report("runs/compare-1")["geometry"] == {"size": [17, 22], "views": 7, "arc_deg": 90}
    main(["train", "--resume"])
    assert "finished" in capsys.readouterr().out
    assert report("runs/train-1") == first


def test_fine_tuning_keeps_the_drafts_and_the_lean_of_ct():
    main(
        ["train", *SMALL, "--arc-deg", "60", "--init", "ct", "--test-images", "0", "--out", "mine"]
    )
    assert load("mine").knows_drafts and load("mine").lean[1] == load("ct").lean[1] != 0


OPERATOR_FILES = {
    "a copy of a shipped file": (ROOT / "operators/fan_beam.py").read_text(),
    "a copy of blur": (ROOT / "operators/blur.py").read_text(),
    "an instance": "from drip_odl.operators import blur\noperator = blur(16, 1.0, edges='padded')",
    "complex Fourier": """
import odl
def operator(size):
    space = odl.uniform_discr([0, 0], [1, 1], (size, size), dtype="complex64")
    F = odl.trafos.FourierTransform(space)
    return F.range.element(lambda k: (abs(k[0]) < 25) + 0 * k[1]) @ F
""",
}


@pytest.mark.parametrize("kind", OPERATOR_FILES)
def test_a_users_operator_file(kind, quick_baselines, monkeypatch):
    monkeypatch.setattr("drip_odl.training.loop._VALIDATIONS", 1)
    Path("$mine_$.py").write_text(OPERATOR_FILES[kind])
    main(["train", *QUICK, "--size", "16", "--operator", "$mine_$.py", "--model", "unet-post"])
    rows = report("runs/train-1")["results"]
    assert rows[0]["method"] == {"a copy of a shipped file": "FBP", "a copy of blur": "Wiener"}.get(
        kind, "Tikhonov"
    )
    assert rows[3]["relative_error"] < 0.5
    assert "--operator" in failure("compare", "--model", "runs/train-1")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--data", "nowhere"], "does not exist"),
        (["--size", "100000"], "GB is free"),
        (["--views", "1000000000"], "GB is free"),
        (["--size", "3"], "--size"),
        (["--views", "0"], "views"),
        (["--arc-deg", "nan"], "arc_deg"),
        (["--minutes", "-1"], "--minutes"),
        (["--noise-percent", "5", "1"], "--noise-percent"),
        (["--potential", "tanh"], "--potential"),
        (["--operator", "missing.py"], "does not exist"),
        (["--out", "images.npy"], "is a file"),
        (["--resume"], "no run to resume"),
        pytest.param(
            ["--device", "cuda"],
            "no GPU",
            marks=pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU"),
        ),
    ],
)
def test_bad_options_fail_before_anything_is_written(arguments, message):
    assert message in failure("train", *arguments)
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    ("code", "extra", "message"),
    [
        ("def operator(:", [], "SyntaxError"),
        ("x = 1", [], "must define `operator`"),
        ("def operator(): return 1", [], "Expected an ODL operator"),
        ("import odl; operator = odl.PowerOperator(odl.rn((9, 9)), 2)", [], "not linear"),
        ("import odl; operator = odl.IdentityOperator(odl.rn(9))", [], "2D space"),
        ("import odl; operator = 0 * odl.IdentityOperator(odl.rn((9, 9)))", [], "zero"),
        (OPERATOR_FILES["an instance"], ["--size", "20"], "Leave --size out"),
        (OPERATOR_FILES["an instance"], ["--views", "20"], "does not take --views"),
    ],
)
def test_bad_operator_files(code, extra, message):
    Path("mine.py").write_text(code)
    assert message in failure("train", "--operator", "mine.py", *extra)


def test_a_full_gpu_is_one_error(monkeypatch):
    def run(options):
        raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB.")

    monkeypatch.setattr("drip_odl.cli.train.run", run)
    assert "--device cpu" in failure("train")


def test_another_run_is_never_overwritten():
    Path("out").mkdir()
    with claimed(Path("out"), fresh=True):
        assert "Another run is writing" in failure("train", *SMALL, "--out", "out")
    Path("out/report.json").write_text("mine")
    assert "holds another run" in failure("train", *SMALL, "--out", "out")
    assert Path("out/report.json").read_text() == "mine"


def test_an_interrupted_run_resumes():
    """`test_team.py` kills one."""
    code = (
        "import drip_odl.cli.train as t, drip_odl.cli.main as m; t.CHECKPOINT_SECONDS = 0; m.main()"
    )
    options = [
        *SMALL[:2],
        *SMALL[4:],
        "--epochs",
        "10000",
        "--model",
        "hyper-resnet",
        "--test-images",
        "0",
        "--out",
        "out",
    ]
    process = subprocess.Popen(
        [sys.executable, "-c", code, "train", *options], stderr=subprocess.PIPE
    )
    path = Path("out/checkpoint.safetensors")

    def steps():
        return Checkpoint.read(path).record["history"]["steps"] if path.exists() else 0

    while steps() < 3:
        assert process.poll() is None
        time.sleep(0.1)
    process.send_signal(signal.SIGINT)
    message = process.communicate()[1].decode()
    assert "Traceback" not in message and "--resume" in message

    assert "began with --views 6" in failure("train", "--out", "out", "--resume", "--views", "9")
    np.save("other.npy", np.load("images.npy") / 2)
    assert "changed" in failure("train", "--out", "out", "--resume", "--data", "other.npy")
    goal = steps() + 2
    main(["train", "--out", "out", "--resume", "--epochs", str(goal / 2)])
    model = load("out")
    assert (model.name, model.trained["steps"]) == ("hyper-resnet", goal)


def test_a_checkpoint_of_format_1_still_resumes(quick_baselines):
    shutil.copytree(ROOT / "tests/stored/format-1/run", "out")
    main(["train", "--out", "out", "--resume", "--epochs", "2", "--data", "out/images.npy"])
    trained = load("out").trained
    assert (trained["validations"][0]["step"], trained["steps"]) == (1, 4)


@pytest.mark.parametrize("script", sorted(path.name for path in ROOT.glob("scripts/*.py")))
def test_help_loads_no_heavy_library(script):
    command = [sys.executable, "-X", "importtime", ROOT / "scripts" / script, "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "usage" in done.stdout
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert not imported & {"torch", "odl", "numpy"}


def test_the_options_offer_every_model():
    assert set(get_args(ModelName)) == set(MODELS)
