"""Examples from several simulated scanners, with the flaws of real ones."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from drip_odl.fitting.per_sample import norms, spread
from drip_odl.fitting.preconditioners import factorise
from drip_odl.images.dataset import ImageSets, evenly_spaced
from drip_odl.images.flaws import flawed_noise
from drip_odl.images.simulate import augment, with_spots
from drip_odl.linear.linear_map import LinearMap
from drip_odl.training.examples import Batch, ImageExamples, validation_levels

_VALIDATION_IMAGES = 96


@dataclass(frozen=True)
class Scanner:
    A: LinearMap
    fine: LinearMap | None = None
    """The same with pixels and bins of half the size. Data from it is not in the range of A."""
    round_view: bool = False
    """Whether the image's corners are left empty, as in a scan whose detector misses them."""

    def scan(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """The truth and its data, from images of `side` pixels."""
        if self.round_view:
            axis = torch.linspace(-1, 1, self.side).to(images)
            images = images * ((1 - torch.hypot(axis, axis[:, None])) * self.side / 2).clamp(0, 1)
        if self.fine is None:
            return images, self.A(images)
        return functional.avg_pool2d(images, 2), functional.avg_pool2d(self.fine(images), (1, 2))

    @property
    def side(self) -> int:
        return (self.fine or self.A).domain_shape[-1]


@dataclass(frozen=True)
class ManyScanners(ImageExamples):
    scanners: Sequence[Scanner]
    images: ImageSets
    pose: Callable[[Tensor, int], Tensor]
    """Random views of the images, with this many pixels per side."""
    flawed: float
    """The share of samples that have systematic errors."""
    systematic: tuple[float, float]
    """The least and the most that those errors take of the root mean square error."""
    drafts: bool = False

    def __post_init__(self) -> None:
        for scanner in self.scanners:
            factorise(scanner.A)

    @property
    def operators(self) -> list[LinearMap]:
        return [scanner.A for scanner in self.scanners]

    def batch(self, indices: Tensor, levels: Tensor) -> Batch:
        scanner = self.scanners[int(torch.randint(len(self.scanners), ()))]
        return self._measured(scanner, self.images.train[indices].to(levels), levels)

    def _measured(self, scanner: Scanner, images: Tensor, levels: Tensor) -> Batch:
        truth, clean = scanner.scan(self.pose(images.float(), scanner.side))
        sigma = levels * norms(clean) / math.sqrt(clean[0].numel())
        flawed = torch.rand(len(truth)).to(truth) < self.flawed
        share = torch.empty(len(truth)).uniform_(*self.systematic)
        white = torch.randn(clean.shape).to(clean)
        noise = flawed_noise(clean, share).where(spread(flawed, clean), white)
        grid_error = norms(scanner.A(truth) - clean) / math.sqrt(clean[0].numel())
        # On a real scan the size of the errors is itself an estimate.
        told = sigma.hypot(grid_error) * (0.25 * flawed * torch.randn(len(truth)).to(truth)).exp()
        return Batch(scanner.A, truth, clean + spread(sigma, clean) * noise, told)

    def validation(
        self, noise_percent: tuple[float, float], device: torch.device
    ) -> Iterator[Batch]:
        images = evenly_spaced(self.images.val, _VALIDATION_IMAGES).to(device)
        levels = validation_levels(noise_percent, len(images)).to(device)
        for index, scanner in enumerate(self.scanners[: len(images)]):
            some = slice(index, None, len(self.scanners))
            with torch.random.fork_rng(devices=[]):
                torch.default_generator.manual_seed(index)
                batch = self._measured(scanner, images[some], levels[some])
            yield batch

    def probe(self) -> Tensor:
        return torch.cat([A(torch.ones(A.domain_shape)).flatten() for A in self.operators])


def zoomed(images: Tensor, side: int) -> Tensor:
    """Each image whole, or a part of it: fine grids see large structures."""
    views = []
    for image in images:
        kept = round(image.shape[-1] * min(1.0, float(torch.empty(()).uniform_(0.45, 1.45))))
        row, column = torch.randint(image.shape[-1] - kept + 1, (2,)).tolist()
        part = image[None, :, row : row + kept, column : column + kept]
        part = part if part.std() > 0.02 else image[None]
        views.append(
            functional.interpolate(part, side, mode="bicubic", antialias=True).clamp(min=0)
        )
    return with_spots(augment(torch.cat(views)))


def turned(images: Tensor, side: int) -> Tensor:
    """Each image at any angle, a little off centre and a little larger or smaller."""
    count = len(images)
    angle, scale = 2 * math.pi * torch.rand(count), 1 + 0.008 * torch.randn(count)
    rotation = (
        torch.stack([angle.cos(), -angle.sin(), angle.sin(), angle.cos()], 1) * scale[:, None]
    )
    shift = (0.022 * torch.randn(count, 2, 1)).clamp(-0.055, 0.055)
    motion = torch.cat([rotation.reshape(count, 2, 2), shift], 2).to(images)
    places = functional.affine_grid(motion, [count, 1, side, side], align_corners=False)
    return functional.grid_sample(augment(images), places, align_corners=False)
