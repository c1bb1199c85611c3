"""From folders of speech and noise to the shipped models: `python -m rtsep.training.recipe --help`."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated

import numpy as np
import torch
import typer
from rich.console import Console
from rich.progress import Progress

from rtsep.dsp.network import Weights
from rtsep.errors import RtsepError
from rtsep.files.reading import expand, read_for_model
from rtsep.models import shipped
from rtsep.models.source import SourceModel
from rtsep.training import sources, twin
from rtsep.training.denoising import denoising_losses
from rtsep.training.fit import Losses, Schedule, fit
from rtsep.training.gating import gating_losses
from rtsep.training.scenes import Corpus


@dataclass(frozen=True)
class Stage:
    schedule: Schedule
    parent: str | None = None  # the stage whose weights this one starts from
    hops_per_frame: int = 1
    nmf: bool = True
    gate: bool = False


STAGES = {
    "trunk": Stage(Schedule(8_000, 2.2e-3)),
    "default": Stage(Schedule(12_000, 1.8e-3, decay=1), "trunk"),
    "low-latency": Stage(Schedule(22_000, 1.5e-3, decay=0.8), "trunk", hops_per_frame=4),
    "voice-trunk": Stage(Schedule(12_000, 2e-3, decay=0.7), gate=True),
    "voice": Stage(Schedule(11_000, 1.5e-3, decay=0.8), "voice-trunk", gate=True),
    # What the NMF is worth: two short runs that differ in nothing else. They are not shipped.
    "with-nmf": Stage(Schedule(500, 1.2e-3, decay=1), "trunk"),
    "without-nmf": Stage(Schedule(500, 1.2e-3, decay=1), "trunk", nmf=False),
}


@dataclass
class Run:
    speech: list[Path]
    noise: list[Path]
    out: Path
    seed: int
    length: float

    @cached_property
    def corpus(self) -> Corpus:
        talkers, noises = ([read_for_model(path) for path in expand(paths)] for paths in (self.speech, self.noise))
        return Corpus.around(talkers, noises, np.random.default_rng(self.seed))

    @cached_property
    def dictionary(self) -> SourceModel:
        path = self.out / "speech.npz"
        if not path.exists():
            sources.learn(([talker] for talker in self.corpus.talkers), sparsity=0, seed=self.seed).save(path)
        return SourceModel.load(path)

    def weights(self, name: str, progress: Progress) -> Weights:
        self.train(name, progress)
        return shipped.load_network(self.out / f"{name}.npz")

    def train(self, name: str, progress: Progress) -> None:
        """Make `name`.npz unless it is there, and first whatever it needs."""
        stage, path = STAGES[name], self.out / f"{name}.npz"
        if path.exists():
            return
        torch.manual_seed(self.seed)
        network = twin.VoiceGate() if stage.gate else twin.Refiner()
        if stage.parent:
            twin.load(network, self.weights(stage.parent, progress))
        device = "cuda" if torch.cuda.is_available() else "cpu"
        if stage.gate:
            twin.load(refiner := twin.Refiner().to(device), self.weights("default", progress))
        network.to(device)

        def losses(rng: np.random.Generator) -> Losses:
            if isinstance(network, twin.VoiceGate):
                return gating_losses(rng, network, refiner, self.corpus, self.dictionary)
            speech = self.dictionary if stage.nmf else None
            return denoising_losses(rng, network, self.corpus, speech, stage.hops_per_frame)

        schedule = stage.schedule.scaled(self.length)
        bar = progress.add_task(name, total=schedule.steps)
        with (self.out / f"{name}.log").open("a", buffering=1) as log:

            def report(step: int, terms: dict[str, float]) -> None:
                progress.update(bar, completed=step)
                print(step, *(f"{term}={value:.3f}" for term, value in terms.items()), file=log)

            fit(network, losses, schedule, self.out / f"{name}.pt", self.seed, report)
        shipped.save_network(path, twin.weights(network))


def main(
    out: Annotated[Path, typer.Argument(help="Folder for models, logs and checkpoints; a stopped run resumes from it")],
    speech: Annotated[list[Path], typer.Option(help="Folder or file of clean speech, one talker to a file")],
    noise: Annotated[list[Path], typer.Option(help="Folder or file of noise")],
    only: Annotated[list[str] | None, typer.Option(help=f"Of {', '.join(STAGES)}")] = None,
    length: Annotated[float, typer.Option(help="Multiplies the steps of every stage", min=0)] = 1.0,
    seed: int = 0,
) -> None:
    """Train the speech dictionary and the networks, on a GPU if there is one."""
    if unknown := set(only or ()) - STAGES.keys():
        raise typer.BadParameter(f"there is no stage {min(unknown)!r}")
    out.mkdir(parents=True, exist_ok=True)
    torch.set_flush_denormal(True)
    run = Run(speech, noise, out, seed, length)
    try:
        with Progress(console=Console(stderr=True)) as progress:
            for name in only or STAGES:
                run.train(name, progress)
    except RtsepError as error:
        raise typer.BadParameter(str(error)) from None


if __name__ == "__main__":
    typer.run(main)
