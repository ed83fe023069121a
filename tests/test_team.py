"""Two processes under `torchrun` against one."""

import shutil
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


def test_two_processes_resume_after_a_kill_with_the_gradients_of_one():
    def saved(run):
        return Checkpoint.read(Path(run, "checkpoint.safetensors"))

    with subprocess.Popen([*TORCHRUN, *TRAIN, "--minutes", "9", "--out", "two"]) as launcher:
        while not Path("two/checkpoint.safetensors").exists() and launcher.poll() is None:
            time.sleep(0.1)
        time.sleep(1)
        psutil.Process(launcher.pid).children()[-1].send_signal(signal.SIGKILL)
        assert launcher.wait(60) != 0
    shutil.copytree("two", "one")
    steps = saved("two").record["history"]["steps"]
    more = ["train", "--resume", "--epochs", str((steps + 2) / 4), "--device", "cpu", "--out"]
    main([*more, "one"])
    subprocess.run([*TORCHRUN, *more, "two"], check=True)
    assert saved("two").record["history"]["steps"] == steps + 2
    assert Path("two/model.safetensors").exists()

    # The optimisers' states are running sums of the gradients.
    one, two = saved("one").tensors, saved("two").tensors
    moments = [name for name in one if name.endswith(("momentum", "exp_avg")) and one[name].any()]
    assert len(moments) > 20 and one.keys() == two.keys()
    assert max(distance(two[name], one[name]) for name in [*moments, "model/noise_range"]) < 0.01


def test_a_stack_is_shared_out():
    slices = [sinogram(np.arange(20) * 9, 32, zoom=zoom) for zoom in np.linspace(0.6, 1, 5)]
    np.save("stack.npy", noisy(np.stack(slices, 1)))
    command = ["reconstruct", "stack.npy", "--arc-deg", "180", "--device", "cpu", "--out"]
    main([*command, "one.npy"])
    subprocess.run([*TORCHRUN, *command, "two.npy"], check=True)
    assert distance(np.load("two.npy"), np.load("one.npy")) < 0.01
    assert Path("two.png").exists()
