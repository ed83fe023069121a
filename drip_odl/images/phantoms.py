"""Random phantoms: bodies with organs and bones, and parts with holes and inclusions."""

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor


def phantoms(count: int, shape: tuple[int, int], seed: int) -> Tensor:
    """(count, 1, rows, columns) in 0…1. The same seed gives the same images."""
    images = [_Painter(shape, np.random.default_rng([seed, i])).phantom() for i in range(count)]
    return torch.from_numpy(np.stack(images)).float()[:, None]


class _Painter:
    def __init__(self, shape: tuple[int, int], random: np.random.Generator) -> None:
        self.shape, self.random = shape, random
        self.rows, self.columns = np.meshgrid(
            *(np.linspace(-1, 1, side, dtype="float32") for side in shape), indexing="ij"
        )
        self.pixel = 2 / min(shape)
        self.edge = self.pixel * random.uniform(1.0, 2.0)

    def phantom(self) -> np.ndarray:
        uniform = self.random.uniform
        organic = uniform() < 0.7
        centre, radius, level = uniform(-0.25, 0.25, 2), uniform(0.55, 1.05), uniform(0.35, 0.6)
        outline = self._outline(centre, radius, organic, aspect=uniform(0.7, 1))
        skin = self._inside(outline + uniform(0.03, 0.2))
        image = level * (1 + uniform(-0.25, 0.25) * (1 - skin)) + self._texture(uniform(0, 0.02))
        for _ in range(self.random.integers(3, 11)):
            place = centre + radius * uniform(-0.6, 0.6, 2)
            size = radius * np.exp(uniform(np.log(0.04), np.log(0.45)))
            part = self._outline(place, size, organic, aspect=uniform(0.35, 1))
            image += self._inside(part) * (self._filling(part, size, level) - image)
        return (image * self._inside(outline)).clip(0, 1)

    def _filling(self, part: np.ndarray, size: float, level: float) -> np.ndarray | float:
        uniform = self.random.uniform
        kind = self.random.choice(["soft", "air", "dense", "bone"], p=[0.45, 0.2, 0.15, 0.2])
        if kind == "soft":
            return level * uniform(0.7, 1.3) + self._texture(uniform(0, 0.03))
        if kind == "air":
            return uniform(0, 0.1)
        dense = uniform(0.7, 1)
        if kind == "dense":
            return dense
        return dense + self._inside(part + size * uniform(0.15, 0.5)) * (level - dense)

    def _outline(self, centre: np.ndarray, size: float, organic: bool, aspect: float) -> np.ndarray:
        """About the signed distance to an ellipse, a blob or a polygon; negative inside."""
        turn = np.exp(1j * self.random.uniform(0, 2 * np.pi))
        place = ((self.rows - centre[0]) + 1j * (self.columns - centre[1])) * turn
        place = (aspect * place.real + 1j * place.imag).astype("complex64")
        distance, angle = np.abs(place), np.angle(place)
        if organic:
            for lobes in range(2, 6):
                height, phase = self.random.normal(0, 0.12 / lobes), self.random.uniform(0, 7)
                distance = distance * (1 + height * np.cos(lobes * angle + phase))
        elif self.random.uniform() < 0.6:
            sector = 2 * np.pi / int(self.random.integers(3, 7))
            distance = 1.15 * distance * np.cos(angle % sector - sector / 2)
        return distance - size * aspect

    def _inside(self, outline: np.ndarray) -> np.ndarray:
        return (0.5 - outline / self.edge).clip(0, 1)

    def _texture(self, strength: float) -> np.ndarray:
        cells = int(self.random.integers(3, 20))
        coarse = strength * self.random.normal(size=(cells, cells))
        return ndimage.zoom(coarse, np.divide(self.shape, cells), order=1)
