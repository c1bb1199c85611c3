"""What the networks are trained to minimise. Waveforms are (stream, time), from mixtures of unit power."""

from functools import cache

import numpy as np
import torch
from torch import Tensor

from rtsep.dsp.bands import BINS
from rtsep.training.sounds import RATE

_SIZE, _HOP = 512, 256
_UNIT_POWER = 2**16  # the sum of a frame's bin powers
_SEGMENT = 24  # frames in STOI's 384 ms


def _parts(wave: Tensor) -> tuple[Tensor, Tensor]:
    spectra = torch.fft.rfft(wave.unfold(1, _SIZE, _HOP) * torch.hann_window(_SIZE, device=wave.device))
    real, imaginary = torch.view_as_real(spectra).permute(3, 0, 1, 2).contiguous()
    return real, imaginary


def _decibels(power: Tensor) -> Tensor:
    return 10 * torch.log10(power)


@cache
def _third_octaves(device: torch.device) -> Tensor:
    edges = np.round(150 * 2 ** ((np.arange(16) - 0.5) / 3) * _SIZE / RATE)
    bins = np.arange(BINS)[:, None]
    return torch.tensor((bins >= edges[:-1]) & (bins < edges[1:]), dtype=torch.float32, device=device)


def _unintelligibility(power: Tensor, clean_power: Tensor) -> Tensor:
    """One less STOI's clipped correlation of band envelopes, over the frames that hold speech."""
    bands = _third_octaves(power.device)
    heard, clean = ((p @ bands + 1e-6).sqrt().unfold(1, _SEGMENT, 3) for p in (power, clean_power))
    energy = clean_power.sum(2)
    spoken = (energy > 1e-4 * energy.amax(1, keepdim=True) + 1).float().unfold(1, _SEGMENT, 3).unsqueeze(2)
    count = spoken.sum(3, keepdim=True)

    def length(x: Tensor) -> Tensor:
        return (x.square().sum(3, keepdim=True) + 1e-8).sqrt()

    def centred(x: Tensor) -> Tensor:
        x = (x - x.sum(3, keepdim=True) / count.clamp(min=1)) * spoken
        return x / length(x)

    heard, clean = heard * spoken, clean * spoken
    heard = torch.minimum(heard * length(clean) / length(heard), 6.62 * clean)
    correlation = (centred(heard) * centred(clean)).sum(3, keepdim=True)
    return ((1 - correlation) * count * (count > _SEGMENT / 3)).mean() / _SEGMENT


def _compare(estimate: Tensor, clean: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Each stream's error in loudness, and the two power spectrograms."""
    (re, im), (clean_re, clean_im) = _parts(estimate), _parts(clean)
    power, clean_power = re * re + im * im + 1e-5, clean_re * clean_re + clean_im * clean_im + 1e-5
    # Magnitudes to the power 0.3, roughly loudness.
    loud, clean_loud = (0.15 * power.log()).exp(), (0.15 * clean_power.log()).exp()
    agreement = (re * clean_re + im * clean_im + 1e-5) * (power * clean_power).rsqrt()
    return ((loud - clean_loud).square() + 0.5 * loud * clean_loud * (1 - agreement)).mean((1, 2)), power, clean_power


def enhancement_loss(estimate: Tensor, clean: Tensor) -> dict[str, Tensor]:
    """Three terms, scaled to be added: they stand for SI-SDR, PESQ and STOI."""
    loudness, power, clean_power = _compare(estimate, clean)
    return {
        "waveform": 0.6 * _decibels((estimate - clean).square().mean(1) + 2e-3).mean(),
        "loudness": _decibels(loudness + 0.03).mean(),
        "envelope": 35 * _unintelligibility(power, clean_power),
    }


def _gambling(lost: Tensor) -> Tensor:
    """A logarithm alone would reward gambling on who is talking, and muting the user is far the worse mistake."""
    return 25 * lost.square().mean() + 4 * lost.mean()


def extraction_loss(estimate: Tensor, user: Tensor, alone: Tensor) -> dict[str, Tensor]:
    """For the voice gate's filter. Where the user talks `alone`, an error counts for more, and against their power."""
    power, error = user.square().mean(1), (estimate - user).square().mean(1)
    lost = (power - (estimate * user).mean(1)).square() / (power + 1e-4)
    return {
        "waveform": _decibels(error + 0.05).mean(),
        "alone": 120 * (alone * error / (power + 0.1)).mean(),
        "lost": _gambling(lost),
        "loudness": 2 * _compare(estimate, user)[0].mean(),
    }


def share_loss(share: Tensor, user: Tensor, unwanted: Tensor) -> Tensor:
    """For the voice gate's guess, from band powers (time, stream, BANDS)."""
    lost, let_in = (
        part.sum(2).mean(0) / _UNIT_POWER for part in ((1 - share).square() * user, share.square() * unwanted)
    )
    loudness = ((share.square() * (user + unwanted) + 1e-3) ** 0.15 - (user + 1e-3) ** 0.15).square().mean()
    return _decibels(lost + let_in + 0.05).mean() + _gambling(lost) + 3 * loudness
