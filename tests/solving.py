"""The phantom's clean scan, and its way through `reconstruct_scan`."""

from contextlib import nullcontext
from unittest import mock

import numpy as np
from ellipses import picture, sinogram
from helpers import distance

from drip_odl import load, read_scan, reconstruct_scan
from drip_odl.scans.options import Corrections
from drip_odl.tomography.calibration import calibrate
from drip_odl.tomography.job import Job

BINS = 96
HALF_TURN = np.arange(60) * 3.0
CLEAN = sinogram(HALF_TURN, BINS)


def solve(values, arc_deg=180, split=False, **options):
    """The measured part takes a sixth of the time, so it is found only for a `split`."""
    np.save("scan.npy", values)
    options |= {"arc_deg": arc_deg, "bin_size": 2 / values.shape[-1]}
    unsplit = mock.patch("drip_odl.tomography.methods.measured", lambda A, images, sigma: images)
    with nullcontext() if split else unsplit:
        return reconstruct_scan("scan.npy", **options)


def calibration(values, arc_deg=180, **corrections):
    """The record of what is found before any slice is reconstructed."""
    np.save("scan.npy", values)
    scan = read_scan("scan.npy", arc_deg=arc_deg, bin_size=2 / values.shape[-1])
    return calibrate(Job(scan, load("ct"), corrections=Corrections(**corrections))).record


def error(result, **phantom):
    return distance(result.image[0], picture(result.image.shape[-1], **phantom))
