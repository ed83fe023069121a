"""An orthogonal wavelet transform of the last two axes, for any size."""

import math

import numpy as np
import pywt
import torch
from torch import Tensor

from drip_odl.errors import InputError
from drip_odl.linear.products import Product, converted

_COARSEST = 8


def wavelet_transform(name: str, shape: tuple[int, ...]) -> Product:
    """From images to coefficients. Its transpose is its inverse."""
    if (
        name not in pywt.wavelist(kind="discrete")
        or not pywt.Wavelet(name).orthogonal
        or name == "dmey"
    ):
        raise InputError(
            f"basis is {name!r}. Give an orthogonal wavelet, such as haar, db4 or sym8."
        )
    if len(shape) < 2:
        raise InputError(f"A wavelet basis is for images, but the domain has shape {shape}.")
    count = max(1, int(math.log2(max(1, min(shape[-2:]) / _COARSEST))))
    levels = [
        [converted(_halving(name, side >> level)) for side in shape[-2:]] for level in range(count)
    ]

    def apply(rows: Tensor, inverse: bool) -> Tensor:
        images = rows.reshape(-1, *shape[-2:]).clone()
        for level in levels[::-1] if inverse else levels:
            down, across = (matrix(rows).T if inverse else matrix(rows) for matrix in level)
            corner = images[:, : len(down), : len(across)]
            corner.copy_(down @ corner @ across.T)
        return images.reshape(rows.shape)

    return Product(lambda rows: apply(rows, False), lambda rows: apply(rows, True))


def _halving(name: str, side: int) -> Tensor:
    """Means, then details, of periodic data. The last entry of an odd side stays as it is."""
    matrix, even = np.eye(side), side - side % 2
    if even:
        matrix[:even, :even] = np.vstack(pywt.dwt(np.eye(even), name, "periodization", axis=0))
    return torch.from_numpy(matrix)
