"""Saving a figure whole or not at all."""

from collections.abc import Iterable
from pathlib import Path

from matplotlib.figure import Figure

from gpu_dr.io.output import whole_file


def save_figure(
    figure: Figure, path: Path, *, overwrite: bool = False, inputs: Iterable[Path] = ()
) -> None:
    with whole_file(path, overwrite=overwrite, inputs=inputs) as partial:
        figure.savefig(partial, format=path.suffix[1:].lower(), dpi=120)
