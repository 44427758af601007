"""Real files give the values that their sources document."""

import numpy as np
import pytest

from gpu_dr import load
from gpu_dr.errors import InputError
from gpu_dr.io.readers.fields.opening import holds_field, open_fields

pytestmark = pytest.mark.filterwarnings("ignore::gpu_dr.errors.GpuDrWarning")

# The file, a snapshot's shape, its invalid vectors, units, and the vector at one position.
SAMPLES = [
    ("../jet/dat/Res00001.dat", (2, 60, 114), 0, "m/s mm", (-0.99167, 9.7917), (-0.80122, 2.0388)),
    ("davis_vc7/2C.VC7", (2, 43, 57), 57, "m/s mm", (24.855, -198.491), (-0.097945, 0.035593)),
    ("davis_vc7/3C.VC7", (3, 30, 42), 137, "m/s mm", (3.348, -6.111),
     (-0.066957, 2.03438, -0.230713)),
    ("davis_vc7/B00001.vc7", (2, 64, 64), 252, "pixel pixel", (84, 44), (0.813367, 0.841737)),
    ("davis_ascii/B00001.txt", (2, 64, 64), 2530, "m/s mm", (3.66811, 19.9902),
     (-2.28955, -2.53509)),
    ("insight_vec/Run*.vec", (2, 63, 63), 353, "m/s mm", (10.9368, -9.99936), (0.05618, -0.012743)),
    ("insight_vec/day*.vec", (2, 43, 41), 263, "pixel pixel", (1859, 1386), (-2.468438, -1.367038)),
    ("openpiv_txt/exp1_001_b.txt", (2, 22, 30), 0, "None None", (304, 192), (-0.7886, 4.7337)),
    ("openpiv_txt/interTest.txt", (2, 32, 40), 715, "None None", (19.765, 49.882), (4.335, 3.7452)),
    ("pivview/avg.dat", (3, 15, 31), 0, "m/s mm", (8.3061, 135.287), (-4.11108, -0.792437, 0)),
    ("pivview/E00A1.nc", (2, 15, 31), 0, "m/s mm", (8.3061, 135.287), (-0.5510831, -0.081283)),
    ("tecplot/*.dat", (3, 214, 289), 0, "None None", (1.48524, -6.54275),
     (254.326, -11.6666, -11.559)),
    ("matlab_v5/*.mat", (2, 64, 86), 0, "px/frame px", (177, 97), (-0.20210062, 0.17084895)),
]  # fmt: skip


@pytest.mark.parametrize(("name", "shape", "invalid", "units", "position", "vector"), SAMPLES)
def test_sample(data_dir, name, shape, invalid, units, position, vector):
    (path,) = (data_dir / "formats").glob(name)
    stack = load(path) if path.suffix in (".nc", ".mat") else open_fields(path)
    assert (stack.kind, stack.shape[1:], stack.dt) == ("fields", shape, None)
    assert f"{stack.metadata.units} {stack.metadata.length_units}" == units
    assert (np.diff(stack.x) > 0).all() and (np.diff(stack.y) > 0).all()
    assert np.isnan(stack[0]).sum() == invalid * shape[0]
    column, row = np.abs(stack.x - position[0]).argmin(), np.abs(stack.y - position[1]).argmin()
    np.testing.assert_allclose((stack.x[column], stack.y[row]), position, rtol=2e-4)
    np.testing.assert_allclose(stack[0][:, row, column], vector, rtol=1e-4)


def test_vector_tables_are_told_from_notes(data_dir):
    texts = [path for end in ("txt", "dat", "vec") for path in data_dir.rglob(f"*.{end}")]
    assert {path.name for path in texts if not holds_field(path)} == {"LICENSE.txt"}


def test_jet(data_dir):
    stack = load(data_dir / "jet/jet.npz", variable="velocity")
    assert (stack.shape, stack.dtype, stack.dt) == ((2000, 2, 60, 114), np.int16, 0.0005)
    assert np.asarray(stack).sum() == 19468057053
    text = open_fields(data_dir / "jet/dat/Res00003.dat")
    np.testing.assert_allclose(text[0], stack[2] / 1000, atol=6e-4)
    np.testing.assert_allclose(text.x, stack.x, atol=1e-3)
    with pytest.raises(
        InputError, match=r"velocity \(2000, 2, 60, 114\), spurious_index \(18, 3\)"
    ):
        load(data_dir / "jet/jet.npz")


def test_pivlab_workspace_has_a_snapshot_in_each_cell(data_dir):
    path = data_dir / "formats/matlab_v5/pivlab_jet_result.mat"
    raw, filtered = load(path), load(path, variable="u_filt,v_filt")
    assert len(raw) == 10
    np.testing.assert_allclose(raw[9][:, 20, 30], (-0.25568786, 0.21870752))
    assert 0 < (raw[0] != filtered[0]).any(axis=0).sum() <= 156


def test_matlab_73_has_matlabs_axes(data_dir):
    folder = data_dir / "formats/matlab_v73"
    assert np.asarray(load(folder / "array.mat", variable="a1x2", time_axis=0)).tolist() == [[1, 2]]
    pages = load(folder / "array.mat", variable="a2x2x2", time_axis=-1)
    assert np.asarray(pages).tolist() == [[[1, 3], [4, 2]], [[1, 2], [3, 4]]]
    assert load(folder / "partial.mat", variable="var2", time_axis=0)[5][10] == 0.5865944445478102
    for name in ("empty", "string"):
        with pytest.raises(InputError, match=name):
            load(folder / "array.mat", variable=name)
