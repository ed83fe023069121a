"""What the caller of a model fixed."""

from dataclasses import dataclass, fields, replace

from torch import Tensor

from drip_odl.errors import InputError
from drip_odl.fitting.cgls import TOLERANCE
from drip_odl.fitting.per_sample import select
from drip_odl.fitting.projection import Distance
from drip_odl.models.problem import Problem


@dataclass(frozen=True)
class Request:
    """Tensors have one row per sample."""

    bound: Tensor  # on the residual
    constrained: bool = False  # whether to go up to the bound, as (25)–(26) does
    iterations: int | None = None
    distance: Distance = "l2"
    alpha: Tensor | None = None
    start: Tensor | None = None
    candidate: Tensor | None = None  # an image to score in place of solving
    coarse: Tensor | None = None  # a draft, for the networks to refine
    estimated: bool = False  # whether the bound is from an estimate of the noise
    tolerance: float = TOLERANCE
    rough: bool = False  # whether the image is only a step towards another
    split: bool = False  # whether to find the measured part

    def select(self, samples: slice) -> Request:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        tensors = {name: value for name, value in values.items() if isinstance(value, Tensor)}
        return replace(self, **{name: select(value, samples) for name, value in tensors.items()})  # type: ignore[arg-type]

    def in_model_units(self, problem: Problem, copies: int) -> Request:
        """For a problem that holds each of the user's channels `copies` times."""

        def planes(images: Tensor | None) -> Tensor | None:
            if images is None:
                return None
            return problem.in_model_units(images.repeat_interleave(copies, dim=1))

        return replace(
            self,
            bound=(copies**0.5 * self.bound / (problem.brightness * problem.typical_scale)).float(),
            alpha=None if self.alpha is None else (self.alpha / problem.typical_scale**2).float(),
            start=planes(self.start),
            candidate=planes(self.candidate),
        )

    def refuse_drip_options(self, name: str, problem: Problem) -> None:
        given = (self.alpha, self.start, self.candidate, problem.term.scale, problem.term.threshold)
        if self.constrained or self.distance != "l2" or any(v is not None for v in given):
            raise InputError(
                f"{name} has no energy and no data fit, so it takes no alpha, start or variant of "
                "the fit. Leave them out, or use guided, la-net or hyper-resnet."
            )
