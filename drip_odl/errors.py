"""The one error for bad input, and the checks that many places share."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Integral


class InputError(ValueError):
    """Input that cannot be used. The message names the cause and the remedy."""


@contextmanager
def blame(what: str, remedy: str) -> Iterator[None]:
    """Report any failure of a user's file or code, or of its decoder, as an `InputError`."""
    try:
        yield
    except InputError, MemoryError:
        raise
    except Exception as error:
        detail = next(iter(str(error).splitlines()), "").rstrip(".")[:200]
        raise InputError(f"{what} ({type(error).__name__}: {detail}). {remedy}") from error


def whole_number(name: str, value: object, most: float = math.inf) -> int:
    if not isinstance(value, Integral) or not 1 <= int(value) <= most:
        limit = f"from 1 to {most}" if most < math.inf else "of 1 or more"
        raise InputError(f"{name} must be a whole number {limit}, not {value}.")
    return int(value)


def check_tolerance(tolerance: float) -> None:
    if not 0 < tolerance < 1:
        raise InputError(f"tolerance must lie between 0 and 1, not {tolerance}.")


def flag(name: str) -> str:
    """An option as it is typed."""
    return "--" + name.replace("_", "-")
