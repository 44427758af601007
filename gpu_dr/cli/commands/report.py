"""gpu-dr report"""

from typing import TYPE_CHECKING, Annotated

import typer

from gpu_dr.cli import options
from gpu_dr.cli.inputs import fits_once, takes_stack

if TYPE_CHECKING:
    from gpu_dr.data.stack import Stack


@takes_stack
@fits_once
def command(
    stack: "Stack",
    context: typer.Context,
    output: options.Output,
    n_components: Annotated[int, typer.Option("--n-components", "-n", help="POD modes.")] = 12,
    probe: options.Probes = None,
    block_size: options.BlockSize = None,
    plane: options.Plane = None,
    title: Annotated[str, typer.Option(help="Of the page.")] = "Flow report",
    weights: options.Weights = "grid",
    fill: options.Fill = "interpolate",
    min_valid: options.MinValid = 0.5,
    outliers: options.Outliers = "auto",
    overwrite: options.Overwrite = False,
    device: options.DeviceOption = "auto",
    memory_limit: options.MemoryLimit = None,
) -> None:
    """Write the figures of a paper: mean, stresses, modes, spectra, phase averages and SPOD."""
    from gpu_dr.report.record import write_report

    page = write_report(
        stack,
        output,
        n_components,
        probes=options.parse_probes(probe),
        block_size=block_size,
        plane=plane,
        title=title,
        command=options.command_line(context),
        weights=options.parse_weights(weights),
        fill=fill,
        min_valid=min_valid,
        outliers=outliers,
        overwrite=overwrite,
        device=device,
        memory_limit=memory_limit,
    )
    print(f"Wrote {page}")
