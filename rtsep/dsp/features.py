"""What the networks are told about each frame. None of it depends on the input's level."""

import math

import numpy as np

from rtsep.dsp.bands import BANDS, BINS, SINGLE, WIDE, WIDTH, pooling
from rtsep.dsp.fastmath import log
from rtsep.dsp.jit import kernel
from rtsep.dsp.matmul import matmul
from rtsep.dsp.memory import LANES, Floats, Struct, aligned, copy, f32, zeros
from rtsep.dsp.nmf import SPECTRUM_FLOOR
from rtsep.dsp.vector import load, splat, store, transpose_tile

FEATURES = 8
_MEMORY_FRAMES = 96  # of 16 ms: the running means span a second and a half
_DEPTH = f32(3e-4)  # nothing is told apart below this fraction of the running level
_PRODUCTS = 6


class Features(Struct):
    hops: int  # heard so far, up to `memory`
    memory: int
    level: float
    turn: Floats  # (2, WIDTH): undoes the phase that a bin's own frequency gains in one hop
    pooling: Floats
    products: Floats  # (_PRODUCTS, WIDTH)
    wide: Floats
    pooled: Floats  # (_PRODUCTS, BANDS)
    magnitudes: Floats  # (BANDS), for the NMF
    mean: Floats
    planes: Floats  # (FEATURES, BANDS)

    def __init__(self, hops_per_frame: int) -> None:
        self.memory = _MEMORY_FRAMES * hops_per_frame
        angles = -np.pi * np.arange(WIDTH) / hops_per_frame
        self.turn = aligned([np.cos(angles), np.sin(angles)])
        self.pooling = aligned(pooling()[SINGLE:, SINGLE:])
        self.products, self.wide = zeros(_PRODUCTS, WIDTH), zeros(_PRODUCTS, WIDE)
        self.pooled, self.planes = zeros(_PRODUCTS, BANDS), zeros(FEATURES, BANDS)
        self.magnitudes, self.mean = zeros(BANDS), zeros(BANDS)


@kernel
def _pool_products(state: Features, now: Floats, before: Floats, plane: int, channels: int) -> None:
    """For each band: power, the next bin's power, and the products with the last frame and the next bin.

    Summing products over the channels, rather than samples, means that no two channels can cancel.
    """
    products, turn = state.products, state.turn
    for k in range(0, BINS - 1, LANES):
        power = next_power = time_re = time_im = next_re = next_im = splat(0)
        for channel in range(channels):
            at = 2 * channel * plane + k
            re, im, old_re, old_im = load(now, at), load(now, at + plane), load(before, at), load(before, at + plane)
            up_re, up_im = load(now, at + 1), load(now, at + plane + 1)
            power, next_power = power + re * re + im * im, next_power + up_re * up_re + up_im * up_im
            time_re, time_im = time_re + re * old_re + im * old_im, time_im + im * old_re - re * old_im
            next_re, next_im = next_re + up_re * re + up_im * im, next_im + up_im * re - up_re * im
        cos, sin = load(turn, k), load(turn, WIDTH + k)
        store(products, k, power)
        store(products, WIDTH + k, next_power)
        store(products, 2 * WIDTH + k, time_re * cos - time_im * sin)
        store(products, 3 * WIDTH + k, time_re * sin + time_im * cos)
        store(products, 4 * WIDTH + k, next_re)
        store(products, 5 * WIDTH + k, next_im)
    matmul(state.wide, products[SINGLE:], state.pooling, _PRODUCTS, BINS - SINGLE, WIDE, WIDTH, 1, False)
    for row in range(_PRODUCTS):
        copy(state.pooled[row * BANDS :], products[row * WIDTH :], SINGLE)
        copy(state.pooled[row * BANDS + SINGLE :], state.wide[row * WIDE :], WIDE)


@kernel
def extract(state: Features, out: Floats, now: Floats, before: Floats, plane: int, channels: int) -> None:
    """Fill out (BANDS, FEATURES) from this hop's spectrum and the last one's.

    A spectrum is (channels, 2, plane): real parts, then imaginary. The features are the band's level; that
    less its running mean; its change; the phase advance in time (2) and in frequency (2); and how
    steady the first of those is, which tells a hum from a voice.
    """
    _pool_products(state, now, before, plane, channels)
    pooled, magnitudes, mean, planes = state.pooled, state.magnitudes, state.mean, state.planes
    power = f32(0)
    for b in range(BANDS):
        power += pooled[b]
    loudness = math.sqrt(power / f32(BANDS))
    rate = f32(0)
    if loudness > SPECTRUM_FLOOR:  # digital silence leaves the running means as they were
        state.hops = min(state.hops + 1, state.memory)
        rate = f32(1) / f32(state.hops)
    state.level += rate * (loudness - state.level)
    level = state.level + SPECTRUM_FLOOR
    floor = _DEPTH * level
    for b in range(BANDS):
        magnitude = math.sqrt(pooled[b]) + floor
        in_time, in_frequency = magnitude * magnitudes[b], magnitude * (math.sqrt(pooled[BANDS + b]) + floor)
        re, im = pooled[2 * BANDS + b] / (in_time + floor * floor), pooled[3 * BANDS + b] / (in_time + floor * floor)
        planes[7 * BANDS + b] = re * planes[3 * BANDS + b] + im * planes[4 * BANDS + b]
        planes[3 * BANDS + b], planes[4 * BANDS + b] = re, im
        planes[5 * BANDS + b] = pooled[4 * BANDS + b] / in_frequency
        planes[6 * BANDS + b] = pooled[5 * BANDS + b] / in_frequency
        magnitudes[b] = magnitude
    for b in range(BANDS):
        height = f32(0.5) * log(magnitudes[b] / level) + f32(1)
        mean[b] += rate * (height - mean[b])
        planes[2 * BANDS + b] = f32(2) * (height - planes[b])
        planes[BANDS + b] = f32(1.5) * (height - mean[b])
        planes[b] = height
    interleave(out, planes)


@kernel
def interleave(out: Floats, planes: Floats) -> None:
    """out (BANDS, FEATURES) = the transpose of planes (FEATURES, BANDS)."""
    for b in range(0, BANDS, LANES):
        transpose_tile(out[b * FEATURES :], FEATURES, planes[b:], BANDS)
