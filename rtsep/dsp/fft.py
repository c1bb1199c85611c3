"""A real FFT that neither allocates nor locks; the libraries that numba can call do both on every transform.

The even and odd samples form a complex signal of 8·R points. It is transformed as an R by 8 matrix,
first down its columns and then along its rows, so that every butterfly works on whole registers.
A complex array is all its real parts followed by all its imaginary parts.
"""

import numpy as np
from numpy.typing import NDArray

from rtsep.dsp.jit import kernel
from rtsep.dsp.matmul import matmul
from rtsep.dsp.memory import LANES, Floats, Struct, aligned, copy, padded, zeros
from rtsep.dsp.vector import load, load_backwards, splat, store, transpose_tile

SIZE_STEP = 2 * LANES  # sizes are multiples of this


def _roots(order: int, powers: NDArray[np.integer]) -> NDArray[np.complexfloating]:
    return np.exp(-2j * np.pi * powers / order)


def _planes(*values: NDArray[np.complexfloating]) -> Floats:
    return aligned([part for value in values for part in (value.real, value.imag)])


class Columns(Struct):
    """A complex FFT down each column of a (length, width) matrix."""

    length: int
    width: int
    roots: Floats
    odd_part: Floats  # what is left of `length` after the factors of two, as a real DFT matrix

    def __init__(self, length: int, width: int) -> None:
        self.length, self.width = length, width
        self.roots = _planes(_roots(length, np.arange(length)))
        odd = length // (length & -length)
        dft = _roots(odd, np.outer(np.arange(odd), np.arange(odd)))
        self.odd_part = aligned(np.block([[dft.real, -dft.imag], [dft.imag, dft.real]]))


class Fft(Struct):
    half: int
    down: Columns
    along: Columns
    twiddles: Floats
    unpacking: Floats  # the two factors that turn the packed signal's spectrum into the real one's
    packing: Floats
    first: Floats
    second: Floats

    def __init__(self, size: int) -> None:
        self.half = half = size // 2
        rows = half // LANES
        self.down, self.along = Columns(rows, LANES), Columns(LANES, padded(rows))
        self.twiddles = _planes(_roots(half, np.outer(np.arange(rows), np.arange(LANES))))
        turn = 1j * _roots(size, np.arange(half))
        self.unpacking = _planes((1 - turn) / 2, (1 + turn) / 2)
        self.packing = _planes((1 - turn.conj()) / 2, (1 + turn.conj()) / 2)
        self.first, self.second = (zeros(2 * LANES * (padded(rows) + 1)) for _ in range(2))


@kernel
def _store_turned(out: Floats, at: int, plane: int, re: Floats, im: Floats, cos: Floats, sin: Floats) -> None:
    store(out, at, re * cos - im * sin)
    store(out, plane + at, re * sin + im * cos)


@kernel
def _radix_4(plan: Columns, y: Floats, x: Floats, groups: int, run: int) -> None:
    length, roots = plan.length, plan.roots
    plane, apart, step = length * plan.width, groups * run, length // (4 * groups)
    for j in range(groups):
        cos1, sin1 = splat(roots[j * step]), splat(roots[length + j * step])
        cos2, sin2 = splat(roots[2 * j * step]), splat(roots[length + 2 * j * step])
        cos3, sin3 = splat(roots[3 * j * step]), splat(roots[length + 3 * j * step])
        for q in range(run // LANES):
            re, out = x[j * run + q * LANES :], y[4 * j * run + q * LANES :]
            im = re[plane:]
            even_re, odd_re = load(re, 0) + load(re, 2 * apart), load(re, apart) + load(re, 3 * apart)
            even_im, odd_im = load(im, 0) + load(im, 2 * apart), load(im, apart) + load(im, 3 * apart)
            a_re, b_re = load(re, 0) - load(re, 2 * apart), load(re, apart) - load(re, 3 * apart)
            a_im, b_im = load(im, 0) - load(im, 2 * apart), load(im, apart) - load(im, 3 * apart)
            store(out, 0, even_re + odd_re)
            store(out, plane, even_im + odd_im)
            _store_turned(out, run, plane, a_re + b_im, a_im - b_re, cos1, sin1)
            _store_turned(out, 2 * run, plane, even_re - odd_re, even_im - odd_im, cos2, sin2)
            _store_turned(out, 3 * run, plane, a_re - b_im, a_im + b_re, cos3, sin3)


@kernel
def _radix_2(plan: Columns, y: Floats, x: Floats, groups: int, run: int) -> None:
    length, roots = plan.length, plan.roots
    plane, apart, step = length * plan.width, groups * run, length // (2 * groups)
    for j in range(groups):
        cos, sin = splat(roots[j * step]), splat(roots[length + j * step])
        for q in range(run // LANES):
            at, out = j * run + q * LANES, y[2 * j * run + q * LANES :]
            a_re, a_im, b_re, b_im = load(x, at), load(x, plane + at), load(x, at + apart), load(x, plane + at + apart)
            store(out, 0, a_re + b_re)
            store(out, plane, a_im + b_im)
            _store_turned(out, run, plane, a_re - b_re, a_im - b_im, cos, sin)


@kernel
def _transform_columns(plan: Columns, x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """Stockham's passes, back and forth between two buffers. Returns the result and the spare one."""
    left, run = plan.length, plan.width
    while left % 4 == 0:
        _radix_4(plan, y, x, left // 4, run)
        x, y, left, run = y, x, left // 4, run * 4
    if left % 2 == 0:
        _radix_2(plan, y, x, left // 2, run)
        x, y, left, run = y, x, left // 2, run * 2
    if left > 1:
        matmul(y, plan.odd_part, x, 2 * left, 2 * left, run, 2 * left, 1, False)
        x, y = y, x
    return x, y


@kernel
def _transform(fft: Fft) -> Floats:
    """The complex FFT of `fft.first`."""
    half, rows, width, twiddles = fft.half, fft.down.length, fft.along.width, fft.twiddles
    x, y = _transform_columns(fft.down, fft.first, fft.second)
    for at in range(0, half, LANES):
        _store_turned(x, at, half, load(x, at), load(x, half + at), load(twiddles, at), load(twiddles, half + at))
    for part in range(2):
        for row in range(0, rows, LANES):
            transpose_tile(y[part * LANES * width + row :], width, x[part * half + row * LANES :], LANES)
    x, y = _transform_columns(fft.along, y, x)
    if width == rows:
        return x
    for row in range(2 * LANES):
        copy(y[row * rows :], x[row * width :], rows)
    return y


@kernel
def _mirror(half: int, table: Floats, out_re: Floats, out_im: Floats, re: Floats, im: Floats) -> None:
    """out[k] = A[k]·in[k] + B[k]·conj(in[half - k]), for 0 < k < half, with A and B from `table`."""
    for start in range(1, half, LANES):
        k = min(start, half - LANES)  # the last block overlaps the one before
        a_re, a_im, b_re, b_im = (
            load(table, k),
            load(table, half + k),
            load(table, 2 * half + k),
            load(table, 3 * half + k),
        )
        x_re, x_im, m_re, m_im = load(re, k), load(im, k), load_backwards(re, half - k), load_backwards(im, half - k)
        store(out_re, k, a_re * x_re - a_im * x_im + b_re * m_re + b_im * m_im)
        store(out_im, k, a_re * x_im + a_im * x_re + b_im * m_re - b_re * m_im)


@kernel
def forward(fft: Fft, re: Floats, im: Floats, samples: Floats, window: Floats) -> None:
    """Bins 0 to size/2 of the windowed samples."""
    half, packed = fft.half, fft.first
    for n in range(half):
        packed[n] = samples[2 * n] * window[2 * n]
        packed[half + n] = samples[2 * n + 1] * window[2 * n + 1]
    z = _transform(fft)
    _mirror(half, fft.unpacking, re, im, z, z[half:])
    re[0], re[half], im[0], im[half] = z[0] + z[half], z[0] - z[half], 0, 0


@kernel
def backward(fft: Fft, samples: Floats, count: int, re: Floats, im: Floats) -> None:
    """The last `count` samples (an even number) of the inverse transform, times size/2."""
    half, packed = fft.half, fft.first
    # Swapping real and imaginary parts before and after turns the forward transform into the inverse.
    _mirror(half, fft.packing, packed[half:], packed, re, im)
    packed[half], packed[0] = (re[0] + re[half]) / 2, (re[0] - re[half]) / 2
    z = _transform(fft)[half - count // 2 :]
    for n in range(count // 2):
        samples[2 * n], samples[2 * n + 1] = z[half + n], z[n]
