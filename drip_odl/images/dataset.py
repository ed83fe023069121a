"""Training, validation and test images from a path, or phantoms."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from drip_odl.errors import InputError, blame
from drip_odl.files import files_in
from drip_odl.images.formats import Stack, from_array, read_stack
from drip_odl.images.intensities import Resized, crop, resize, scale_together
from drip_odl.images.phantoms import phantoms
from drip_odl.images.public_sets import is_stl10, located, stl10_stacks
from drip_odl.memory import require_memory

_SPLITS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation"], "val"),
    **dict.fromkeys(["test", "testing"], "test"),
}
_FORMATS = "a .npz or .npy stack, NIfTI, or a folder of PNG, JPEG, TIFF, DICOM or NIfTI files"
_PHANTOM_PIXELS = 2048 * 96**2
_CROPPED_PIXELS = 8000 * 96**2
_MOST_CROPS = 512  # of one image

Groups = list[Tensor]
"""Images by source, such as a patient or a volume."""


@dataclass(frozen=True)
class ImageSets:
    """Each is (images, colours, rows, columns) in 0…1. No image is in two of them."""

    train: Tensor
    val: Tensor
    test: Tensor
    description: str

    @property
    def peak(self) -> float:
        """White, for PSNR and SSIM. Below 1 if the images use little of their type's range."""
        brightest = float(torch.cat([self.val, self.test]).max())
        return 1.0 if brightest > 0.5 else brightest


def evenly_spaced(images: Tensor, most: int) -> Tensor:
    return images[torch.linspace(0, len(images) - 1, min(most, len(images))).round().long()]


def load_images(
    path: Path | None, shape: tuple[int, int], training: bool = True, cropped: bool = False
) -> ImageSets:
    """Grey and resized, or `cropped` in their own colours and scale.

    Without `training`, no training images are needed, and none are made.
    """
    if path is None:
        count = min(2048, max(128, _PHANTOM_PIXELS // math.prod(shape))) if training else 1
        train, val, test = (phantoms(n, shape, seed) for seed, n in enumerate((count, 32, 48)))
        return ImageSets(train, val, test, "random phantoms")
    path = located(path)
    found: dict[str, list[Resized]] = {}
    for split, stack in _crops(path, shape) if cropped else _resized(path, shape):
        found.setdefault(split, []).append(stack)
    if not found:
        raise InputError(f"{path} holds no images. Give {_FORMATS}.")
    scaling = scale_together([stack for stacks in found.values() for stack in stacks])
    sets = _complete({split: _grouped(stacks) for split, stacks in found.items()}, path, training)
    name = path.resolve().name
    train, val, test = (torch.cat([sets[1][0][:0], *groups]) for groups in sets)
    return ImageSets(train, val, test, f"{name} ({scaling})" if scaling else name)


def _resized(path: Path, shape: tuple[int, int]) -> Iterator[tuple[str, Resized]]:
    held = 0
    for split, stack in _stacks(path):
        held += len(stack.values)
        _require_memory(held, path, shape)
        yield split, resize(stack, shape)


def _crops(path: Path, shape: tuple[int, int]) -> list[tuple[str, Resized]]:
    """Each image is its own source unless it is a slice, so no crops overlap across splits."""
    found: list[tuple[str, Resized]] = []
    most, held = _MOST_CROPS, 0
    for split, stack in _stacks(path):
        _require_memory(3 * (held + len(stack.values)), path, shape)
        for index, image in enumerate(stack.values):
            source = stack.source if stack.window else f"{stack.name} {index}"
            one = crop(replace(stack, values=image[None], source=source), shape, most)
            found.append((split, one))
            held += len(one.images)
            while held * math.prod(shape) > _CROPPED_PIXELS and most > 1:
                most //= 2
                for _, crops in found:
                    crops.images = crops.images[:most].clone()
                held = sum(len(crops.images) for _, crops in found)
    if 0 < len(found) < 3:
        raise InputError(
            f"{path} holds {len(found)} images. Training, validation and test each need one."
        )
    in_colour = any(crops.images.diff(dim=1).any() for _, crops in found)
    for _, crops in found:
        crops.images = crops.images.expand(-1, 3, -1, -1)[:, : 3 if in_colour else 1]
    return found


def _require_memory(planes: int, path: Path, shape: tuple[int, int]) -> None:
    needed = 2 * 4 * planes * math.prod(shape)  # floats, held twice while they are joined
    require_memory(needed, f"{path} at size {shape}", "Use fewer images or a smaller --size.")


def _stacks(path: Path) -> Iterator[tuple[str, Stack]]:
    """Each stack with its split, which is "" where the data names none."""
    if not path.exists():
        raise InputError(f"{path} does not exist. Give {_FORMATS}.")
    if is_stl10(path):
        yield from stl10_stacks(path)
    elif path.is_dir():
        folders = [(_SPLITS.get(p.name.lower()), p) for p in sorted(path.iterdir()) if p.is_dir()]
        named = [(split, folder) for split, folder in folders if split]
        for split, folder in named or [("", path)]:
            stacks = filter(None, map(read_stack, files_in(folder)))
            first = next(stacks, None)
            if first is None and named:
                raise InputError(f"{folder} holds no images. Add some, or remove the folder.")
            yield from ((split, stack) for stack in itertools.chain([first], stacks) if stack)
    elif path.suffix.lower() == ".npz":
        yield from _archive_stacks(path)
    elif stack := read_stack(path):
        yield "", stack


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
