"""A small recording, and writers of each kind of container."""

import h5py
import numpy as np
from scipy.io import savemat

FIELDS = np.random.default_rng(0).normal(size=(7, 2, 4, 5))
U, V = FIELDS.swapaxes(0, 1)
X, Y = np.arange(5.0), np.arange(4.0) / 2


def write_hdf5(path, arrays, **options):
    with h5py.File(path, "w") as file:
        for name, array in arrays.items():
            file.create_dataset(name, data=array, **(options if np.ndim(array) else {}))


def write_mat73(path, arrays):
    def put(name, value):
        if isinstance(value, str):
            value, kind = np.array([list(map(ord, value))], np.uint16), "char"
        elif (value := np.atleast_2d(value)).dtype == object:
            refs = [put(f"#refs#/{name}{n}", cell).ref for n, cell in enumerate(value.flat)]
            value, kind = np.array(refs, h5py.ref_dtype).reshape(value.shape), "cell"
        else:
            kind = "double"
        dataset = file.create_dataset(name, data=value.T if value.size else [0, 0])
        dataset.attrs["MATLAB_class"] = np.bytes_(kind)
        if not value.size:
            dataset.attrs["MATLAB_empty"] = 1
        return dataset

    with h5py.File(path, "w", userblock_size=512) as file:
        for name, array in arrays.items():
            put(name, array)
    with open(path, "r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")


WRITERS = {
    "a.npz": lambda path, arrays: np.savez(path, **arrays),
    "packed.npz": lambda path, arrays: np.savez_compressed(path, **arrays),
    "a.h5": write_hdf5,
    "packed.h5": lambda path, arrays: write_hdf5(path, arrays, compression="gzip"),
    "v6.mat": savemat,
    "v7.mat": lambda path, arrays: savemat(path, arrays, do_compression=True),
    "v73.mat": write_mat73,
}


def cells(rows):
    array = np.empty((len(rows), len(rows[0])), object)
    for place in np.ndindex(array.shape):
        array[place] = rows[place[0]][place[1]]
    return array
