"""Timing, and one printed line per measurement."""

import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil
import torch

from drip_odl import InputError


@dataclass(frozen=True)
class Row:
    what: str
    found: str
    target: str = ""
    met: bool = True


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    began, result = time.perf_counter(), work()
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter() - began, result


def best_seconds(
    work: Callable[[], object], repeats: int = 3, at_least: float = 0.5, warm: bool = False
) -> float:
    """The fastest call, after one that warms up."""
    if not warm:
        timed(work)
    times: list[float] = []
    while len(times) < repeats or sum(times) < at_least:
        times.append(timed(work)[0])
    return min(times)


@contextmanager
def peak_gigabytes(device: torch.device | None = None) -> Iterator[Callable[[], float]]:
    """Of the whole process while the block runs, sampled 50 times a second; on a GPU, torch's."""
    if device and device.type == "cuda":
        torch.cuda.reset_peak_memory_stats()
        yield lambda: torch.cuda.max_memory_allocated() / 1e9
        return
    seen, done = [0], threading.Event()

    def watch() -> None:
        while not done.is_set():
            seen.append(psutil.Process().memory_info().rss)
            done.wait(0.02)

    threading.Thread(target=watch).start()
    try:
        yield lambda: max(seen) / 1e9
    finally:
        done.set()


def data_folder() -> Path:
    if "DRIP_ODL_DATA" not in os.environ:
        raise InputError("This part needs the measured data. Put its folder in DRIP_ODL_DATA.")
    return Path(os.environ["DRIP_ODL_DATA"])


def speed_up(what: str, ours: float, baseline: float, target: float | None) -> Row:
    found = f"{1e3 * ours:8.2f} ms against {1e3 * baseline:8.1f} ms: {baseline / ours:5.1f}x"
    return Row(what, found, f"{target}x", baseline >= target * ours) if target else Row(what, found)


def report(row: Row) -> bool:
    verdict = f"target {row.target}: {'met' if row.met else 'MISSED'}" if row.target else ""
    print(f"{row.what:62} {row.found:40} {verdict}", flush=True)
    return row.met
