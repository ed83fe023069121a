"""A small stack, and the check that a file gives it."""

import numpy as np
from ellipses import sinogram

from drip_odl import read_scan
from drip_odl.scans.intensities import line_integrals

ANGLES = np.arange(20) * 9.0
TRUTH = np.stack([sinogram(ANGLES, 32, zoom=zoom) for zoom in np.linspace(0.5, 1, 6)])


def assert_read(path, truth=TRUTH, angles=ANGLES, /, **options):
    scan = read_scan(path, **options)
    np.testing.assert_allclose(scan.geometry.angles_deg, angles, atol=1e-4)
    np.testing.assert_allclose(line_integrals(scan, slice(None)), truth, atol=1e-4)
    np.testing.assert_allclose(line_integrals(scan, slice(0, None, 4)), truth[::4], atol=1e-4)
    return scan
