"""Writing a file or a set of files whole or not at all, and never over an input."""

import errno
import io
import os
import secrets
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import xxhash

from gpu_dr.backend.memory import format_bytes
from gpu_dr.errors import GpuDrError, InputError, OutputError

_NO_ROOM = (errno.ENOSPC, errno.EFBIG, errno.EDQUOT)


class CheckedFile(io.BufferedWriter):
    """A file to hand to libraries that would write straight to a plain one's descriptor.

    NumPy's `tofile` and Pillow then drop the last bytes in silence on a full disk. This file has
    no descriptor, so they fall back on `write`.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        super().__init__(io.FileIO(os.fspath(path), "w"))

    def fileno(self) -> int:
        raise io.UnsupportedOperation("fileno")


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
        raise OutputError(f"{path} exists. Choose another name, or give overwrite=True.")


def check_disk_space(path: str | os.PathLike[str], n_bytes: float) -> None:
    target = Path(path).absolute()
    free = shutil.disk_usage(next(p for p in (target, *target.parents) if p.exists())).free
    if n_bytes > free:  # what a killed run left for this path is cleared before it is written
        leftovers = target.parent.glob(_hidden(target, "*.partial").name)
        free += sum(leftover.stat().st_size for leftover in leftovers)
    if n_bytes > free:
        raise OutputError(
            f"Writing {path} needs {format_bytes(n_bytes)}, but its disk has "
            f"{format_bytes(free)} free. Make room, or choose another disk."
        )


def watch_inputs(inputs: Iterable[Path]) -> Callable[[], None]:
    """A function that raises if one of the files has been changed or removed since this call."""
    before = {path: _condition(path) for path in inputs}

    def verify() -> None:
        for path, condition in before.items():
            if _condition(path) != condition:
                raise InputError(
                    f"{path} was changed or removed while it was in use. "
                    "Run again once it is at rest."
                )

    return verify


@contextmanager
def blaming_changes(inputs: Iterable[Path]) -> Iterator[Callable[[], None]]:
    """If the block fails and one of the files has changed, say that. Yields `watch_inputs`."""
    verify = watch_inputs(inputs)
    try:
        yield verify
    except Exception:
        verify()
        raise


@contextmanager
def atomic_write(
    path: str | os.PathLike[str],
    *,
    overwrite: bool = False,
    inputs: Iterable[Path] = (),
    durable: bool = False,
) -> Iterator[Path]:
    """Yield a hidden path to write and close; it takes the place of `path` on success.

    That happens only if `inputs` stayed as they were. A `durable` file also survives a power
    cut from the moment that the block ends, so what it was made from may then be deleted.
    """
    target, inputs = Path(path), list(inputs)
    check_output(target, overwrite=overwrite, inputs=inputs)
    with _claimed(target) as partial:
        with blaming_changes(inputs) as verify_inputs:
            yield partial
        verify_inputs()
        if durable:
            with open(partial, "r+b") as file:
                os.fsync(file.fileno())
        check_output(target, overwrite=overwrite)  # another program may have made it meanwhile
        os.replace(partial, target)
        if durable:
            _sync_names(target.parent)


@contextmanager
def atomic_write_in_locked_folder(target: Path, *, overwrite: bool) -> Iterator[Path]:
    """`atomic_write` for one of thousands, without a lock each. See `remove_partial_files`."""
    partial = target.with_name(f".{secrets.token_hex(6)}.partial")
    with explaining_failure(target):
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield partial
            check_output(target, overwrite=overwrite)
            os.replace(partial, target)
        finally:
            partial.unlink(missing_ok=True)


def remove_partial_files(locked_folder: Path) -> None:
    """Clear what a killed run left of `atomic_write_in_locked_folder`."""
    for partial in locked_folder.rglob(f".{'[0-9a-f]' * 12}.partial"):
        partial.unlink()


@contextmanager
def atomic_folder(
    path: str | os.PathLike[str],
    names: Sequence[str],
    *,
    overwrite: bool = False,
    inputs: Iterable[Path] = (),
) -> Iterator[Path]:
    """Yield a hidden folder to write `names` to; on success they move to the folder `path`.

    The first name is the last to arrive, so the set is whole wherever that file stands. Put the
    job's long work inside the block: outputs are checked before it, and `inputs` during it.
    """
    folder, inputs = Path(path), list(inputs)
    if folder.exists() and not folder.is_dir():
        raise OutputError(f"{folder} is a file. Give the name of a folder.")
    ready = _hidden(folder / names[0], "ready")
    with _gone_if_unused(folder), _claimed(folder / names[0]) as partial:
        if (
            ready.is_dir() and not ready.is_symlink()
        ):  # a run was killed while it moved its files in
            _move_in(ready, folder, names[0])
        for name in names:
            check_output(folder / name, overwrite=overwrite, inputs=inputs)
        partial.mkdir()
        with blaming_changes(inputs) as verify_inputs:
            yield partial
        verify_inputs()
        for written in _files_in(partial):
            check_output(folder / written, overwrite=overwrite, inputs=inputs)
        os.replace(partial, ready)
        _move_in(ready, folder, names[0])


@contextmanager
def locked(lock_file: Path, output: Path) -> Iterator[None]:
    """The system frees the lock when its process dies, so a crash blocks no later run."""
    from filelock import FileLock, Timeout

    lock = FileLock(lock_file)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise OutputError(f"Another run is writing {output}. Wait, or choose another.") from None
    try:
        yield
    finally:
        with suppress(OSError):  # Windows refuses, and removes it on release instead
            lock_file.unlink()
        lock.release()


@contextmanager
def explaining_failure(output: Path) -> Iterator[None]:
    """The system's error names a hidden file or none, and no remedy."""
    try:
        yield
    except OSError as error:
        if isinstance(error, GpuDrError) or error.errno not in _NO_ROOM:
            raise
        raise OutputError(
            f"{output} cannot be written: {os.strerror(error.errno or 0)}. "
            "Make room, or choose another disk."
        ) from error


@contextmanager
def _claimed(target: Path) -> Iterator[Path]:
    """Keep other runs off `target`, and yield a hidden name beside it that is gone afterwards."""
    lock_file = _hidden(target, "lock")
    # Where a lock does not reach other machines, the random part still keeps two runs apart.
    partial = _hidden(target, f"{secrets.token_hex(4)}.partial")
    with explaining_failure(target):
        target.parent.mkdir(parents=True, exist_ok=True)
        was_killed = lock_file.exists()
        with locked(lock_file, target):
            if was_killed:
                for leftover in target.parent.glob(_hidden(target, "*.partial").name):
                    _remove(leftover)
            try:
                yield partial
            finally:
                _remove(partial)


@contextmanager
def _gone_if_unused(folder: Path) -> Iterator[None]:
    is_new = not folder.exists()
    try:
        yield
    finally:
        if is_new:
            with suppress(OSError):  # it is not empty
                folder.rmdir()


def _hidden(target: Path, ending: str) -> Path:
    """A hash, since the name itself may be as long as a name can be."""
    key = xxhash.xxh32_hexdigest(os.fsencode(os.path.normcase(target.name)))
    return target.parent / f".gpu-dr-{key}.{ending}"


def _move_in(ready: Path, folder: Path, last: str) -> None:
    """Old files go before new ones come, so the two never stand together. May be repeated."""
    names = sorted(_files_in(ready), key=Path(last).__eq__)
    for name in reversed(names):
        (folder / name).unlink(missing_ok=True)
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        os.replace(ready / name, folder / name)
    shutil.rmtree(ready)


def _files_in(folder: Path) -> list[Path]:
    return [path.relative_to(folder) for path in folder.rglob("*") if path.is_file()]


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


def _condition(path: Path) -> tuple[int, int, int] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns, status.st_ino


def _sync_names(folder: Path) -> None:
    with suppress(OSError):  # Windows, and some network disks, cannot open or sync a folder
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
