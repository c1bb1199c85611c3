"""The sliding-window NMF of the refined presets, guided by the network's first guess at the speech.

The noise atoms are fitted with each cell weighted by (1 - guess)², so they cannot capture the
voice; the fixed speech atoms then explain the rest of one frame. Only the newest frame and the
one being put out have their activations updated: the atoms move slowly enough for that.
"""

import numpy as np

from rtsep.dsp.bands import BANDS, bands_within, pooling
from rtsep.dsp.fastmath import at_least, at_most, log
from rtsep.dsp.jit import kernel
from rtsep.dsp.memory import Floats, Struct, copy, f32, zeros
from rtsep.dsp.nmf import SPECTRUM_FLOOR, Nmf, carry_over, estimate, set_frame, update_activations, update_atoms
from rtsep.dsp.priors import Prior, keep_adapting
from rtsep.settings import Settings

HINTS = 4
_SPEECH_ITERATIONS = 2
_LEAST_WEIGHT = f32(1e-3)


class GuidedNmf(Struct):
    noise: Nmf  # the sliding window, a ring
    speech: Nmf  # one frame; its last atom is the noise estimate
    prior: Prior
    newest: int
    delay: int
    iterations: int
    magnitudes: Floats  # (window, BANDS), unweighted
    noise_part: Floats
    speech_part: Floats
    usual_noise: Floats

    def __init__(self, speech: Floats, shape: Floats, noise: Floats, settings: Settings) -> None:
        """Fixed `speech` atoms with their Gamma `shape`, and fixed `noise` atoms: (atoms, the audio's bins)."""
        bins = speech.shape[1]
        pool = pooling()[:bins, : bands_within(bins)].astype(np.float64)  # so that BLAS's own rounding cannot show
        speech, shape, noise = ((values @ pool).astype(np.float32) for values in (speech, shape, noise))
        start = np.random.default_rng(settings.seed).uniform(0.5, 1.5, (settings.noise_components, pool.shape[1]))
        self.noise = Nmf(noise, start.astype(np.float32), settings.window, weighted=True)
        self.speech = Nmf(speech, np.ones((1, pool.shape[1]), np.float32), 1)
        self.speech.regularise(len(speech), settings.sparsity, settings.continuity, settings.relaxation)
        self.prior = Prior(self.speech, shape, settings.adaptation)
        self.delay, self.iterations = settings.delay, settings.iterations
        self.magnitudes = zeros(settings.window, BANDS)
        self.noise_part, self.speech_part, self.usual_noise = zeros(BANDS), zeros(BANDS), zeros(BANDS)


@kernel
def _learn_noise(state: GuidedNmf, magnitudes: Floats, guess: Floats) -> None:
    noise, last = state.noise, state.newest
    frame = state.newest = (last + 1) % noise.frames
    copy(state.magnitudes[frame * BANDS :], magnitudes, BANDS)
    spectrum, weights = noise.spectra[frame * noise.width :], noise.weights[frame * noise.width :]
    carry_over(noise, frame, last, set_frame(noise, frame, magnitudes))
    for b in range(noise.bins):
        weights[b] = (f32(1) - guess[b]) * (f32(1) - guess[b]) + _LEAST_WEIGHT
        spectrum[b] *= weights[b]
    for _ in range(state.iterations):
        update_activations(noise, frame, 1)
        update_atoms(noise)


@kernel
def _explain_speech(state: GuidedNmf, magnitudes: Floats) -> None:
    speech, noise_part = state.speech, state.noise_part
    atom = speech.atoms[speech.fixed * speech.width :]
    noise_total = SPECTRUM_FLOOR
    for b in range(speech.bins):
        noise_total += noise_part[b]
    for b in range(speech.bins):
        atom[b] = noise_part[b] / noise_total
    total = set_frame(speech, 0, magnitudes)
    speech.activations[speech.fixed] = 0
    carry_over(speech, 0, 0, at_least(total - noise_total, f32(0.1) * total))
    for _ in range(_SPEECH_ITERATIONS):
        speech.activations[speech.fixed] = noise_total
        update_activations(speech, 0, 1)
    copy(state.speech_part, speech.fixed_part, speech.bins)
    keep_adapting(speech, state.prior, total)


@kernel
def log_ratio(part: float, whole: float) -> float:
    return f32(0.5) * log(at_most(part / whole + f32(0.01), f32(30)))


@kernel
def give_hints(state: GuidedNmf, out: Floats, magnitudes: Floats, guess: Floats) -> None:
    """Take in a frame, and fill out (BANDS, HINTS) for the frame `delay` before it.

    The hints are the noise, the speech and the window's usual noise, each against the mixture,
    and the Wiener-like mask.
    """
    _learn_noise(state, magnitudes, guess)
    noise = state.noise
    frame = (state.newest - state.delay) % noise.frames
    mixture = state.magnitudes[frame * BANDS :]
    update_activations(noise, frame, 1)
    estimate(noise, state.noise_part, frame, 0, noise.fixed + noise.learnt)
    _explain_speech(state, mixture)
    noise_part, speech_part, usual = state.noise_part, state.speech_part, state.usual_noise
    rate = f32(2) / f32(noise.frames + 1)
    for b in range(noise.bins):
        usual[b] += rate * (noise_part[b] - usual[b])
    for b in range(noise.bins):
        whole = mixture[b] + SPECTRUM_FLOOR
        out[b * HINTS] = log_ratio(noise_part[b], whole)
        out[b * HINTS + 1] = log_ratio(speech_part[b], whole)
        out[b * HINTS + 2] = log_ratio(usual[b], whole)
        out[b * HINTS + 3] = f32(2) * speech_part[b] / (speech_part[b] + noise_part[b] + SPECTRUM_FLOOR) - f32(1)
