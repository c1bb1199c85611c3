"""Streaming STFT at the audio's own rate. A frame is just under 32 ms, so bins are about 31.25 Hz at any rate."""

from rtsep.dsp.bands import BINS, WIDTH
from rtsep.dsp.fft import SIZE_STEP, Fft, backward, forward
from rtsep.dsp.jit import kernel
from rtsep.dsp.memory import Floats, Struct, aligned, copy, f32, padded, zeros
from rtsep.dsp.windows import window_pair

FRAME_MS = 32
_TOP_BINS = 56  # 6.25 to 8 kHz: their gains set the gain above 8 kHz


def frame_size(rate: int) -> int:
    return rate * FRAME_MS // 1000 // SIZE_STEP * SIZE_STEP


def modelled_bins(rate: int) -> int:
    """How many of the models' bins audio at this rate has."""
    return min(BINS, frame_size(rate) // 2 + 1)


class Stft(Struct):
    """A spectrum is (channels, 2, plane): real parts, then imaginary, zero above the Nyquist bin."""

    size: int
    hop: int
    channels: int
    plane: int
    delay_hops: int
    slots: int
    newest: int
    kept: int  # samples of history for each channel; new ones are written into the last hop
    fft: Fft
    analysis: Floats
    synthesis: Floats
    history: Floats
    spectra: Floats  # a ring of `slots`
    frame: Floats
    tails: Floats
    filtered: Floats  # one channel's spectrum, on its way out
    ready: Floats  # (channels, hop): what is being put out while the next hop arrives

    def __init__(self, rate: int, channels: int, hops_per_frame: int, delay_hops: int) -> None:
        self.size = size = frame_size(rate)
        self.hop = hop = size // 2 // hops_per_frame
        self.channels, self.plane, self.slots = channels, max(padded(size // 2 + 1), WIDTH), delay_hops + 2
        self.delay_hops = delay_hops
        self.kept = size + delay_hops * hop
        self.fft = Fft(size)
        analysis, synthesis = window_pair(size, hop)
        self.analysis, self.synthesis = aligned(analysis), aligned(synthesis / (size // 2))
        self.history, self.spectra = zeros(channels, self.kept), zeros(self.slots, channels, 2, self.plane)
        self.filtered, self.frame = zeros(2, self.plane), zeros(2 * hop)
        self.tails, self.ready = zeros(channels, hop), zeros(channels, hop)


@kernel
def spectrum(stft: Stft, age: int) -> Floats:
    """The spectrum of `age` hops ago."""
    return stft.spectra[(stft.newest - age) % stft.slots * stft.channels * 2 * stft.plane :]


@kernel
def analyse(stft: Stft) -> None:
    """Transform the history, whose last hop has just been filled."""
    stft.newest = (stft.newest + 1) % stft.slots
    for channel in range(stft.channels):
        re = spectrum(stft, 0)[channel * 2 * stft.plane :]
        forward(stft.fft, re, re[stft.plane :], stft.history[(channel + 1) * stft.kept - stft.size :], stft.analysis)


@kernel
def make_room(stft: Stft) -> None:
    for channel in range(stft.channels):
        history = stft.history[channel * stft.kept :]
        copy(history, history[stft.hop :], stft.kept - stft.hop)


@kernel
def apply_gains(stft: Stft, gains: Floats, bins: Floats) -> None:
    """filtered = one channel's spectrum times `gains` (BINS)."""
    plane, out = stft.plane, stft.filtered
    kept = power = f32(0)
    for k in range(BINS - _TOP_BINS, BINS):
        here = bins[k] * bins[k] + bins[plane + k] * bins[plane + k]
        kept, power = kept + gains[k] * here, power + here
    top = kept / power if power > 0 else gains[BINS - 1]
    for part in range(2):
        source, target = bins[part * plane :], out[part * plane :]
        for k in range(BINS):
            target[k] = gains[k] * source[k]
        for k in range(BINS, plane):
            target[k] = top * source[k]


@kernel
def overlap_add(stft: Stft, channel: int) -> None:
    """Make a channel's next hop `ready` from `filtered`, and keep the frame's tail for the hop after."""
    hop, frame, window = stft.hop, stft.frame, stft.synthesis
    ready, tail = stft.ready[channel * hop :], stft.tails[channel * hop :]
    backward(stft.fft, frame, 2 * hop, stft.filtered, stft.filtered[stft.plane :])
    for n in range(hop):
        ready[n] = tail[n] + frame[n] * window[n]
        tail[n] = frame[hop + n] * window[hop + n]
