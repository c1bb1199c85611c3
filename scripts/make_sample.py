"""Make the sample that the demo and the tests use: a synthesised voice in synthesised, changing noise.

Needs `pip install piper-tts huggingface-hub`. The voice is Piper's en_US-ljspeech-medium, trained on
the public-domain LJ Speech recordings. The file's first channel is the speech, its second the noise.
"""

import numpy as np
import soundfile
import soxr
from huggingface_hub import hf_hub_download
from piper import PiperVoice

from rtsep.measure.demo import SAMPLE
from rtsep.training import sounds
from rtsep.training.scenes import unit

VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
LINES = (
    "Good morning, everyone. Can you hear me over the fan?",
    "The builders are back next door, and somebody keeps typing.",
    "I hope that the message still comes through, loud and clear.",
)
SNR_DB = 3


def speech() -> np.ndarray:
    voice = PiperVoice.load(*(hf_hub_download("rhasspy/piper-voices", VOICE + suffix) for suffix in ("", ".json")))
    pause, parts = np.zeros(sounds.RATE * 2 // 3), []
    for line in LINES:
        spoken = np.concatenate([chunk.audio_float_array for chunk in voice.synthesize(line)])
        parts += [pause, soxr.resample(spoken, voice.config.sample_rate, sounds.RATE)]
    return unit(np.concatenate([*parts, pause]))


def noise(length: int) -> np.ndarray:
    """A fan, then gusts, then keys, each fading into the next, over a steady hiss."""
    rng, time = np.random.default_rng(2027), np.linspace(0, 1, length)
    scenes = zip((sounds.machine, sounds.gusts, sounds.impacts), np.eye(3), strict=True)
    changing = sum(unit(make(rng, length)) * np.interp(time, [0.2, 0.5, 0.8], gains) for make, gains in scenes)
    return unit(changing + 0.4 * unit(sounds.coloured(rng, length)))


if __name__ == "__main__":
    clean = speech()
    pair = np.stack([clean, noise(len(clean)) * 10 ** (-SNR_DB / 20)], axis=1)
    SAMPLE.parent.mkdir(exist_ok=True)
    soundfile.write(SAMPLE, 0.7 * pair / np.abs(pair).sum(axis=1).max(), sounds.RATE, "PCM_16")
