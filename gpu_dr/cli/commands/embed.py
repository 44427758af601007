"""gpu-dr embed"""

from typing import TYPE_CHECKING, Annotated

import typer

from gpu_dr.cli.inputs import takes_stack
from gpu_dr.cli.options import DeviceOption, MemoryLimit, Outliers, Output, Overwrite, count_or_word
from gpu_dr.errors import InputError

if TYPE_CHECKING:
    from gpu_dr.data.stack import Stack


@takes_stack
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
    fill: Annotated[
        str, typer.Option(help="How gaps are filled: interpolate or gappy.")
    ] = "interpolate",
    min_valid: Annotated[
        float, typer.Option(help="Leave out points that are valid less often.")
    ] = 0.5,
    outliers: Outliers = "auto",
    plot: Annotated[bool, typer.Option(help="Draw embedding.png.")] = True,
    save_model: Annotated[bool, typer.Option("--save-model", help="Also write model.h5.")] = False,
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
    from gpu_dr.cli.embedding_folder import embed_to_folder
    from gpu_dr.models import method_named

    model = method_named(method)()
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
    given = {name: value for name, value in settings.items() if value is not None}
    for name in given.keys() - model.get_params().keys():
        raise InputError(f"--{name.replace('_', '-')} does not apply to {method}. Leave it out.")
    embed_to_folder(
        model.set_params(**given),
        stack,
        output,
        overwrite=overwrite,
        plot=plot,
        save_model=save_model or compact,
        compact=compact,
        export=export,
    )
