"""`gpu-dr background`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from gpu_dr.cli.inputs import takes_stack
from gpu_dr.cli.options import DeviceOption, MemoryLimit, Output, Overwrite, count_or_word
from gpu_dr.errors import InputError, OutputError

_METHODS = "robust (the default), pod, kpca, isomap, lle, min, mean or median."
_WINDOW = "Frames that share a background: sliding for min, mean and median, else a stretch."


@takes_stack
def command(
    images: Any,
    output: Output,
    method: Annotated[str | None, typer.Option(help=_METHODS)] = None,
    n_components: Annotated[
        str | None, typer.Option("--n-components", "-n", help="Number of modes. Default: auto.")
    ] = None,
    window: Annotated[int | None, typer.Option(help=_WINDOW)] = None,
    as_float: Annotated[
        bool, typer.Option("--float", help="Write 32-bit floats, which keep the sign.")
    ] = False,
    preview: Annotated[
        bool, typer.Option("--preview", help="Write only a picture: to -o x.png, or beside -o x/.")
    ] = False,
    save_background: Annotated[
        Path | None, typer.Option(help="Also write each frame's background here.")
    ] = None,
    save_model: Annotated[
        Path | None, typer.Option(help="Also write the fitted background, for --model.")
    ] = None,
    model: Annotated[
        Path | None, typer.Option(help="Apply a saved background and fit none.")
    ] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Finish an interrupted run.")] = False,
    overwrite: Overwrite = False,
    device: DeviceOption = "auto",
    memory_limit: MemoryLimit = None,
) -> None:
    """Remove moving light, reflections and flare from particle images."""
    from gpu_dr.io.output import watch_inputs
    from gpu_dr.io.save import save_stack

    count = count_or_word(n_components) if n_components else None
    settings = {"method": method, "n_components": count, "window": window}
    background = _background(model, {k: v for k, v in settings.items() if v is not None})
    background.device, background.memory_limit = device, memory_limit
    background.check(images)
    if preview:
        _preview(background, images, output, overwrite)
        return

    dtype = "float32" if as_float else images.dtype
    targets = [output] if save_background is None else [output, save_background]
    if model and model.resolve() in (path.resolve() for path in (*targets, save_model) if path):
        raise OutputError(f"{model} is an input of this job. Choose another output.")
    _check_outputs(images, dtype, targets, save_model, overwrite, resume)
    verify_inputs = watch_inputs(images.source.files())
    if not background.is_fitted:
        background.fit(images)
    typer.echo(background.reason_)
    # Settings identify a fitted job; without them, `save_stack` compares finished frames.
    job = "" if model else "background"
    for target, make in zip(targets, (background.transform, background.background), strict=False):
        verify_inputs()
        save_stack(make(images, dtype=dtype), target, overwrite, resume=resume, job=job)
        typer.echo(
            f"Wrote {len(images)} {'pairs' if images.kind == 'pairs' else 'frames'} to {target}"
        )
    if save_model:
        verify_inputs()
        background.save(save_model, overwrite=overwrite)
        typer.echo(f"Wrote {save_model}")


def _background(saved: Path | None, settings: dict[str, Any]) -> Any:
    from gpu_dr.background.model import Background
    from gpu_dr.models import load_model

    if saved is None:
        return Background(**settings)
    if settings:
        raise InputError("--model brings its own settings. Leave out --method, -n and --window.")
    return load_model(saved, kind=Background.__name__)


def _preview(background: Any, images: Any, output: Path, overwrite: bool) -> None:
    from gpu_dr.background.preview import SUFFIXES, write_preview

    if output.suffix.lower() not in SUFFIXES:  # among the frames, it would be taken for one
        output = output.resolve().with_name(f"{output.resolve().name}_preview.png")
    write_preview(background, images, output, overwrite=overwrite)
    typer.echo(f"{background.reason_}\nWrote {output}")


def _check_outputs(
    images: Any, dtype: Any, targets: list[Path], model: Path | None, overwrite: bool, resume: bool
) -> None:
    """Refuse collisions and a full disk before any frame is read."""
    from gpu_dr.data.source import ComputedSource
    from gpu_dr.data.stack import Stack
    from gpu_dr.io.output import check_disk_space, check_output
    from gpu_dr.io.save import check_folder

    paths = [path.resolve() for path in (*targets, model) if path]
    if len(set(paths)) < len(paths):
        raise OutputError("-o, --save-background and --save-model each need a path of their own.")
    alike = Stack(ComputedSource(images.read, images.shape, dtype, images.source), images.metadata)
    for target in targets:
        check_folder(alike, target, overwrite=overwrite, resume=resume)
    if len(targets) > 1 and not (resume or overwrite) and len({*map(_disk_of, paths[:2])}) == 1:
        check_disk_space(targets[1], 2 * alike.nbytes)
    if model:
        check_output(model, overwrite=overwrite, inputs=images.source.files())


def _disk_of(path: Path) -> int:
    return next(each for each in (path, *path.parents) if each.exists()).stat().st_dev
