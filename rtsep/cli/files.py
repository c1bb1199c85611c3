"""Commands that work on audio files."""

import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from rtsep.cli.display import log, progress, show
from rtsep.cli.options import Json, Overwrite, meaning, with_settings
from rtsep.errors import RtsepError
from rtsep.settings import SEPARATION_ITERATIONS, Settings


@with_settings
def demo(
    options: dict[str, Any],
    folder: Annotated[Path, Argument(help="Where to write")] = Path("rtsep-demo"),
    as_json: Json = False,
) -> None:
    """Denoise a bundled sample. Needs no audio hardware."""
    from rtsep.measure.demo import run_demo

    result = run_demo(folder, Settings.of(**options))
    if as_json:
        return show(result, as_json)
    print("gain: {gain_db:.1f} dB (SI-SDR {before_db:.1f} dB before, {after_db:.1f} dB after)".format(**result))
    print(f"real-time factor: {result['real_time_factor']:.2%} of one core")
    return print("wrote", ", ".join(result["files"]))


def _raw_format(raw: str | None, rate: int | None, channels: int, source: Path | None) -> Any:
    from rtsep.files.pipes import RAW_ENCODINGS, RawFormat

    if raw is None:
        if rate is not None:
            raise RtsepError("--rate describes --raw input; a file's own rate is always kept")
        return None
    if (encoding := raw.lower().replace("_", "")) not in RAW_ENCODINGS:
        raise RtsepError(f"unknown raw encoding {raw!r}; the encodings are {', '.join(RAW_ENCODINGS)}")
    if source is None and rate is None:
        raise RtsepError("raw input has no header, so --rate must be given")
    return RawFormat(RAW_ENCODINGS[encoding], rate or 0, channels)


@with_settings
def denoise(
    options: dict[str, Any],
    source: Annotated[str, Argument(metavar="IN", help="A file, a folder, or - for standard input")],
    target: Annotated[str, Argument(metavar="OUT", help="Likewise; a file's extension sets its format")],
    plot: Annotated[bool, Option("--plot", help="Also draw spectrograms before and after, beside OUT")] = False,
    removed: Annotated[Path | None, Option(help="Also write the removed noise to this file or folder")] = None,
    overwrite: Overwrite = False,
    raw: Annotated[str | None, Option(help="Pipes carry bare samples: s16le, s24le, s32le, f32le, f64le or u8")] = None,
    rate: Annotated[int | None, Option(help="Sample rate of --raw input")] = None,
    channels: Annotated[int, Option(help="Channels of --raw input")] = 1,
    offline: Annotated[bool, Option("--offline", help="Off-line semi-supervised NMF, in place of a preset")] = False,
) -> None:
    """Denoise a file, a folder or a pipe."""
    from rtsep.assembly import Blueprint
    from rtsep.files import jobs

    reading, writing = (None if name == "-" else Path(name) for name in (source, target))
    if (reading is None and sys.stdin.isatty()) or (writing is None and sys.stdout.isatty()):
        raise RtsepError("- stands for a pipe, and this is a terminal")
    if offline:
        from rtsep.separation import denoise_offline_stream, offline_settings

        runner = jobs.Runner(Blueprint(offline_settings(**options)), denoise_offline_stream)
    else:
        runner = jobs.Runner(Blueprint(Settings.of(**options)))
    runner.overwrite, runner.raw = overwrite, _raw_format(raw, rate, channels, reading)
    if not (reading and reading.is_dir()):
        job = jobs.single_job(reading, writing, removed, plot, into_folder=target.endswith("/"))
        if not (reading and writing):
            return runner.run(job)
        with progress("denoising") as runner.report:
            return runner.run(job)
    if writing is None:
        raise RtsepError("a folder cannot be written to a pipe")
    work, failures = jobs.folder_jobs(reading, writing, removed, plot), 0
    with progress("denoising", len(work)) as runner.report:
        for error in runner.run_all(work):
            log.error("%s", error)
            failures += 1
    log.info("%d of %d files denoised", len(work) - failures, len(work))
    raise Exit(bool(failures))


def separate(
    mixture: Annotated[Path, Argument(metavar="MIX")],
    folder: Annotated[Path, Argument(metavar="OUT_DIR")],
    source: Annotated[list[str], Option(help="A model file or an enrolled name; once for each source")],
    adaptive: Annotated[bool, Option("--adaptive/--fixed", help="Let the atoms adapt under their priors")] = False,
    sparsity: Annotated[float | None, Option(help="Penalty on the activations (λ)")] = None,
    smoothing: Annotated[float | None, Option(help="Frames that each estimate is smoothed over")] = None,
    iterations: Annotated[int, Option(help="NMF updates")] = SEPARATION_ITERATIONS,
    noise_components: Annotated[int, Option(help="Atoms to learn for everything else, written as rest.wav")] = 0,
    online: Annotated[bool, Option("--online", help="Frame by frame, as for a live stream")] = False,
    seed: Annotated[int, Option(help=meaning("seed"))] = 0,
    overwrite: Overwrite = False,
) -> None:
    """Split a mixture among known sources, one WAV file each."""
    from rtsep.files.splitting import split_file

    off_line = {"adaptive": adaptive or None, "noise_components": noise_components or None, "smoothing": smoothing}
    given = {"sparsity": sparsity, "iterations": iterations, "seed": seed} | off_line
    options = {name: value for name, value in given.items() if value is not None}
    if online and options.keys() & off_line:
        raise RtsepError("--online takes none of --adaptive, --noise-components and --smoothing")
    with progress("separating") as report:
        paths = split_file(mixture, folder, source, online, options, overwrite, report)
    log.info("wrote %s", ", ".join(map(str, paths)))


def evaluate(
    clean: Annotated[Path, Argument(metavar="CLEAN", help="A file or a folder")],
    estimate: Annotated[Path, Argument(metavar="ESTIMATE", help="Likewise; files pair up by stem")],
    mixture: Annotated[Path | None, Option(help="The noisy input, which SIR and SAR need")] = None,
    as_json: Json = False,
) -> None:
    """Score estimates against clean speech: SI-SDR, PESQ, STOI, SDR, SIR and SAR."""
    from rtsep.measure import scores

    groups, rows = scores.pair_up(clean, estimate, *filter(None, [mixture])), []
    with progress("scoring", len(groups)) as report:
        for paths in groups:
            rows.append(scores.score_files(*paths))
            if missing := [name for name, value in rows[-1].items() if value is None]:
                log.warning("%s is too short or silent for %s", paths[1], ", ".join(missing))
            report(len(rows))
    show({"files": len(rows)} | {name: mean and round(mean, 3) for name, mean in scores.means(rows).items()}, as_json)
