"""gpu-dr compare"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gpu_dr.cli.inputs import takes_stack
from gpu_dr.cli.options import (
    DeviceOption,
    Fill,
    MemoryLimit,
    MinValid,
    Outliers,
    Output,
    Overwrite,
    Probes,
    Weights,
    parse_list,
    parse_probes,
    parse_weights,
)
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
    probe: Probes = None,
    length: Annotated[float | None, typer.Option(help="For Strouhal numbers, in m.")] = None,
    speed: Annotated[float | None, typer.Option(help="For Strouhal numbers, in m/s.")] = None,
    weights: Weights = "grid",
    fill: Fill = "interpolate",
    min_valid: MinValid = 0.5,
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
        methods=parse_list("--methods", methods, str.strip),
        n_neighbors=_counts("--n-neighbors", n_neighbors, len(stack)),
        kernel_floor=parse_list("--kernel-floor", kernel_floor, float),
        n_landmarks=n_landmarks,
        decoder=decoder,
        held_out=held_out,
        gap=gap,
        shown=shown,
        color=series,
        color_label=label,
        probes=parse_probes(probe),
        length=length,
        speed=speed,
        weights=parse_weights(weights),
        fill=fill,
        min_valid=min_valid,
        outliers=outliers,
        device=device,
        memory_limit=memory_limit,
    )


def _counts(option: str, text: str, n_snapshots: int) -> list[int]:
    def span(part: str) -> range:
        first, dash, last = part.partition("-")
        start, end = int(first), int(last if dash else first)
        if end < start:
            raise ValueError
        return range(start, max(start, min(end, n_snapshots)) + 1)

    return [count for part in parse_list(option, text, span) for count in part]
