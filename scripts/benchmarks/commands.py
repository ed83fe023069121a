"""Whole commands, start-up included."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.timing import Row, best_seconds

_SCRIPTS = Path(__file__).parents[1]


def help_rows() -> Iterator[Row]:
    for script in ("train_tomo.py", "compare_tv.py"):
        command = [sys.executable, str(_SCRIPTS / script), "--help"]
        seconds = best_seconds(partial(subprocess.run, command, capture_output=True, check=True))
        yield Row(f"{script} --help", f"{seconds:.2f} s", "0.5 s", seconds < 0.5)


def default_run_rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        began = time.perf_counter()
        process = subprocess.Popen([sys.executable, _SCRIPTS / "train_tomo.py", "--out", folder])
        usage = os.wait4(process.pid, 0)[2]
        seconds = time.perf_counter() - began
        results = json.loads(Path(folder, "report.json").read_text())["results"]
    gigabytes = usage.ru_maxrss / (1e9 if sys.platform == "darwin" else 1e9 / 1024)
    yield Row("train_tomo.py, time", f"{seconds:.0f} s", "300 s", seconds <= 300)
    yield Row("train_tomo.py, peak memory", f"{gigabytes:.2f} GB", "4 GB", gigabytes < 4)
    psnr = {row["method"]: row["psnr"] for row in results if row["noise_percent"] == 5}
    gain = psnr["guided"] - psnr["TV (pdhg)"]
    yield Row("train_tomo.py, over TV at 5% noise", f"{gain:.2f} dB", "3 dB", gain >= 3)
