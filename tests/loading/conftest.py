import numpy as np
import pytest
import tifffile


@pytest.fixture
def frames():
    """Twelve 12-bit frames, of a size that no packing or padding divides."""
    return np.random.default_rng(0).integers(0, 4096, (12, 10, 14), dtype=np.uint16)


@pytest.fixture
def write_tiffs(tmp_path):
    """Writes one array a name under a new folder, and gives that folder."""

    def write(names, images, folder="in", **settings):
        for name, image in zip(names, images, strict=False):
            path = tmp_path / folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            tifffile.imwrite(path, image, **{"photometric": "minisblack", **settings})
        return tmp_path / folder

    return write


@pytest.fixture
def recording(write_tiffs, frames):
    return write_tiffs([f"img{number}.tif" for number in range(1, 13)], frames)
