"""Measure the speed and memory targets, each beside its baseline in the same run."""

import sys
from pathlib import Path
from typing import Literal

import tyro

Part = Literal["projection", "training", "reconstruction", "help", "default-run", "claims", "photo"]


def main(
    parts: tuple[Part, ...] = ("projection", "training", "reconstruction", "help"),
    model: tuple[Path, ...] = (),
) -> None:
    """Print the ratios, and fail if one misses its target. Run it on a quiet machine.

    Args:
        parts: What to measure. default-run is the whole of train_tomo.py, and takes minutes.
            claims checks the first model on the CT data in DRIP_ODL_DATA. photo deblurs 12
            megapixels with it.
        model: Models whose reconstruction is timed. Default: one trained here for 30 seconds.
    """
    from benchmarks import claims, commands, projection, reconstruction, training_step
    from benchmarks.timing import report

    measurements = {
        "projection": projection.rows,
        "training": training_step.rows,
        "reconstruction": lambda: reconstruction.rows(model),
        "help": commands.help_rows,
        "default-run": commands.default_run_rows,
        "photo": lambda: commands.photo_rows(model),
        "claims": lambda: claims.rows(model),
    }
    sys.exit(0 if all([report(row) for part in parts for row in measurements[part]()]) else 1)  # noqa: C419


if __name__ == "__main__":
    tyro.cli(main)
