"""gpu-dr demo background: the paper's filtering case."""

from typing import Annotated

import typer

from gpu_dr.cli.options import DeviceOption, MemoryLimit, Output, Overwrite

_FRAMES, _COUNTS = 100, range(1, 7)


def command(
    output: Output,
    size: Annotated[int, typer.Option(min=32, max=2048, help="Pixels along each side.")] = 1024,
    overwrite: Overwrite = False,
    device: DeviceOption = "auto",
    memory_limit: MemoryLimit = None,
) -> None:
    """Clean generated particle images with every method, and report each one's error."""
    from gpu_dr.backend.device import select_device
    from gpu_dr.background.study import Study
    from gpu_dr.background.study_page import findings, study_page
    from gpu_dr.datasets.particles import ParticleSequence
    from gpu_dr.report.page import PAGE_NAME, report_folder

    held = 4 * _FRAMES * size**2  # recorded and ideal frames, and cleaned ones of 16 bits
    select_device("cpu", memory_limit).require(held, "The demo", "lower --size")
    with report_folder(output, overwrite=overwrite) as folder:
        sequence = ParticleSequence(_FRAMES, (size, size))
        study = Study(sequence, device=device, memory_limit=memory_limit)
        scores = study.every_method(_COUNTS)
        study_page(study, scores).write(folder)
    print(*findings(scores), f"Wrote {output / PAGE_NAME}", sep="\n")
