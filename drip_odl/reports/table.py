"""The comparison as a table."""

from typing import Any

from rich import box
from rich.table import Table
from rich.text import Text


def comparison_table(rows: list[dict[str, Any]]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    table.add_column("Noise", justify="right")
    table.add_column("Method", overflow="fold")
    for heading in (
        "PSNR\n(dB)",
        "SSIM",
        "Relative\nerror",
        "Residual\n/ noise",
        "Time per\nimage",
    ):
        table.add_column(heading, justify="right")
    for row, following in zip(rows, [*rows[1:], rows[-1]], strict=True):
        table.add_row(
            f"{row['noise_percent']:g}%",
            Text(row["method"]),
            f"{row['psnr']:.2f}",
            f"{row['ssim']:.3f}",
            f"{row['relative_error']:.4f}",
            f"{row['residual_over_noise']:.2f}",
            f"{1000 * row['seconds_per_image']:.1f} ms",
            end_section=following["noise_percent"] != row["noise_percent"],
        )
    return table


def fit_verdicts(rows: list[dict[str, Any]], images: int) -> list[str]:
    """For each model, whether its images agree with their data."""
    lines = []
    for method in dict.fromkeys(row["method"] for row in rows if row["not_fitting"] is not None):
        own = [row for row in rows if row["method"] == method]
        failures, total = sum(row["not_fitting"] for row in own), images * len(own)
        bound = f"1.05 × the {own[0]['settings']['sigma']} noise"
        lines.append(
            f"{method}: {failures} of {total} images do NOT fit their data to within {bound}."
            if failures
            else f"{method}: all {total} images fit their data to within {bound}."
        )
    return lines
