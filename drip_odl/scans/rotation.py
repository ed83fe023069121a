"""The order of a stack's axes in which it shows an object that turns."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from itertools import permutations

import numpy as np

from drip_odl.errors import InputError
from drip_odl.scans.air import is_wide
from drip_odl.scans.axis import find_axis
from drip_odl.scans.cleaning import Cleaned, clean
from drip_odl.scans.consistency import Consistency
from drip_odl.scans.frames import Frames
from drip_odl.scans.geometry import Sinograms
from drip_odl.scans.layout import FEWEST_VIEWS, transposed_hint
from drip_odl.scans.options import Corrections
from drip_odl.scans.scan import Scan

_IN_TOTALS = 0.2  # of the change from view to view
_UNEXPLAINED = 0.45  # of what is left of shuffled views
Reader = Callable[[Frames], Scan]


def where_it_turns(likely: list[Frames], read: Reader) -> Scan | None:
    """If it turns in just one of the `likely` layouts, or else of the transposed ones."""
    first = likely[0]
    if min(map(first.length, ("views", "slices", "bins"))) < FEWEST_VIEWS:
        return None
    usual, transposed = _with_steady_totals(likely, read), []
    turning = [scan for scan, sample in usual if _turns(scan, sample)]
    if not turning:
        orders = (order for order in permutations(first.axes) if order[-1] != "bins")
        transposed = _with_steady_totals(map(first.with_axes, orders), read)
        turning = [scan for scan, sample in transposed if _turns(scan, sample)]
    if len(turning) == 1:
        return turning[0]
    if transposed and not usual and len(likely) == 1:
        raise InputError(transposed_hint(first, [scan.frames.axes for scan, _ in transposed]))
    return None


def _with_steady_totals(layouts: Iterable[Frames], read: Reader) -> list[tuple[Scan, Cleaned]]:
    """And with air at the edges, since almost any array can pass for a part of a wide object."""
    found = []
    for frames in layouts:
        with suppress(InputError):
            sample = clean(scan := read(frames), scan.sample, Corrections())
            change = sample.values - sample.values.mean(1, keepdims=True)
            steady = change.mean(2).std() < _IN_TOTALS * change.std()
            if steady and not is_wide(sample.values, sample.noise):
                found.append((scan, sample))
    return found


def _turns(scan: Scan, sample: Cleaned) -> bool:
    """Whether its views agree far better in their own order than in another."""
    values, sinograms = sample.values, Sinograms(scan.geometry, sample.values)
    axis = find_axis(replace(sinograms, values=values[[sample.richest]]), wide=False)
    check = Consistency(sinograms.with_axis(axis.bin), wide=False)
    shuffled = np.random.default_rng(0).permutation(values, axis=1)
    left, by_chance = (check.unexplained(check.blurred(v)).norm() for v in (values, shuffled))
    return bool(left < _UNEXPLAINED * by_chance)
