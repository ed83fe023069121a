"""Refusing work that cannot fit in memory, before it starts."""

import psutil

from drip_odl.errors import InputError

_TRIFLE = 2**27  # bytes; asking the system takes as long as a job of this size


def require_memory(needed_bytes: float, what: str, remedy: str) -> None:
    if needed_bytes < _TRIFLE:
        return
    available = psutil.virtual_memory().available
    if needed_bytes > available:
        raise InputError(
            f"{what} needs about {needed_bytes / 1e9:,.1f} GB of memory, and "
            f"{available / 1e9:,.1f} GB is free. {remedy}"
        )
