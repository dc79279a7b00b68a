"""A Gaussian process with a Matérn 5/2 kernel, one length scale per parameter, an effect for each choice, and noise.

A campaign has too few trials to determine the length scales, so they are fitted under log-normal priors.
"""

from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import cho_solve, cholesky, solve_triangular
from scipy.optimize import minimize
from threadpoolctl import ThreadpoolController

from labd.optimizer.space import Array, Coordinates

# Each prior is a median and the standard deviation of the logarithm. Variances are relative to that of the outcomes.
NUMBER_LENGTH = (0.3, 0.5)  # for one parameter; scaled by the square root of their number, as distances are
CHOICE_LENGTH = (2.5, 0.4)  # long: what is learnt with one reagent mostly carries over to the next
SIGNAL = (1.0, 1.0)
NOISE = (0.003, 2.0)

LEVEL = 1.0  # variance of the constant mean, as trials clustered at an optimum say little about the rest
OWN_EFFECT = 0.3  # variance of what each choice adds by itself, which keeps an untried reagent worth a trial
JITTER = 1e-6  # keeps the covariance of exact replicates invertible

_THREADS = ThreadpoolController()


def one_thread() -> AbstractContextManager[object]:
    """Limit BLAS to one thread: on matrices this small, threads spend longer waiting than working."""
    limit: AbstractContextManager[object] = _THREADS.limit(limits=1, user_api="blas")
    return limit


@dataclass(frozen=True)
class GaussianProcess:
    """A fitted process. It predicts in the units of the outcomes, and holds them standardised."""

    rows: Array
    standardised: Array
    centre: float
    scale: float
    coordinates: Coordinates
    lengths: Array
    signal: float
    noises: Array

    @property
    def noise(self) -> float:
        """The standard deviation of one measurement."""
        return float(self.scale * np.sqrt(self.noises[0]))

    def predict(self, rows: Array) -> tuple[Array, Array]:
        """The mean and standard deviation of the noise-free outcome."""
        cross = self._covariance(rows, self.rows)
        explained = cross @ self._inverse_cholesky.T
        mean = explained @ (self._inverse_cholesky @ self.standardised)
        prior = self.signal + LEVEL + OWN_EFFECT * self.coordinates.categorical.sum()
        variance = np.maximum(prior - np.einsum("ij,ij->i", explained, explained), 1e-12)
        return self.centre + self.scale * mean, self.scale * np.sqrt(variance)

    def with_fantasies(self, rows: Array) -> "GaussianProcess":
        """Add the process's own predictions at `rows` as data: same mean, zero variance there (Kriging believer)."""
        if not len(rows):
            return self
        believed = (self.predict(rows)[0] - self.centre) / self.scale
        return replace(
            self,
            rows=np.vstack([self.rows, rows]),
            standardised=np.concatenate([self.standardised, believed]),
            noises=np.concatenate([self.noises, np.full(len(rows), JITTER)]),
        )

    def log_odds_against_noise(self) -> float:
        """The log likelihood ratio of the outcomes under this process against independent noise about their mean."""
        whitened = self._inverse_cholesky @ self.standardised
        negative_log_likelihood = whitened @ whitened / 2 - np.log(self._inverse_cholesky.diagonal()).sum()
        return float(self.standardised @ self.standardised / 2 - negative_log_likelihood)

    def _covariance(self, a: Array, b: Array) -> Array:
        gaps = [self.coordinates.gaps(a, b, column) for column in range(len(self.lengths))]
        correlation = _matern(
            sum((gap / length**2 for gap, length in zip(gaps, self.lengths, strict=True)), np.zeros(1))
        )[0]
        return self.signal * correlation + _fixed_covariance(gaps, self.coordinates)

    @cached_property
    def _inverse_cholesky(self) -> Array:
        lower = cholesky(self._covariance(self.rows, self.rows) + np.diag(self.noises), lower=True)
        return np.asarray(solve_triangular(lower, np.eye(len(lower)), lower=True))


def fit(rows: Array, outcomes: Array, coordinates: Coordinates) -> GaussianProcess:
    """Fit length scales, signal and noise by maximum a posteriori."""
    centre = float(outcomes.mean())
    scale = float(outcomes.std()) if np.ptp(outcomes) else abs(centre) or 1.0
    standardised = (outcomes - centre) / scale
    categorical = coordinates.categorical
    by_column = [coordinates.gaps(rows, rows, column) for column in range(len(categorical))]
    gaps = np.reshape(by_column, (len(categorical), -1))
    number = (NUMBER_LENGTH[0] * np.sqrt(len(categorical)), NUMBER_LENGTH[1])
    medians, widths = np.array([*(CHOICE_LENGTH if each else number for each in categorical), SIGNAL, NOISE]).T
    offsets = _fixed_covariance(by_column, coordinates)

    def cost(deviations: Array) -> tuple[float, Array]:
        loss, gradient = _negative_log_likelihood(medians * np.exp(widths * deviations), gaps, offsets, standardised)
        return loss + float(deviations @ deviations) / 2, gradient * widths + deviations

    found = minimize(
        cost,
        np.zeros(len(medians)),
        jac=True,
        method="L-BFGS-B",
        bounds=[(-5, 5)] * len(medians),
        options={"maxfun": 40, "ftol": 1e-4},
    )
    fitted = medians * np.exp(widths * found.x)  # the length scales, the signal and the noise
    noises = np.full(len(rows), fitted[-1] + JITTER)
    return GaussianProcess(rows, standardised, centre, scale, coordinates, fitted[:-2], float(fitted[-2]), noises)


def _fixed_covariance(gaps: list[Array], coordinates: Coordinates) -> Array:
    """The covariance that is not fitted: of the overall level, and of what two rows' choices have in common."""
    total = np.full(gaps[0].shape, LEVEL)
    for column in np.flatnonzero(coordinates.categorical):
        total += OWN_EFFECT * (1 - gaps[column])
    return total


def _matern(squared: Array) -> tuple[Array, Array]:
    """The correlation at these squared distances, and -2 times its derivative by them."""
    distance = np.sqrt(5 * squared)
    decay = np.exp(-distance)
    near = (1 + distance) * decay
    return near + 5 / 3 * squared * decay, 5 / 3 * near


def _negative_log_likelihood(parameters: Array, gaps: Array, offsets: Array, outcomes: Array) -> tuple[float, Array]:
    """The negative log likelihood, and its gradient by the logarithms of the length scales, signal and noise."""
    lengths, signal, noise = parameters[:-2], parameters[-2], parameters[-1]
    identity = np.eye(len(outcomes))
    correlation, slope = _matern((lengths**-2 @ gaps).reshape(identity.shape))
    lower = cholesky(signal * correlation + offsets + (noise + JITTER) * identity, lower=True, check_finite=False)
    inverse = cho_solve((lower, True), identity, check_finite=False)
    weights = inverse @ outcomes
    pull = (inverse - np.outer(weights, weights)) / 2
    by_length = signal * (gaps @ (pull * slope).ravel()) / lengths**2
    gradient = np.append(by_length, [signal * (pull * correlation).sum(), noise * pull.trace()])
    return float(outcomes @ weights / 2 + np.log(lower.diagonal()).sum()), gradient
