"""Made-up reactions with a known best, each family drawn from a seed. The optimizer's defaults were chosen on these."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from labd.optimizer import Categorical, Continuous, Integer, Point, suggest


@dataclass
class Landscape:
    """`truth` takes one array, or one value, for each parameter of `space`."""

    space: dict
    truth: Callable
    noise: float
    share: float  # of the space that is on target
    maximize: bool = True

    def sample(self, count, rng):
        def column(dimension):
            if isinstance(dimension, Categorical):
                return rng.choice(dimension.choices, count)
            if isinstance(dimension, Integer):
                return rng.integers(dimension.low, dimension.high + 1, count)
            return rng.uniform(dimension.low, dimension.high, count)

        return {name: column(dimension) for name, dimension in self.space.items()}

    def trials_to_target(self, seed, budget):
        """How many trials the optimizer takes to be truly on target; one more than the budget if it never is."""
        rng = np.random.default_rng(seed)
        sign = 1 if self.maximize else -1
        target = np.quantile(sign * self.truth(**self.sample(20_000, rng)), 1 - self.share)
        points = []
        while len(points) < budget:
            parameters = suggest(self.space, points, maximize=self.maximize, seed=seed)
            true = float(self.truth(**parameters))
            points.append(Point(parameters, true + rng.normal(0, self.noise)))
            if sign * true >= target:
                return len(points)
        return budget + 1


def arrhenius(kilojoules, celsius, reference):
    return np.exp(-kilojoules / 8.314e-3 * (1 / (celsius + 273.15) - 1 / (reference + 273.15)))


def intermediate(forming, decaying):
    """The percentage of B in A -> B -> C, given each rate constant times the time."""
    return 100 * forming / (forming - decaying) * (np.exp(-decaying) - np.exp(-forming))


def ridge(seed):
    """A product that decomposes when hot or over-catalysed: a curved ridge, near zero over much of the space."""
    rng = np.random.default_rng([1, seed])
    best_heat, best_loading = rng.uniform(85, 170), rng.uniform(0.5, 1.6)
    forming, decaying = rng.uniform(60, 100), rng.uniform(100, 150)

    def truth(temperature, loading):
        relative = loading / best_loading
        return intermediate(
            3.5 * relative * arrhenius(forming, temperature, best_heat),
            0.05 * (1 + relative**3) * arrhenius(decaying, temperature, best_heat),
        ) * np.exp(-0.06 * relative**2)

    return Landscape({"temperature": Continuous(50, 200), "loading": Continuous(0.1, 2)}, truth, 0.3, 0.025)


def hill(seed):
    """A tilted hill in four parameters of unequal weight, whose top may lie beyond the bounds."""
    rng = np.random.default_rng([2, seed])
    top = rng.uniform(-0.1, 1.1, 4)
    shape = (np.eye(4) + rng.normal(0, 0.3, (4, 4))) * rng.lognormal(0.3, 0.5, 4)

    def truth(a, b, c, d):
        return 95 * np.exp(-(((np.stack([a, b, c, d], axis=-1) - top) @ shape.T) ** 2).sum(axis=-1))

    return Landscape(dict.fromkeys("abcd", Continuous(0, 1)), truth, 1.5, 0.005)


def waste(seed):
    """Waste per product, to be minimised: nearly flat where it is good, and huge where nothing forms."""
    rng = np.random.default_rng([3, seed])
    reference, energy, side = rng.uniform(60, 130), rng.uniform(35, 70), rng.uniform(0.02, 0.2)

    def truth(temperature, minutes, excess):
        exposure = minutes * excess * arrhenius(energy, temperature, reference)
        product = intermediate(exposure, side * exposure * excess * arrhenius(15, temperature, reference) / 2.01)
        return 100 * (4 + excess) / (product + 0.5)

    space = {"temperature": Continuous(40, 140), "minutes": Continuous(0.5, 3), "excess": Continuous(1, 5)}
    return Landscape(space, truth, 0.05, 0.01, maximize=False)


def catalysts(seed):
    """Six catalysts, each with its own activity, stability and ceiling, under three continuous conditions."""
    rng = np.random.default_rng([4, seed])
    activity, fragility, ceiling = rng.lognormal(0, 1.2, 6), rng.lognormal(-2.5, 1, 6), rng.uniform(0.4, 1, 6)

    def truth(catalyst, temperature, minutes, loading):
        forming = activity[catalyst] * loading * minutes / 5 * arrhenius(55, temperature, 80)
        decaying = fragility[catalyst] * minutes / 5 * arrhenius(85, temperature, 80)
        return ceiling[catalyst] * intermediate(forming, decaying)

    space = {
        "catalyst": Categorical(range(6)),
        "temperature": Continuous(30, 120),
        "minutes": Continuous(1, 10),
        "loading": Continuous(0.5, 2.5),
    }
    return Landscape(space, truth, 1.5, 0.01)


def screen(seed):
    """A reagent screen: main effects of unequal size and pairwise interactions, squashed into a yield."""
    rng = np.random.default_rng([5, seed])
    sizes = [rng.integers(6, 15), rng.integers(3, 7), rng.integers(3, 6), 4]
    logit = rng.normal(0, 0.3, sizes) - 1.5
    for axis, weight in enumerate(rng.lognormal(0, 0.5, 3) * [1.3, 0.7, 0.7]):
        logit += rng.normal(0, weight, [size if index == axis else 1 for index, size in enumerate(sizes)])
        logit += rng.normal(0, 0.45, [1 if index in (axis, 3) else size for index, size in enumerate(sizes)])
    logit -= 0.25 * (np.arange(4) - rng.uniform(0, 4)) ** 2

    def truth(ligand, base, solvent, equivalents):
        return 100 / (1 + np.exp(-logit[ligand, base, solvent, equivalents - 1]))

    space = {name: Categorical(range(size)) for name, size in zip(["ligand", "base", "solvent"], sizes, strict=False)}
    return Landscape({**space, "equivalents": Integer(1, 4)}, truth, 1.5, 0.006)


FAMILIES = [ridge, hill, waste, catalysts, screen]
