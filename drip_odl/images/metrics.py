"""How close images are to the truth."""

import torch
from skimage.metrics import structural_similarity
from torch import Tensor

from drip_odl.fitting.per_sample import norms


def psnr(images: Tensor, truth: Tensor, peak: float = 1.0) -> Tensor:
    """In dB per sample, at most 120."""
    return -10 * ((images - truth) / peak).square().flatten(1).mean(1).clamp(min=1e-12).log10()


def ssim(images: Tensor, truth: Tensor, peak: float = 1.0) -> Tensor:
    pairs = zip(images.cpu().numpy(), truth.cpu().numpy(), strict=True)
    return torch.tensor([structural_similarity(*p, data_range=peak, channel_axis=0) for p in pairs])


def relative_error(images: Tensor, truth: Tensor) -> Tensor:
    return norms(images - truth) / norms(truth)
