"""Spectrograms before and after, gathered from a stream of any length in fixed memory."""

from pathlib import Path

import numpy as np

from rtsep.dsp.memory import Floats
from rtsep.dsp.spectra import transform
from rtsep.dsp.stft import frame_size
from rtsep.measure.figures import new_figure, save_figure

_MOST_COLUMNS = 2000
_RANGE_DB = 75


class BeforeAndAfter:
    def __init__(self, rate: int) -> None:
        self._rate, self._size = rate, frame_size(rate)
        self._power = np.zeros((_MOST_COLUMNS, 2, self._size // 2 + 1), np.float32)
        self._waiting: Floats | None = None
        self._frames, self._frames_per_column = 0, 1

    def add(self, before: Floats, after: Floats) -> None:
        """Both are (frames, channels)."""
        pair = np.stack([before.T, after.T])
        self._waiting = pair if self._waiting is None else np.concatenate([self._waiting, pair], axis=2)
        if self._waiting.shape[2] < self._size:
            return
        frames = np.square(np.abs(transform(self._waiting, self._size))).mean(axis=1).swapaxes(0, 1)
        self._waiting = self._waiting[..., len(frames) * self._size // 2 :]
        for frame in frames:
            if self._frames == _MOST_COLUMNS * self._frames_per_column:
                halved = self._power[::2] + self._power[1::2]
                self._power = np.concatenate([halved, np.zeros_like(halved)])
                self._frames_per_column *= 2
            self._power[self._frames // self._frames_per_column] += frame
            self._frames += 1

    def save(self, path: Path, overwrite: bool) -> None:
        columns = max(1, self._frames // self._frames_per_column)
        decibels = 10 * np.log10(self._power[:columns] + 1e-20)
        decibels -= decibels.max()
        extent = 0, columns * self._frames_per_column * self._size / 2 / self._rate, 0, self._rate / 2000
        figure = new_figure(9, 4.2)
        axes = figure.subplots(2, sharex=True)
        for index, title in enumerate(("before", "after")):
            image = axes[index].imshow(
                decibels[:, index].T, "magma", origin="lower", aspect="auto", extent=extent, vmin=-_RANGE_DB, vmax=0
            )
            axes[index].set(ylabel=f"{title} (kHz)")
        axes[1].set(xlabel="seconds")
        figure.colorbar(image, ax=axes, label="dB")
        save_figure(figure, path, overwrite)
