"""gpu-dr animate"""

from typing import TYPE_CHECKING, Annotated

import typer

from gpu_dr.cli import options
from gpu_dr.cli.inputs import takes_stack

if TYPE_CHECKING:
    from gpu_dr.data.stack import Stack


@takes_stack
def command(
    stack: "Stack",
    output: options.Output,
    count: Annotated[int, typer.Option(min=1, help="How many snapshots to play.")] = 100,
    modes: Annotated[
        str | None, typer.Option(help="Play the reconstruction from these POD modes: 7,8.")
    ] = None,
    quantity: Annotated[
        str | None, typer.Option(help="vorticity (the default), speed, or a component.")
    ] = None,
    plane: options.Plane = None,
    fps: Annotated[float, typer.Option(help="Frames a second.")] = 15,
    overwrite: options.Overwrite = False,
    device: options.DeviceOption = "auto",
    memory_limit: options.MemoryLimit = None,
) -> None:
    """Write a GIF of the start of a record, or of its reconstruction."""
    import gpu_dr as dr
    from gpu_dr.io.output import check_output

    check_output(output, overwrite=overwrite, inputs=stack.source.files())
    if modes is not None:
        numbers = options.parse_list("--modes", modes, int)
        pod = dr.POD(max(1, *numbers), device=device, memory_limit=memory_limit)
        stack = pod.fit(stack).reconstruct(numbers)
    played = stack[:count]
    dr.animate(played, output, quantity=quantity, plane=plane, fps=fps, overwrite=overwrite)
    print(f"Wrote {len(played):,} of {len(stack):,} snapshots to {output}")
