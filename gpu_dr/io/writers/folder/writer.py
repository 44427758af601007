"""Reading, computing and writing images on all cores, in bounded memory, each file whole."""

import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, closing
from functools import partial
from pathlib import Path

import numpy as np
import xxhash

from gpu_dr.backend.arrays import to_host
from gpu_dr.backend.cluster import Cluster
from gpu_dr.backend.stages import Stage, stage
from gpu_dr.backend.threads import map_ahead, single_threaded_blas, spans
from gpu_dr.data.stack import Stack
from gpu_dr.errors import OutputError, warn
from gpu_dr.io.formats import open_file, suffix_of
from gpu_dr.io.output import (
    atomic_write,
    atomic_write_in_locked_folder,
    blaming_changes,
    check_disk_space,
    check_output,
    explaining_failure,
    locked,
    remove_partial_files,
    watch_inputs,
)
from gpu_dr.io.readers.images.photron import HEADER_SUFFIXES, file_beside
from gpu_dr.io.writers.folder.checks import JOURNAL_NAME, Journal, check_neighbours, check_plan
from gpu_dr.io.writers.folder.plan import ImageFile, Plan, folder_of_files
from gpu_dr.io.writers.images import write_images

_BLOCK_BYTES = 2**24
_WholeFile = Callable[[Path], AbstractContextManager[Path]]


def write_one_file(stack: Stack, plan: Plan, target: Path, *, overwrite: bool) -> None:
    inputs = stack.source.files()
    check_output(target, overwrite=overwrite, inputs=inputs)
    check_disk_space(target, stack.nbytes)
    whole = partial(atomic_write, overwrite=overwrite, inputs=inputs)
    for _ in _Writer(stack, plan, target.parent, whole).write(plan.files):
        pass


def write_folder(stack: Stack, folder: Path, *, overwrite: bool, resume: bool, job: str) -> None:
    inputs = stack.source.files()
    verify_inputs = watch_inputs(inputs)  # from before the plan, which reads some of them
    plan = folder_of_files(stack)
    check_plan(stack, plan, folder, overwrite=overwrite, resume=resume)
    for note in plan.notes:
        warn(note)
    folder.mkdir(parents=True, exist_ok=True)
    with (
        explaining_failure(folder),
        locked(folder / ".gpu-dr-lock", folder),
        blaming_changes(inputs),
    ):
        check_neighbours(plan, folder, overwrite=overwrite, resume=resume)
        journal, identity = Journal(folder), _identity(stack, plan, job)
        finished = _finished(stack, plan, folder, journal, identity, bool(job)) if resume else []
        if (finished is None or journal.identity not in (identity, None)) and not overwrite:
            raise OutputError(
                f"{folder} holds the output of another job: its inputs or settings differ. "
                "Choose another folder, or give overwrite=True."
            )
        done = {file.name for file in finished or ()}
        remaining = [file for file in plan.files if file.name not in done]
        check_disk_space(folder, stack.nbytes * len(remaining) / len(plan.files))
        remove_partial_files(folder)
        # What stands under these names may go, as was checked; and a worker may write one twice.
        writer = _Writer(
            stack, plan, folder, partial(atomic_write_in_locked_folder, overwrite=True)
        )
        journal.begin(identity, sorted(done))
        cluster = stack.cluster
        write = partial(writer.write_on_workers, cluster=cluster) if cluster else writer.write
        for names in write(remaining):
            journal.add(names)
        verify_inputs()
        journal.end()


class _Writer:
    def __init__(self, stack: Stack, plan: Plan, folder: Path, whole: _WholeFile) -> None:
        self.stack, self.folder, self.whole = stack, folder, whole
        self.image_shape = plan.image_shape
        self.per_snapshot = stack.n_points // plan.image_points
        snapshots = max(1, _BLOCK_BYTES // (stack.n_points * stack.dtype.itemsize))
        self.per_block = snapshots * self.per_snapshot

    def write(self, files: list[ImageFile]) -> Iterator[list[str]]:
        """Yields finished names. Short files go a block to a core, and long ones in turn."""
        batches, long = self._sort(files)
        with stage("write images", total=_count(files)) as running, single_threaded_blas():
            for batch in map_ahead(self._write_batch, batches):
                running.done += _count(batch)
                yield [file.name for file in batch]
            for file in long:
                self._write_file(file, self._streamed(file.images, running))
                yield [file.name]

    def write_on_workers(self, files: list[ImageFile], cluster: Cluster) -> Iterator[list[str]]:
        """The same, without an image passing through this process."""
        batches, long = self._sort(files)
        batches += [[file] for file in long]
        with (
            stage("write images", total=_count(files)) as running,
            closing(cluster.map(self._write_on_worker, ((batch,) for batch in batches))) as done,
        ):
            for batch, names in zip(batches, done, strict=True):
                running.done += _count(batch)
                yield names

    def _write_on_worker(self, batch: list[ImageFile]) -> list[str]:
        if not (self.folder / JOURNAL_NAME).exists():
            raise OutputError(f"A worker cannot see {self.folder}. Write to a disk that all share.")
        if _count(batch) <= self.per_block:
            return [file.name for file in self._write_batch(batch)]
        return [name for names in self.write(batch) for name in names]

    def _sort(self, files: list[ImageFile]) -> tuple[list[list[ImageFile]], list[ImageFile]]:
        """Batches of short files that fill a block, and the files that are longer than one."""
        short = [file for file in files if len(file.images) <= self.per_block]
        longest = max((len(file.images) for file in short), default=1)
        batches = [short[span] for span in spans(len(short), self.per_block // longest)]
        return batches, [file for file in files if len(file.images) > self.per_block]

    def _streamed(self, images: np.ndarray, running: Stage) -> Iterator[np.ndarray]:
        parts = [images[span] for span in spans(len(images), self.per_block)]
        for block in map_ahead(self._read, parts):
            yield from block
            running.done += len(block)

    def _read(self, images: np.ndarray) -> list[np.ndarray]:
        frames, rows = np.unique(images // self.per_snapshot, return_inverse=True)
        block = to_host(self.stack.read(frames)).reshape(len(frames), -1, *self.image_shape)
        return [
            block[row, side] for row, side in zip(rows, images % self.per_snapshot, strict=True)
        ]

    def _write_batch(self, batch: list[ImageFile]) -> list[ImageFile]:
        images = iter(self._read(np.concatenate([file.images for file in batch])))
        for file in batch:
            self._write_file(file, [next(images) for _ in file.images])
        return batch

    def _write_file(self, file: ImageFile, images: Iterable[np.ndarray]) -> None:
        target, shape = self.folder / file.name, (len(file.images), *self.image_shape)
        with self.whole(target) as hidden:
            write_images(hidden, target, images, shape, self.stack.dtype, file.model, file.pages)
            if isinstance(file.model, str) and suffix_of(target) == ".mraw":
                self._copy_header(Path(file.model), target)

    def _copy_header(self, model: Path, video: Path) -> None:
        header = file_beside(model, *HEADER_SUFFIXES)
        with self.whole(video.with_name(header.name)) as hidden:
            shutil.copyfile(header, hidden)


def _count(files: list[ImageFile]) -> int:
    return sum(len(file.images) for file in files)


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
        for _ in _Writer(stack, plan, Path(scratch), atomic_write).write(samples):
            pass
        for file in samples:
            old, new = (open_file(Path(place, file.name)) for place in (folder, scratch))
            if (old.shape, old.dtype) != (new.shape, new.dtype) or not all(
                np.array_equal(a, b, equal_nan=True) for a, b in zip(old, new, strict=True)
            ):
                return False
    return True
