"""gpu-dr compress"""

from typing import TYPE_CHECKING, Annotated

import typer

from gpu_dr.cli.inputs import takes_stack
from gpu_dr.cli.options import DeviceOption, MemoryLimit, Output, Overwrite

if TYPE_CHECKING:
    from gpu_dr.data.stack import Stack

Error = Annotated[
    float | None,
    typer.Option(help="Largest error, relative to the data less its mean or background: 0.1."),
]
MaxError = Annotated[
    float | None, typer.Option(help="The most by which any value may move, in the data's units.")
]
Size = Annotated[float | None, typer.Option(help="Largest size in bytes, such as 5e6.")]


@takes_stack
def command(
    stack: "Stack",
    output: Output,
    error: Error = None,
    max_error: MaxError = None,
    size: Size = None,
    overwrite: Overwrite = False,
    device: DeviceOption = "auto",
    memory_limit: MemoryLimit = None,
) -> None:
    """Store a record in an .h5 archive: lossless, or to a stated error or size."""
    from gpu_dr.compression.run import compress

    print(
        compress(
            stack,
            output,
            error,
            size,
            max_error=max_error,
            overwrite=overwrite,
            device=device,
            memory_limit=memory_limit,
        )
    )
