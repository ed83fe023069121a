"""Image files as stacks of stored values."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import imagecodecs
import nibabel
import numpy as np
import pydicom
import tifffile
from PIL import Image, ImageOps
from pydicom.misc import is_dicom
from pydicom.pixels import apply_modality_lut

from drip_odl.errors import InputError, blame

HOUNSFIELD_WINDOW = (-1000.0, 1000.0)
_COLOUR_COUNTS = (1, 2, 3, 4)
_CONVERTED_BY_PILLOW = (tifffile.PHOTOMETRIC.PALETTE, tifffile.PHOTOMETRIC.SEPARATED)


@dataclass(frozen=True)
class Stack:
    values: np.ndarray  # (slices, rows, columns, colours)
    name: str  # for messages
    source: str  # stacks of one source stay in one split where they can
    window: tuple[float, float] | None = None  # the values of black and white, if the file says
    position: float = 0  # among the stacks of its source
    profile: bytes | None = None  # ICC


def from_array(values: np.ndarray, name: str) -> Stack:
    """(n, rows, columns), with a colour axis in second or last place or without."""
    shape = values.shape
    if len(shape) == 3 and shape[0] == shape[1] != shape[2]:
        raise InputError(
            f"{name} has shape {shape}, which looks like (rows, columns, images). Move the images "
            "to the first axis; if they are there already, add a last axis of length 1."
        )
    if len(shape) == 4 and shape[3] not in _COLOUR_COUNTS:
        in_colour = shape[1] in _COLOUR_COUNTS
        values = np.moveaxis(values, 1, -1) if in_colour else values.reshape(-1, *shape[2:], 1)
    elif len(shape) in (2, 3):
        values = values.reshape(int(np.prod(shape[:-2])), *shape[-2:], 1)
    elif len(shape) != 4:
        raise InputError(
            f"{name} has shape {shape}. Give a stack of shape (images, rows, columns)."
        )
    return Stack(values, name, name)


def _read_npy(path: Path) -> Stack:
    return from_array(np.load(path, mmap_mode="r", allow_pickle=False), str(path))


def _read_picture(path: Path) -> Stack:
    with Image.open(path) as stored:
        # Pillow would cut 16-bit colour to 8 bits.
        deep = stored.format == "PNG" and str(stored.tile[0].args).startswith(("RGB;16", "RGBA;16"))
        picture = ImageOps.exif_transpose(stored)
    profile = None if picture.mode == "CMYK" else picture.info.get("icc_profile")
    if picture.mode not in ("1", "L", "LA", "F") and not picture.mode.startswith("I"):
        picture = picture.convert("RGBA" if picture.has_transparency_data else "RGB")
    values = imagecodecs.png_decode(path.read_bytes()) if deep else np.asarray(picture)
    return Stack(np.atleast_3d(values)[None], str(path), str(path.parent), profile=profile)


def _read_tiff(path: Path) -> Stack:
    with tifffile.TiffFile(path) as file:
        page = file.pages.first
        if page.photometric in _CONVERTED_BY_PILLOW:
            return _read_picture(path)
        parts, profile = [], page.iccprofile
        for series in file.series:
            if series.keyframe.shape == page.shape:  # not a thumbnail
                colours = series.axes.find("S")
                part = series.asarray()
                part = part[..., None] if colours < 0 else np.moveaxis(part, colours, -1)
                parts.append(part.reshape(-1, *part.shape[-3:]))
    values = np.concatenate(parts)
    if page.photometric == tifffile.PHOTOMETRIC.MINISWHITE and values.dtype.kind in "bu":
        values = ~values
    return Stack(values, str(path), str(path if len(values) > 1 else path.parent), profile=profile)


def _read_nifti(path: Path) -> Stack:
    volume = np.asanyarray(nibabel.as_closest_canonical(nibabel.load(path)).dataobj)
    # NIfTI's axes run right, forward, up; transposing gives axial slices.
    slices = volume.T.reshape(-1, volume.shape[1], volume.shape[0], 1)[:, ::-1]
    return Stack(slices, str(path), str(path))


def _read_dicom(path: Path) -> Stack:
    file = pydicom.dcmread(path)
    values = file.pixel_array
    if file.get("Modality") == "CT":
        frames = file.get("SharedFunctionalGroupsSequence") or [{}]
        rescale = getattr(frames[0], "PixelValueTransformationSequence", [file])[0]
        values, window = apply_modality_lut(values, rescale), HOUNSFIELD_WINDOW
    else:
        window = (0.0, 2.0 ** (file.BitsStored - file.PixelRepresentation) - 1)
        if file.PhotometricInterpretation == "MONOCHROME1":
            window = (window[1], window[0])
    return Stack(
        values.reshape(-1, file.Rows, file.Columns, file.SamplesPerPixel),
        str(path),
        f"{path.parent} {file.get('PatientID', '')}",
        window,
        float(file.get("InstanceNumber") or 0),
    )


_READERS: dict[tuple[str, ...], Callable[[Path], Stack]] = {
    (".npy",): _read_npy,
    (".png", ".jpg", ".jpeg", ".bmp"): _read_picture,
    (".tif", ".tiff"): _read_tiff,
    (".nii", ".nii.gz"): _read_nifti,
    (".dcm", ".dicom", ".ima"): _read_dicom,
}


def read_stack(path: Path) -> Stack | None:
    """None for a file of no image format."""
    name = path.name.lower()
    reader = next((read for endings, read in _READERS.items() if name.endswith(endings)), None)
    with blame(f"{path} cannot be read as an image", "Repair, convert or remove it."):
        # Scanners often write DICOM files without an extension.
        if reader is None and name != "dicomdir" and is_dicom(path):
            reader = _read_dicom
        return None if reader is None else reader(path)
