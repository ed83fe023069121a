"""The turns and mirrorings that map a grid of pixels onto itself."""

from torch import Tensor

Move = tuple[bool, tuple[int, ...]]
"""Whether to transpose an image, and the axes to flip after that."""
STILL: Move = (False, ())


def moved(images: Tensor, move: Move) -> Tensor:
    images = images.mT if move[0] else images
    return images.flip(move[1]) if move[1] else images


def moved_back(images: Tensor, move: Move) -> Tensor:
    return moved(moved(images, (False, move[1])), (move[0], ()))
