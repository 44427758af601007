"""Writing a file whole or not at all, and never over an input."""

import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from gpu_dr.backend.memory import format_bytes
from gpu_dr.errors import OutputError


def check_output(
    path: str | os.PathLike[str], *, overwrite: bool = False, inputs: Iterable[Path] = ()
) -> None:
    """Refuse to replace an input at all, and any other file unless asked to."""
    if not os.path.exists(path):
        return
    if any(os.path.exists(source) and os.path.samefile(path, source) for source in inputs):
        raise OutputError(f"{path} is an input of this job. Choose another output.")
    if os.path.isdir(path):
        raise OutputError(f"{path} is a folder. Give the name of a file.")
    if not overwrite:
        raise OutputError(f"{path} exists. Choose another name, or ask to overwrite it.")


def check_disk_space(path: str | os.PathLike[str], n_bytes: float) -> None:
    target = Path(path).absolute()
    free = shutil.disk_usage(next(p for p in (target, *target.parents) if p.exists())).free
    if n_bytes > free:
        raise OutputError(
            f"Writing {path} needs {format_bytes(n_bytes)}, but its disk has "
            f"{format_bytes(free)} free. Make room, or choose another disk."
        )


@contextmanager
def whole_file(
    path: str | os.PathLike[str], *, overwrite: bool = False, inputs: Iterable[Path] = ()
) -> Iterator[Path]:
    """Yield a hidden path to write and close; it takes the place of `path` on success."""
    target, inputs = Path(path), list(inputs) if os.path.exists(path) else []
    check_output(target, overwrite=overwrite, inputs=inputs)
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{secrets.token_hex(6)}.partial")
    try:
        yield partial
        check_output(target, overwrite=overwrite)  # another run may have finished meanwhile
        os.replace(partial, target)
    finally:
        partial.unlink(missing_ok=True)
