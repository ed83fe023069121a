"""`drip-odl inspect`, and a scan in words."""

from dataclasses import asdict
from typing import Any

from drip_odl.cli.console import say
from drip_odl.cli.options import Inspect
from drip_odl.scans.reading import read_scan


def run(options: Inspect) -> None:
    say(*described(read_scan(options.scan, **asdict(options.reading)).summary()))


def described(scan: dict[str, Any]) -> list[str]:
    lines = [
        f"{scan['file']} ({scan['format']}): {scan['slices']} slice{'s' * (scan['slices'] > 1)}, "
        f"{scan['views']} views, {scan['bins']} bins",
        f"Values: {scan['values']}, with {scan['flats']} flats and {scan['darks']} darks",
    ]
    if "operator" in scan:
        return [*lines, f"Geometry: the operator in {scan['operator']}", *scan["notes"]]
    unit = {"mm": " mm", "bin": " bins"}.get(scan["length_unit"], "")
    beam = "Geometry: {beam} beam, {first_angle_deg:g}° to {last_angle_deg:g}°".format_map(scan)
    if scan["beam"] != "parallel":
        beam += (
            f", source {scan['source_distance']:g}{unit} and detector "
            f"{scan.get('detector_distance', 0):g}{unit} from the axis"
        )
    sizes = f"Field of view: {scan['field_of_view']:g}{unit}"
    if scan["length_unit"] != "bin":
        sizes += f", with bins of {scan['bin_size']:g}{unit}"
    return [*lines, beam, sizes, *scan["notes"]]
