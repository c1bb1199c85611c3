"""The engine's signal path for a batch of streams, a chunk at a time, with torch in place of the network.

Features and NMF hints come from the engine's own kernels. State is carried from chunk to chunk,
so the network learns to run for ever although gradients reach back only one chunk.
"""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from rtsep.dsp.architecture import TAPPED_BINS
from rtsep.dsp.bands import BANDS, BINS, pooling, spreading
from rtsep.dsp.features import FEATURES, Features
from rtsep.dsp.guided import HINTS, GuidedNmf
from rtsep.dsp.memory import Floats
from rtsep.dsp.sequences import extract_all, hint_all
from rtsep.dsp.windows import window_pair
from rtsep.training.twin import Memory, Refiner, forget

SIZE = 512


class Streams:
    def __init__(
        self, count: int, hops_per_frame: int, new_nmf: Callable[[], GuidedNmf] | None, signals: int = 2
    ) -> None:
        """Without `new_nmf` the network gets no hints."""
        self.hops_per_frame, self.hop, self.new_nmf = hops_per_frame, SIZE // 2 // hops_per_frame, new_nmf
        self.analysis, self.synthesis = map(torch.from_numpy, window_pair(SIZE, self.hop))
        self.history = torch.zeros(count, signals, SIZE)
        self.memory: Memory = {}
        self.features = [Features(hops_per_frame) for _ in range(count)]
        self.nmfs = [new_nmf() for _ in range(count)] if new_nmf else []

    def reset(self, stream: int) -> None:
        self.history[stream] = 0
        self.features[stream] = Features(self.hops_per_frame)
        if self.new_nmf:
            self.nmfs[stream] = self.new_nmf()
        forget(self.memory, stream, len(self.features))

    def analyse(self, pairs: Tensor) -> tuple[Tensor, Tensor, Tensor, Floats]:
        """Take in (stream, signals, time), where the first signal is clean and the second mixed.

        Returns the clean wave as late as the output, all spectra (stream, signals, hops + 1, part, BINS),
        the features (hops, stream, BANDS, FEATURES), and the band magnitudes (stream, hops, BANDS).
        """
        waves = torch.cat([self.history, pairs], dim=2)
        self.history = waves[:, :, -SIZE:].clone()
        spectra = torch.fft.rfft(waves.unfold(2, SIZE, self.hop) * self.analysis)
        spectra = torch.view_as_real(spectra).transpose(3, 4).contiguous()
        shape = len(pairs), spectra.shape[2] - 1, BANDS
        features, magnitudes = np.empty((*shape, FEATURES), np.float32), np.empty(shape, np.float32)
        for i, state in enumerate(self.features):
            extract_all(state, features[i], magnitudes[i], spectra[i, 1].numpy())
        clean = waves[:, 0, SIZE - self.hop : -self.hop]
        return clean, spectra, torch.from_numpy(features).transpose(0, 1).contiguous(), magnitudes

    def _hints(self, magnitudes: Floats, guess: Tensor) -> Tensor:
        guesses = guess.detach().transpose(0, 1).contiguous().cpu().numpy()
        hints = np.zeros((*guesses.shape, HINTS), np.float32)
        for i, nmf in enumerate(self.nmfs):
            hint_all(nmf, hints[i], np.ascontiguousarray(magnitudes[i, :: self.hops_per_frame]), guesses[i])
        return torch.from_numpy(hints).transpose(0, 1).contiguous().to(guess.device)

    def design(self, network: Refiner, features: Tensor, magnitudes: Floats) -> tuple[Tensor, Tensor, Tensor]:
        """The first guess, and the gains and taps."""
        fine, coarse = network.encoder(features.to(network.encoder.position.device))
        context, guess = network.context(coarse[:: self.hops_per_frame].contiguous(), self.memory)
        return guess, *network.detail(fine, coarse, context, self._hints(magnitudes, guess), self.memory)

    def filter(self, spectra: Tensor, gains: Tensor, taps: Tensor) -> Tensor:
        """The output wave. `gains` and `taps` are as from `Detail`."""
        device = gains.device
        gains = gains.permute(3, 1, 0, 2).contiguous() @ torch.from_numpy(spreading()).to(device)
        taps = taps.permute(3, 4, 1, 0, 2).contiguous()
        re, im = spectra.to(device).unbind(2)
        blocks = []
        for side, (own, other) in enumerate([(slice(-1), slice(1, None)), (slice(1, None), slice(-1))]):
            angle = (2 * side - 1) * torch.pi * torch.arange(TAPPED_BINS, device=device) / self.hops_per_frame
            low_re, low_im = (pad(part[:, own, : TAPPED_BINS + 1], (1, 0)) for part in (re, im))
            other_re, other_im = re[:, other, :TAPPED_BINS], im[:, other, :TAPPED_BINS]
            sources = [(low_re[..., at : at + TAPPED_BINS], low_im[..., at : at + TAPPED_BINS]) for at in (1, 0, 2)]
            sources.append(
                (other_re * angle.cos() - other_im * angle.sin(), other_re * angle.sin() + other_im * angle.cos())
            )
            source_re, source_im = (torch.stack(parts) for parts in zip(*sources, strict=True))
            a, b = taps[side].unflatten(0, (-1, 2)).unbind(1)
            extra_re, extra_im = (a * source_re - b * source_im).sum(0), (a * source_im + b * source_re).sum(0)
            filtered = torch.complex(*(
                gains[side] * (part[:, own] + pad(extra, (0, BINS - TAPPED_BINS)))
                for part, extra in ((re, extra_re), (im, extra_im))
            ))  # fmt: skip
            half = slice(0, self.hop) if side else slice(self.hop, None)
            blocks.append(torch.fft.irfft(filtered)[..., -2 * self.hop :][..., half] * self.synthesis[half].to(device))
        return (blocks[0] + blocks[1]).flatten(1)

    def run(self, network: Refiner, pairs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The output wave, the clean wave in step with it, and the error of the first guess."""
        device = network.encoder.position.device
        clean, spectra, features, magnitudes = self.analyse(pairs)
        guess, gains, taps = self.design(network, features, magnitudes)
        share = speech_share(spectra[:, :, 1 :: self.hops_per_frame]).to(device)
        guess_error = (guess - share).square().mean()
        return self.filter(spectra[:, 1], gains, taps), clean.to(device), guess_error


def speech_share(spectra: Tensor) -> Tensor:
    """The ideal ratio mask (frames, stream, BANDS), from spectra as `analyse` gives them."""
    pool = torch.from_numpy(pooling())
    speech, noise = (x.square().sum(2) @ pool for x in (spectra[:, 0], spectra[:, 1] - spectra[:, 0]))
    return (speech / (speech + noise + 1e-9)).sqrt().transpose(0, 1)
