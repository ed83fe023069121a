"""Measure the speed and memory targets, each beside its baseline in the same run."""

import sys
from itertools import chain
from pathlib import Path
from typing import Literal

import tyro

Part = Literal[
    "projection", "sizes", "training", "reconstruction", "large-reconstruction", "large", "help",
    "default-run", "claims", "photo", "discs", "tooth", "chest", "scan-commands", "sparse",
    "wide-objects", "real-noise", "textures",
]  # fmt: skip


def main(
    parts: tuple[Part, ...] = ("projection", "training", "reconstruction", "help"),
    model: tuple[Path, ...] = (),
    device: Literal["cpu", "cuda"] = "cpu",
    plot: Path | None = None,
) -> None:
    """Print the ratios, and fail if one misses its target. Run it on a quiet machine.

    Args:
        parts: What to measure; docs/performance.md and docs/results.md say what each is. sizes
            needs the benchmark extra, and adds its peers to training. claims, discs, tooth, chest,
            real-noise and scan-commands need the data in DRIP_ODL_DATA.
        model: Models for reconstruction, claims and photo. Default: one trained for 30 seconds.
        device: For sizes and training.
        plot: A picture for sizes to draw.
    """
    from benchmarks import (
        claims,
        commands,
        large,
        projection,
        real_noise,
        reconstruction,
        scans,
        sizes,
        sparse,
        textures,
        training_step,
        wide_objects,
    )
    from benchmarks.timing import report

    measurements = {
        "projection": projection.rows,
        "sizes": lambda: sizes.rows(device, plot),
        "training": lambda: training_step.rows(device, all_peers="sizes" in parts),
        "reconstruction": lambda: reconstruction.rows(model),
        "large-reconstruction": reconstruction.large_rows,
        "large": large.rows,
        "help": commands.help_rows,
        "default-run": commands.default_run_rows,
        "photo": lambda: commands.photo_rows(model),
        "claims": lambda: claims.rows(model),
        "discs": lambda: chain(scans.disc_rows(), scans.lettered_disc_rows()),
        "tooth": lambda: chain(*map(scans.tooth_rows, (160, 640))),
        "chest": lambda: chain(scans.chest_rows(), scans.draft_rows()),
        "scan-commands": scans.command_rows,
        "sparse": sparse.rows,
        "wide-objects": wide_objects.rows,
        "real-noise": real_noise.rows,
        "textures": textures.rows,
    }
    sys.exit(0 if all([report(row) for part in parts for row in measurements[part]()]) else 1)  # noqa: C419


if __name__ == "__main__":
    tyro.cli(main)
