"""gpu-dr demo wake: the transient cylinder wake of Mendez (2023), generated."""

from typing import Annotated

import typer

from gpu_dr.cli.options import DeviceOption, MemoryLimit, Output, Overwrite


def command(
    context: typer.Context,
    output: Output,
    snapshots: Annotated[int, typer.Option(min=100, help="The length of the record.")] = 13_200,
    overwrite: Overwrite = False,
    device: DeviceOption = "auto",
    memory_limit: MemoryLimit = None,
) -> None:
    """Compare the methods on a generated cylinder wake whose free stream slows down."""
    from gpu_dr.cli.comparison_folder import compare_to_folder
    from gpu_dr.datasets import wake

    speed = wake.free_stream(snapshots)
    result = compare_to_folder(
        *(wake.transient_wake(snapshots), output, "A generated cylinder wake", context),
        overwrite=overwrite,
        n_components=range(1, 11),
        shown=3,
        color=speed,
        color_label="free stream (m/s)",
        length=wake.DIAMETER,
        speed=speed,
        device=device,
        memory_limit=memory_limit,
    )
    shedding = next(row for row in result.frequencies if row["frequency"])
    for end, stream in zip(("start", "end"), wake.SPEEDS, strict=True):
        print(
            f"Shedding at the {end}: {shedding[f'frequency_at_{end}']:.1f} Hz, "
            f"St = {shedding[f'strouhal_at_{end}']:.3f}. "
            f"The generator has {wake.STROUHAL * stream / wake.DIAMETER:.1f} Hz."
        )
