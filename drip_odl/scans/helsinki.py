"""The .mat files of the Helsinki tomography laboratory."""

from contextlib import nullcontext
from pathlib import Path

import numpy as np
import scipy.io

from drip_odl.errors import InputError, blame
from drip_odl.scans.frames import Frames, Stored

_REFERENCE_SIZE = 512


def read_helsinki(path: Path) -> Stored:
    remedy = "It may be cut short: copy it again. In MATLAB, save it with -v7."
    with blame(f"{path} cannot be read as a .mat file", remedy):
        content = scipy.io.loadmat(path, simplify_cells=True)
    scans = [value for value in content.values() if isinstance(value, dict) and "sinogram" in value]
    if len(scans) != 1:
        names = ", ".join(name for name in content if not name.startswith("__"))
        raise InputError(
            f"{path} holds {names or 'nothing'}. Give a file with one CtDataFull or "
            "CtDataLimited, or save the sinogram as .npy."
        )
    with blame(f"{path} lacks a parameter", "Save the sinogram as .npy, and give its geometry."):
        parameters = scans[0]["parameters"]
        source = float(parameters["distanceSourceOrigin"])
        return Stored(
            "Helsinki",
            Frames.of(str(path), lambda: nullcontext(np.asarray(scans[0]["sinogram"]))),
            angles=np.array(parameters["angles"], dtype=float) if "angles" in parameters else None,
            geometry={
                "axis_bin": (np.shape(scans[0]["sinogram"])[-1] - 1) / 2,
                "bin_size": float(parameters["pixelSizePost"]),
                "source_distance": source,
                "detector_distance": float(parameters["distanceSourceDetector"]) - source,
                "turn_deg": 90.0,  # their angles are ASTRA's
            },
            field_of_view=_REFERENCE_SIZE * float(parameters["effectivePixelSizePost"]),
            size=_REFERENCE_SIZE,
        )
