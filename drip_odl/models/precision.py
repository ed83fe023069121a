"""The networks' arithmetic. The data fit and problem (9) never go below float32."""

import functools
from collections.abc import Iterator
from contextlib import contextmanager

import torch


@functools.cache
def has_bfloat16(device: torch.device) -> bool:
    """Whether the hardware computes in it; emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    features = torch.cpu.get_capabilities()
    return bool(features.get("avx512_bf16") or features.get("amx_bf16"))


@contextmanager
def network_precision(device: torch.device, bfloat16: bool | None = None) -> Iterator[None]:
    """A context for running networks; by default in bfloat16 where that is faster."""
    enabled = has_bfloat16(device) if bfloat16 is None else bfloat16
    # By default, cuDNN rounds float32 to 10 bits.
    convolutions = torch.backends.cudnn.conv  # type: ignore[attr-defined]
    usual, convolutions.fp32_precision = convolutions.fp32_precision, "ieee"
    try:
        with torch.autocast(device.type, torch.bfloat16 if enabled else None, enabled):
            yield
    finally:
        convolutions.fp32_precision = usual
