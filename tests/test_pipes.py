"""`rtsep denoise - -` between other programs."""

import io
import subprocess
from pathlib import Path

import numpy as np
import pytest
import soundfile as sf

import rtsep
from tests.sound_server import RTSEP


def start(*arguments):
    pipe = subprocess.PIPE
    return subprocess.Popen([*RTSEP, "denoise", *arguments], stdin=pipe, stdout=pipe, stderr=pipe)


@pytest.mark.parametrize(("container", "subtype"), [("WAV", "PCM_16"), ("WAVEX", "PCM_24"), ("RF64", "FLOAT")])
def test_wav_through_a_pipe(noisy, container, subtype):
    stereo = np.stack([noisy, noisy / 2], axis=1)[:50_000]
    sf.write(encoded := io.BytesIO(), stereo, 16_000, subtype, format=container)
    out, rate = sf.read(io.BytesIO(start("-", "-").communicate(encoded.getvalue())[0]))
    assert rate == 16_000
    np.testing.assert_allclose(out, rtsep.denoise(sf.read(io.BytesIO(encoded.getvalue()))[0], rate), atol=2e-5)


def test_raw_audio_comes_out_as_it_arrives_and_a_closed_pipe_ends_quietly(noisy):
    with start("-", "-", "--raw", "f32le", "--rate", "16000") as process:
        process.stdin.write(noisy[:1600].tobytes() + b"\0")
        process.stdin.flush()
        early = np.frombuffer(process.stdout.read(4 * (1600 - 512)), np.float32)
        np.testing.assert_array_equal(early, rtsep.denoise(noisy, 16_000)[: len(early)])
        process.stdout.close()
        process.stdin.write(bytes(40_003))
        process.stdin.close()
        assert process.stderr.read() == b"" and process.wait(10) == 0


def test_a_pipe_into_a_file_and_back(noisy):
    start("-", "out.flac", "--raw", "S16_LE", "--rate", "8000", "--strength", "0").communicate(b"\0\x40" * 999)
    Path("back.wav").write_bytes(start("out.flac", "-", "--strength", "0").communicate()[0])
    assert sf.read("back.wav")[0].tolist() == [0.5] * 999


@pytest.mark.parametrize(("data", "cause"), [(b"", b"--raw"), (b"RIFF\0\0\0\0WAVEfmt ", b"cut short")])
def test_a_pipe_that_is_not_wav(data, cause):
    out, message = start("-", "-").communicate(data)
    assert not out and cause in message and message.count(b"\n") == 1
