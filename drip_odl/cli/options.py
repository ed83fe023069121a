"""The options of each command. It imports no torch, so that `--help` is quick."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from tyro.conf import OmitArgPrefixes, Positional, Suppress

from drip_odl.scans.options import Corrections, Method, ScanOptions
from drip_odl.training.recipe import Recipe

ModelName = Literal[
    "guided", "la-net", "hyper-resnet", "unet-post", "lpd", "neural-pgd", "resnet-prox", "unet-prox"
]
SparseName = Literal[
    "lista",
    "lista-untied",
    "lista-residual",
    "support",
    "lstm",
    "autoencoder",
    "autoencoder-learned",
]
Device = Literal["auto", "cpu", "cuda"]
PAPER_BLUR_SIGMA = 2.0


@dataclass(frozen=True)
class Blur:
    blur_sigma: float | None = None
    """A Gaussian blur of this many pixels."""
    kernel: Path | None = None
    """Any other blur: its kernel as a picture, .npy, .csv or .txt."""

    @property
    def blurs(self) -> bool:
        return self.blur_sigma is not None or self.kernel is not None


@dataclass(frozen=True)
class Geometry(Blur):
    size: tuple[int, ...] | None = None
    """Pixels per side, or rows and columns. Default: 96."""
    views: int | None = None
    """The number of views. Default: 18."""
    arc_deg: float | None = None
    """The arc that the views cover, in degrees. Default: 180."""
    operator: Path | None = None
    """A Python file that gives your own ODL operator, in place of the parallel beam."""


@dataclass(frozen=True)
class BlurGeometry(Geometry):
    views: Suppress[int | None] = None
    arc_deg: Suppress[float | None] = None
    operator: Suppress[Path | None] = None


@dataclass(frozen=True, kw_only=True)
class Like(ScanOptions):
    """For the scan that --like names. --arc-deg and --operator describe it too."""

    arc_deg: Suppress[float | None] = None
    operator: Suppress[Path | None] = None


@dataclass(frozen=True, kw_only=True)
class Common:
    out: Path | None = None
    """The folder for the results. Default: a new one under runs/."""
    data: Path | None = None
    """Images: .npz, .npy, NIfTI, a folder of PNG, JPEG, TIFF or DICOM, or stl10 or organcmnist to
    download. Default: phantoms."""
    geometry: OmitArgPrefixes[Geometry] = field(default_factory=Geometry)
    test_images: int = 200
    """The most test images to report on. When training, 0 skips the comparison."""
    device: Device = "auto"
    """auto is the GPU if there is one."""


@dataclass(frozen=True, kw_only=True)
class Train(Common):
    """Train a model, and compare it with ODL's FBP and TV."""

    model: ModelName = "guided"
    """guided, la-net and hyper-resnet are DRIP, and fit the data; the others are rivals."""
    potential: Literal["tanh", "leaky"] | None = None
    """For la-net (default: tanh) and hyper-resnet (default: leaky)."""
    preset: Literal["ct", "htc2022"] | None = None
    """Train across the scanners, and with the network, of that shipped model."""
    like: Path | None = None
    """A measured scan: train for its geometry and its noise."""
    init: str | None = None
    """A model to fine-tune, or random. Default: ct with --like, else random."""
    reading: OmitArgPrefixes[Like] = field(default_factory=Like)
    training: OmitArgPrefixes[Recipe] = field(default_factory=Recipe)
    resume: bool = False
    """Go on with the interrupted run in --out, with the options that it had."""


@dataclass(frozen=True, kw_only=True)
class TrainDeblur(Train):
    """Train a model on blurred crops and compare it with Wiener and TV. Default blur: σ = 2."""

    geometry: OmitArgPrefixes[BlurGeometry] = field(default_factory=BlurGeometry)
    preset: Suppress[None] = None
    like: Suppress[None] = None
    reading: Suppress[Like] = field(default_factory=Like)


@dataclass(frozen=True, kw_only=True)
class Compare(Common):
    """Compare saved models with ODL's FBP and TV. The geometry defaults to the first model's."""

    model: tuple[Path, ...]
    """One or more model files or run folders."""
    noise_percent: tuple[float, ...] = (1, 5, 10)
    """The noise levels to compare at."""


@dataclass(frozen=True, kw_only=True)
class Deblur:
    """Restore a photograph. The blur defaults to the one that the model was trained on."""

    photo: Positional[Path]
    """A PNG, JPEG, BMP or TIFF file."""
    model: Path
    """A model file or a run's folder, from train_deblur.py."""
    out: Path
    """The file to write: .png, .tif or .jpg."""
    blur: OmitArgPrefixes[Blur] = field(default_factory=Blur)
    sigma: float | None = None
    """The noise's standard deviation, with white as 1. Default: estimated."""
    overwrite: bool = False
    """Replace --out if it exists."""
    device: Device = "auto"
    """auto is the GPU if there is one."""


@dataclass(frozen=True, kw_only=True)
class Inspect:
    """Say what is understood of a measured scan."""

    scan: Positional[Path]
    """A Helsinki .mat, Data Exchange or NeXus file, TIFF, .npy, CSV, or a folder of TIFF files."""
    reading: OmitArgPrefixes[ScanOptions] = field(default_factory=ScanOptions)


@dataclass(frozen=True, kw_only=True)
class Reconstruct(Inspect):
    """Turn a measured scan into an image, and show how well that explains the scan."""

    out: Path
    """The .tif or .npy file to write. A .json report and a .png figure go beside it."""
    model: str = "ct"
    """ct or htc2022, which are shipped, or a model file or a run's folder."""
    size: int | None = None
    """Pixels across the field of view. Default: one per bin, or 512 for a Helsinki file."""
    slices: str | None = None
    """One slice, such as 7, or FIRST:END:STEP as in Python. Default: all."""
    method: Method = "drip"
    """tv and fbp are ODL's, after the same corrections."""
    tv_weight: float | None = None
    """For --method tv. Default: in proportion to the scan's errors."""
    corrections: OmitArgPrefixes[Corrections] = field(default_factory=Corrections)
    overwrite: bool = False
    """Replace the files if they exist."""
    resume: bool = False
    """Go on with an interrupted stack. Give the options that it had."""
    device: Device = "auto"
    """auto is the GPU if there is one."""


@dataclass(frozen=True, kw_only=True)
class TrainSparse:
    """Train models for sparse recovery, and compare them with IHT, FISTA and SBL."""

    dictionary: str = "gaussian"
    """gaussian, correlated, or your own matrix as .npy or CSV, with a row per measurement."""
    shape: tuple[int, int] | None = None
    """Of a random dictionary. Default: 250 500, or 20 100 if correlated."""
    sparsity: int | None = None
    """Entries that are not zero. Default: a fifth of the measurements."""
    noise_percent: float = 0.0
    """The noise level of the data."""
    model: tuple[SparseName, ...] = ("lista", "lista-residual")
    """The models to train."""
    minutes: float = 0.5
    """Training time for each."""
    test_signals: int = 200
    """For the comparison."""
    out: Path | None = None
    """The folder for the results. Default: a new one under runs/."""
    seed: int = 0
    """Fixes the dictionary and the training."""
    device: Device = "auto"
    """auto is the GPU if there is one."""


@dataclass(frozen=True, kw_only=True)
class Reproduce:
    """Train the paper's models and guided on its three problems, and draw its figures.

    Run it again to go on after an interruption.
    """

    out: Path = Path("runs/paper")
    """The folder for the models and the results."""
    photos: Path = Path("stl10")
    """Photographs, in any form that --data takes."""
    ct: Path = Path("organcmnist")
    """CT slices, likewise."""
    minutes: float | None = None
    """Training time, shared by the 18 models. Default: 45."""
    full: bool = False
    """The paper's recipe: 250 epochs of Adam for each model. Takes days without a GPU."""
    size: int = 96
    """Pixels per side."""
    test_images: int = 16
    """The most test images to measure on."""
    device: Device = "auto"
    """auto is the GPU if there is one."""
