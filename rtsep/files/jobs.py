"""Denoising a file, a pipe or a whole folder."""

import io
import os
import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import cast

import numpy as np

from rtsep.assembly import Blueprint
from rtsep.atomic import refuse_clashes, refuse_existing
from rtsep.denoiser import denoise_stream
from rtsep.dsp.memory import Floats
from rtsep.errors import RtsepError
from rtsep.files.pipes import RawFormat, read_pipe, write_pipe
from rtsep.files.reading import Recording, audio_files, open_recording
from rtsep.files.writing import CONTAINERS, Write, open_output

_DRAWING = threading.Lock()  # matplotlib is not thread-safe


@dataclass(frozen=True)
class Job:
    source: Path | None  # None is standard input
    target: Path | None  # None is standard output
    removed: Path | None = None
    picture: Path | None = None

    @property
    def outputs(self) -> list[Path]:
        return [path for path in (self.target, self.removed, self.picture) if path]


def _output_name(source: Path) -> Path:
    """Outputs keep their names; those that only FFmpeg reads become WAV."""
    return source if source.suffix.lower() in CONTAINERS else source.with_suffix(".wav")


def single_job(source: Path | None, target: Path | None, removed: Path | None, plot: bool, into_folder: bool) -> Job:
    if source and target and (into_folder or target.is_dir()):
        target /= _output_name(source).name
    if plot and not target:
        raise RtsepError("--plot draws beside the output file, and a pipe has no place for that")
    return Job(source, target, removed, target.with_suffix(".png") if target and plot else None)


def folder_jobs(source: Path, target: Path, removed: Path | None, plot: bool) -> list[Job]:
    """A job for each audio file under `source`."""
    outputs = [folder.resolve() for folder in (target, removed) if folder]
    for folder in outputs:
        if folder.exists() and not folder.is_dir():
            raise RtsepError(f"{source} is a folder, so {folder} must be one too")
        if folder == source.resolve():
            raise RtsepError(f"{target} is the input folder, whose files are never overwritten")
    inner = [folder for folder in outputs if folder.is_relative_to(source.resolve())]  # an earlier run's results
    paths = [path for path in audio_files(source) if not any(path.resolve().is_relative_to(one) for one in inner)]
    names = [_output_name(path) for path in paths]
    uses, stems = Counter(names), Counter(path.with_suffix("") for path in paths)
    jobs = []
    for path, name in zip(paths, names, strict=True):
        relative = (Path(f"{path}.wav") if uses[name] > 1 and name != path else name).relative_to(source)
        picture = Path(f"{relative}.png") if stems[path.with_suffix("")] > 1 else relative.with_suffix(".png")
        jobs.append(Job(path, target / relative, removed and removed / relative, target / picture if plot else None))
    return jobs


@dataclass
class Runner:
    blueprint: Blueprint
    denoise: Callable[[Blueprint, int, Iterator[Floats]], Iterator[Floats]] = denoise_stream
    overwrite: bool = False
    raw: RawFormat | None = None
    report: Callable[[float], None] = lambda files_done: None
    _done: float = 0
    _cancelled: threading.Event = field(default_factory=threading.Event)

    def _advance(self, files: float) -> None:
        self._done += files
        self.report(self._done)

    def _open(self, source: Path | None) -> AbstractContextManager[Recording]:
        if source:
            return open_recording(source)
        return nullcontext(read_pipe(cast(io.BufferedIOBase, sys.stdin.buffer), self.raw))

    def _create(self, target: Path | None, like: Recording) -> AbstractContextManager[Write]:
        return open_output(target, like, self.overwrite) if target else write_pipe(sys.stdout.buffer, like, self.raw)

    def _pairs(self, recording: Recording) -> Iterator[tuple[Floats, Floats]]:
        """Blocks of the input and of the output, in step."""
        waiting = np.empty((0, recording.channels), np.float32)

        def remembered() -> Iterator[Floats]:
            nonlocal waiting
            for block in recording.blocks:
                waiting = np.concatenate([waiting, block])
                yield block

        for clean in self.denoise(self.blueprint, recording.rate, remembered()):
            if self._cancelled.is_set():
                raise CancelledError
            noisy, waiting = waiting[: len(clean)], waiting[len(clean) :]
            yield noisy, clean

    def _run(self, job: Job) -> None:
        for path in job.outputs:
            refuse_existing(path, self.overwrite)
        with ExitStack() as stack:
            recording = stack.enter_context(self._open(job.source))
            write = stack.enter_context(self._create(job.target, recording))
            write_removed = job.removed and stack.enter_context(self._create(job.removed, recording))
            if job.picture:
                from rtsep.measure.spectrograms import BeforeAndAfter

                picture = BeforeAndAfter(recording.rate)
            for noisy, clean in self._pairs(recording):
                write(clean)
                if write_removed:
                    write_removed(noisy - clean)
                if job.picture:
                    picture.add(noisy, clean)
                self._advance(len(clean) / recording.frames if recording.frames else 0)
            if job.picture:
                with _DRAWING:
                    picture.save(job.picture, self.overwrite)
            self._advance(0 if recording.frames else 1)

    def _check(self, jobs: list[Job]) -> None:
        models = [Path(model) for model in (self.blueprint.settings.voice, self.blueprint.settings.noise) if model]
        refuse_clashes(
            [*models, *(job.source or Path("/dev/stdin") for job in jobs)],
            (path for job in jobs for path in job.outputs),
        )

    def run(self, job: Job) -> None:
        self._check([job])
        try:
            self._run(job)
        except BrokenPipeError:  # the next program has had enough
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())

    def run_all(self, jobs: list[Job]) -> Iterator[RtsepError]:
        """Spread the jobs over the cores, yielding the error of each that fails. The engine releases the GIL."""
        self._check(jobs)
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        with ThreadPoolExecutor(cores) as pool:
            try:
                for future in as_completed([pool.submit(self._run, job) for job in jobs]):
                    try:
                        future.result()
                    except RtsepError as error:
                        yield error
            finally:
                self._cancelled.set()
                pool.shutdown(cancel_futures=True)
