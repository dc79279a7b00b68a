"""Designed experiments. pyDOE gives the classical designs, and is imported only for a file that has one."""

import itertools
from collections.abc import Sequence
from typing import Literal, Self

from pydantic import Field, model_validator

from labd.config.document import Section
from labd.core.errors import InputError
from labd.experiment.space import Space
from labd.store.rows import Parameters

MAX_FACTORS = 12
PER_PARAMETER = 5  # trials of a Latin hypercube, by default


class DesignConfig(Section):
    kind: Literal["factorial", "fractional", "central_composite", "box_behnken", "latin_hypercube"]
    center_points: int | None = Field(None, ge=0, le=100)  # by default three for `box_behnken`, and else none
    replicates: int = Field(1, ge=1, le=100)  # how often each other point is run
    resolution: int | None = Field(None, ge=3, le=5)  # of a fractional design
    trials: int | None = Field(None, ge=2, le=2000)  # of a Latin hypercube

    @model_validator(mode="after")
    def _keys_fit_the_kind(self) -> Self:
        for key, kind in (("resolution", "fractional"), ("trials", "latin_hypercube")):
            if getattr(self, key) and self.kind != kind:
                raise InputError(f"`{key}` goes only with `kind: {kind}`")
        if self.kind == "box_behnken" and self.center_points == 0:
            raise InputError("without `center_points` a box_behnken design cannot tell whose curvature it sees")
        return self


def design_points(design: DesignConfig, space: Space, steps: int | None, room: int) -> list[Parameters]:
    """In the standard order, whatever the constraints say. `steps` is what a Latin hypercube has to fill, if anything.

    A range's ends are the low and the high level, so a central composite design has its axial points on the faces.
    The design is repeated for each combination of those choices that are not factors of it.
    """
    parameters, ranges = space.parameters, [name for name, each in space.parameters.items() if not each.choices]
    if not parameters or (design.center_points and not ranges):
        raise InputError("needs `parameters`" + (", and for `center_points` one with a range" if parameters else ""))
    pairs = [name for name, each in parameters.items() if not each.choices or len(each.choices) == 2]
    factors = {"latin_hypercube": list(parameters), "fractional": pairs}.get(design.kind, ranges)
    middles = design.center_points or (3 if design.kind == "box_behnken" else 0)
    centres = _crossed(space, ranges, [[0.5] * len(ranges)], room) * middles if middles else []
    count = design.trials or ((steps - len(centres)) // design.replicates if steps else PER_PARAMETER * len(factors))
    points = _crossed(space, factors, _fractions(design, len(factors), min(max(count, 2), room + 1)), room)
    if len(points) * design.replicates + len(centres) > room:
        raise InputError(f"comes to more than {room} trials")
    return points * design.replicates + centres


def _crossed(space: Space, factors: list[str], rows: Sequence[Sequence[float]], room: int) -> list[Parameters]:
    others = {name: each.choices for name, each in space.parameters.items() if name not in factors}
    points = []
    for choices, row in itertools.islice(
        ((one, row) for one in itertools.product(*others.values()) for row in rows), room + 1
    ):
        given = dict(zip(others, choices, strict=True)), dict(zip(factors, row, strict=True))
        points.append(
            {name: given[0].get(name) or each.at(float(given[1][name])) for name, each in space.parameters.items()}
        )
    return points


def _fractions(design: DesignConfig, factors: int, count: int) -> Sequence[Sequence[float]]:
    """A row for each point, with each factor from 0 to 1."""
    import pydoe

    fewest = {"fractional": 3, "central_composite": 2, "box_behnken": 3}.get(design.kind, 0)
    if design.kind == "latin_hypercube":
        return list(pydoe.lhs(factors, samples=count, criterion="centermaximin" if factors > 1 else "center", seed=0))
    if not fewest <= factors <= MAX_FACTORS:
        which = "parameters with a range or two choices" if design.kind == "fractional" else "parameters with a range"
        raise InputError(f"a {design.kind} design takes {fewest} to {MAX_FACTORS} {which}, and this file has {factors}")
    if design.kind == "factorial":
        return list(itertools.product((0, 1), repeat=factors))
    if design.kind == "fractional":
        resolution = design.resolution or min(4, factors)
        if resolution > factors:
            raise InputError(f"resolution {resolution} takes every combination of {factors} factors; use `factorial`")
        coded = pydoe.fracfact_by_res(factors, resolution)
    elif design.kind == "box_behnken":
        coded = pydoe.bbdesign(factors, center=0)
    else:
        coded = pydoe.ccdesign(factors, center=(0, 0), face="faced")
    return list((coded + 1) / 2)
