"""Random shapes for phantoms. A point is a complex number, and the picture spans −1…1."""

import numpy as np
from PIL import Image, ImageDraw, ImageFilter
from scipy import ndimage

Random = np.random.Generator
_TURN = np.exp(2j * np.pi * np.arange(48) / 48)


def log_uniform(random: Random, low: float, high: float) -> float:
    return float(low * (high / low) ** random.uniform())


def direction(random: Random) -> complex:
    return complex(np.exp(2j * np.pi * random.uniform()))


def within(random: Random, radius: float) -> complex:
    return radius * np.sqrt(random.uniform()) * direction(random)


def circle(random: Random) -> np.ndarray:
    return _TURN


def ellipse(random: Random) -> np.ndarray:
    return _squeezed(_TURN, random.uniform(0.3, 0.9))


def blob(random: Random) -> np.ndarray:
    lobes = np.arange(2, 7)[:, None]
    heights = random.normal(0, random.uniform(0.1, 0.5), (5, 2)) @ [1, 1j] / lobes[:, 0]
    radius = np.exp((heights @ _TURN**lobes).real)
    return _squeezed(_TURN * radius / radius.max(), random.uniform(0.5, 1))


def polygon(random: Random) -> np.ndarray:
    corners, disorder = random.integers(3, 9), random.choice([0, 0.5, 1])
    turns = (np.arange(corners) + disorder * random.uniform(-0.4, 0.4, corners)) / corners
    points = np.exp(2j * np.pi * turns) * (1 - disorder * random.uniform(0, 0.5, corners))
    return _squeezed(points, 1 - disorder * random.uniform(0, 0.6))


def rectangle(random: Random) -> np.ndarray:
    corner = np.exp(1j * random.uniform(0.12, np.pi / 4))
    wobble = random.choice([0, 0.25]) * corner.imag * (random.normal(size=(4, 2)) @ [1, 1j])
    return np.array([corner, -corner.conj(), -corner, corner.conj()]) + wobble


def star(random: Random) -> np.ndarray:
    tips = random.integers(3, 8)
    radii = np.tile([1, random.uniform(0.3, 0.65)], tips) * random.uniform(0.8, 1, 2 * tips)
    return radii * np.exp(1j * np.pi * np.arange(2 * tips) / tips)


def cross(random: Random) -> np.ndarray:
    """Arms of one width from a centre; with arms missing, a T or an L."""
    width, points = random.uniform(0.15, 0.4), []
    lengths = np.ones(4) if random.uniform() < 0.5 else random.choice([width, 0.7, 1, 1], 4)
    for quarter, length in enumerate(lengths):
        arm = np.array([length - 1j * width, length + 1j * width, width + 1j * width])
        points.append(arm * 1j**quarter)
    return np.concatenate(points)


def stroke(random: Random) -> np.ndarray:
    """A slot that bends: straight, or like a C, an S or a worm."""
    along = np.linspace(-1, 1, 20)
    bends = random.normal(0, 1, 3) * random.choice([0, 0.6, 1.5])
    heading = np.exp(1j * (bends @ np.sin(np.c_[[1.2, 2.5, 4]] * along + np.c_[[0, 1.6, 0]])))
    spine = np.cumsum(heading) / 10
    width = random.uniform(0.1, 0.35) * (1 + random.uniform(0, 0.4) * np.sin(4 * along + bends[0]))
    side, cap = 1j * heading * width, _TURN[2:24:4]
    points = np.concatenate(
        [spine - side, spine[-1] - side[-1] * cap, (spine + side)[::-1], spine[0] + side[0] * cap]
    )
    return (points - spine.mean()) / np.abs(points - spine.mean()).max()


OUTLINES = (circle, ellipse, blob, blob, polygon, polygon, rectangle, star, cross, stroke, stroke)


def any_outline(random: Random) -> np.ndarray:
    return OUTLINES[random.integers(len(OUTLINES))](random) * direction(random)


def _squeezed(points: np.ndarray, aspect: float) -> np.ndarray:
    return points.real + 1j * aspect * points.imag


def filled(outlines: list[np.ndarray], side: int, margin: float = 0.0) -> np.ndarray:
    """True inside any outline, or within `margin` of one."""
    picture = Image.new("1", (side, side))
    pen = ImageDraw.Draw(picture)
    for outline in outlines:
        corners = [(p.real, p.imag) for p in (outline + 1 + 1j) * side / 2]
        pen.polygon(corners, fill=1)
        if margin:
            pen.line([*corners, corners[0]], fill=1, width=round(margin * side))
    return np.array(picture)


def rounded(mask: np.ndarray, radius: float) -> np.ndarray:
    """With the corners that a drill of about this radius would leave."""
    blur = ImageFilter.GaussianBlur(radius * len(mask) / 2)
    return np.asarray(Image.fromarray(mask.astype("uint8") * 255).filter(blur)) > 127


def enlarged(values: np.ndarray, side: int) -> np.ndarray:
    picture = Image.fromarray(values.astype("float32"))
    return np.asarray(picture.resize((side, side), Image.Resampling.BICUBIC))


def field(random: Random, side: int, cells: int) -> np.ndarray:
    """Smooth noise of unit variance, with about `cells` bumps across."""
    coarse = ndimage.gaussian_filter(random.normal(size=(3 * cells, 3 * cells)), 1.3, mode="wrap")
    return enlarged(coarse / coarse.std(), side)


def grid(side: int) -> np.ndarray:
    axis = (np.arange(side, dtype="float32") + 0.5) * 2 / side - 1
    return axis + np.complex64(1j) * axis[:, None]


def spaced_points(random: Random, count: int, radius: float) -> np.ndarray:
    """Each the farthest from the others of a few candidates."""
    tries = random.choice([2, 6, 20])
    points = [within(random, radius)]
    while len(points) < count:
        found = radius * np.sqrt(random.random(tries)) * np.exp(2j * np.pi * random.random(tries))
        points.append(found[np.abs(found[:, None] - points).min(1).argmax()])
    return np.array(points)


def cells(random: Random, side: int, seeds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A Voronoi pattern, at times bent or stretched: each pixel's cell and distance to its wall."""
    places = grid(side)
    if random.uniform() < 0.4:
        bumps, height = int(random.integers(2, 5)), random.uniform(0.02, 0.08)
        places = places + height * (field(random, side, bumps) + 1j * field(random, side, bumps))
    turn, aspect = direction(random), min(1, random.uniform(0.5, 2))
    places, seeds = (_squeezed(p * turn, aspect).astype("complex64") for p in (places, seeds))
    squares = np.abs(places - seeds[:, None, None]) ** 2
    nearest = squares.argmin(0)
    apart = np.abs(seeds[:, None] - seeds)[:, nearest]
    walls = (squares - squares.min(0) + (apart == 0)) / (2 * apart + 1e-6)
    return nearest, walls.min(0)
