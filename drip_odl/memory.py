"""How much work a device takes at once, and refusing what cannot fit before it starts."""

from collections.abc import Iterator
from contextlib import contextmanager

import psutil
import torch

from drip_odl.errors import InputError

PIXELS_PER_PASS = 16 * 96**2  # more at once only leaves the CPU's cache
_GPU_PIXELS_PER_PASS = 2**21  # with fewer, a GPU waits for Python
_TRIFLE = 2**27  # bytes; asking the system takes as long as a job of this size
Device = torch.device | str


def samples_per_pass(pixels_each: int, device: Device) -> int:
    on_gpu = torch.device(device).type == "cuda"
    return max(1, (_GPU_PIXELS_PER_PASS if on_gpu else PIXELS_PER_PASS) // pixels_each)


def require_memory(needed_bytes: float, what: str, remedy: str, device: Device = "cpu") -> None:
    if needed_bytes < _TRIFLE:
        return
    if torch.device(device).type == "cuda":
        cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        kind, available = "GPU memory", torch.cuda.mem_get_info(device)[0] + cached
    else:
        kind, available = "memory", psutil.virtual_memory().available
    if needed_bytes > available:
        raise InputError(
            f"{what} needs about {needed_bytes / 1e9:,.1f} GB of {kind}, and "
            f"{available / 1e9:,.1f} GB is free. {remedy}"
        )


@contextmanager
def gpu_memory_errors() -> Iterator[None]:
    """Other programs can take a GPU's memory after it was found free."""
    try:
        yield
    except torch.OutOfMemoryError as error:
        raise InputError(
            "The GPU ran out of memory. Use a smaller --size or --batch-size, or --device cpu."
        ) from error
