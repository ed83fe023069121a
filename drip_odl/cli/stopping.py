"""Stopping at a point where nothing is lost."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def stop_requests(wait: bool = True) -> Iterator[threading.Event]:
    """Let Ctrl-C and SIGTERM wait for the end of the step. A second one stops at once."""
    stop = threading.Event()

    def request(*_: object) -> None:
        if stop.is_set() or not wait:
            raise KeyboardInterrupt
        stop.set()

    previous = {
        number: signal.signal(number, request) for number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield stop
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
