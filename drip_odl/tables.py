"""A table of numbers as people type it or a spreadsheet saves it."""

import itertools
import re
from pathlib import Path

import charset_normalizer
import numpy as np

from drip_odl.errors import InputError, blame

_CELL = re.compile(r"[^\s,;|\[\]]+")
_NUMBER = re.compile(r"[-+.\d][-+.\deE]*|-?nan|-?inf", re.IGNORECASE)
# With one number on a side, it only sets labels apart.
_INNER_GAP = re.compile(r"\d *([,;\t]) *[-+.\deE]+(?: *\1){2,} *[-+.\deE]+ *\1 *[-+.\d]")


def _is_heading(line: str) -> bool:
    """Mostly words. A row with one bad cell must not pass for a heading and be dropped."""
    cells = _CELL.findall(line)
    return 2 * sum(bool(_NUMBER.fullmatch(cell)) for cell in cells) < len(cells)


def read_table(path: Path, what: str) -> np.ndarray:
    text = str(charset_normalizer.from_path(path).best() or "").replace('"', "").replace("−", "-")
    lines = [line for line in re.sub(r"# .*", "", text).splitlines() if re.search(r"\w", line)]
    lines = list(itertools.dropwhile(_is_heading, lines))
    # A comma is a decimal one where something else parts the numbers.
    if any(re.search(r"[;\t]|\d +[-+]?\d", line) for line in lines):
        lines = [re.sub(r"(?<=\d),(?=\d)", ".", line) for line in lines]
    # The corner above a column of labels is empty.
    if len(lines) > 1 and re.match(r"[,;\t]", lines[0]) and not re.match(r"[,;\t]", lines[1]):
        lines[0] = "nan" + lines[0]
    if lines and all(map(_INNER_GAP.search, lines)):
        raise InputError(
            f"{path} has an empty column between its numbers. Delete it if it only spaces them, "
            "or fill it with nan if values are missing."
        )
    remedy = "Give rows of equally many numbers, without labels."
    with blame(f"{path} cannot be read as {what}", remedy):
        table = np.array([_CELL.findall(line) for line in lines], dtype=float)
    if table.ndim != 2:
        raise InputError(f"{path} holds no numbers. {remedy}")
    return table
