"""gpu-dr embed"""

from typing import TYPE_CHECKING, Annotated

import typer

from gpu_dr.cli.inputs import fits_once, takes_stack
from gpu_dr.cli.options import (
    DeviceOption,
    Fill,
    MemoryLimit,
    MinValid,
    Outliers,
    Output,
    Overwrite,
    SaveModel,
    Weights,
    count_or_word,
    parse_weights,
)

if TYPE_CHECKING:
    from gpu_dr.data.stack import Stack


@takes_stack
@fits_once
def command(
    stack: "Stack",
    output: Output,
    method: Annotated[str, typer.Option(help="pod, mds, kpca, isomap or lle.")] = "pod",
    n_components: Annotated[
        str,
        typer.Option(
            "--n-components", "-n", help="A count; for pod also a share of the energy, or auto."
        ),
    ] = "2",
    n_neighbors: Annotated[
        int | None, typer.Option("--n-neighbors", "-k", help="For isomap and lle. Default: 10.")
    ] = None,
    n_landmarks: Annotated[
        int | None, typer.Option(help="Approximate mds, kpca or isomap.")
    ] = None,
    gamma: Annotated[float | None, typer.Option(help="The sharpness of kpca's kernel.")] = None,
    kernel_floor: Annotated[float | None, typer.Option(help="Sets gamma. Default: 0.001.")] = None,
    reg: Annotated[float | None, typer.Option(help="lle's regularisation. Default: 0.001.")] = None,
    center: Annotated[bool | None, typer.Option(help="For pod and kpca. Default: center.")] = None,
    decoder: Annotated[
        str | None, typer.Option(help="auto, neighbor, taylor, ridge or linear.")
    ] = None,
    weights: Weights = "grid",
    fill: Fill = "interpolate",
    min_valid: MinValid = 0.5,
    outliers: Outliers = "auto",
    plot: Annotated[bool, typer.Option(help="Draw embedding.png, and POD's modes.png.")] = True,
    save_model: SaveModel = False,
    compact: Annotated[
        bool, typer.Option("--compact", help="Write a model.h5 without the training snapshots.")
    ] = False,
    export: Annotated[
        str | None, typer.Option(help="Also write modes and more as h5, mat, dat or vtkhdf.")
    ] = None,
    overwrite: Overwrite = False,
    device: DeviceOption = "auto",
    memory_limit: MemoryLimit = None,
) -> None:
    """Find a few coordinates for each snapshot, and write them as embedding.csv."""
    from gpu_dr.cli.model_folder import configured, embed_to_folder

    settings = {
        "n_components": count_or_word(n_components),
        "n_neighbors": n_neighbors,
        "n_landmarks": n_landmarks,
        "reg": reg,
        "gamma": gamma,
        "kernel_floor": kernel_floor,
        "center": center,
        "decoder": decoder,
        "fill": fill,
        "min_valid": min_valid,
        "outliers": outliers,
        "device": device,
        "memory_limit": memory_limit,
    }
    embed_to_folder(
        configured("embed", method, **settings).set_params(weights=parse_weights(weights)),
        stack,
        output,
        overwrite=overwrite,
        plot=plot,
        save_model=save_model or compact,
        compact=compact,
        export=export,
    )
