"""gpu-dr decode"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gpu_dr.cli.options import DeviceOption, MemoryLimit, Output, Overwrite
from gpu_dr.errors import InputError

if TYPE_CHECKING:
    from gpu_dr.io.stack import Stack

Source = Annotated[Path, typer.Argument(help="An archive, or a saved model.")]
Coordinates = Annotated[
    Path | None, typer.Argument(help="For a model: a table with columns z1, z2, as embed writes.")
]
Frames = Annotated[str | None, typer.Option(help="The snapshots to write: 0:200, or 0:200:2.")]


def command(
    source: Source,
    output: Output,
    coordinates: Coordinates = None,
    frames: Frames = None,
    overwrite: Overwrite = False,
    device: DeviceOption = "auto",
    memory_limit: MemoryLimit = None,
) -> None:
    """Turn an archive, or a model and coordinates, back into files."""
    from gpu_dr.io.archive import open_archive
    from gpu_dr.io.options import chosen_frames
    from gpu_dr.io.output import check_output

    if coordinates is None:
        stack = open_archive(source)
    else:
        stack = _from_model(source, coordinates, device, memory_limit)
    if frames is not None:
        stack = chosen_frames(stack, frames)
    if output.is_file():
        check_output(output, overwrite=overwrite, inputs=filter(None, (source, coordinates)))
    stack.save(output, overwrite=overwrite)
    print(f"{output}: {len(stack):,} snapshots of shape {stack.shape[1:]}")


def _from_model(path: Path, table: Path, device: str, memory_limit: float | None) -> "Stack":
    from dataclasses import replace

    from gpu_dr.api.models import load_model
    from gpu_dr.io.coordinates import read_coordinates
    from gpu_dr.io.stack import Stack

    model = load_model(path)
    if not hasattr(model, "decode"):
        raise InputError(f"{path} holds a {type(model).__name__}, which has no coordinates.")
    coordinates, dt = read_coordinates(table)
    model.set_params(device=device, memory_limit=memory_limit)
    decoded = model.decode(coordinates, lazy=True)
    return Stack(decoded.source, replace(decoded.metadata, dt=dt))
