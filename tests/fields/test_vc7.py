import struct

import numpy as np
import pytest

from gpu_dr.errors import InputError
from gpu_dr.io.readers.fields.opening import open_fields, read_field
from tests.fields.vc7_files import CHOSEN, PLANES, packed, vc7


@pytest.fixture
def path(tmp_path):
    return tmp_path / "B1.VC7"


@pytest.mark.parametrize("packing", [0, 2, 20])
def test_the_choice_plane_picks_each_vector(path, packing):
    path.write_bytes(vc7(packing=packing))
    np.testing.assert_array_equal(read_field(path).values, CHOSEN)


def test_scales_give_positions_signs_and_units(path):
    scales = [(1, b"0.5 1\0[mm]\0\0"), (2, b"-0.5 9\0[mm]\0\0"), (4, b"2 0\0m/s\0velocity\0")]
    path.write_bytes(vc7(scales=scales))
    field = read_field(path)
    np.testing.assert_array_equal(field.values, CHOSEN[:, ::-1] * [[[2]], [[-2]]])
    assert (field.metadata.x.tolist(), field.metadata.y.tolist()) == ([3, 7, 11], [3, 7])
    assert (field.metadata.units, field.metadata.length_units) == ("m/s", "mm")


@pytest.mark.parametrize("is_packed", [False, True])
def test_the_mask_disables_more_vectors(path, is_packed):
    mask = bytes([1, 1, 0, 1, 1, 1])
    tail = struct.pack("<i", 2) + packed(mask, 2) if is_packed else mask
    path.write_bytes(vc7(extras=5 if is_packed else 1, tail=tail))
    assert np.argwhere(np.isnan(read_field(path).values[0])).tolist() == [[0, 0], [0, 2]]


def test_frames_of_plain_vectors_are_invalid_where_zero(path):
    planes = PLANES[:4].copy()
    planes[1, 0, 0] = 0
    path.write_bytes(vc7(planes, layout=2, frames=2))
    planes[:2, 0, 0] = np.nan
    np.testing.assert_array_equal(open_fields(path), planes.reshape(2, 2, 2, 3))


@pytest.mark.parametrize(
    "content", [vc7()[:100], vc7()[:300], vc7()[:-8], vc7(nx=2**30), vc7(nx=2**30, packing=2)]
)
def test_lost_bytes_are_refused(path, content):
    path.write_bytes(content)
    with pytest.raises(InputError, match=r"B1\.VC7.*truncated"):
        read_field(path)
