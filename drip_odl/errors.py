"""The one error for bad input."""

from collections.abc import Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """Input that cannot be used. The message names the cause and the remedy."""


@contextmanager
def blame(what: str, remedy: str) -> Iterator[None]:
    """Report any failure of a user's file or code, or of its decoder, as an `InputError`."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        detail = next(iter(str(error).splitlines()), "").rstrip(".")[:200]
        raise InputError(f"{what} ({type(error).__name__}: {detail}). {remedy}") from error


def flag(name: str) -> str:
    """An option as it is typed."""
    return "--" + name.replace("_", "-")
