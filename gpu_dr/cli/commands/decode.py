"""gpu-dr decode"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gpu_dr.cli.options import DeviceOption, MemoryLimit, Overwrite
from gpu_dr.errors import InputError

if TYPE_CHECKING:
    from gpu_dr.data.stack import Stack

Source = Annotated[Path, typer.Argument(help="An archive, or a saved model.")]
Coordinates = Annotated[
    Path | None, typer.Argument(help="For a model: a table with columns z1, z2, as embed writes.")
]
Target = Annotated[
    Path | None,
    typer.Option("--output", "-o", help="A .h5, .npy, .mat, .dat or .tif file, or a folder."),
]
Check = Annotated[bool, typer.Option("--check", help="Only verify an archive's checksums.")]
Against = Annotated[
    Path | None, typer.Option(help="With --check: the source, to compare value by value.")
]
Frames = Annotated[str | None, typer.Option(help="The snapshots to write: 0:200, or 0:200:2.")]


def command(
    source: Source,
    coordinates: Coordinates = None,
    output: Target = None,
    check: Check = False,
    against: Against = None,
    frames: Frames = None,
    overwrite: Overwrite = False,
    device: DeviceOption = "auto",
    memory_limit: MemoryLimit = None,
) -> None:
    """Turn an archive, or a model and coordinates, back into files."""
    from gpu_dr.io.output import blaming_changes, check_output
    from gpu_dr.io.recording.options import chosen_frames
    from gpu_dr.io.stored.archive.reader import check_archive, open_archive

    if check or against:
        if output or coordinates or frames:
            raise InputError("--check takes an archive and nothing else.")
        header = check_archive(source)
        count = header.layout.shape[0]
        loss = "lossless" if header.max_error == 0 else f"at an error of {header.error:.4g}"
        print(f"{source} is intact: {count:,} snapshots {loss}")
        if against:
            from gpu_dr.compression.against import check_against

            print(check_against(source, header, against))
        return
    if output is None:
        raise InputError("Say where to write with -o, or verify an archive with --check.")
    inputs = [source, coordinates] if coordinates else [source]
    if output.is_file():
        check_output(output, overwrite=overwrite, inputs=inputs)
    with blaming_changes(inputs):
        if coordinates is None:
            stack = open_archive(source)
        else:
            stack = _from_model(source, coordinates, device, memory_limit)
        if frames is not None:
            stack = chosen_frames(stack, frames)
        stack.save(output, overwrite=overwrite)
    print(f"{output}: {len(stack):,} snapshots of shape {stack.shape[1:]}")


def _from_model(path: Path, table: Path, device: str, memory_limit: float | None) -> "Stack":
    from dataclasses import replace

    from gpu_dr.data.stack import Stack
    from gpu_dr.io.tables.columns import read_coordinates
    from gpu_dr.models import load_model

    model = load_model(path, device=device, memory_limit=memory_limit)
    if not hasattr(model, "decode"):
        raise InputError(f"{path} holds a {type(model).__name__}, which has no coordinates.")
    coordinates, timing = read_coordinates(table)
    decoded = model.decode(coordinates, lazy=True)
    when: Any = {
        n: getattr(timing, n) for n in ("dt", "frames", "times", "run_numbers", "run_names")
    }
    return Stack(decoded.source, replace(decoded.metadata, **when))
