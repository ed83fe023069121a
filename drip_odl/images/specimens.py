"""What people put into scanners: parts, rocks, foams, teeth, loose objects and torsos."""

import numpy as np
from PIL import Image

from drip_odl.images import shapes
from drip_odl.images.shapes import Random

_SIDE = 256


def specimen(random: Random, side: int) -> np.ndarray:
    """An image in 0…1."""
    image = _torso(random) if random.uniform() < 0.3 else _objects(random)
    picture = Image.fromarray(image.clip(0).astype("float32") / max(1, image.max()))
    return np.asarray(picture.resize((side, side), Image.Resampling.BILINEAR))


def _mask(random: Random, outlines: list[np.ndarray]) -> np.ndarray:
    return shapes.rounded(shapes.filled(outlines, _SIDE), shapes.log_uniform(random, 0.003, 0.03))


def _scattered(
    random: Random, count: int, size: float, centre: complex = 0, radius: float = 1
) -> np.ndarray:
    kind = shapes.OUTLINES[random.integers(len(shapes.OUTLINES))]
    outlines = [
        centre
        + shapes.within(random, radius)
        + size * random.lognormal(0, 0.4) * shapes.direction(random) * kind(random)
        for _ in range(count)
    ]
    return shapes.filled(outlines, _SIDE)


def _objects(random: Random) -> np.ndarray:
    image = np.zeros((_SIDE, _SIDE), dtype="float32")
    count = random.choice([1, 1, 1, 1, 2, 4, 8])
    for _ in range(count):
        size = random.uniform(0.45, 0.95) / np.sqrt(count)
        centre = shapes.within(random, 0.95 - size)
        kind = (shapes.any_outline, shapes.blob, shapes.circle)[
            random.choice(3, p=[0.45, 0.4, 0.15])
        ]
        outline = size * kind(random) * shapes.direction(random)
        level = random.uniform(0.35, 0.9)
        body = level * _texture(random)
        for layer in np.sort(random.uniform(0.2, 0.97, random.integers(0, 4)))[::-1]:
            inner = outline if random.uniform() < 0.5 else size * shapes.blob(random)
            inside = _mask(random, [centre + shapes.within(random, 0.1 * size) + layer * inner])
            body = np.where(inside, _other(random, level) * _texture(random), body)
        for _ in range(random.integers(0, 4)):
            grain = size * shapes.log_uniform(random, 0.02, 0.35)
            many = 1 + int(shapes.log_uniform(random, 0.02, 0.4) * (size / grain) ** 1.6)
            inside = _scattered(random, min(many, 80), grain, centre, size)
            body = np.where(inside, _other(random, level), body)
        if random.uniform() < 0.25:
            body = body * ~_threads(random, int(random.integers(1, 4)), 0.008)
        image = np.where(_mask(random, [centre + outline]), body, image)
    if random.uniform() < 0.15:  # a tube around the sample
        wall = np.abs(np.abs(shapes.grid(_SIDE)) - random.uniform(0.8, 0.93))
        image = np.where(wall < random.uniform(0.01, 0.05), random.uniform(0.1, 0.8), image)
    return image


def _other(random: Random, level: float) -> float:
    return level * random.choice([0, random.uniform(0.6, 1.4), random.uniform(0.2, 2.2)])


def _threads(random: Random, bumps: int, width: float) -> np.ndarray:
    """Cracks or vessels: thin curves that begin and end."""
    height = shapes.field(random, _SIDE, bumps) + 0.1 * shapes.field(random, _SIDE, 6 * bumps)
    strength = random.uniform(0.5, 2) * shapes.field(random, _SIDE, bumps + 1).clip(0, 1)
    return np.abs(height) < width * bumps * strength * 2


def _texture(random: Random) -> np.ndarray:
    """Around 1: uniform, mottled, porous, granular or cellular."""
    kind = random.choice(5, p=[0.5, 0.22, 0.12, 0.08, 0.08])
    if kind == 0:
        return np.ones((_SIDE, _SIDE), dtype="float32")
    if kind >= 3:
        seeds = shapes.spaced_points(random, int(random.integers(8, 60)), 1.0)
        cell, wall = shapes.cells(random, _SIDE // 4, seeds)
        walls = shapes.enlarged(wall, _SIDE) < random.uniform(0.012, 0.04)
        shades = random.uniform(0.6, 1.3, len(seeds))[cell].repeat(4, 0).repeat(4, 1)
        return np.where(walls, random.uniform(0, 1), shades) if kind == 3 else walls.astype(float)
    noise = shapes.field(random, _SIDE, int(shapes.log_uniform(random, 3, 40)))
    if kind == 1:
        return 1 + shapes.log_uniform(random, 0.01, 0.15) * noise
    return np.where(noise > random.uniform(-0.3, 1.5), _other(random, 0.7), 1)


def _torso(random: Random) -> np.ndarray:
    uniform = random.uniform
    round_ = shapes.circle(random)
    trunk = uniform(0.75, 1.15) * (round_.real + 1j * uniform(0.6, 0.85) * round_.imag)
    trunk = trunk * (0.8 + 0.2 * np.abs(shapes.blob(random)))
    inner = uniform(0.7, 0.9) * trunk
    fat, muscle = uniform(0.42, 0.46), uniform(0.5, 0.54)
    image = fat * _mask(random, [trunk])
    image[_mask(random, [1.08 * inner]) & (shapes.field(random, _SIDE, 12) > -1)] = muscle
    cavity = _mask(random, [0.9 * inner])
    if uniform() < 0.6:
        air = uniform(0.03, 0.15) * (1 + 0.25 * shapes.field(random, _SIDE, 40))
        vessels = _threads(random, 6, 0.004) | _scattered(random, 70, 0.01, 0, 0.8)
        image = np.where(cavity, np.where(vessels, uniform(0.25, 0.5), air), image)
        middle = shapes.blob(random)
        image[_mask(random, [uniform(0.1, 0.3) * middle.real + 0.8j * middle.imag]) & cavity] = fat
    for _ in range(random.integers(2, 8)):
        organ = shapes.within(random, 0.35) + uniform(0.05, 0.33) * shapes.blob(random)
        shade = random.choice([uniform(0.48, 0.68), 0], p=[0.87, 0.13])
        image[_mask(random, [organ]) & cavity] = shade
    spine = inner[12] * 0.7 + uniform(0.1, 0.2) * shapes.blob(random)
    ribs = [
        place + uniform(0.03, 0.1) * shapes.ellipse(random) * 1j * place / abs(place)
        for place in random.choice(inner, random.integers(0, 14))
    ]
    bones = _mask(random, [spine, *ribs])
    image[bones] = uniform(0.7, 1)
    image[shapes.rounded(~bones, 0.015) != ~bones] *= 0.9
    image[_mask(random, [spine.mean() + 0.7 * (spine - spine.mean())])] = uniform(0.55, 0.7)
    if uniform() < 0.5:  # the couch
        couch = np.abs(np.abs(shapes.grid(_SIDE) + 2j) - 2 - trunk.imag.max() - 0.05) < 0.012
        image[couch] = uniform(0.2, 0.6)
    return image * (1 + uniform(0, 0.02) * shapes.field(random, _SIDE, 60))
