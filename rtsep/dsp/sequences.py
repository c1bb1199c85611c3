"""The engine's per-frame kernels run over whole arrays, for training."""

from rtsep.dsp.bands import BANDS, BINS
from rtsep.dsp.features import FEATURES, Features, extract
from rtsep.dsp.guided import HINTS, GuidedNmf, give_hints
from rtsep.dsp.jit import entry
from rtsep.dsp.memory import Floats, copy, pointer
from rtsep.dsp.voice import Split, split_features


@entry
def extract_all(state: Features, features: Floats, magnitudes: Floats, spectra: Floats) -> None:
    """Fill features (hops, BANDS, FEATURES) and magnitudes (hops, BANDS) from spectra (hops + 1, 2, BINS)."""
    for t in range(len(features)):
        before = pointer(spectra)[t * 2 * BINS :]
        extract(state, pointer(features)[t * BANDS * FEATURES :], before[2 * BINS :], before, BINS, 1)
        copy(pointer(magnitudes)[t * BANDS :], state.magnitudes, BANDS)


@entry
def hint_all(state: GuidedNmf, hints: Floats, magnitudes: Floats, guesses: Floats) -> None:
    """Fill hints (frames, BANDS, HINTS) from magnitudes and guesses, both (frames, BANDS)."""
    for t in range(len(hints)):
        at = t * BANDS
        give_hints(state, pointer(hints)[at * HINTS :], pointer(magnitudes)[at:], pointer(guesses)[at:])


@entry
def split_all(split: Split, out: Floats, features: Floats, magnitudes: Floats, guesses: Floats) -> None:
    """Fill the voice gate's inputs, (frames, BANDS, FEATURES) like the refiner's `features`."""
    for t in range(len(out)):
        at, wide = t * BANDS, t * BANDS * FEATURES
        split_features(
            split, pointer(out)[wide:], pointer(features)[wide:], pointer(magnitudes)[at:], pointer(guesses)[at:]
        )
