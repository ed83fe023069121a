"""ASTRA's CUDA projector on torch's memory, with the geometry as ODL converts it."""

import copy
import functools
import weakref
from collections.abc import Callable

import astra
import torch
from odl.applications import tomo
from odl.applications.tomo.backends import astra_setup
from torch import Tensor

from drip_odl.errors import InputError
from drip_odl.linear.products import Product


def require_astra_cuda(what: str) -> None:
    """Projecting without a GPU would kill the process."""
    if not astra.use_cuda():
        raise InputError(
            f"{what} needs a GPU, and ASTRA finds none. On the CPU, use parallel beams, or fan "
            "beams slice by slice."
        )


class _Projector:
    """For `slices` parallel-beam images in one call, or for one sample of any geometry."""

    def __init__(self, ray: tomo.RayTransform, slices: int | None, device: torch.device) -> None:
        volume = astra_setup.astra_volume_geometry(ray.domain, "cuda")
        # ODL caches it, and goes on using it.
        rays = copy.deepcopy(astra_setup.astra_projection_geometry(ray.geometry, "cuda"))
        if slices:
            side = float(ray.domain.cell_sides[0])
            volume["GridSliceCount"] = rays["DetectorRowCount"] = slices
            volume["option"] |= {"WindowMinZ": -slices * side / 2, "WindowMaxZ": slices * side / 2}
            rays["Vectors"][:, 9:] = (0, 0, side)
        flat = ray.domain.ndim == 2 and not slices
        self._id = astra_setup.astra_projector("cuda3d", volume, rays, ndim=3, override_2D=flat)
        weakref.finalize(self, astra.projector3d.delete, self._id)
        self._volume, self._data = astra.geom_size(volume), astra.geom_size(rays)
        self._views_first = ray.domain.ndim == 3  # ODL's (views, u, v) is ASTRA's (u, views, v)
        # A failed call raises nothing and leaves its output unwritten.
        ones = torch.ones(self._volume, device=device)
        shadow = self._call(astra.projector3d.direct_FP, ones, self._data, torch.nan)
        back = self._call(astra.projector3d.direct_BP, shadow, self._volume, torch.nan)
        self._scale = float(shadow.double().square().sum() / back.double().sum())
        if not 0 < self._scale < torch.inf:
            raise InputError("ASTRA's CUDA projector failed. Free GPU memory, or use --device cpu.")

    def _call(self, project: Callable, values: Tensor, shape: tuple, fill: float = 0) -> Tensor:
        values, out = values.float().contiguous(), values.new_full(shape, fill, dtype=torch.float32)
        # ASTRA has streams of its own, so each side waits for the other.
        if values.is_cuda:
            astra.set_gpu_index(values.device.index)
            torch.cuda.current_stream(values.device).synchronize()
        project(self._id, values, out=out)
        if values.is_cuda:
            torch.cuda.synchronize(values.device)
        return out

    def forward(self, rows: Tensor) -> Tensor:
        data = self._call(astra.projector3d.direct_FP, rows.reshape(self._volume), self._data)
        return (data.transpose(0, 1) if self._views_first else data).reshape(len(rows), -1).to(rows)

    def backward(self, rows: Tensor) -> Tensor:
        first, views, last = self._data
        data = rows.reshape(views, first, last).transpose(0, 1) if self._views_first else rows
        volume = self._call(astra.projector3d.direct_BP, data.reshape(self._data), self._volume)
        return self._scale * volume.reshape(len(rows), -1).to(rows)


def cuda_product(ray: tomo.RayTransform) -> Product:
    """Its backprojector is only near the transpose."""
    stacks = isinstance(ray.geometry, tomo.Parallel2dGeometry)
    projector = functools.lru_cache(8)(functools.partial(_Projector, ray))

    def apply(method: Callable[[_Projector, Tensor], Tensor], rows: Tensor) -> Tensor:
        if stacks:
            return method(projector(len(rows), rows.device), rows)
        return torch.cat([method(projector(None, rows.device), row) for row in rows.split(1)])

    return Product(
        functools.partial(apply, _Projector.forward),
        functools.partial(apply, _Projector.backward),
    )
