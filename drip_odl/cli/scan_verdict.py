"""A scan's report in words."""

from typing import Any


def corrections_made(report: dict[str, Any]) -> list[str]:
    made, rows = report["corrections"], report["slices"]
    counts = {
        "unusable values filled in": sum(row["unusable_values"] for row in rows),
        "stuck pixels filled in": sum(row["stuck_pixels"] for row in rows),
        "zingers filled in": sum(row["zingers"] for row in rows),
    }
    found = [f"{count} {what}" for what, count in counts.items() if count]
    wide = made.get("wide_object", {})
    flags = {
        "rings removed": any(row["ring_offsets_rms"] for row in rows),
        "air set to zero": any(row["air_level"] for row in rows),
        "the object is wider than the detector": wide.get("applied"),
        "its part beyond the grid taken off": wide.get("surroundings"),
        "beam hardening straightened": made.get("beam_hardening", {}).get("applied"),
    }
    found += [what for what, done in flags.items() if done]
    lines = [f"Corrections: {', '.join(found) or 'none needed'}"]
    if axis := made.get("axis"):
        found_at = f"says {axis['found_bin']:.2f} ± {axis['uncertainty_bins']:.2f}"
        if axis["uncertainty_bins"] >= report["scan"]["bins"]:
            found_at = "cannot tell. If it is elsewhere, give --axis-bin."
        tilt = f", tilted by {axis['tilt_deg']:.3g}°" if axis["tilt_deg"] else ""
        lines.append(
            f"Rotation axis: bin {axis['bin']:.2f} ({axis['source']}){tilt}; the data {found_at}"
        )
    return lines


def verdict(report: dict[str, Any]) -> str:
    rows, misfit = report["slices"], report["corrections"]["misfit"]
    worst = max(row["residual_over_sigma"] for row in rows)
    residual = f"its residual is {'up to ' * (len(rows) > 1)}{worst:.2f} × the scan's own error"
    if report["fits"]:
        return f"The image fits the scan: {residual}."
    if not misfit["axis_agrees"]:
        return (
            "The image does NOT fit the scan: the data puts the axis elsewhere. Check --axis-bin."
        )
    if not misfit["arc_agrees"]:
        return (
            "The image does NOT fit the scan: another arc explains the data far better. "
            "Check --arc-deg or the angles."
        )
    if not misfit["geometry_agrees"]:
        wide = report["corrections"].get("wide_object", {}).get("applied")
        outside = "too much of the object lies outside the detector's view; " if wide else ""
        return (
            "The image does NOT fit the scan, and none can: in this geometry the views contradict "
            f"each other by {misfit['contradiction_percent']:.1f}%. Check the angles, their "
            "direction, the distances and --layout, and whether the sample moved. If all are "
            f"right, {outside}allow for it with --misfit-percent."
        )
    failed = sum(not row["fits"] for row in rows)
    where = f" in {failed} of {len(rows)} slices" if len(rows) > 1 else ""
    advice = " Look for a pattern in the residual sinogram." if report["method"] == "drip" else ""
    return f"The image does NOT fit the scan{where}: {residual}.{advice}"
