"""What reading leaves open, what it refuses for its size, and files that change after loading."""

import gc
import pickle

import numpy as np
import psutil
import pytest

from gpu_dr.errors import InputError
from gpu_dr.io import damage
from gpu_dr.io.recording.load import load
from tests.fields import container_files, text_files, vc7_files
from tests.loading import image_files

pytestmark = pytest.mark.filterwarnings("ignore::gpu_dr.errors.GpuDrWarning")


def text(content):
    return lambda path, _: path.write_text(content)


def container(name):
    return lambda path, frames: container_files.WRITERS[name](path, {"u": frames})


WRITERS = {
    **image_files.WRITERS,
    **{name: container(name) for name in container_files.WRITERS},
    "a.npy": np.save,
    "table.txt": text(text_files.LAYOUTS["OpenPIV"][0]),
    "zones.dat": text(text_files.SHARED_GRID),
    "a.vc7": lambda path, _: path.write_bytes(vc7_files.vc7(packing=2)),
}


def axes_for(name):
    return {"time_axis": 0} if name.endswith(".mat") else {}


def files_in_use(folder):
    process = psutil.Process()
    maps = process.memory_maps() if hasattr(process, "memory_maps") else []
    return [file.path for file in process.open_files() + maps if str(folder) in file.path]


def test_no_file_stays_open_or_mapped_and_every_stack_pickles(tmp_path, frames):
    stacks = []
    gc.disable()  # a file must not wait for the collector
    try:
        for name, write in WRITERS.items():
            write(tmp_path / name, frames)
            for where in (tmp_path / name, [tmp_path / name] * 2):
                stacks.append(stack := load(where, frames="0:", **axes_for(name)))
                values = np.asarray(stack)
                np.testing.assert_array_equal(pickle.loads(pickle.dumps(stack)), values)
        assert files_in_use(tmp_path) == []
    finally:
        gc.enable()


@pytest.mark.parametrize(
    "name", ["table.txt", "zones.dat", "a.vc7", "packing2.im7", "deep.png", "lzw.tif", "packed.h5"]
)
def test_a_piece_beyond_the_limit_is_refused_on_loading(tmp_path, frames, monkeypatch, name):
    WRITERS[name](tmp_path / name, frames)
    monkeypatch.setattr(damage, "LARGEST_PIECE_BYTES", 100)
    with pytest.raises(InputError, match=f"{name}.*the limit is 100 bytes"):
        load(tmp_path / name)


@pytest.mark.parametrize("name", ["plain.tif", "plain.cine", "packed.h5", "v6.mat", "v73.mat"])
def test_a_replaced_file_is_not_read_at_its_old_offsets(tmp_path, frames, name):
    WRITERS[name](tmp_path / name, frames)
    stack = load(tmp_path / name, **axes_for(name))
    WRITERS[name](tmp_path / name, np.tile(frames, 3))
    with pytest.raises(InputError, match=f"{name} was .* replaced"):
        np.asarray(stack)
