"""MATLAB files whose arrays have the same shapes in MATLAB as here."""

from pathlib import Path

import numpy as np

from gpu_dr.io.description import notes
from gpu_dr.io.export.contents import Contents, saved_blocks

# Version 5 opens everywhere, but is written from memory. Larger contents stream to version 7.3.
LARGEST_V5_BYTES = 2**27
_V73_HEADER = b"MATLAB 7.3 MAT-file, Created by gpu_dr, HDF5 schema 1.00 .".ljust(116)
_V73_VERSION = bytes(8) + b"\x00\x02IM"
_CLASSES = {"float64": "double", "float32": "single", "bool": "logical"}
_CHUNK_BYTES = 2**16


def write(contents: Contents, path: Path) -> None:
    small = {**notes(contents.metadata), **contents.grid(), **contents.series}
    if contents.nbytes() <= LARGEST_V5_BYTES:
        from scipy.io import savemat

        fields = {
            n: np.asarray(stack, _stored(stack.dtype)) for n, stack in contents.fields.items()
        }
        with open(path, "wb") as file:
            savemat(file, fields | small, oned_as="column")
    else:
        _write_v73(contents, small, path)


def _stored(dtype: np.dtype) -> np.dtype:
    return np.dtype(np.float32) if dtype == np.float16 else dtype


def _write_v73(contents: Contents, small: dict[str, object], path: Path) -> None:
    import h5py

    def create(
        name: str, shape: tuple[int, ...], dtype: np.dtype, **layout: object
    ) -> h5py.Dataset:
        kept = np.uint8 if dtype.kind == "b" else dtype
        dataset = file.create_dataset(name, shape[::-1], kept, **layout)
        dataset.attrs["MATLAB_class"] = np.bytes_(_CLASSES.get(dtype.name, dtype.name))
        return dataset

    with h5py.File(path, "w", userblock_size=512) as file:
        for name, stack in contents.fields.items():
            # Time varies fastest in MATLAB's order, so chunks keep a snapshot's values together.
            frames = min(len(stack), max(1, _CHUNK_BYTES * len(stack) // stack.nbytes))
            chunks = (*stack.shape[:0:-1], frames)
            dataset = create(name, stack.shape, _stored(stack.dtype), chunks=chunks)
            for span, block in saved_blocks(stack, name):
                for first in range(0, len(block), frames):
                    piece = block[first : first + frames].T
                    dataset[..., span.start + first : span.start + first + piece.shape[-1]] = piece
        for name, value in small.items():
            if isinstance(value, str):
                codes = np.frombuffer(value.encode("utf-16-le"), "<u2")
                file[name] = codes[:, None]
                file[name].attrs.update(
                    MATLAB_class=np.bytes_("char"), MATLAB_int_decode=np.int32(2)
                )
            else:
                array = np.asarray(value)
                array = array.reshape(-1, 1) if array.ndim < 2 else array
                create(name, array.shape, _stored(array.dtype))[...] = array.T
    with open(path, "r+b") as raw:
        raw.write(_V73_HEADER + _V73_VERSION)
