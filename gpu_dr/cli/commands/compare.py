"""gpu-dr compare"""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gpu_dr.cli.inputs import takes_stack
from gpu_dr.cli.options import DeviceOption, MemoryLimit, Outliers, Output, Overwrite
from gpu_dr.errors import InputError

if TYPE_CHECKING:
    from gpu_dr.data.stack import Stack


@takes_stack
def command(
    stack: "Stack",
    context: typer.Context,
    output: Output,
    n_components: Annotated[
        str | None,
        typer.Option(
            "--n-components", "-n", help="Sizes: 1-20, or 2,4,8. Default: until the error levels."
        ),
    ] = None,
    methods: Annotated[
        str, typer.Option(help="Any of pod, mds, kpca, isomap and lle.")
    ] = "pod,kpca,isomap,lle",
    n_neighbors: Annotated[
        str, typer.Option("--n-neighbors", "-k", help="For isomap and lle: 10, or 10,20,40.")
    ] = "10",
    kernel_floor: Annotated[str, typer.Option(help="For kpca: 0.001, or 0.001,0.1.")] = "0.001",
    n_landmarks: Annotated[int | None, typer.Option(help="Approximate kpca and isomap.")] = None,
    decoder: Annotated[str, typer.Option(help="auto, neighbor, taylor, ridge or linear.")] = "auto",
    held_out: Annotated[float, typer.Option(help="The share of the record held out.")] = 0.2,
    gap: Annotated[
        int | None, typer.Option(help="Unused snapshots on each side of a held-out block.")
    ] = None,
    shown: Annotated[
        int | None, typer.Option(help="The size of the reconstructions. Default: the best.")
    ] = None,
    color: Annotated[
        Path | None, typer.Option(help="A table, a row a snapshot, that colours trajectories.")
    ] = None,
    color_column: Annotated[
        str | None, typer.Option(help="Its column, by name or number. Default: the last.")
    ] = None,
    probe: Annotated[
        list[str] | None, typer.Option(help="A point x,y for the spectra. Repeat for more.")
    ] = None,
    length: Annotated[float | None, typer.Option(help="For Strouhal numbers, in m.")] = None,
    speed: Annotated[float | None, typer.Option(help="For Strouhal numbers, in m/s.")] = None,
    fill: Annotated[
        str, typer.Option(help="How gaps are filled: interpolate or gappy.")
    ] = "interpolate",
    min_valid: Annotated[float, typer.Option(help="Leave out points valid less often.")] = 0.5,
    outliers: Outliers = "auto",
    overwrite: Overwrite = False,
    device: DeviceOption = "auto",
    memory_limit: MemoryLimit = None,
) -> None:
    """Find which method suits the data, with how many components, and write a report."""
    from gpu_dr.cli.comparison_folder import compare_to_folder
    from gpu_dr.io.tables.columns import read_series

    if color_column and not color:
        raise InputError("--color-column names a column of the table in --color. Give that too.")
    label, series = read_series(color, color_column) if color else (None, None)
    compare_to_folder(
        *(stack, output, "Comparison of methods", context),
        overwrite=overwrite,
        other_inputs=(color,) if color else (),
        n_components=None
        if n_components is None
        else _counts("--n-components", n_components, len(stack)),
        methods=_listed("--methods", methods, str.strip),
        n_neighbors=_counts("--n-neighbors", n_neighbors, len(stack)),
        kernel_floor=_listed("--kernel-floor", kernel_floor, float),
        n_landmarks=n_landmarks,
        decoder=decoder,
        held_out=held_out,
        gap=gap,
        shown=shown,
        color=series,
        color_label=label,
        probes=[_listed("--probe", point, float) for point in probe] if probe else None,
        length=length,
        speed=speed,
        fill=fill,
        min_valid=min_valid,
        outliers=outliers,
        device=device,
        memory_limit=memory_limit,
    )


def _listed(option: str, text: str, read: Callable[[str], Any]) -> list[Any]:
    try:
        return [read(part) for part in text.split(",")]
    except ValueError:
        raise InputError(f"{option} cannot be {text!r}. See 'gpu-dr compare --help'.") from None


def _counts(option: str, text: str, n_snapshots: int) -> list[int]:
    def span(part: str) -> range:
        first, dash, last = part.partition("-")
        start, end = int(first), int(last if dash else first)
        if end < start:
            raise ValueError
        return range(start, max(start, min(end, n_snapshots)) + 1)

    return [count for part in _listed(option, text, span) for count in part]
