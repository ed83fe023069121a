"""From options to the operator and the device, checked before any long work."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import odl
import torch

from drip_odl.cli.blur_choice import blur_record, blur_title, kernel_of
from drip_odl.cli.device import choose_device
from drip_odl.cli.options import Common, Geometry, Train
from drip_odl.errors import InputError
from drip_odl.fitting.measurements import Measurements
from drip_odl.linear.linear_map import LinearMap, wrap
from drip_odl.linear.operator_file import load_operator
from drip_odl.linear.spaces import is_complex, real_size
from drip_odl.memory import require_memory
from drip_odl.models.problem import MIN_SIDE
from drip_odl.operators import limited_angle
from drip_odl.operators.blur import Convolution
from drip_odl.operators.geometry import image_space

_DEFAULTS = {"size": 96, "views": 18, "arc_deg": 180.0}
_BYTES_PER_TRAINING_PIXEL = 6000  # activations kept for the backward pass
_COPIES_PER_TEST_IMAGE = 12


@dataclass(frozen=True)
class Setting:
    A: LinearMap
    shape: tuple[int, int]
    device: str
    title: str
    record: dict[str, Any]  # for files that users pass on, so it holds no folder names
    blurs: bool  # then images are cropped and keep their colours


def prepare(
    options: Common, batch_size: int = 1, default_blur: dict[str, Any] | None = None
) -> Setting:
    least = int(not isinstance(options, Train))
    if options.test_images < least:
        raise InputError(f"--test-images must be {least} or more, not {options.test_images}.")
    device, geometry = choose_device(options.device), options.geometry
    blur = blur_record(geometry)
    if (geometry.views, geometry.arc_deg, geometry.operator) == (None, None, None):
        blur = blur or default_blur or {}
    elif blur:
        raise InputError("A blur takes no --views, --arc-deg or --operator. Leave one side out.")
    given = _given(geometry)
    must_fit = partial(_require_memory, batch_size, options.test_images, device)
    values: dict[str, Any] = _DEFAULTS | given
    asked = (geometry.size * 2)[:2] if geometry.size else None
    if asked:
        rays = values["views"] * math.hypot(*asked)
        must_fit(math.prod(asked), rays)
    if blur:
        space = image_space(values["size"])
        operator = Convolution(space, kernel_of(blur, space.shape), periodic=True)
        title, record = blur_title(blur), {"size": values["size"], **blur}
    elif geometry.operator is None:
        must_fit(0, values["views"] * _DEFAULTS["size"])
        operator = limited_angle(**values)
        title, record = f"{values['views']} views over {values['arc_deg']:g}°", values
    else:
        operator = load_operator(geometry.operator, given, _DEFAULTS)
        title, record = geometry.operator.name, given | {"operator": geometry.operator.name}

    if isinstance(operator, odl.Operator):
        must_fit(real_size(operator.domain), real_size(operator.range))
        if is_complex(operator.domain):  # training images are real
            operator = operator * odl.ComplexEmbedding(operator.domain.real_space)
    A = wrap(operator)
    if len(A.domain_shape) != 2 or min(A.domain_shape) < MIN_SIDE:
        raise InputError(
            f"The operator's domain has shape {A.domain_shape}. Give it a 2D space of at least "
            f"{MIN_SIDE} × {MIN_SIDE} pixels."
        )
    if asked and asked != A.domain_shape:
        raise InputError(
            f"--size is {asked}, but the operator takes images of shape {A.domain_shape}. "
            "Leave --size out, or define the operator as a function of size."
        )
    Measurements.of(A, torch.zeros(A.range_shape))  # refuses a zero operator
    rows, columns = A.domain_shape
    return Setting(A, (rows, columns), device, f"{rows} × {columns}, {title}", record, bool(blur))


def _given(geometry: Geometry) -> dict[str, Any]:
    size: Any = geometry.size
    if size is not None:
        if len(size) not in (1, 2) or min(size) < MIN_SIDE:
            raise InputError(f"--size takes one or two numbers of at least {MIN_SIDE}, not {size}.")
        size = size[0] if len(size) == 1 else size
    values = {"size": size, "views": geometry.views, "arc_deg": geometry.arc_deg}
    return {name: value for name, value in values.items() if value is not None}


def _require_memory(
    batch_size: int, test_images: int, device: str, pixels: float, measurements: float
) -> None:
    training = _BYTES_PER_TRAINING_PIXEL * batch_size * pixels
    testing = 4 * _COPIES_PER_TEST_IMAGE * test_images * (pixels + measurements)
    remedy = "Lower --size, --views, --batch-size or --test-images."
    require_memory(max(training, testing), "A problem of this size", remedy, device)
