"""Two processes under `torchrun` against one."""

import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
from ellipses import noisy, sinogram
from helpers import distance

from drip_odl.cli.checkpoint import Checkpoint
from drip_odl.cli.main import main
from drip_odl.images.phantoms import phantoms

TORCHRUN = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2"]
TORCHRUN += ["--local-addr=127.0.0.1", str(Path(__file__).with_name("team_member.py"))]
TRAIN = ["train", "--data", "images.npy", "--size", "16", "--views", "6", "--batch-size", "3"]
TRAIN += ["--precision", "float32", "--test-images", "0", "--device", "cpu"]


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("images.npy", phantoms(15, (16, 16), 0)[:, 0].numpy())


def test_two_processes_have_the_gradients_of_one():
    """The optimisers' states are running sums of the gradients."""
    main([*TRAIN, "--epochs", "0.5", "--out", "one"])
    subprocess.run([*TORCHRUN, *TRAIN, "--epochs", "0.5", "--out", "two"], check=True)
    one, two = (
        Checkpoint.read(Path(run, "checkpoint.safetensors")).tensors for run in ("one", "two")
    )
    moments = [name for name in one if name.endswith(("momentum", "exp_avg")) and one[name].any()]
    assert len(moments) > 20 and one.keys() == two.keys()
    assert max(distance(two[name], one[name]) for name in [*moments, "model/noise_range"]) < 0.01


def test_training_resumes_after_one_process_is_killed():
    path = Path("run/checkpoint.safetensors")
    with subprocess.Popen([*TORCHRUN, *TRAIN, "--minutes", "9", "--out", "run"]) as launcher:
        while not path.exists() and launcher.poll() is None:
            time.sleep(0.1)
        time.sleep(1)
        psutil.Process(launcher.pid).children()[-1].send_signal(signal.SIGKILL)
        assert launcher.wait(60) != 0
    steps = Checkpoint.read(path).record["history"]["steps"]
    more = [
        "train",
        "--out",
        "run",
        "--resume",
        "--epochs",
        str((steps + 2) / 4),
        "--device",
        "cpu",
    ]
    subprocess.run([*TORCHRUN, *more], check=True)
    assert Checkpoint.read(path).record["history"]["steps"] == steps + 2
    assert Path("run/model.safetensors").exists()


def test_a_stack_is_shared_out():
    slices = [sinogram(np.arange(20) * 9, 32, zoom=zoom) for zoom in np.linspace(0.6, 1, 5)]
    np.save("stack.npy", noisy(np.stack(slices, 1)))
    command = ["reconstruct", "stack.npy", "--arc-deg", "180", "--device", "cpu", "--out"]
    main([*command, "one.npy"])
    subprocess.run([*TORCHRUN, *command, "two.npy"], check=True)
    assert distance(np.load("two.npy"), np.load("one.npy")) < 0.01
    assert Path("two.png").exists()
