"""Off-line separation: NMF on long stretches of a mixture at once."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy import fft, ndimage

from rtsep.dsp import offline, spectra
from rtsep.dsp.bands import MEL_BANDS
from rtsep.dsp.memory import Floats
from rtsep.dsp.stft import frame_size, modelled_bins

_STRETCH_FRAMES = 2048  # 33 s: a longer recording is factorised in stretches, so that memory stays flat
_TOP_BINS = 32
# Against the priors a stretch weighs as this many frames. At its full weight, each source's atoms learn the other's.
_EVIDENCE_FRAMES = 2


@dataclass(frozen=True)
class Unmixer:
    atoms: list[Floats]  # (atoms, span, bins or mel bands) for each known source
    shapes: list[Floats] | None  # their Gamma shapes, if they are to adapt
    learnt: int  # atoms of one more source, learnt from the mixture
    iterations: int
    sparsity: float = 0
    seed: int = 0
    smoothing: float = 0  # frames: the width of a Gaussian that each estimate is blurred by in time

    @property
    def mel(self) -> bool:
        return self.atoms[0].shape[2] == MEL_BANDS

    def shares(self, magnitudes: Floats) -> Floats:
        """(sources, frames, bins): each source's share of magnitudes (frames, bins) in the atoms' own bins."""
        bins, span = magnitudes.shape[1], self.atoms[0].shape[1]

        def joined(parts: list[Floats]) -> Floats:
            return np.concatenate(parts)[..., :bins].reshape(-1, span * bins)

        nmf = offline.start(
            spectra.stacked(magnitudes, span), joined(self.atoms), self.learnt, np.random.default_rng(self.seed)
        )
        nmf.regularise(nmf.fixed, self.sparsity)
        shapes = joined(self.shapes) * max(1, nmf.frames / _EVIDENCE_FRAMES) if self.shapes else None
        for _ in offline.iterations(nmf, self.iterations, shapes):
            pass
        bounds = np.cumsum([0, *map(len, self.atoms), *[self.learnt] * bool(self.learnt)])
        newest = nmf.atoms[:, nmf.bins - bins : nmf.bins]
        parts = np.array([nmf.activations[:, a:b] @ newest[a:b] for a, b in pairwise(bounds)])
        if self.smoothing:
            parts = ndimage.gaussian_filter1d(parts, self.smoothing, axis=1)
        return parts / parts.sum(axis=0)

    def _masks(self, samples: Floats, rate: int) -> Floats:
        """(sources, frames, all bins) for (channels, time)."""
        size, bins = frame_size(rate), modelled_bins(rate)
        magnitudes = np.linalg.norm(spectra.transform(samples, size, self.mel)[..., :bins], axis=0)
        if self.mel:
            triangles = spectra.mel_triangles()[:, :bins]
            reached = np.count_nonzero(triangles.any(axis=1))
            masks = self.shares(spectra.to_mel(magnitudes)[:, :reached]) @ triangles[:reached]
        else:
            masks = self.shares(magnitudes)
        top = masks[..., -_TOP_BINS:].mean(axis=2, keepdims=True)
        return np.concatenate([masks, top.repeat(size // 2 + 1 - bins, axis=2)], axis=2)

    def _stretch(self, samples: Floats, rate: int) -> Floats:
        """(frames, sources, channels) for all but the first and last hop of (channels, time)."""
        size = frame_size(rate)
        bins, sources = spectra.transform(samples, size), []
        for mask in self._masks(samples, rate):
            frames = fft.irfft(bins * mask) * spectra.window(size, mel=False)
            sources.append((frames[:, :-1, size // 2 :] + frames[:, 1:, : size // 2]).reshape(len(samples), -1))
        return np.array(sources, np.float32).transpose(2, 0, 1)

    def stream(self, rate: int, blocks: Iterable[Floats]) -> Iterator[Floats]:
        """Blocks (frames, sources, channels) in step with blocks (frames, channels). The sources sum to the mixture."""
        hop, count = frame_size(rate) // 2, 0
        waiting: list[Floats] = []
        for block in blocks:
            waiting += [block] if waiting else [np.zeros((hop, block.shape[1]), np.float32), block]
            count += len(block)
            while count >= 3 * _STRETCH_FRAMES // 2 * hop:  # so that the last stretch is never short
                samples = np.concatenate(waiting) if len(waiting) > 1 else waiting[0]
                yield self._stretch(samples[: (_STRETCH_FRAMES + 2) * hop].T, rate)
                waiting, count = [samples[_STRETCH_FRAMES * hop :]], count - _STRETCH_FRAMES * hop
        if waiting:
            yield self._stretch(np.pad(np.concatenate(waiting), ((0, 2 * hop - count % hop), (0, 0))).T, rate)[:count]
