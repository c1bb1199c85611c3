"""Separating a file into one file for each source."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from rtsep.atomic import refuse_clashes
from rtsep.denoiser import aligned
from rtsep.dsp.memory import Floats
from rtsep.files.reading import open_recording
from rtsep.files.writing import open_output
from rtsep.models import voices
from rtsep.separation import Separator, unmixer


def split_file(
    mixture: Path,
    folder: Path,
    sources: list[str],
    online: bool,
    options: dict[str, Any],
    overwrite: bool,
    report: Callable[[float], None],
) -> list[Path]:
    names = [voices.locate(source).stem for source in sources] + ["rest"] * bool(options.get("noise_components"))
    paths = [folder / f"{name}.wav" for name in names]
    refuse_clashes([mixture], paths)
    with open_recording(mixture) as recording, ExitStack() as stack:
        blocks: Iterator[Floats]
        if online:
            separator = Separator(recording.rate, sources, **options)
            blocks = (block[..., None] for block in aligned(separator.process, separator.latency, recording.blocks))
        else:
            blocks = unmixer(sources, **options).stream(recording.rate, recording.blocks)
        like = replace(recording, subtype="FLOAT")  # rounded or saturated parts would not sum to the mixture
        writers, done = [stack.enter_context(open_output(path, like, overwrite)) for path in paths], 0
        for block in blocks:
            for index, write in enumerate(writers):
                write(block[:, index])
            done += len(block)
            report(done / (recording.frames or 2 * done + 1))
    return paths
