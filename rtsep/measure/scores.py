"""How close an estimate is to the clean speech."""

import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from rtsep.dsp.memory import Floats
from rtsep.errors import RtsepError
from rtsep.files.reading import MODEL_RATE, audio_files, read_for_model

Scores = dict[str, float | None]

_CEILING_DB = 150  # for a perfect estimate, since JSON has no infinity
_LENGTH_TOLERANCE = 2  # samples that resampling may add or drop
_PESQ_SAMPLES = 20 * MODEL_RATE  # its C code overruns a table of 50 utterances on long audio
_PIECE_SAMPLES = 60 * MODEL_RATE  # STOI and BSS Eval take up to 600 MiB for each minute


def si_sdr(clean: Floats, estimate: Floats) -> float:
    reference, estimated = np.ravel(clean).astype(np.float64), np.ravel(estimate).astype(np.float64)
    target = reference * (reference @ estimated) / (reference @ reference)
    if not target.any():
        return -_CEILING_DB
    ratio = np.square(target).sum() / max(np.square(estimated - target).sum(), 1e-300)
    return float(np.clip(10 * np.log10(ratio), -_CEILING_DB, _CEILING_DB))


@contextmanager
def _extra() -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise RtsepError(f"scoring needs {error.name}: install rtsep with its [evaluate] extra") from None


def _in_pieces(measure: Callable[..., Scores], longest: int, *signals: Floats) -> Scores:
    """The means over equal pieces of the signals, less those in which the first is silent."""
    pieces = zip(*(np.array_split(signal, -(-len(signal) // longest)) for signal in signals), strict=True)
    return means([measure(*piece) for piece in pieces if piece[0].any()])


def _pesq(clean: Floats, estimate: Floats) -> Scores:
    """Wide-band PESQ, if there is speech in both signals."""
    with _extra():
        import pesq
    found = estimate.any() and pesq.pesq(MODEL_RATE, clean, estimate, "wb", on_error=pesq.PesqError.RETURN_VALUES)
    return {"pesq": float(found) if found > 0 else None}


def _stoi(clean: Floats, estimate: Floats) -> Scores:
    with _extra():
        from pystoi import stoi
    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)  # its way of saying that there is too little speech
        try:
            return {"stoi": float(stoi(clean.astype(np.float64), estimate.astype(np.float64), MODEL_RATE))}
        except (RuntimeWarning, np.exceptions.AxisError):
            return {"stoi": None}


def bss_eval(clean: Floats, estimate: Floats, mixture: Floats | None = None) -> Scores:
    """SDR, and with the mixture (which gives the interference) SIR and SAR, by BSS Eval with 512 taps."""
    with _extra():
        from fast_bss_eval.numpy import bss_eval_sources
    interference = [] if mixture is None or np.array_equal(mixture, clean) else [mixture - clean]
    names = ("sdr", "sir", "sar") if interference else ("sdr",)
    if not estimate.any() or len(clean) < 1024:
        return dict.fromkeys(names)
    references = np.array([clean, *interference], np.float64)
    estimates = np.array([estimate] * len(references), np.float64)
    # Every row is the same estimate, so the first result is its score against the speech.
    found = bss_eval_sources(references, estimates, clamp_db=_CEILING_DB, load_diag=1e-10)
    return {name: float(values[0]) for name, values in zip(names, found, strict=False)}


def score(clean: Floats, estimate: Floats) -> Scores:
    """Both are mono, at 16 kHz, and in step."""
    quality = _in_pieces(_pesq, _PESQ_SAMPLES, clean, estimate)
    return {"si_sdr": si_sdr(clean, estimate)} | quality | _in_pieces(_stoi, _PIECE_SAMPLES, clean, estimate)


def score_files(clean: Path, estimate: Path, mixture: Path | None = None) -> Scores:
    paths = [path for path in (clean, estimate, mixture) if path]
    signals = [read_for_model(path) for path in paths]
    for path, signal in zip(paths, signals, strict=True):
        if abs(len(signal) - len(signals[0])) > _LENGTH_TOLERANCE:
            raise RtsepError(
                f"{path} lasts {len(signal) / MODEL_RATE:.3f} s, but {clean} {len(signals[0]) / MODEL_RATE:.3f} s"
            )
    reference, estimated, *mixed = (signal[: min(map(len, signals))] for signal in signals)
    if not reference.any():
        raise RtsepError(f"{clean} is silent, so there is nothing to score against")
    return score(reference, estimated) | _in_pieces(bss_eval, _PIECE_SAMPLES, reference, estimated, *mixed)


def _by_stem(folder: Path) -> dict[Path, Path]:
    paths = audio_files(folder)
    stems = [path.relative_to(folder).with_suffix("") for path in paths]
    stem, uses = Counter(stems).most_common(1)[0]
    if uses > 1:
        raise RtsepError(f"{folder} has {uses} files with the stem {stem}")
    return dict(zip(stems, paths, strict=True))


def pair_up(clean: Path, *others: Path) -> list[list[Path]]:
    """The files to score together: these themselves, or those of these folders that share a stem."""
    if not clean.is_dir():
        return [[clean, *others]]
    references = _by_stem(clean)
    rows = [[path] for path in references.values()]
    for folder in others:
        if not folder.is_dir():
            raise RtsepError(f"{clean} is a folder, so {folder} must be one too")
        found = _by_stem(folder)
        if missing := references.keys() - found.keys():
            raise RtsepError(f"{folder} has no file for {references[min(missing)]}")
        rows = [[*row, found[stem]] for row, stem in zip(rows, references, strict=True)]
    return rows


def means(rows: list[Scores]) -> Scores:
    """The mean of each score over the rows that have it."""
    names = dict.fromkeys(name for row in rows for name in row)
    columns = {name: [value for row in rows if (value := row.get(name)) is not None] for name in names}
    return {name: float(np.mean(values)) if values else None for name, values in columns.items()}
