"""One photograph, read and written with its depth, transparency and colour profile."""

import io
from dataclasses import dataclass
from pathlib import Path

import imagecodecs
import numpy as np
import tifffile
import torch
from PIL import Image
from torch import Tensor

from drip_odl.errors import InputError
from drip_odl.fitting.measurements import check_finite
from drip_odl.images.formats import read_stack
from drip_odl.memory import require_memory

_BYTES_PER_VALUE = 32
_TYPES = {
    ".png": ("uint8", "uint16"),
    ".jpg": ("uint8",),
    ".jpeg": ("uint8",),
    ".tif": ("uint8", "uint16", "float32"),
    ".tiff": ("uint8", "uint16", "float32"),
}


@dataclass(frozen=True)
class Photo:
    pixels: Tensor  # (colours, rows, columns), with white at 1 unless stored as floats
    opacity: np.ndarray  # (rows, columns, 0 or 1), on the same scale
    dtype: np.dtype
    profile: bytes | None

    @classmethod
    def read(cls, path: Path) -> Photo:
        stack = read_stack(path) if path.is_file() else None
        if stack is None or len(stack.values) != 1 or stack.window or stack.values.shape[-1] > 4:
            raise InputError(f"{path} is not a photograph. Give one PNG, JPEG, BMP or TIFF image.")
        values = stack.values[0]
        if values.dtype.kind != "f" and values.dtype.name not in _TYPES[".tif"]:
            raise InputError(
                f"{path} holds {values.dtype}. Save it with 8 or 16 bits, or as floats."
            )
        require_memory(_BYTES_PER_VALUE * values.size, f"Deblurring {path}", "Cut it into parts.")
        dtype = np.dtype("float32" if values.dtype.kind == "f" else values.dtype.name)
        colours, scaled = 3 if values.shape[-1] >= 3 else 1, values / np.float32(_white(dtype))
        pixels = torch.from_numpy(scaled[..., :colours]).float().permute(2, 0, 1).contiguous()
        check_finite(pixels, str(path))
        return cls(pixels, scaled[..., colours:].copy(), dtype, stack.profile)

    @property
    def rounding_noise(self) -> float:
        return 0.0 if self.dtype.kind == "f" else 1 / _white(self.dtype) / 12**0.5

    def stored_type(self, path: Path) -> np.dtype:
        """The photograph's own type, or the deepest that the format of `path` has."""
        types = _TYPES.get(path.suffix.lower())
        if types is None:
            raise InputError(f"{path} names no known format. End --out in .png, .tif or .jpg.")
        if self.dtype.kind == "f" and "float32" not in types and self.pixels.max() > 1.5:
            raise InputError(f"{path.suffix} cannot hold values above 1. End --out in .tif.")
        if types == _TYPES[".jpg"] and (self.opacity < 1).any():
            raise InputError("JPEG cannot hold transparency. End --out in .png or .tif.")
        return self.dtype if self.dtype.name in types else np.dtype(types[-1])

    def encoded(self, path: Path) -> bytes:
        dtype, suffix, stream = self.stored_type(path), path.suffix.lower(), io.BytesIO()
        parts = [self.pixels.permute(1, 2, 0).numpy(), self.opacity]
        values = np.concatenate(parts[:1] if suffix.startswith(".jp") else parts, axis=2)
        if dtype.kind == "u":
            np.rint(values.clip(0, 1, out=values) * _white(dtype), out=values)
        values = values.astype(dtype, order="C")
        values = values[..., 0] if values.shape[2] == 1 else values
        if suffix.startswith(".tif"):
            tifffile.imwrite(
                stream,
                values,
                photometric="rgb" if len(self.pixels) == 3 else "minisblack",
                extrasamples=["unassalpha"] * self.opacity.shape[2],
                iccprofile=self.profile,
            )
        elif dtype == "uint16":  # Pillow has no 16-bit colour
            stream.write(imagecodecs.png_encode(values, level=1))
        else:
            options = {"quality": 95, "subsampling": 0, "compress_level": 1}
            kind = Image.registered_extensions()[suffix]
            Image.fromarray(values).save(stream, kind, icc_profile=self.profile, **options)
        return stream.getvalue()


def _white(dtype: np.dtype) -> int:
    return 1 if dtype.kind == "f" else np.iinfo(dtype).max
