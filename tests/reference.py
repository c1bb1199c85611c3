"""The papers' equations in plain NumPy and double precision. Columns are frames, as in the papers."""

import numpy as np


def divergence(v, model):
    return np.sum(v * np.log(v / model) - v + model)


def updated_activations(v, w, h, weights=1.0, penalty=0.0):
    """Joder's eq. 3; with a penalty, Virtanen's eq. 6."""
    ones = np.ones_like(v) * weights
    return h * (w.T @ (ones * v / (w @ h))) / (w.T @ ones + penalty)


def updated_atoms(v, w, h, weights=1.0):
    """Joder's eq. 2."""
    ones = np.ones_like(v) * weights
    return w * ((ones * v / (w @ h)) @ h.T) / (ones @ h.T)


def adapted_atoms(v, w, h, shape, scale):
    """Virtanen's eq. 7."""
    return (shape - 1 + w * ((v / (w @ h)) @ h.T)) / (1 / scale + h.sum(axis=1))


def sliding_window_denoise(audio, speech, noise, draws, window, delay, iterations):
    """Joder's sections 3.2 and 3.3 at 16 kHz. `draws` are the random starting columns, half speech and half noise."""
    sine = np.sin(np.pi * (np.arange(512) + 0.5) / 512)
    padded = np.concatenate([np.zeros(256), audio, np.zeros(256 * (delay + 2))])
    spectra = np.fft.rfft(np.lib.stride_tricks.sliding_window_view(padded, 512)[::256] * sine)
    w, fixed = np.hstack([speech, noise]).astype(float), speech.shape[1]
    v, h, out = np.empty((257, 0)), np.empty((w.shape[1], 0)), np.zeros(len(padded))
    for t, spectrum in enumerate(spectra):
        column = np.maximum(np.abs(spectrum), 1e-12)
        v = np.column_stack([v, column])[:, -window:]
        quietest = min(0.9 * column.sum(), np.abs(spectra[max(0, t - 19) : t + 1]).sum(axis=1).min() + 257e-12)
        scale = np.where(np.arange(w.shape[1]) < fixed, column.sum() - quietest, quietest)
        h = np.column_stack([h, 2 * scale * draws[t % len(draws)]])[:, -window:]
        for _ in range(iterations):
            h = updated_activations(v, w, h)
            w[:, fixed:] = updated_atoms(v, w, h)[:, fixed:]
            sums = w.sum(axis=0)
            w, h = np.maximum(w / sums, 1e-8), h * sums[:, None]
        if t >= delay:
            mask = w[:, :fixed] @ h[:fixed, -1 - delay] / (w @ h[:, -1 - delay])
            out[256 * (t - delay) :][:512] += np.fft.irfft(mask * spectra[t - delay]) * sine
    return out[256:][: len(audio)]
