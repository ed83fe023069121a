"""`ct` on noise that is not white, with its own estimate and when told the true σ."""

from collections.abc import Callable, Iterator
from functools import partial

import torch
from drip_odl.operators import fan_beam, limited_angle
from torch import Tensor

from benchmarks.timing import Row, data_folder
from drip_odl import from_counts, load, wrap
from drip_odl.images.dataset import evenly_spaced, load_images
from drip_odl.images.metrics import psnr

_PHOTONS = 1e4
_GEOMETRIES = {
    "96², 18 views": partial(limited_angle, 96, 18),
    "96², 30 views over 90°": partial(limited_angle, 96, 30, 90),
    "96², fan beam, 30 views over 90°": partial(fan_beam, 96, 30, 90),
    "256², fan beam, 60 views": partial(fan_beam, 256, 60),
}


def rows() -> Iterator[Row]:
    torch.manual_seed(0)
    model = load("ct")
    errors: dict[str, Callable[[Tensor], Tensor]] = {
        "photons, depth 2": partial(_counted, depth=2),
        "photons, depth 4": partial(_counted, depth=4),
        "drifting beam": _drifting,
    }
    for name, build in _GEOMETRIES.items():
        A = wrap(build())
        slices = load_images(data_folder() / "ct_slices.npz", (A.domain_shape[0],) * 2).test
        truth = evenly_spaced(slices, 8)
        for kind, spoil in errors.items():
            data = spoil(clean := A(truth))
            sigma = (data - clean).square().mean((1, 2, 3)).sqrt()
            own, told = (model.reconstruct(A, data, each) for each in (None, sigma))
            found, best = (float(psnr(each.image, truth).mean()) for each in (own, told))
            figures = f"{found:.2f} dB, told {best:.2f}; {int(own.fits.sum())} of {len(truth)} fit"
            yield Row(f"{name}, {kind}", figures, "-1 dB", found >= best - 1)


def _counted(clean: Tensor, depth: float) -> Tensor:
    """As measured with photons, if each sample's greatest line integral is `depth`."""
    factor = depth / clean.amax((1, 2, 3), keepdim=True)
    return from_counts(torch.poisson(_PHOTONS * (-factor * clean).exp()), _PHOTONS)[0] / factor


def _drifting(clean: Tensor) -> Tensor:
    """Each view's gain is off by 1%, beside 0.3% of white noise."""
    sigma = 0.003 * clean.square().mean((1, 2, 3), keepdim=True).sqrt()
    return clean * (1 + 0.01 * torch.randn_like(clean[..., :1])) + sigma * torch.randn_like(clean)
