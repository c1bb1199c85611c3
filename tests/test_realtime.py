"""The ring, the worker and the playout, without devices."""

import threading

import numpy as np
import pytest

from rtsep.dsp.memory import pointer
from rtsep.live.realtime import howl, ring, worker
from rtsep.live.realtime.playout import Playout, play
from rtsep.measure.latency import find_delays
from rtsep.training import sounds
from tests.compiled import compiled
from tests.listening import decibels, hiss, pitch, roughness, tone
from tests.simulation import BLOCK, RATE, Simulation, engine

COUNTER = 1 << 23  # samples count up to this, which a float32 holds exactly


@compiled
def produce(state, total, block):
    sent = 0
    while sent < total:
        count = min(1 + sent * 7919 % 997, total - sent)
        for n in range(count):
            block[n, 0], block[n, 1] = (sent + n) % COUNTER, -((sent + n) % COUNTER)
        while not ring.write(state, pointer(block), count, 0):
            pass
        sent += count


@compiled
def consume(state, total, block):
    seen = wrong = 0
    while seen < total:
        count = min(ring.written(state) - seen, 1 + seen * 104_729 % 991)
        ring.fetch(state, pointer(block), seen, count)
        ring.release(state, seen + count)
        for n in range(count):
            wrong += block[n, 0] != (seen + n) % COUNTER or block[n, 1] != -block[n, 0]
        seen += count
    return wrong


def test_every_sample_crosses_the_ring_between_two_threads():
    state, total = ring.Ring(16_384, channels=2), 9_000_000
    blocks = np.zeros((2, 1000, 2), np.float32)
    (producer := threading.Thread(target=produce, args=(state, total, blocks[0]), daemon=True)).start()
    assert consume(state, total, blocks[1]) == 0
    producer.join()
    assert state.words[ring.WRITTEN] == state.words[ring.RELEASED] == total


@compiled
def two_clocks(playout, seconds, rate, out_rate, drift, loop, out):
    """A tone, whose whole periods fill `loop`, from one clock to another. Returns the extremes of lag and roughness."""
    block, writes, lowest, highest, roughest = 64, 0, 1e9, 0.0, 0.0
    period = block / (rate * (1 + drift))
    before = last = np.float32(0)
    twice_cosine = np.float32(2 * np.cos(2 * np.pi * 125 / out_rate))
    for cycle in range(int(seconds * out_rate / len(out))):
        now = 1 + cycle * len(out) / out_rate
        while (writes + 1) * period < now - 1.001:
            writes += 1
            origin = 1 + writes * (period - block / rate)
            ring.write(playout.ring, pointer(loop)[writes * block % len(loop) :], block, int(1e9 * origin))
        play(playout, pointer(out), len(out), int(1e9 * now))
        for sample in out:
            if now > 2:
                roughest = max(roughest, abs(sample - twice_cosine * last + before))
            before, last = last, sample
        if now > 2:
            lag = (now - 1) * (1 + drift) - playout.position / rate
            lowest, highest = min(lowest, lag), max(highest, lag)
    return lowest, highest, roughest


@pytest.mark.parametrize(
    ("hours", "rate", "out_rate", "ppm"),
    [(8, 8000, 8000, 200), (8, 8000, 8000, -200), (0.02, 48_000, 44_100, 200), (0.02, 16_000, 48_000, -200)],
)
def test_clocks_that_drift_give_bounded_delay_and_no_step(hours, rate, out_rate, ppm):
    playout, out = Playout(rate, out_rate, 64, 1, rate // 200), np.zeros(80, np.float32)
    loop = tone(0.064, 125, 1, rate)
    lowest, highest, roughest = two_clocks(playout, 3600 * hours, rate, out_rate, ppm / 1e6, loop, out)
    assert playout.dropouts == 0 and highest - lowest < 0.002 and highest < 0.02
    assert roughest < 1e-3 and np.abs(out).max() > 0.4


@pytest.mark.parametrize("preset", ["default", "low-latency"])
def test_one_clock_is_bit_exact_at_the_stated_delay(preset):
    live, audio = Simulation(preset=preset, strength=0), hiss(3)
    out = live.run(audio)
    (delay,) = set(find_delays(audio[: 2 * RATE], out, RATE // 5, RATE // 5))
    assert abs(delay - live.delay) <= 1 and live.playout.dropouts == 0
    np.testing.assert_array_equal(out[RATE:], audio[RATE - delay : len(out) - delay])


@pytest.mark.parametrize("late", [0.04, 0.5, 3])
def test_a_late_worker_gives_a_fade_a_count_and_the_old_delay(late):
    def awake(seconds):
        return not 1 < seconds < 1 + late

    live, audio = Simulation(strength=0), hiss(late + 3)
    out = live.run(audio, awake)
    delays = find_delays(audio[: len(out) - RATE // 5], out, RATE // 5, RATE // 5)
    assert live.playout.dropouts == 1 and np.ptp(delays) <= 1 and len(delays) >= 12
    assert roughness(Simulation(strength=0).run(tone(late + 3), awake)).max() < 0.015  # a cut would give 0.1


def test_a_backlog_after_a_freeze_is_never_played():
    live = Simulation(strength=0)
    live.run(tone(1, 300))
    backlog = tone(2, 1000)[: 370 * BLOCK].reshape(-1, BLOCK)
    rush = [live.cycle(block, frames_later=2 * RATE if index == 0 else 12) for index, block in enumerate(backlog)]
    after = live.run(tone(1, 3000))
    assert np.abs(rush[1:]).max() == 0 and pitch(after) == pytest.approx(3000, abs=2)
    assert roughness(after, 3000).max() < 0.001 and np.abs(after[RATE // 4 :]).max() > 0.09


@pytest.mark.parametrize("channels", [1, 2])
def test_a_nan_from_the_device_poisons_nothing(clean_48k, channels):
    audio = np.tile(clean_48k[: 4 * RATE, None], channels)
    usual = Simulation(channels).run(audio)
    audio[RATE], audio[RATE + 999] = np.nan, np.inf
    assert decibels(Simulation(channels).run(audio) - usual, usual) < -25


@pytest.mark.parametrize("weights", [(1, 0), (0, 1), (1, 1), (1, -1)])
def test_a_stereo_microphone_comes_out_at_full_level(weights):
    stereo = tone(1)[:, None] * weights + hiss(2, 1e-4).reshape(-1, 2)
    assert abs(decibels(Simulation(2, strength=0).run(stereo)[RATE // 4 :], tone(1))) < 0.1


def test_changes_make_no_click():
    live, parts = Simulation(strength=0), np.split(tone(7.2), 9)
    engines = [engine(preset=preset, strength=6) for preset in ("low-latency", "classic", "default")]
    out = [live.run(parts[0])]
    for dry, muted in (0.01, 0), (1, 0), (1, 1), (1, 0):
        live.engine.dry_target, live.worker.muted = dry, muted
        out.append(live.run(parts[len(out)]))
    for incoming in engines:
        live.worker.incoming = incoming
        worker.signal(live.worker, worker.CHANGING)
        out.append(live.run(parts[len(out)]))
        assert not live.worker.control[worker.CHANGING]
    levels = [round(decibels(part[-4800:], tone(1))) for part in out]
    assert levels[0] == levels[2] == levels[4] == 0 and levels[1] < -15 and levels[3] < -100 and max(levels[5:]) < 0
    assert roughness(np.concatenate(out)[RATE // 2 :]).max() < 0.002 and live.playout.dropouts == 0


def in_a_room(speech, gain, saturation=1, **options):
    live, played = Simulation(**options), [np.zeros(BLOCK)] * 3
    live.worker.guarded, verdicts = True, set()
    for block in speech[: len(speech) // BLOCK * BLOCK].reshape(-1, BLOCK):
        played.append(live.cycle(block + saturation * np.tanh(gain * played[-3] / saturation)))
        verdicts.add(live.worker.guard.verdict)
    return np.concatenate(played), verdicts


@pytest.mark.parametrize("options", [{}, {"strength": 0}, {"preset": "low-latency"}])
@pytest.mark.parametrize(("gain", "saturation"), [(1.3, 1), (3, 1), (2, 0.2)])
def test_a_howl_is_muted(clean_48k, options, gain, saturation):
    played, verdicts = in_a_room(clean_48k[: 6 * RATE] / 10, gain, saturation, **options)
    assert howl.HOWLED in verdicts and not played[-RATE:].any()
    assert np.sum(np.abs(played) > 0.7) < 0.3 * RATE


def test_loud_speech_tones_and_singing_are_no_howl(clean, clean_48k):
    sung = sounds.held_vowels(np.random.default_rng(0), 10 * 16_000, clean).repeat(3) / 10
    for sound in clean_48k / np.abs(clean_48k).max(), np.pad(tone(3, level=0.5), RATE), sung:
        assert in_a_room(sound, 0, strength=0)[1] == {howl.CLEAR}
    crescendo = tone(4) * np.geomspace(0.01, 4, 4 * RATE)
    assert in_a_room(crescendo, 0, strength=0)[1] == {howl.CLEAR, howl.DUCKED}
