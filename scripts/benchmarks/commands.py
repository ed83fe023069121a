"""Whole commands, start-up included."""

import json
import math
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage
from skimage import data, metrics

from benchmarks.timing import Row, best_seconds
from drip_odl import InputError

_SCRIPTS = Path(__file__).parents[1]
# A child's peak memory starts at its parent's, so a small process stands between.
_MEASURED = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""


def help_rows() -> Iterator[Row]:
    for script in ("train_tomo.py", "compare_tv.py", "train_deblur.py", "reproduce_paper.py"):
        command = [sys.executable, str(_SCRIPTS / script), "--help"]
        seconds = best_seconds(partial(subprocess.run, command, capture_output=True, check=True))
        yield Row(f"{script} --help", f"{seconds:.2f} s", "0.5 s", seconds < 0.5)


def default_run_rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        cost = list(_cost("train_tomo.py", 300, _SCRIPTS / "train_tomo.py", "--out", folder))
        results = json.loads(Path(folder, "report.json").read_text())["results"]
    yield from cost
    psnr = {row["method"]: row["psnr"] for row in results if row["noise_percent"] == 5}
    gain = psnr["guided"] - psnr["TV (pdhg)"]
    yield Row("train_tomo.py, over TV at 5% noise", f"{gain:.2f} dB", "3 dB", gain >= 3)


def photo_rows(models: Sequence[Path]) -> Iterator[Row]:
    """A mosaic of scikit-image's photographs, under the paper's blur and 1% noise."""
    if not models:
        raise InputError("The photo needs --model, from train_deblur.py.")
    strip = np.hstack([image[:300] for image in (data.astronaut(), data.chelsea(), data.coffee())])
    sharp = np.tile(strip, (10, 3, 1))[:, :4000].astype("float32")
    noise = np.random.default_rng(0).normal(0, 1.2, sharp.shape)
    blurred = (ndimage.gaussian_filter(sharp, (2, 2, 0)) + noise).round().clip(0, 255)
    with tempfile.TemporaryDirectory() as folder:
        photo, out = Path(folder, "photo.png"), Path(folder, "out.png")
        Image.fromarray(blurred.astype("uint8")).save(photo, compress_level=1)
        options = ("--model", models[0], "--out", out)
        yield from command_cost("deblur, 12 megapixels", 60, "deblur", photo, *options)
        before, after = (
            metrics.peak_signal_noise_ratio(sharp, image, data_range=255)
            for image in (blurred, np.asarray(Image.open(out), "float64"))
        )
    yield Row("deblur, 12 megapixels, PSNR", f"from {before:.2f} to {after:.2f} dB")


def command_cost(what: str, most_seconds: float, *arguments: str | Path) -> Iterator[Row]:
    return _cost(what, most_seconds, "-m", "drip_odl", *arguments)


def _cost(what: str, most_seconds: float, *arguments: str | Path) -> Iterator[Row]:
    began = time.perf_counter()
    command = [sys.executable, "-c", _MEASURED, sys.executable, *arguments]
    finished = subprocess.run(command, stdout=subprocess.PIPE)
    seconds = time.perf_counter() - began
    if finished.returncode:
        sys.exit(f"{what} failed.")
    gigabytes = int(finished.stdout.split()[-1]) / (1e9 if sys.platform == "darwin" else 1e9 / 1024)
    target = f"{most_seconds} s" if math.isfinite(most_seconds) else ""
    yield Row(f"{what}, time", f"{seconds:.0f} s", target, seconds <= most_seconds)
    yield Row(f"{what}, peak memory", f"{gigabytes:.2f} GB", "4 GB", gigabytes < 4)
