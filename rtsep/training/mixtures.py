"""Mixture models of whole spectra, which give Gamma priors: section 3 of Virtanen and Cemgil.

One EM loop serves all three, since each is an exponential family with two statistics for each bin.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special
from scipy.cluster.vq import vq

from rtsep.dsp.memory import Doubles, Floats
from rtsep.dsp.nmf import normalised

Pair = tuple[Doubles, Doubles]

ITERATIONS = 100
_FIXED_WEIGHT_ITERATIONS = 90
_NEWTON_STEPS = 10
# Frames are scaled to a root mean square of one; these three are on that scale.
_EPSILON = 1e-3
_FIRST_VARIANCE = 0.1
LEAST_VARIANCE = 1e-4


def _spread_out(points: Floats, count: int, rng: np.random.Generator) -> Floats:
    """Random starting centres, each likelier the further it is from those before (k-means++)."""
    lengths, chosen = np.square(points).sum(axis=1), [int(rng.integers(len(points)))]
    distances = np.full(len(points), np.inf)
    while len(chosen) < count:
        distances = np.minimum(
            distances, np.abs(lengths + lengths[chosen[-1]] - 2 * (points @ points[chosen[-1]])) + 1e-9
        )
        chosen.append(rng.choice(len(points), p=distances / distances.sum()))
    return points[chosen]


def k_means(points: Floats, centres: Floats, iterations: int = 10) -> Floats:
    for _ in range(iterations):
        members = np.eye(len(centres), dtype=np.float32)[vq(points, centres, check_finite=False)[0]]
        sizes = members.sum(axis=0)[:, None]
        centres = np.where(sizes > 0, members.T @ points / np.maximum(sizes, 1), centres)
    return centres


def whole_spectra(bands: Floats, count: int, rng: np.random.Generator, iterations: int = 10) -> Floats:
    """Typical shapes among (frames, bands), clustered by Hellinger distance, which is close to KL."""
    roots = np.sqrt(normalised(bands))
    start = roots[rng.choice(len(roots), count, replace=len(roots) < count)]
    return np.maximum(np.square(k_means(roots, start, iterations)), np.float32(1e-9))


@dataclass(frozen=True)
class Family:
    """Each component is described by a mean and a variance for each bin, of whatever the family models."""

    statistics: Callable[[Floats], list[Floats]]
    start: Callable[[Doubles], Pair]  # from the linear centroids
    likelihood: Callable[
        [Doubles, Doubles], tuple[Doubles, Doubles, Doubles]
    ]  # factors of the statistics, and the rest
    maximise: Callable[[Doubles, Doubles, Pair], Pair]  # from the statistics' means and the last estimate
    linear: Callable[[Doubles, Doubles], Pair] = lambda mean, variance: (mean, variance)


def _gamma_likelihood(mean: Doubles, variance: Doubles) -> tuple[Doubles, Doubles, Doubles]:
    shape, scale = mean**2 / variance, variance / mean
    return -1 / scale, shape - 1, -special.gammaln(shape) - shape * np.log(scale)


def _gamma_maximise(mean: Doubles, mean_log: Doubles, last: Pair) -> Pair:
    """Eqs. 11 and 12. Newton's steps are taken in 1/k, where the equation is nearly linear and cannot overshoot."""
    target, shape = np.maximum(np.log(mean) - mean_log, 1e-6), last[0] ** 2 / last[1]
    for _ in range(_NEWTON_STEPS):
        slope = shape**2 * (1 / shape - special.polygamma(1, shape))
        shape = 1 / np.maximum(1 / shape + (np.log(shape) - special.digamma(shape) - target) / slope, 1e-7)
    return mean, mean**2 / shape


def _gaussian_likelihood(mean: Doubles, variance: Doubles) -> tuple[Doubles, Doubles, Doubles]:
    return mean / variance, -0.5 / variance, -0.5 * (mean**2 / variance + np.log(2 * np.pi * variance))


def _gaussian_maximise(mean: Doubles, mean_square: Doubles, _: Pair) -> Pair:
    return mean, mean_square - mean**2


def _constant_variance(centres: Doubles) -> Pair:
    return centres, np.full_like(centres, _FIRST_VARIANCE)


FAMILIES = {
    "gamma": Family(lambda b: [b, np.log(b)], _constant_variance, _gamma_likelihood, _gamma_maximise),
    "gaussian-lin": Family(lambda b: [b, b * b], _constant_variance, _gaussian_likelihood, _gaussian_maximise),
    "gaussian-log": Family(
        lambda b: [np.log(b), np.log(b) ** 2],
        lambda centres: (np.log(centres), np.ones_like(centres)),
        _gaussian_likelihood,
        _gaussian_maximise,
        lambda mean, variance: (np.exp(mean + variance / 2), np.expm1(variance) * np.exp(2 * mean + variance)),
    ),
}


def observations(spectra: Floats) -> Floats:
    return spectra / np.sqrt(np.square(spectra).mean(axis=1, keepdims=True)) + np.float32(_EPSILON)


def fit_mixture(
    points: Floats,
    method: str,
    count: int,
    rng: np.random.Generator,
    advance: Callable[[float], None],
    emphasis: Floats | float = 1,
) -> Pair:
    """The mean and variance (count, bins) of each component. `advance` gets each iteration's mean log-likelihood.

    Each bin's part in the likelihood, and so its say in which frames go together, is multiplied by its `emphasis`.
    """
    family = FAMILIES[method]
    statistics = np.concatenate(family.statistics(points), axis=1)
    logs = np.log(points) * emphasis**0.5
    estimate = family.start(np.exp(k_means(logs, _spread_out(logs, count, rng)) / emphasis**0.5).astype(np.float64))
    weights = np.full(count, 1 / count)
    for iteration in range(ITERATIONS):
        first, second, rest = (emphasis * term for term in family.likelihood(*estimate))
        scores = statistics @ np.concatenate([first, second], axis=1).T.astype(np.float32)
        scores += (rest.sum(axis=1) + np.log(weights)).astype(np.float32)
        best = scores.max(axis=1, keepdims=True)
        posterior = np.exp(np.maximum(scores - best, -40))  # the floor keeps out denormals and empty components
        evidence = posterior.sum(axis=1, keepdims=True)
        posterior /= evidence
        advance(float(np.mean(best + np.log(evidence), dtype=np.float64)))
        sizes = posterior.sum(axis=0, dtype=np.float64)
        if iteration >= _FIXED_WEIGHT_ITERATIONS:
            weights = sizes / sizes.sum()
        first_mean, second_mean = np.split(posterior.T @ statistics / sizes[:, None], 2, axis=1)
        mean, variance = family.maximise(first_mean, second_mean, estimate)
        estimate = mean, np.maximum(variance, LEAST_VARIANCE)
    return family.linear(*estimate)
