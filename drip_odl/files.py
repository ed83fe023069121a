"""Atomic writing."""

import os
from pathlib import Path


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
