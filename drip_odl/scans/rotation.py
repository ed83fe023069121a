"""The order of a stack's axes in which it shows an object that turns."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from itertools import permutations

from drip_odl.errors import InputError
from drip_odl.scans.air import is_wide
from drip_odl.scans.axis import find_axis
from drip_odl.scans.cleaning import clean
from drip_odl.scans.consistency import Consistency
from drip_odl.scans.frames import Frames
from drip_odl.scans.geometry import Sinograms
from drip_odl.scans.layout import FEWEST_VIEWS
from drip_odl.scans.options import Corrections
from drip_odl.scans.scan import Scan

_UNEXPLAINED = 0.25  # of the change from view to view; wrong layouts leave 0.3 to 0.7


def where_it_turns(likely: list[Frames], read: Callable[[Frames], Scan]) -> Scan | None:
    """If it turns in just one of the `likely` layouts, or else in just one of the others."""

    def turning(frames: Frames) -> Scan | None:
        with suppress(InputError):
            return scan if _turns(scan := read(frames)) else None
        return None

    first = likely[0]
    if min(map(first.length, ("views", "slices", "bins"))) < FEWEST_VIEWS:
        return None
    others = [each for each in map(first.with_axes, permutations(first.axes)) if each not in likely]
    found = list(filter(None, map(turning, likely))) or list(filter(None, map(turning, others)))
    return found[0] if len(found) == 1 else None


def _turns(scan: Scan) -> bool:
    """Never for a wide object, as which almost any array can pass."""
    sample = clean(scan, scan.sample, Corrections())
    if sample.blank.all() or is_wide(sample.values, sample.noise):
        return False
    values, sinograms = sample.values, Sinograms(scan.geometry, sample.values)
    axis = find_axis(replace(sinograms, values=values[[sample.richest]]), wide=False)
    check = Consistency(sinograms.with_axis(axis.bin), wide=False)
    change = check.blurred(values - values.mean(1, keepdims=True))
    return bool(check.unexplained(check.blurred(values)).norm() < _UNEXPLAINED * change.norm())
