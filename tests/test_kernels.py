"""The hand-vectorised building blocks against NumPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rtsep.dsp import fastmath, fft
from rtsep.dsp.matmul import dot_products, matmul
from rtsep.dsp.memory import aligned, padded, pointer
from rtsep.dsp.packed import Packed, add_packed_product
from rtsep.dsp.stft import frame_size
from tests.compiled import compiled


@compiled
def product(out, left, right, transposed, accumulate):
    rows, depth = len(out), len(right)
    steps = (1, rows) if transposed else (depth, 1)
    matmul(pointer(out), pointer(left), pointer(right), rows, depth, out.shape[1], steps[0], steps[1], accumulate)


@compiled
def dots(out, left, right, count):
    dot_products(pointer(out), pointer(left), pointer(right), len(left), count, left.shape[1])


@compiled
def packed_product(out, vector, packed):
    add_packed_product(pointer(out), pointer(vector), packed)


@compiled
def there_and_back(plan, spectrum, back, samples, window):
    re, im = pointer(spectrum[0]), pointer(spectrum[1])
    fft.forward(plan, re, im, pointer(samples), pointer(window))
    fft.backward(plan, pointer(back), len(back), re, im)


@compiled
def approximations(x):
    return fastmath.log(x), fastmath.tanh(x), fastmath.sigmoid(-x), fastmath.decay(x)


@given(st.integers(1, 13), st.integers(1, 20), st.integers(1, 9))
def test_dot_products_of_any_shape(rows, count, vectors):
    rng = np.random.default_rng(0)
    left, right = (
        rng.random((rows, 8 * vectors), np.float32),
        aligned(rng.random((count, 8 * vectors)), padded(count), 8 * vectors),
    )
    dots(out := np.full((rows, len(right)), np.nan, np.float32), left, right, count)
    np.testing.assert_allclose(out, left @ right.T, rtol=1e-5)


@given(st.integers(1, 13), st.integers(0, 20), st.integers(1, 21), st.booleans(), st.booleans())
def test_matmul_of_any_shape(rows, depth, vectors, transposed, accumulate):
    rng = np.random.default_rng(0)
    left, right, out = (
        rng.random(shape, np.float32) for shape in ((rows, depth), (depth, 8 * vectors), (rows, 8 * vectors))
    )
    expected = left @ right + accumulate * out
    product(out, left.T.copy() if transposed else left, right, transposed, accumulate)
    np.testing.assert_allclose(out, expected, rtol=1e-5)


def test_packed_product_is_right_to_its_precision():
    rng = np.random.default_rng(0)
    matrix, vector, out = (rng.standard_normal(shape, np.float32) for shape in ((100, 192), 100, 192))
    expected = out + vector @ matrix
    packed_product(out, vector, Packed(matrix))
    assert np.abs(out - expected).max() < 0.03 * expected.std()


@pytest.mark.parametrize("rate", [8000, 8500, 11025, 16000, 22050, 37800, 44100, 48000, 88200, 191_500, 192_000])
def test_fft_at_every_kind_of_size(rate):
    size = frame_size(rate)
    samples = np.random.default_rng(rate).standard_normal(size, np.float32)
    spectrum, back = np.zeros((2, size // 2 + 1), np.float32), np.zeros(size, np.float32)
    there_and_back(fft.Fft(size), spectrum, back, samples, np.ones_like(samples))
    np.testing.assert_allclose(
        spectrum[0] + 1j * spectrum[1], np.fft.rfft(samples.astype(float)), atol=1e-5 * size**0.5
    )
    np.testing.assert_allclose(back / (size // 2), samples, atol=1e-5)


def test_approximations():
    x = np.geomspace(1e-6, 1e3, 500, dtype=np.float32)
    found = np.array([approximations(one) for one in x]).T
    x = x.astype(float)
    np.testing.assert_allclose(found, [np.log(x), np.tanh(x), (1 - np.tanh(x / 2)) / 2, np.exp(-x)], atol=1e-4)
    assert found[1].max() < 1
