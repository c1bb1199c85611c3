"""`rtsep denoise` on files and folders, as users save them and as they go wrong."""

import os
import resource
import signal
import struct
import subprocess
from pathlib import Path

import av
import numpy as np
import pytest
import soundfile as sf

import rtsep
from rtsep.files.reading import open_recording
from tests.listening import decibels, hiss
from tests.sound_server import RTSEP, until


def read(path):
    with open_recording(Path(path)) as recording:
        return recording.whole()


def listing(folder="."):
    return sorted(str(path.relative_to(folder)) for path in Path(folder).rglob("*") if path.is_file())


def encode(path, audio, codec, rate=48_000, video=False):
    with av.open(str(path), "w") as output:
        output.metadata["title"] = "Tête-à-tête"
        sound, picture = (
            output.add_stream(codec, rate=rate, layout="mono"),
            video and output.add_stream("mpeg4", rate=5),
        )
        frame = av.AudioFrame.from_ndarray(audio[None], "flt", "mono")
        frame.sample_rate, frame.pts = rate, 0
        output.mux([*sound.encode(frame), *sound.encode(None)])
        if picture:
            for _ in range(10):
                output.mux(picture.encode(av.VideoFrame.from_ndarray(np.zeros((48, 64, 3), np.uint8))))
            output.mux(picture.encode(None))


@pytest.fixture
def talk(noisy):
    sf.write("talk.wav", noisy[:32_000], 16_000)
    return sf.read("talk.wav", dtype="float32")[0]


@pytest.mark.parametrize(
    ("name", "container", "subtype", "rate", "channels"),
    [
        ("a.wav", "WAV", "PCM_U8", 8000, 1),
        ("A B.WAV", "WAV", "PCM_16", 44_100, 2),
        ("会議.wav", "WAVEX", "PCM_24", 96_000, 6),
        ("a.wav", "WAV", "PCM_32", 192_000, 1),
        ("a.wav", "RF64", "FLOAT", 22_050, 3),
        ("a.wav", "WAV", "ULAW", 8000, 1),
        ("-a.flac", "FLAC", "PCM_24", 48_000, 2),
        ("a.aiff", "AIFF", "PCM_16", 11_025, 1),
        ("a.ogg", "OGG", "VORBIS", 44_100, 2),
        ("a.opus", "OGG", "OPUS", 48_000, 1),
        ("a.mp3", "MP3", "MPEG_LAYER_III", 44_100, 1),
    ],
)
def test_a_file_keeps_its_form(cli, noisy, name, container, subtype, rate, channels):
    with sf.SoundFile(name, "w", rate, channels, subtype, format=container) as file:
        file.title = "Minutes"
        file.write(noisy[:30_000, None] * np.linspace(1, 0.5, channels))
    cli("denoise", "--strength", 6, "--", name, f"out/{name}")
    with sf.SoundFile(name) as before, sf.SoundFile(f"out/{name}") as after:
        for fact in "format", "subtype", "samplerate", "channels", "frames", "title":
            assert getattr(after, fact) == getattr(before, fact)
        expected = rtsep.denoise(before.read(), rate, strength=6)
        exact = subtype in ("PCM_16", "PCM_24", "PCM_32", "FLOAT")
        assert decibels(after.read() - expected) < (-100 if exact else decibels(expected) - 10)


@pytest.mark.parametrize(
    ("name", "codec", "video"), [("a.m4a", "aac", False), ("a.webm", "libopus", False), ("a.MP4", "aac", True)]
)
def test_ffmpeg_formats_keep_length_alignment_and_tags(cli, clean_48k, name, codec, video):
    audio = clean_48k[40_000:140_000]
    encode(name, audio, codec, video=video)
    for target in "out.wav", f"out/{name}":
        cli("denoise", name, target, "--strength", 0)
        assert read(target).shape == (len(audio), 1) and decibels(read(target)[:, 0] - audio, audio) < -12
    with av.open(f"out/{name}") as output:
        assert output.metadata["title"] == sf.SoundFile("out.wav").title == "Tête-à-tête"
        assert [stream.frames for stream in output.streams.video] == [10] * video


@pytest.mark.parametrize("length", [0, 0xFFFF_FFFF, 0x7FFF_F000])
def test_a_streamed_header_without_a_length(cli, talk, length):
    data = bytearray(Path("talk.wav").read_bytes())
    data[4:8] = data[40:44] = struct.pack("<I", length)
    Path("streamed.wav").write_bytes(data)
    cli("denoise", "streamed.wav", "out.wav", "--strength", 0)
    assert Path("out.wav").read_bytes() == Path("talk.wav").read_bytes()


@pytest.mark.parametrize("frames", [0, 1, 100])
@pytest.mark.parametrize("target", ["out.wav", "out.flac"])
def test_tiny_files(cli, frames, target):
    sf.write("in.wav", np.full((frames, 2), 0.1), 44_100)
    cli("denoise", "in.wav", target, "--plot")
    assert read(target).shape == (frames, 2)


@pytest.mark.parametrize(("suffix", "codec"), [("ogg", None), ("opus", "libopus"), ("mp3", "libmp3lame")])
def test_files_joined_end_to_end_are_read_whole(cli, clean_48k, suffix, codec):
    parts = Path(f"a.{suffix}"), Path(f"b.{suffix}")
    for path, audio in zip(parts, (clean_48k[:96_000], clean_48k[:48_000]), strict=True):
        encode(path, audio, codec) if codec else sf.write(path, audio, 48_000)
    Path(f"both.{suffix}").write_bytes(b"".join(path.read_bytes() for path in parts))
    cli("denoise", f"both.{suffix}", "out.wav")
    assert sf.info("out.wav").duration == pytest.approx(3, abs=0.08)


@pytest.mark.parametrize("target", ["out.flac", "out.m4a"])
def test_a_tag_that_is_not_utf_8_loses_only_its_odd_letter(cli, clean_48k, target):
    encode("in.mka", clean_48k[:48_000], "pcm_s16le")
    Path("in.mka").write_bytes(Path("in.mka").read_bytes().replace("Tête".encode(), b"T\xeatee"))
    cli("denoise", "in.mka", target)
    with open_recording(Path(target)) as recording:
        assert recording.tags["title"] == "T\ufffdtee-à-tête"


def test_integer_output_saturates(cli):
    sf.write("hot.wav", np.tile([3.0, -3.0], 500), 16_000, "FLOAT")
    cli("denoise", "hot.wav", "out.flac", "--strength", 0)
    np.testing.assert_allclose(read("out.flac")[:, 0], np.tile([1, -1], 500), atol=1e-4)


def test_the_removed_noise_and_the_plot(cli, talk):
    cli("denoise", "talk.wav", "out.wav", "--removed", "noise.wav", "--plot")
    np.testing.assert_allclose((read("out.wav") + read("noise.wav"))[:, 0], talk, atol=1e-4)
    assert Path("out.png").read_bytes().startswith(b"\x89PNG")


def test_nothing_is_overwritten_unasked_and_the_input_never(cli, talk):
    original = Path("talk.wav").read_bytes()
    Path("soft.wav").symlink_to("talk.wav")
    os.link("talk.wav", "hard.wav")
    for target in "talk.wav", "soft.wav", "hard.wav", ".":
        assert "never overwritten" in cli.error("denoise", "talk.wav", target, "--overwrite")
    assert "two outputs" in cli.error("denoise", "talk.wav", "out.wav", "--removed", "./out.wav")
    Path("out.wav").write_text("precious")
    assert "--overwrite" in cli.error("denoise", "talk.wav", "out.wav")
    assert Path("out.wav").read_text() == "precious" and Path("talk.wav").read_bytes() == original
    cli("denoise", "talk.wav", "out.wav", "--overwrite")
    assert len(read("out.wav")) == len(talk)


@pytest.mark.parametrize("name", ["a.wav", "a.rf64", "a.aiff", "a.flac", "a.ogg", "a.mp3", "a.m4a", "a.webm"])
def test_a_truncated_file_is_refused(cli, noisy, name):
    if name.endswith(("m4a", "webm")):
        encode(name, noisy, "aac" if name.endswith("m4a") else "libopus")
    else:
        sf.write(name, noisy, 16_000)
    os.truncate(name, Path(name).stat().st_size // 2)
    assert "damaged" in cli.error("denoise", name, "out.wav")
    assert listing() == [name]


def test_other_bad_input(cli, talk):
    Path("text.wav").write_text("not sound at all\n" * 50)
    Path("nothing.wav").touch()
    sf.write("slow.wav", talk, 4000)
    sf.write("nan.wav", np.append(talk, np.nan), 16_000, "FLOAT")
    before = listing()
    causes = {"text": "not audio", "nothing": "not audio", "absent": "No such file", "slow": "rate", "nan": "NaN"}
    for stem, cause in causes.items():
        assert cause in (message := cli.error("denoise", f"{stem}.wav", "out.wav")) and stem in message
    assert ".flac" in cli.error("denoise", "talk.wav", "out.txt")
    assert "less than window" in cli.error("denoise", "talk.wav", "out.wav", "--delay", 9, "--window", 9)
    assert listing() == before


@pytest.mark.parametrize("target", ["out.wav", "out.flac", "out.ogg", "out.m4a"])
def test_a_full_disk_leaves_nothing(talk, target):
    rtsep.Denoiser(16_000)  # compiled and cached before the limit

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))

    result = subprocess.run([*RTSEP, "denoise", "talk.wav", target], preexec_fn=limit, capture_output=True, text=True)
    assert result.returncode == 1 and result.stderr.count("\n") == 1 and f"cannot write {target}" in result.stderr
    assert listing() == ["talk.wav"]


@pytest.mark.parametrize(("source", "number"), [("in/a.wav", signal.SIGTERM), ("in", signal.SIGINT)])
def test_an_interruption_leaves_nothing(source, number):
    Path("in").mkdir()
    sf.write("in/a.wav", hiss(30), 48_000)
    process = subprocess.Popen(
        [*RTSEP, "denoise", source, "out/", "--iterations", "1000"],
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    until(lambda: listing("out"), 120)
    process.send_signal(number)
    assert b"Traceback" not in process.communicate(timeout=5)[1]
    assert process.returncode and not listing("out")


def test_a_folder_is_finished_around_a_bad_file(cli, talk):
    Path("in/deep er").mkdir(parents=True)
    for name in "a.wav", "a.flac", "deep er/B.WAV":
        sf.write(f"in/{name}", talk, 16_000)
    encode("in/a.m4a", talk, "aac", 16_000)
    for name in "bad.wav", "notes.txt", "._a.wav":
        Path("in", name).write_text("words")
    for _ in range(2):  # the second run must not take the first one's results for input
        assert cli.exit_code("denoise", "in", "in/out", "--overwrite") == 1
        assert listing("in/out") == ["a.flac", "a.m4a.wav", "a.wav", "deep er/B.WAV"]
    assert "bad.wav" in cli.log.text
    np.testing.assert_allclose(read("in/out/a.flac")[:, 0], rtsep.denoise(talk, 16_000), atol=1e-4)
    assert "input folder" in cli.error("denoise", "in", "in/.", "--overwrite")


def test_the_demo(cli):
    result = cli.json("demo")
    assert result["gain_db"] > 9 and all(Path(name).stat().st_size > 10_000 for name in result["files"])
    assert "real-time factor" in cli("demo")
