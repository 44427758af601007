"""gpu-dr demo jet: the impinging jet of Mendez (2023), from its public record."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gpu_dr.cli.options import DeviceOption, MemoryLimit, Output, Overwrite
from gpu_dr.errors import InputError

if TYPE_CHECKING:
    from gpu_dr.data.stack import Stack

_SHAPE, _DT = (2, 60, 114), 5e-4
_NPZ_SCALE = 1e-3  # it holds whole mm/s
_SLOT, _JET_SPEED = 0.004, 6.5  # m, m/s
_PROBES = [(2.0, 11.5), (3.0, 22.0), (20.0, 27.0)]  # mm: shear layer twice, then the wall jet


def command(
    context: typer.Context,
    record: Annotated[Path, typer.Argument(help="The folder of Res*.dat files, or jet.npz.")],
    output: Output,
    decoder: Annotated[str, typer.Option(help="auto, or neighbor for the paper's.")] = "auto",
    overwrite: Overwrite = False,
    device: DeviceOption = "auto",
    memory_limit: MemoryLimit = None,
) -> None:
    """Compare the methods on the public PIV record of an impinging jet."""
    from gpu_dr.cli.comparison_folder import compare_to_folder

    compare_to_folder(
        *(load_jet(record), output, "An impinging gas jet", context),
        overwrite=overwrite,
        n_components=range(1, 11),
        decoder=decoder,
        shown=4,
        probes=_PROBES,
        length=_SLOT,
        speed=_JET_SPEED,
        device=device,
        memory_limit=memory_limit,
    )


def load_jet(record: Path) -> "Stack":
    """In m/s and mm, with the sampling rate that the text files leave unsaid."""
    from gpu_dr.io.recording.load import load

    packed = record / "jet.npz" if (record / "jet.npz").is_file() else record
    options: dict[str, Any] = {}
    if packed.suffix == ".npz":
        options = {"variable": "velocity", "scale": _NPZ_SCALE}
    stack = load(packed, dt=_DT, units="m/s", length_units="mm", **options)
    if stack.shape[1:] != _SHAPE:
        raise InputError(
            f"{record} holds snapshots of shape {stack.shape[1:]}, and the jet's have {_SHAPE}. "
            "For other data, use gpu-dr compare."
        )
    return stack
