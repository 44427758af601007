"""Libraries hold a file's last bytes back, and some say nothing if those cannot be written."""

import os

import numpy as np
import pytest

import gpu_dr as dr
from gpu_dr.errors import OutputError
from gpu_dr.io.arrays import as_stack

resource = pytest.importorskip("resource")
FRAME = np.random.default_rng(0).integers(255, size=(1, 64, 96), dtype=np.uint8)
FIELDS = np.random.default_rng(0).random((9, 2, 7, 11))
WRITERS = {
    **{f"a.{suffix}": as_stack(FRAME).save for suffix in ("tif", "png", "bmp", "jpg")},
    **{f"a.{suffix}": as_stack(FIELDS).save for suffix in ("h5", "npy", "mat", "dat")},
    "model.h5": lambda path: dr.POD().fit(FIELDS).save(path),
    "archive.h5": lambda path: dr.compress(FIELDS[:1], path, error=0.1),
}


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("lacking", [1, 300])
def test_a_file_that_just_does_not_fit_is_an_error(tmp_path, name, lacking):
    WRITERS[name](path := tmp_path / name)
    room, usual = path.stat().st_size - lacking, resource.getrlimit(resource.RLIMIT_FSIZE)
    path.unlink()
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, usual[1]))
    try:
        with pytest.raises(OutputError, match="Make room"):
            WRITERS[name](path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert not os.listdir(tmp_path)
