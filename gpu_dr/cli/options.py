"""Options that several commands share, and how their text is read."""

import shlex
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer

from gpu_dr.errors import InputError

_MOST_INPUTS_SHOWN = 20

Output = Annotated[Path, typer.Option("--output", "-o", help="Where to write the result.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace earlier results.")]
DeviceOption = Annotated[str, typer.Option("--device", help="auto, cpu or cuda.")]
Outliers = Annotated[
    str, typer.Option(help="auto makes gaps of spurious values; keep takes the data as it is.")
]
Weights = Annotated[
    str, typer.Option(help="grid (the size of each cell), none, or a file with one for each point.")
]
Fill = Annotated[str, typer.Option(help="How gaps are filled: interpolate or gappy.")]
MinValid = Annotated[float, typer.Option(help="Leave out points that are valid less often.")]
SaveModel = Annotated[bool, typer.Option("--save-model", help="Also write model.h5.")]
Probes = Annotated[
    list[str] | None, typer.Option("--probe", help="A point x,y for the spectra. Repeat for more.")
]
BlockSize = Annotated[int | None, typer.Option(help="The snapshots in a block of SPOD.")]
Plane = Annotated[int | None, typer.Option(help="The slice of a volume to draw, from 0.")]
MemoryLimit = Annotated[
    float | None, typer.Option(help="Memory budget in bytes, such as 4e9. Default: 80% of free.")
]


def count_or_word(text: str) -> int | float | str:
    """An option that takes 3, 0.99 or auto alike."""
    for kind in (int, float):
        with suppress(ValueError):
            return kind(text)
    return text


def parse_list(option: str, text: str, read: Callable[[str], Any]) -> list[Any]:
    try:
        return [read(part) for part in text.split(",")]
    except ValueError:
        raise InputError(f"{option} cannot be {text!r}. See the command's --help.") from None


def parse_probes(points: list[str] | None) -> list[list[float]] | None:
    return [parse_list("--probe", point, float) for point in points] if points else None


def parse_weights(text: str) -> Any:
    if text.lower() in ("grid", "none"):
        return "grid" if text.lower() == "grid" else None
    if not Path(text).is_file():
        raise InputError(f"--weights takes grid, none or a file of numbers, not {text!r}.")
    return numbers_in(Path(text))


def numbers_in(path: Path) -> Any:
    """The array of a container, or the numbers of a text table."""
    import numpy as np

    from gpu_dr.io.damage import reading
    from gpu_dr.io.formats import format_of, open_file
    from gpu_dr.io.tables.table import read_table

    if path.suffix.lower() == ".npy":
        with reading(path, "a .npy file"):
            return np.load(path, mmap_mode="r").squeeze()
    if format_of(path).family == "containers":
        return open_file(path, time_axis="files")[0].squeeze()
    table = read_table(path)
    return np.column_stack([table.numbers(n) for n in range(len(table.columns))]).squeeze()


def command_line(context: typer.Context) -> str:
    """The running command with every value that is not its default."""
    words = context.command_path.split()
    for parameter in context.command.params:
        value, name = context.params.get(parameter.name or ""), parameter.opts[0]
        values: list[Any] = list(value) if isinstance(value, list | tuple) else [value]
        if value is None or value == parameter.default:
            continue
        if not name.startswith("-"):
            words += values if len(values) <= _MOST_INPUTS_SHOWN else [values[0], "...", values[-1]]
        elif isinstance(value, bool):
            words.append(name)
        else:
            words += [f"{name}={item}" for item in values]
    return shlex.join(map(str, words))
