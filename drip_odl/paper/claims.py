"""The claims of the paper's section 5.2, each as a test on the measurements."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from torch import Tensor

from drip_odl.paper.experiments import (
    BASELINES,
    ITERATIONS,
    LOW_PERCENT,
    NOISE_PERCENT,
    PAPERS_DRIP,
    USUAL_PERCENT,
    Measured,
)

_RESIDUAL, _ERROR = 0, 1
_FIVE = (*BASELINES, *PAPERS_DRIP)
_CLOSE = 1.25


@dataclass(frozen=True)
class Claim:
    text: str
    measure: str
    ranges: dict[str, tuple[float, float]]  # the least and the most, by problem
    passed: int
    cases: int  # models times problems

    @property
    def verdict(self) -> str:
        return (
            "Held"
            if self.passed == self.cases
            else f"**Failed** in {self.cases - self.passed} of {self.cases}"
        )


def _claim(
    text: str,
    measure: str,
    problems: dict[str, Measured],
    names: Sequence[str],
    value: Callable[[Measured, str], Tensor],
    holds: Callable[[float], bool],
) -> Claim:
    values = {key: [float(value(found, n)) for n in names] for key, found in problems.items()}
    every = [each for row in values.values() for each in row]
    ranges = {key: (min(row), max(row)) for key, row in values.items()}
    return Claim(text, measure, ranges, sum(map(holds, every)), len(every))


def claims(problems: dict[str, Measured]) -> list[Claim]:
    """Iterations are judged on the first problem, as in the paper."""
    return [*_noise_claims(problems), *_iteration_claims(dict([next(iter(problems.items()))]))]


def _noise_claims(problems: dict[str, Measured]) -> Iterator[Claim]:
    usual, least = USUAL_PERCENT, NOISE_PERCENT[0]

    def at(found: Measured, name: str, percent: float, mode: str = "automatic") -> Tensor:
        return found[f"noise/{mode}/{name}"][NOISE_PERCENT.index(percent)]

    def over_noise(percent: float, mode: str = "automatic") -> Callable[[Measured, str], Tensor]:
        return lambda found, name: at(found, name, percent, mode)[_RESIDUAL] * 100 / percent

    def over_best(
        percent: float, rivals: Sequence[str], score: int = _ERROR
    ) -> Callable[[Measured, str], Tensor]:
        return lambda found, name: (
            at(found, name, percent)[score]
            / min(float(at(found, rival, percent)[score]) for rival in rivals)
        )

    def change(mode: str) -> Callable[[Measured, str], Tensor]:
        return lambda found, name: (
            at(found, name, least, mode) / at(found, name, usual, mode)
        ).max()

    def below(limit: float) -> Callable[[float], bool]:
        return lambda value: value < limit

    def above(limit: float) -> Callable[[float], bool]:
        return lambda value: value > limit

    fall = f"The larger of residual and error at {least:g}%, over its value at {usual:g}%"
    rows = [
        (
            "At training noise, every model fits the data",
            f"Residual / noise < {_CLOSE}",
            _FIVE,
            over_noise(usual),
            below(_CLOSE),
        ),
        (
            "There, all models do about as well",
            f"Error / the best of the five < {_CLOSE}",
            _FIVE,
            over_best(usual, _FIVE),
            below(_CLOSE),
        ),
        (
            "There, DRIP has the lowest error",
            "Error / the best baseline's < 1",
            PAPERS_DRIP,
            over_best(usual, BASELINES),
            below(1),
        ),
        (
            "There, DRIP has the lowest residual",
            "Residual / the best baseline's < 1",
            PAPERS_DRIP,
            over_best(usual, BASELINES, _RESIDUAL),
            below(1),
        ),
        (
            "As noise falls, the baselines get worse (noise given)",
            f"{fall} > 1",
            BASELINES,
            change("automatic"),
            above(1),
        ),
        (
            "The same, with training noise assumed",
            f"{fall} > 1",
            BASELINES,
            change("fixed"),
            above(1),
        ),
        (
            "At low noise, the baselines do not fit",
            f"Residual / noise at {least:g}% > {_CLOSE}",
            BASELINES,
            over_noise(least),
            above(_CLOSE),
        ),
        (
            "As noise falls, DRIP gets better (automatic α)",
            f"{fall} < 1",
            PAPERS_DRIP,
            change("automatic"),
            below(1),
        ),
        ("The same, with a fixed α", f"{fall} < 1", PAPERS_DRIP, change("fixed"), below(1)),
        (
            "DRIP always fits (automatic α)",
            f"Residual / noise at {least:g}% < {_CLOSE}",
            PAPERS_DRIP,
            over_noise(least),
            below(_CLOSE),
        ),
        (
            "The same, with a fixed α",
            f"Residual / noise at {least:g}% < {_CLOSE}",
            PAPERS_DRIP,
            over_noise(least, "fixed"),
            below(_CLOSE),
        ),
        (
            "At low noise, DRIP has the better image",
            f"Error / the best baseline's at {least:g}% < 1",
            PAPERS_DRIP,
            over_best(least, BASELINES),
            below(1),
        ),
    ]
    for text, measure, names, value, holds in rows:
        yield _claim(text, measure, problems, names, value, holds)


def _iteration_claims(problems: dict[str, Measured]) -> Iterator[Claim]:
    most, noise = ITERATIONS[-1], f"at {LOW_PERCENT:g}% noise"

    def growth(kind: str, since: int) -> Callable[[Measured, str], Tensor]:
        def ratio(found: Measured, name: str) -> Tensor:
            scores = found[f"iterations/{kind}/{name}"][:, _ERROR]
            return scores[ITERATIONS.index(most)] / scores[since]

        return ratio

    for kind, where in (("low", "On test images"), ("phantom", "On the phantom")):
        text = f"{where}, more iterations make the baselines worse"
        measure = f"Error after {most} / as trained, {noise}, > 1"
        yield _claim(text, measure, problems, BASELINES, growth(kind, -1), lambda value: value > 1)
        for name in PAPERS_DRIP:
            text = f"{where}, more iterations improve `{name}`"
            measure = f"Error after {most} / after 1, {noise}, < 1"
            yield _claim(text, measure, problems, [name], growth(kind, 0), lambda value: value < 1)


def as_markdown(found: Sequence[Claim]) -> str:
    problems = list(found[0].ranges)

    def cell(claim: Claim, problem: str) -> str:
        return " to ".join(dict.fromkeys(f"{end:.3g}" for end in claim.ranges.get(problem, ())))

    rows = [["Claim", "Test", *problems, "Verdict"], ["---"] * (len(problems) + 3)]
    rows += [[c.text, c.measure, *(cell(c, p) for p in problems), c.verdict] for c in found]
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)
