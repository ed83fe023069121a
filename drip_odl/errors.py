"""The one error for bad input, and the checks that many places share."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from numbers import Integral
from typing import Any, Literal, get_args, get_origin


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


def check_choice(name: str, value: object, kind: Any) -> None:
    """`kind` is a `Literal`, perhaps joined with None. Other types allow any value."""
    parts = [kind] if get_origin(kind) is Literal else get_args(kind)
    choices = [each for part in parts if get_origin(part) is Literal for each in get_args(part)]
    if choices and value not in choices and not (value is None and type(None) in parts):
        listed = ", ".join(map(repr, choices[:-1]))
        raise InputError(f"{name} must be {listed} or {choices[-1]!r}, not {value!r}.")


def check_choices(options: Any) -> None:
    """Of a dataclass. Only the commands' parser would otherwise notice a mistyped one."""
    for field in fields(options):
        check_choice(field.name, getattr(options, field.name), field.type)


def check_tolerance(tolerance: float) -> None:
    if not 0 < tolerance < 1:
        raise InputError(f"tolerance must lie between 0 and 1, not {tolerance}.")


def flag(name: str) -> str:
    """An option as it is typed."""
    return "--" + name.replace("_", "-")
