"""gpu-dr demo"""

from pathlib import Path
from typing import Any

import typer

from gpu_dr.cli import demos
from gpu_dr.cli.every_command import add_commands
from gpu_dr.cli.options import DeviceOption, MemoryLimit, Output, Overwrite

command = typer.Typer()
add_commands(command, demos)
_SNAPSHOTS = 3000


@command.callback(invoke_without_command=True)
def embed_a_wake(
    context: typer.Context,
    output: Output = Path("gpu-dr-demo"),
    overwrite: Overwrite = False,
    device: DeviceOption = "auto",
    memory_limit: MemoryLimit = None,
) -> None:
    """Embed a generated cylinder wake with each method and write its report, or run a case."""
    if context.invoked_subcommand:
        return
    from gpu_dr.cli.model_folder import embed_to_folder
    from gpu_dr.datasets.wake import transient_wake
    from gpu_dr.methods.metrics import reconstruction_error
    from gpu_dr.models import method_named, methods_of
    from gpu_dr.report.record import write_report

    wake = transient_wake(_SNAPSHOTS)
    print("A generated wake, slowing from 12 to 8 m/s.")
    for name in methods_of("embed"):
        print()
        model = method_named(name)()
        model.set_params(n_components=3, device=device, memory_limit=memory_limit)
        embed_to_folder(model, wake, output / name, overwrite=overwrite)
        error = reconstruction_error(wake, model.reconstruct(), mean=model.mean_, device=device)
        print(f"Decoding its 3 coordinates leaves {error:.1%} of the fluctuation.")
    settings: Any = {"overwrite": overwrite, "device": device, "memory_limit": memory_limit}
    page = write_report(wake, output / "report", title="A generated cylinder wake", **settings)
    print(f"\nWrote {page}")
