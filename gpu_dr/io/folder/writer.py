"""Reading, computing and writing images on all cores, in bounded memory, each file whole."""

import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path

import numpy as np
import xxhash

from gpu_dr.backend.arrays import to_host
from gpu_dr.backend.stages import stage
from gpu_dr.backend.threads import map_ahead, single_threaded_blas, spans
from gpu_dr.errors import OutputError, warn
from gpu_dr.io.folder.checks import check_neighbours, check_plan
from gpu_dr.io.folder.journal import Journal
from gpu_dr.io.folder.plan import ImageFile, Plan, folder_of_files
from gpu_dr.io.formats import suffix_of
from gpu_dr.io.images import open_images
from gpu_dr.io.images.photron import HEADER_SUFFIXES, file_beside
from gpu_dr.io.images.writing import write_images
from gpu_dr.io.naming import some_names
from gpu_dr.io.output import (
    check_disk_space,
    check_output,
    explaining_failure,
    locked,
    remove_partial_files,
    watch_inputs,
    whole_file,
    whole_file_in_locked_folder,
)
from gpu_dr.io.stack import Stack

_BLOCK_BYTES = 2**24
_WholeFile = Callable[[Path], AbstractContextManager[Path]]


def write_one_file(stack: Stack, plan: Plan, target: Path, *, overwrite: bool) -> None:
    inputs = stack.source.files()
    check_output(target, overwrite=overwrite, inputs=inputs)
    check_disk_space(target, stack.nbytes)
    whole = partial(whole_file, overwrite=overwrite, inputs=inputs)
    for _ in _Writer(stack, plan, target.parent, whole).write(plan.files):
        pass


def write_folder(stack: Stack, folder: Path, *, overwrite: bool, resume: bool, job: str) -> None:
    plan = folder_of_files(stack)
    check_plan(stack, plan, folder, overwrite=overwrite, resume=resume)
    for note in plan.notes:
        warn(note)
    verify_inputs = watch_inputs(stack.source.files())
    folder.mkdir(parents=True, exist_ok=True)
    with explaining_failure(folder), locked(folder / ".gpu-dr-lock", folder):
        if others := check_neighbours(plan, folder, overwrite=overwrite, resume=resume):
            warn(f"{folder} also holds images that this job does not write: {some_names(others)}.")
        journal, identity = Journal(folder), _identity(stack, plan, job)
        finished = _finished(stack, plan, folder, journal, identity, bool(job)) if resume else []
        if (finished is None or journal.identity not in (identity, None)) and not overwrite:
            raise OutputError(
                f"{folder} holds the output of another job: its inputs or settings differ. "
                "Choose another folder, or ask to overwrite it."
            )
        done = {file.name for file in finished or ()}
        remaining = [file for file in plan.files if file.name not in done]
        check_disk_space(folder, stack.nbytes * len(remaining) / len(plan.files))
        remove_partial_files(folder)
        may_replace = overwrite or resume or journal.identity == identity
        whole = partial(whole_file_in_locked_folder, overwrite=may_replace)
        journal.begin(identity, sorted(done))
        for names in _Writer(stack, plan, folder, whole).write(remaining):
            journal.add(names)
        verify_inputs()
        journal.end()


class _Writer:
    def __init__(self, stack: Stack, plan: Plan, folder: Path, whole: _WholeFile) -> None:
        self.stack, self.plan, self.folder, self.whole = stack, plan, folder, whole
        self.per_snapshot = stack.n_points // plan.image_points
        snapshots = max(1, _BLOCK_BYTES // (stack.n_points * stack.dtype.itemsize))
        self.per_block = snapshots * self.per_snapshot

    def write(self, files: list[ImageFile]) -> Iterator[list[str]]:
        """Yields finished names. Short files go a block to a core, and long ones in turn."""
        short = [file for file in files if len(file.images) <= self.per_block]
        longest = max((len(file.images) for file in short), default=1)
        batches = [short[span] for span in spans(len(short), self.per_block // longest)]
        total = sum(len(file.images) for file in files)
        with stage("write images", total=total) as running, single_threaded_blas():
            for batch in map_ahead(self._write_batch, batches):
                running.done += sum(len(file.images) for file in batch)
                yield [file.name for file in batch]

            def streamed(images: np.ndarray) -> Iterator[np.ndarray]:
                parts = [images[span] for span in spans(len(images), self.per_block)]
                for block in map_ahead(self._read, parts):
                    yield from block
                    running.done += len(block)

            for file in files:
                if len(file.images) > self.per_block:
                    self._write_file(file, streamed(file.images))
                    yield [file.name]

    def _read(self, images: np.ndarray) -> list[np.ndarray]:
        frames, rows = np.unique(images // self.per_snapshot, return_inverse=True)
        block = to_host(self.stack.read(frames)).reshape(len(frames), -1, *self.plan.image_shape)
        return [
            block[row, side] for row, side in zip(rows, images % self.per_snapshot, strict=True)
        ]

    def _write_batch(self, batch: list[ImageFile]) -> list[ImageFile]:
        images = iter(self._read(np.concatenate([file.images for file in batch])))
        for file in batch:
            self._write_file(file, [next(images) for _ in file.images])
        return batch

    def _write_file(self, file: ImageFile, images: Iterable[np.ndarray]) -> None:
        target, shape = self.folder / file.name, (len(file.images), *self.plan.image_shape)
        with self.whole(target) as hidden:
            write_images(hidden, target, images, shape, self.stack.dtype, file.model, file.pages)
            if file.model and suffix_of(target) == ".mraw":
                self._copy_header(Path(file.model), target)

    def _copy_header(self, model: Path, video: Path) -> None:
        header = file_beside(model, *HEADER_SUFFIXES)
        with self.whole(video.with_name(header.name)) as hidden:
            shutil.copyfile(header, hidden)


def _identity(stack: Stack, plan: Plan, job: str) -> str:
    layout = [
        (file.name, file.images.tobytes(), np.asarray(file.pages).tolist()) for file in plan.files
    ]
    facts = (job, stack.shape, stack.dtype.str, stack.source.fingerprint(), layout)
    return xxhash.xxh3_128_hexdigest(ascii(facts).encode())


def _finished(
    stack: Stack, plan: Plan, folder: Path, journal: Journal, identity: str, names_settings: bool
) -> list[ImageFile] | None:
    """The files that this job has already written there. None if another job wrote them."""
    if journal.identity not in (identity, None):
        return None
    present = [file for file in plan.files if (folder / file.name).exists()]
    finished = [file for file in present if journal.identity is None or journal.lists(file.name)]
    is_proven = journal.identity is not None and names_settings
    return finished if is_proven or _would_repeat(stack, plan, folder, finished) else None


def _would_repeat(stack: Stack, plan: Plan, folder: Path, finished: list[ImageFile]) -> bool:
    """Whether this job gives the first and the last finished file the pixels that they have."""
    samples = finished[:1] + finished[1:][-1:]
    with tempfile.TemporaryDirectory(prefix=".gpu-dr-", dir=folder) as scratch:
        for _ in _Writer(stack, plan, Path(scratch), whole_file).write(samples):
            pass
        for file in samples:
            old, new = (open_images(Path(place, file.name)) for place in (folder, scratch))
            if (old.shape, old.dtype) != (new.shape, new.dtype) or not all(
                np.array_equal(a, b, equal_nan=True) for a, b in zip(old, new, strict=True)
            ):
                return False
    return True
