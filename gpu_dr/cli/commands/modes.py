"""gpu-dr modes"""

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
    output: options.Output,
    method: Annotated[str, typer.Option(help="pod, spod, dmd, mpod or fpod.")] = "pod",
    n_components: Annotated[
        str | None,
        typer.Option("--n-components", "-n", help="Default: 10; for spod 3 a frequency; dmd 20."),
    ] = None,
    block_size: options.BlockSize = None,
    overlap: Annotated[float | None, typer.Option(help="Of spod's blocks. Default: 0.5.")] = None,
    window: Annotated[
        str | None, typer.Option(help="For spod: hamming, hann... For fpod: gaussian or box.")
    ] = None,
    exact: Annotated[bool, typer.Option("--exact", help="Exact dmd, not optimised.")] = False,
    splits: Annotated[str | None, typer.Option(help="Between mpod's bands: 100,250,400.")] = None,
    filter_size: Annotated[int | None, typer.Option(help="For fpod. Default: 25.")] = None,
    export: Annotated[str, typer.Option(help="The results as h5, mat, dat or vtkhdf.")] = "h5",
    plot: Annotated[bool, typer.Option(help="Draw spectrum.png and modes.png.")] = True,
    gif: Annotated[int | None, typer.Option(help="Play this mode, from 1, in mode.gif.")] = None,
    frequency: Annotated[
        float | None, typer.Option(help="Of spod's mode in the GIF. Default: the highest peak.")
    ] = None,
    save_model: options.SaveModel = False,
    weights: options.Weights = "grid",
    fill: options.Fill = "interpolate",
    min_valid: options.MinValid = 0.5,
    outliers: options.Outliers = "auto",
    overwrite: options.Overwrite = False,
    device: options.DeviceOption = "auto",
    memory_limit: options.MemoryLimit = None,
) -> None:
    """Compute one decomposition, and export its modes: POD, SPOD, DMD, multiscale or filtered."""
    from gpu_dr.cli.model_folder import configured, modes_to_folder

    if n_components is None and method.lower() == "pod":
        n_components = str(max(1, min(10, len(stack) - 1, stack.n_points)))
    model = configured(
        "modes",
        method,
        n_components=n_components and options.count_or_word(n_components),
        block_size=block_size,
        overlap=overlap,
        window=window,
        exact=exact or None,
        splits=splits and options.parse_list("--splits", splits, float),
        filter_size=filter_size,
        fill=fill,
        min_valid=min_valid,
        outliers=outliers,
        device=device,
        memory_limit=memory_limit,
    ).set_params(weights=options.parse_weights(weights))
    played = None if gif is None and frequency is None else (gif or 1, frequency)
    modes_to_folder(model, stack, output, overwrite, export, plot, save_model, played)
