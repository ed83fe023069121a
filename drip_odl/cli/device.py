"""The `--device` option."""

import torch

from drip_odl.cli.options import Device
from drip_odl.errors import InputError


def choose_device(asked: Device) -> str:
    if asked == "cuda" and not torch.cuda.is_available():
        raise InputError("CUDA was asked for, but torch finds no GPU. Use --device cpu.")
    return "cuda" if asked != "cpu" and torch.cuda.is_available() else "cpu"
