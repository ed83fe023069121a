"""Timing, and one printed line per measurement."""

import time
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Row:
    what: str
    found: str
    target: str = ""
    met: bool = True


def best_seconds(work: Callable[[], object], repeats: int = 3, at_least: float = 0.5) -> float:
    """The fastest call, after one that warms up."""
    work()
    times: list[float] = []
    while len(times) < repeats or sum(times) < at_least:
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return min(times)


def speed_up(what: str, ours: float, baseline: float, target: float | None) -> Row:
    found = f"{1e3 * ours:8.2f} ms against {1e3 * baseline:8.1f} ms: {baseline / ours:5.1f}x"
    return Row(what, found, f"{target}x", baseline >= target * ours) if target else Row(what, found)


def report(row: Row) -> bool:
    verdict = f"target {row.target}: {'met' if row.met else 'MISSED'}" if row.target else ""
    print(f"{row.what:50} {row.found:40} {verdict}", flush=True)
    return row.met
