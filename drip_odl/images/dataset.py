"""Training, validation and test images from a path, or phantoms."""

import itertools
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from drip_odl.errors import InputError, blame
from drip_odl.images.formats import Stack, from_array, read_stack
from drip_odl.images.intensities import Resized, resize, scale_together
from drip_odl.images.phantoms import phantoms
from drip_odl.memory import require_memory

_SPLITS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation"], "val"),
    **dict.fromkeys(["test", "testing"], "test"),
}
_FORMATS = "a .npz or .npy stack, NIfTI, or a folder of PNG, JPEG, TIFF, DICOM or NIfTI files"
_PHANTOM_PIXELS = 2048 * 96**2

Groups = list[Tensor]
"""Images by source, such as a patient or a volume."""


@dataclass(frozen=True)
class ImageSets:
    """Each is (images, 1, rows, columns) in 0…1. No image is in two of them."""

    train: Tensor
    val: Tensor
    test: Tensor
    description: str

    @property
    def peak(self) -> float:
        """White, for PSNR and SSIM. Below 1 if the images use little of their type's range."""
        brightest = max(float(self.val.max()), float(self.test.max()))
        return 1.0 if brightest > 0.5 else brightest


def evenly_spaced(images: Tensor, most: int) -> Tensor:
    return images[torch.linspace(0, len(images) - 1, min(most, len(images))).round().long()]


def load_images(path: Path | None, shape: tuple[int, int], training: bool = True) -> ImageSets:
    """Without `training`, no training images are needed, and none are made."""
    if path is None:
        count = min(2048, max(128, _PHANTOM_PIXELS // math.prod(shape))) if training else 1
        train, val, test = (phantoms(n, shape, seed) for seed, n in enumerate((count, 32, 48)))
        return ImageSets(train, val, test, "random phantoms")
    found: dict[str, list[Resized]] = {}
    held = 0
    for split, stack in _stacks(path):
        held += 4 * len(stack.values) * math.prod(shape)
        require_memory(2 * held, f"{path} at size {shape}", "Use fewer images or a smaller --size.")
        found.setdefault(split, []).append(resize(stack, shape))
    if not found:
        raise InputError(f"{path} holds no images. Give {_FORMATS}.")
    scaling = scale_together([stack for stacks in found.values() for stack in stacks])
    sets = _complete({split: _grouped(stacks) for split, stacks in found.items()}, path, training)
    name = path.resolve().name
    train, val, test = (torch.cat([torch.empty(0, 1, *shape), *groups]) for groups in sets)
    return ImageSets(train, val, test, f"{name} ({scaling})" if scaling else name)


def _stacks(path: Path) -> Iterator[tuple[str, Stack]]:
    """Each stack with its split, which is "" where the data names none."""
    if not path.exists():
        raise InputError(f"{path} does not exist. Give {_FORMATS}.")
    if path.is_dir():
        folders = [(_SPLITS.get(p.name.lower()), p) for p in sorted(path.iterdir()) if p.is_dir()]
        named = [(split, folder) for split, folder in folders if split]
        for split, folder in named or [("", path)]:
            stacks = filter(None, map(read_stack, _files(folder)))
            first = next(stacks, None)
            if first is None and named:
                raise InputError(f"{folder} holds no images. Add some, or remove the folder.")
            yield from ((split, stack) for stack in itertools.chain([first], stacks) if stack)
    elif path.suffix.lower() == ".npz":
        yield from _archive_stacks(path)
    elif stack := read_stack(path):
        yield "", stack


def _files(folder: Path) -> Iterator[Path]:
    """In natural order, so that slice 10 follows slice 9; hidden files are left out."""

    def natural(path: Path) -> list[str | int]:
        return [int(p) if p.isdecimal() else p for p in re.split(r"(\d+)", path.name.lower())]

    for entry in sorted(folder.iterdir(), key=natural):
        if not entry.name.startswith((".", "__MACOSX")):
            yield from _files(entry) if entry.is_dir() else [entry]


def _archive_stacks(path: Path) -> Iterator[tuple[str, Stack]]:
    with (
        blame(f"{path} cannot be read", "Save it again with numpy.savez, as arrays of numbers."),
        np.load(path, allow_pickle=False) as archive,
    ):
        splits = {key: _SPLITS.get(key.lower().removesuffix("_images"), "") for key in archive}
        keys = [key for key in archive if splits[key]] or [
            key for key in archive if len(archive) == 1 or key.lower() == "images"
        ]
        if not keys:
            raise InputError(
                f"{path} holds {sorted(archive)}. Name the arrays train_images, val_images and "
                "test_images, or store a single one."
            )
        for key in keys:
            yield splits[key], from_array(archive[key], f"{key} in {path}")


def _grouped(stacks: list[Resized]) -> Groups:
    sources: dict[str, list[Resized]] = {}
    for stack in stacks:
        sources.setdefault(stack.source, []).append(stack)
    groups = (
        torch.cat([stack.images for stack in sorted(members, key=lambda stack: stack.position)])
        for members in sources.values()
    )
    # A blank slice has no noise level and no error to measure.
    shown = (images[images.flatten(1).amax(1) > 0] for images in groups)
    return [images for images in shown if len(images)]


def _complete(found: dict[str, Groups], path: Path, training: bool) -> list[Groups]:
    """Fill the missing splits from the ends of the others, where few neighbours leak across."""
    train, val, test = (found.get(split, []) for split in ("train", "val", "test"))
    if "" in found and training:
        train = found[""]
    elif not (val or training):
        val, test = test or train or found.get("", []), []
    if not val:
        train, val = _cut(train, 0.9 if test else 0.8, least=1 if test else 2)
    if not test:
        val, test = _cut(val, 0.5, least=1)
    if not (val and test and (train or not training)):
        counts = {split or "in all": sum(map(len, groups)) for split, groups in found.items()}
        raise InputError(
            f"{path} has too few images that are not blank: {counts}. "
            + ("Training, validation and test" if training else "Validation and test")
            + " each need one or more."
        )
    return [train, val, test]


def _cut(groups: Groups, share: float, least: int) -> tuple[Groups, Groups]:
    """Cut near `share`, leaving `least` pieces behind; between sources if there are enough."""
    if len(groups) <= least:
        groups = [image[None] for images in groups for image in images]
    if len(groups) <= least:
        return [], groups
    ends = np.cumsum([len(images) for images in groups])
    cut = 1 + int(np.abs(ends[:-least] - share * ends[-1]).argmin())
    return groups[:cut], groups[cut:]
