"""Writing several files that belong together: all of them, or none."""

import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from gpu_dr.errors import OutputError
from gpu_dr.io.output import check_output


def check_folder(
    folder: str | os.PathLike[str],
    names: Iterable[str],
    *,
    overwrite: bool = False,
    inputs: Iterable[Path] = (),
) -> None:
    """Refuse a folder that cannot take files of these names without harm."""
    inputs = list(inputs)
    for path in (Path(folder, name) for name in names):
        above = next(parent for parent in path.absolute().parents if parent.exists())
        if not above.is_dir():
            raise OutputError(f"{above} is a file. Give the name of a folder.")
        check_output(path, overwrite=overwrite, inputs=inputs)


@contextmanager
def whole_folder(
    folder: str | os.PathLike[str], *, overwrite: bool = False, inputs: Iterable[Path] = ()
) -> Iterator[Path]:
    """Yield a hidden folder to fill. On success its files join whatever else `folder` holds."""
    target = Path(folder).absolute()
    hidden = f".{secrets.token_hex(6)}.partial"
    check_folder(target, [hidden])
    partial = (target if target.exists() else target.parent) / hidden
    partial.mkdir(parents=True)
    try:
        yield partial
        if not target.exists():
            os.replace(partial, target)
            return
        names = [str(path.relative_to(partial)) for path in partial.rglob("*") if path.is_file()]
        check_folder(target, names, overwrite=overwrite, inputs=inputs)
        for name in names:
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            os.replace(partial / name, target / name)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
