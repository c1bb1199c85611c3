"""Figures that need no display."""

from pathlib import Path

from matplotlib.figure import Figure

from rtsep.atomic import atomically


def new_figure(width: float, height: float) -> Figure:
    return Figure(figsize=(width, height), layout="constrained")


def save_figure(figure: Figure, path: Path, overwrite: bool) -> None:
    with atomically(path, overwrite) as unfinished:
        figure.savefig(unfinished, format="png", dpi=100)
