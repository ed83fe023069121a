"""The turns and mirrorings that map a grid of pixels onto itself."""

from torch import Tensor

Move = tuple[bool, tuple[int, ...]]
"""Whether to transpose an image, and the axes to flip after that."""


def moved(images: Tensor, move: Move) -> Tensor:
    return (images.mT if move[0] else images).flip(move[1])
