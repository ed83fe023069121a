"""The options of each command. It imports no torch, so that `--help` is quick."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from tyro.conf import OmitArgPrefixes

from drip_odl.training.recipe import Recipe

ModelName = Literal[
    "guided", "la-net", "hyper-resnet", "unet-post", "lpd", "neural-pgd", "resnet-prox", "unet-prox"
]


@dataclass(frozen=True)
class Geometry:
    size: tuple[int, ...] | None = None
    """Pixels per side, or rows and columns. Default: 96."""
    views: int | None = None
    """The number of views. Default: 18."""
    arc_deg: float | None = None
    """The arc that the views cover, in degrees. Default: 180."""
    operator: Path | None = None
    """A Python file that gives your own ODL operator, in place of the parallel beam."""


@dataclass(frozen=True, kw_only=True)
class Common:
    out: Path | None = None
    """The folder for the results. Default: a new one under runs/."""
    data: Path | None = None
    """Images: .npz, .npy, NIfTI, or a folder of PNG, JPEG, TIFF or DICOM. Default: phantoms."""
    geometry: OmitArgPrefixes[Geometry] = field(default_factory=Geometry)
    test_images: int = 200
    """The most test images to report on."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """auto is the GPU if there is one."""


@dataclass(frozen=True, kw_only=True)
class Train(Common):
    """Train a model, and compare it with ODL's FBP and TV."""

    model: ModelName = "guided"
    """guided, la-net and hyper-resnet are DRIP, and fit the data; the others are rivals."""
    potential: Literal["tanh", "leaky"] | None = None
    """For la-net (default: tanh) and hyper-resnet (default: leaky)."""
    training: OmitArgPrefixes[Recipe] = field(default_factory=Recipe)
    resume: bool = False
    """Go on with the interrupted run in --out, with the options that it had."""


@dataclass(frozen=True, kw_only=True)
class Compare(Common):
    """Compare saved models with ODL's FBP and TV. The geometry defaults to the first model's."""

    model: tuple[Path, ...]
    """One or more model files or run folders."""
    noise_percent: tuple[float, ...] = (1, 5, 10)
    """The noise levels to compare at."""
