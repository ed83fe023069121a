"""A blur, from options to the record that model files keep, and from that to its kernel."""

from typing import Any

import numpy as np

from drip_odl.cli.options import Blur
from drip_odl.errors import InputError
from drip_odl.images.kernel_file import read_kernel
from drip_odl.operators.kernels import checked_kernel, gaussian_kernel


def blur_record(options: Blur) -> dict[str, Any]:
    """Empty if the options name no blur."""
    if options.kernel is None:
        return {} if options.blur_sigma is None else {"blur_sigma": options.blur_sigma}
    if options.blur_sigma is not None:
        raise InputError("Give --blur-sigma or --kernel, not both.")
    return {"kernel_file": options.kernel.name, "kernel": read_kernel(options.kernel).tolist()}


def trained_blur(trained: dict[str, Any]) -> dict[str, Any]:
    """The same for what a model was trained on."""
    geometry = trained.get("geometry", {})
    return {
        key: geometry[key] for key in ("blur_sigma", "kernel_file", "kernel") if key in geometry
    }


def kernel_of(record: dict[str, Any], shape: tuple[int, ...]) -> np.ndarray:
    if "blur_sigma" in record:
        return gaussian_kernel(record["blur_sigma"], shape)
    return checked_kernel(record["kernel"], shape)


def blur_title(record: dict[str, Any]) -> str:
    if "blur_sigma" in record:
        return f"Gaussian blur of {record['blur_sigma']:g} pixels"
    return f"blur by {record['kernel_file']}"
