"""A phantom whose line integrals are known in closed form. Lengths are in half detector widths."""

import numpy as np

# Value, centre (row, column), half axes, turn in radians.
BODY = [
    (1.0, (0.08, -0.05), (0.68, 0.52), 0.4),
    (0.8, (0.3, 0.15), (0.16, 0.1), 1.0),
    (-1.0, (-0.2, -0.2), (0.2, 0.12), -0.5),
    (-0.4, (0.25, -0.25), (0.1, 0.1), 0.0),
]
DRILLED = [BODY[0], BODY[2], (-1.0, *BODY[1][1:])]


def picture(size, parts=BODY, zoom=1.0):
    axis = ((np.arange(4 * size) + 0.5) / (2 * size) - 1) / zoom
    image = 0.0
    for value, centre, (long, short), turn in parts:
        place = (axis[:, None] - centre[0] + 1j * (axis - centre[1])) * np.exp(-1j * turn)
        image = image + value * (np.hypot(place.real / long, place.imag / short) < 1)
    return image.reshape(size, 4, size, 4).mean((1, 3))


def sinogram(angles_deg, bins, parts=BODY, shift=0.0, source=None, zoom=1.0):
    """The axis is `shift` bins beyond the centre. A fan's detector is at the axis."""
    offsets = ((np.arange(4 * bins) + 0.5) / 2 - 2 * shift) / bins - 1
    fan = np.arctan(offsets / source) if source else 0 * offsets
    angles, offsets = np.deg2rad(angles_deg)[:, None] - fan, offsets * np.cos(fan) / zoom
    total = 0.0
    for value, centre, (long, short), turn in parts:
        width = (long * np.cos(angles - turn)) ** 2 + (short * np.sin(angles - turn)) ** 2
        away = offsets - centre[0] * np.cos(angles) - centre[1] * np.sin(angles)
        total = total + 2 * value * long * short * np.sqrt((width - away**2).clip(0)) / width
    return (zoom * total).reshape(-1, bins, 4).mean(2).astype("float32")


def noisy(values, sigma=0.004):
    return (values + np.random.default_rng(0).normal(0, sigma, values.shape)).astype("float32")
