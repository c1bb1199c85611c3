"""Commands that learn and keep models."""

import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from rtsep.cli.display import log, progress, show
from rtsep.cli.options import Input, Json, Overwrite, meaning
from rtsep.errors import RtsepError
from rtsep.settings import METHODS, TRAINING_COMPONENTS, TRAINING_SPARSITY, TRAINING_VARIANCE_SCALE

if TYPE_CHECKING:
    from rtsep.dsp.memory import Floats
    from rtsep.files.reading import Recording

_PASSAGE = """\
Read this aloud in your everyday voice, and begin again if you reach the end:

  The ferry left just after six, while the harbour was still grey with mist. Joyce had
  packed a flask of ginger tea, three oranges and a thick book about the birds of the
  northern coast. "Do you think we shall see any puffins?" she asked. Her brother only
  shrugged; he was busy measuring the waves with his thumb. By noon the sky had cleared,
  and the island rose out of the water like a huge green loaf. They hired bicycles, took
  the wrong road twice, and found a village shop that sold everything from fudge to
  garden shears. What a place! On the way back a sudden shower soaked them both, but
  neither of them minded much. They agreed to come again in June, with better boots, a
  proper map, and a good deal more to eat.
"""


def _metered(recording: "Recording", seconds: float) -> Iterator["Floats"]:
    from rtsep.cli.meters import level_bar

    print(_PASSAGE, file=sys.stderr)
    for block in recording.blocks:
        seconds -= len(block) / recording.rate
        if sys.stderr.isatty():
            print(f"\r{level_bar(block)}  {max(seconds, 0):3.0f} s left ", end="", file=sys.stderr)
        yield block
    print(file=sys.stderr)


def enrol(
    name: Annotated[str, Argument(metavar="NAME")],
    files: Annotated[list[Path] | None, Argument(metavar="[FILES]...", help="Without any, the microphone")] = None,
    source: Input = None,
    duration: Annotated[float, Option(help="Seconds to record", min=20, max=600)] = 60,
    overwrite: Overwrite = False,
) -> None:
    """Learn your voice, so that --voice NAME removes other people's."""
    from rtsep.models import voices
    from rtsep.training.enrolment import learn_voice
    from rtsep.training.sources import recordings

    voices.check_free(name, overwrite)
    if files:
        sources = recordings(files)
    else:
        from rtsep.live.recorder import microphone

        with microphone(source, duration) as recording:
            sources = iter([replace(recording, blocks=iter(list(_metered(recording, duration))))])
    with progress("learning") as report:
        model = learn_voice(sources, report)
    log.info("enrolled %r in %s", name, voices.store(name, model, overwrite))


def voices(
    remove: Annotated[str | None, Option(metavar="NAME", help="Remove this voice")] = None, as_json: Json = False
) -> None:
    """List or remove enrolled voices."""
    from rtsep.models import voices

    if remove is not None:
        voices.remove(remove)
    if as_json:
        show({"voices": voices.names()}, as_json)
    elif remove is None:
        for name in voices.names():
            print(name)


def train(
    target: Annotated[Path, Argument(metavar="OUT.npz")],
    files: Annotated[list[Path], Argument(metavar="FILES...", help="Recordings of the source, or folders of them")],
    method: Annotated[str, Option(help=", ".join(METHODS))] = "nmf",
    components: Annotated[int, Option(help="Atoms to learn")] = TRAINING_COMPONENTS,
    sparsity: Annotated[float, Option(help="Penalty on the activations (λ), for nmf")] = TRAINING_SPARSITY,
    variance_scale: Annotated[float, Option(help="Multiplies the priors' variance (q)")] = TRAINING_VARIANCE_SCALE,
    span: Annotated[int, Option(help="Frames in each atom; above 1 they are convolutive")] = 1,
    mel: Annotated[bool, Option("--mel", help="Pre-emphasis, a Hamming window and 80 mel bands")] = False,
    seed: Annotated[int, Option(help=meaning("seed"))] = 0,
    overwrite: Overwrite = False,
) -> None:
    """Learn a model of any source, for --voice, --noise or `rtsep separate`."""
    from rtsep.atomic import refuse_existing
    from rtsep.training import sources

    if target.suffix.lower() != ".npz":  # also what keeps a forgotten OUT from costing a recording
        raise RtsepError(f"the model's name must end in .npz, and {target} does not")
    refuse_existing(target, overwrite)
    with progress("training") as report:
        options = {"span": span, "mel": mel, "sparsity": sparsity, "variance_scale": variance_scale, "seed": seed}
        sources.train(files, method, components, progress=report, **options).save(target, overwrite)
    log.info("wrote %s", target)
