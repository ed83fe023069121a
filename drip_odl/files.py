"""Listing a folder, and atomic writing."""

import os
import re
from collections.abc import Iterator
from pathlib import Path


def files_in(folder: Path) -> Iterator[Path]:
    """In natural order, so that slice 10 follows slice 9; hidden files are left out."""

    def natural(path: Path) -> list[str | int]:
        return [int(p) if p.isdecimal() else p for p in re.split(r"(\d+)", path.name.lower())]

    for entry in sorted(folder.iterdir(), key=natural):
        if not entry.name.startswith((".", "__MACOSX")):
            yield from files_in(entry) if entry.is_dir() else [entry]


def write_atomically(path: Path, content: bytes) -> None:
    """Leave either the old file or the whole new one at `path`, even after a kill."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as stream:
            stream.write(content)
            stream.flush()
            os.fsync(stream.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
