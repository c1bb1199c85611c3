"""The NMF kernels against the papers' equations."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rtsep
from rtsep.assembly import Blueprint
from rtsep.dsp import offline
from rtsep.dsp.nmf import Nmf
from tests import reference
from tests.listening import decibels

shapes = st.tuples(st.integers(3, 40), st.integers(2, 150), st.integers(1, 9), st.integers(1, 9))


def problem(bins, frames, fixed, learnt):
    rng = np.random.default_rng(bins * frames)
    spectra, atoms = (rng.uniform(0.05, 1, (rows, bins)).astype(np.float32) for rows in (frames, fixed))
    return offline.start(spectra, atoms, learnt, rng)


def matrices(nmf):
    count = nmf.fixed + nmf.learnt
    return [
        part.T.astype(float)
        for part in (nmf.spectra[:, : nmf.bins], nmf.atoms[:, : nmf.bins], nmf.activations[:, :count])
    ]


def iterate(nmf, shape=None):
    list(offline.iterations(nmf, 1, shape))
    return matrices(nmf)[1:]


@pytest.mark.parametrize(
    ("noise_components", "window", "delay", "iterations"), [(8, 20, 0, 1), (3, 7, 2, 1), (1, 2, 1, 3), (12, 70, 5, 2)]
)
def test_classic_is_the_published_algorithm(noisy, noise_components, window, delay, iterations):
    options = {"noise_components": noise_components, "window": window, "delay": delay, "iterations": iterations}
    start = Blueprint(rtsep.Settings.of("classic", **options)).build(16_000, 1)._stage
    speech, noise = np.split(start.nmf.atoms[:, :257].T, [50], axis=1)
    audio = noisy[8000:40_000]
    draws = start.draws[:, : 50 + noise_components]
    expected = reference.sliding_window_denoise(audio, speech, noise, draws, window, delay, iterations)
    found = rtsep.denoise(audio, 16_000, "classic", strength=np.inf, **options)
    assert decibels(found - expected, expected) < -70
    assert decibels(found - audio, audio) > -20


@given(shapes, st.booleans())
def test_one_iteration_with_and_without_weights(shape, weighted):
    nmf, weights = problem(*shape), 1.0
    v, w, h = matrices(nmf)
    if weighted:
        nmf, weights = (
            Nmf(*np.split(w.T.astype(np.float32), [nmf.fixed]), nmf.frames, True),
            np.random.default_rng(0).random(v.shape),
        )
        nmf.weights[:, : len(v)], nmf.spectra[:, : len(v)], nmf.activations[:, : len(h)] = (
            weights.T,
            (weights * v).T,
            h.T,
        )
    h = reference.updated_activations(v, w, h, weights)
    w[:, nmf.fixed :] = reference.updated_atoms(v, w, h, weights)[:, nmf.fixed :]
    found_w, found_h = iterate(nmf)
    np.testing.assert_allclose(found_w, w / w.sum(axis=0), rtol=1e-4)
    np.testing.assert_allclose(found_h, h * w.sum(axis=0)[:, None], rtol=1e-4)


@given(shapes)
def test_sparsity_and_adaptation_are_eqs_6_and_7(shape):
    nmf = problem(*shape[:3], 0)
    nmf.regularise(nmf.fixed, sparsity=0.7)
    v, w, h = matrices(nmf)
    lengths, k = np.linalg.norm(w, axis=0), np.random.default_rng(0).uniform(1, 30, w.shape)
    unit = reference.updated_activations(v, w / lengths, h * lengths[:, None], penalty=0.7)
    found_w, found_h = iterate(nmf, k.T.astype(np.float32))
    np.testing.assert_allclose(found_h, unit / lengths[:, None], rtol=1e-4)
    np.testing.assert_allclose(found_w, reference.adapted_atoms(v, w, found_h, k, w / k), rtol=1e-4)


@given(shapes)
def test_relaxation_and_continuity(shape):
    relaxed, steady = problem(*shape[:3], 0), problem(*shape[:3], 0)
    v, w, h = matrices(relaxed)
    plain = reference.updated_activations(v, w, h)
    relaxed.regularise(0, 0, relaxation=1.5)
    np.testing.assert_allclose(iterate(relaxed)[1], h * (plain / h) ** 1.5, rtol=1e-3)
    steady.regularise(0, 0, continuity=3)
    steady.anchors[:, : len(h)] = 2
    np.testing.assert_allclose(iterate(steady)[1], (plain + 3 * 2) / (1 + 3), rtol=1e-4)


@given(shapes, st.sampled_from([0, 0.5]), st.booleans())
def test_the_cost_never_rises(shape, sparsity, adaptive):
    nmf = problem(*shape)
    nmf.regularise(nmf.fixed, sparsity)
    means, k, costs = matrices(nmf)[1][:, : nmf.fixed], 3, []
    for _ in offline.iterations(nmf, 15, np.full(means.T.shape, k, np.float32) if adaptive else None):
        v, w, h = matrices(nmf)
        prior = np.sum((k - 1) * np.log(w[:, : nmf.fixed]) - w[:, : nmf.fixed] * k / means)
        costs.append(reference.divergence(v, w @ h) + nmf.costs[: len(h)] @ h.sum(axis=1) - prior)
    assert np.diff(costs).max() < 1e-5 * abs(costs[0])
    assert costs[-1] < costs[0]
