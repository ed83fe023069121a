"""Refusing work that cannot fit in memory, before it starts."""

import psutil

from drip_odl.errors import InputError


def require_memory(needed_bytes: float, what: str, remedy: str) -> None:
    available = psutil.virtual_memory().available
    if needed_bytes > available:
        raise InputError(
            f"{what} needs about {needed_bytes / 1e9:,.1f} GB of memory, and "
            f"{available / 1e9:,.1f} GB is free. {remedy}"
        )
