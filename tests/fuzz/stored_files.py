"""Fuzzing the loaders of archives and models, and the use of what they load. See driver.py.

Checksums would turn away nearly every input, so most inputs are sealed with the right ones
first. Those that start as HDF5 does are taken as they are.
"""

import functools
import itertools
import json
import tempfile
import zlib
from pathlib import Path

import numpy as np

from tests.fuzz.driver import Target, main

HDF5 = b"\x89HDF"
NEXT_PIECE, NEXT_PART = b"<piece>", b"<part>"
MOST_EDITS = 4


def written_by(write):
    with tempfile.TemporaryDirectory() as folder:
        write(path := Path(folder, "forged.h5"))
        return path.read_bytes()


def archive_seeds(folder):
    import gpu_dr as dr
    from gpu_dr.io.stored.archive.deflate import inflate, split_parts
    from tests.stored import forgery, samples

    wild = samples.fields(n=300).astype("f4")
    wild[5, 0, 1, 1] = np.inf
    records = samples.fields(n=40), wild, samples.frames(), np.full((3, 5), 0.1)
    for record in records:
        path = dr.compress(record, folder / "seed.h5", error=0.02, overwrite=True).path
        *pieces, header = forgery.pieces_of(path)
        parts = (split_parts(piece, len(inflate(piece, 2**16)[0]) // 4) for piece in pieces)
        text = json.dumps(forgery.unpack_header(header), separators=",:").encode()
        yield NEXT_PIECE.join([text, *map(NEXT_PART.join, parts)])
    yield path.read_bytes()


def seal_archive(data):
    from gpu_dr.io.stored.archive.deflate import join_parts
    from tests.stored.forgery import forge_archive

    if data.startswith(HDF5):
        return data
    text, *pieces = data.split(NEXT_PIECE)
    pieces = [join_parts(piece.split(NEXT_PART)) for piece in pieces]
    return written_by(lambda path: forge_archive(path, [*pieces, zlib.compress(text, wbits=-15)]))


def read_archive(path):
    from gpu_dr.io.stored.archive.reader import check_archive, open_archive

    stack = open_archive(path)
    for frame in (0, len(stack) - 1):
        assert stack[frame].shape == stack.shape[1:]
    check_archive(path)


@functools.cache
def state_of(name):
    from gpu_dr.io.stored.model_file import read_model
    from tests.stored import samples

    folder = tempfile.TemporaryDirectory()  # kept as long as the state, which may refer to it
    samples.fit(name).save(path := Path(folder.name, "model.h5"))
    return *read_model(path), folder


def names_in(family):
    from tests.stored import samples

    return getattr(samples, family)


def model_seeds(family, _):
    for number in range(len(names_in(family))):
        yield bytes([number])
    yield seal_model(family, b"\0")


def seal_model(family, data):
    """The first byte picks a sample, and each four more a place in it and a change."""
    from gpu_dr.io.stored.model_file import write_model
    from tests.stored.forgery import changed, places

    if data.startswith(HDF5) or not data:
        return data
    names = names_in(family)
    kind, state, _ = state_of(names[data[0] % len(names)])
    edits = zip(*[iter(data[1:])] * 4, strict=False)
    for high, low, way, detail in itertools.islice(edits, MOST_EDITS):
        if found := list(places(state)):
            state = changed(state, found[(256 * high + low) % len(found)], way, detail)
    return written_by(lambda path: write_model(path, kind, state))


def use_model(path):
    import gpu_dr as dr
    from tests.stored.samples import use

    with np.errstate(all="ignore"):  # made-up numbers may overflow; that is still data
        use(dr.load_model(path, device="cpu"))


def models(family):
    seeds, seal = (functools.partial(function, family) for function in (model_seeds, seal_model))
    return Target("model.h5", seeds, use_model, seal)


TARGETS = {
    "archive": Target("run.h5", archive_seeds, read_archive, seal_archive, (NEXT_PIECE, NEXT_PART)),
    "model": models("REDUCTIONS"),
    "background": models("BACKGROUNDS"),
    "regimes": models("LIBRARIES"),
}

if __name__ == "__main__":
    main(TARGETS)
