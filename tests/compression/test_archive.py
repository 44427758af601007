import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
import scipy.fft

from gpu_dr.compression.run import compress
from gpu_dr.errors import InputError
from gpu_dr.io.recording.load import load
from gpu_dr.io.stored.archive import blocks
from gpu_dr.io.stored.archive.container import is_archive
from gpu_dr.io.stored.archive.levels import Levels, decode_levels, encode_levels
from gpu_dr.io.stored.archive.reader import check_archive, open_archive
from gpu_dr.io.stored.archive.transform import Tiling
from gpu_dr.io.stored.model_file import write_model
from tests.stored.forgery import forge_archive, pack_header, pieces_of, unpack_header

VERSION_1 = Path(__file__).parents[1] / "stored" / "archive_version_1.h5"


def version_1_input():
    """What the stored archive holds at an error of 0.02: modes, residual, gaps and an outlier."""
    time, component, y, x = np.ogrid[:300, :2, :5, :19]
    flow = 3 + np.cos(0.4 * x - 0.2 * time + component) * (1 + y) + np.sin(0.01 * time * x) / 5
    flow[:, :, 0, :2] = flow[7, 1, 3, 3] = np.nan
    flow[290, 0, 2, 2] = 9.99e9
    flow[100:104] += np.cos(y + 0.3 * x * x)
    return flow.astype("f4")


@pytest.fixture
def path(tmp_path):
    return Path(shutil.copy(VERSION_1, tmp_path / "run.h5"))


def test_version_1_still_decodes(errors):
    flow, stack = version_1_input(), load(VERSION_1)
    decoded = np.asarray(stack)
    assert (stack.dt, stack.metadata.units, stack.x[-1]) == (0.01, "m/s", 18)
    np.testing.assert_array_equal(np.isnan(decoded), np.isnan(flow))
    assert decoded[290, 0, 2, 2] == flow[290, 0, 2, 2]
    flow[290, 0, 2, 2] = np.nan
    assert errors(flow, decoded)[0] == pytest.approx(check_archive(VERSION_1).error, rel=1e-4)
    assert check_archive(VERSION_1).error <= 0.02


def test_a_snapshot_has_the_same_bits_however_it_is_read():
    stack = open_archive(VERSION_1)
    whole = np.asarray(stack)
    np.testing.assert_array_equal(stack[257], whole[257])
    np.testing.assert_array_equal(stack[[299, 3, 3, 260, 0]], whole[[299, 3, 3, 260, 0]])
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(stack))[::-7], whole[::-7])
    np.testing.assert_array_equal(stack.read(points=slice(5, 9)), whole.reshape(300, -1)[:, 5:9])


@pytest.mark.parametrize(("shape", "at_most"), [((300, 2, 16, 32), 16), ((3, 1, 400, 400), 1)])
def test_one_snapshot_costs_one_group(tmp_path, monkeypatch, shape, at_most):
    noise = np.random.default_rng(0).standard_normal(shape, "f4")
    stack = open_archive(compress(noise, tmp_path / "run.h5", error=0.3).path)
    inverse, decoded = Tiling.inverse, []

    def counting(tiling, spectra):
        decoded.append(len(spectra) * (tiling.n_points == stack.n_points))
        return inverse(tiling, spectra)

    monkeypatch.setattr(Tiling, "inverse", counting)
    stack[1]
    assert 0 < sum(decoded) <= at_most


def test_damage_names_its_snapshots_and_spares_the_rest(path):
    data = bytearray(path.read_bytes())
    data[data.index(pieces_of(path)[2]) + 20] ^= 1
    path.write_bytes(data)
    np.testing.assert_array_equal(load(path)[:256], load(VERSION_1)[:256])
    for read in (lambda: load(path)[260], lambda: check_archive(path)):
        with pytest.raises(InputError, match=r"damaged.*snapshots 256 to 299"):
            read()


def test_no_flipped_bit_or_truncation_gives_other_values(path):
    data, expected = path.read_bytes(), np.asarray(load(VERSION_1))
    rng, refused = np.random.default_rng(0), 0
    for at in [*range(0, 900, 9), *rng.integers(len(data), size=60)]:
        flipped = bytes([data[at] ^ 1 << rng.integers(8)])
        path.write_bytes(data[:at] + flipped + data[at + 1 :] if at % 5 else data[:at])
        try:
            np.testing.assert_array_equal(load(path), expected)
        except InputError:
            refused += 1
    assert refused > 120  # the rest hit padding


def test_forged_pieces_give_data_or_our_error(path):
    pieces, rng, refused = pieces_of(path), np.random.default_rng(0), 0
    for _ in range(150):
        number = rng.integers(len(pieces))
        piece = bytearray(pieces[number])
        piece[int(len(piece) * rng.random() ** 2)] = rng.integers(256)
        forge_archive(path, [*pieces[:number], bytes(piece), *pieces[number + 1 :]])
        try:
            assert np.asarray(open_archive(path)).ndim == 4
        except InputError:
            refused += 1
    assert refused > 30


@pytest.mark.parametrize(
    ("section", "change"),
    [
        ("layout", {"shape": [300, 10**6, 10**6]}),
        ("layout", {"shape": [10**12, 2, 5, 19]}),
        ("layout", {"shape": [300, -2, 5, 19]}),
        ("layout", {"rank": 10**9}),
        ("layout", {"tile": 10**9}),
        ("layout", {"group": 0}),
        ("layout", {"dtype": "object"}),
        ("layout", {"step": float("nan")}),
        ("metadata", {"kind": "program"}),
        ("metadata", {"units": ["m"]}),
        ("metadata", {"x": [0.0, 1.0]}),
        ("metadata", {"dt": "soon"}),
    ],
)
def test_a_lying_header_is_refused(path, section, change):
    *pieces, header = pieces_of(path)
    fields = unpack_header(header)
    fields[section] |= change
    forge_archive(path, [*pieces, pack_header(fields)])
    with pytest.raises(InputError, match="damaged"):
        open_archive(path)


def test_other_files_are_not_archives(tmp_path):
    write_model(tmp_path / "model.h5", "POD", {})
    (tmp_path / "text.h5").write_text("text")
    assert is_archive(VERSION_1)
    assert not any(is_archive(tmp_path / name) for name in ("model.h5", "text.h5", "none.h5", ""))
    with pytest.raises(InputError, match="It is a model"):
        open_archive(tmp_path / "model.h5")


@pytest.mark.parametrize("largest", [1, 15, 16, 17, 300, 2**50])
def test_levels_and_runs_of_any_size_come_back(largest):
    rng = np.random.default_rng(largest)
    positions = np.cumsum(rng.choice([1, 2, 15, 16, 17, 271, 10**6], 500)) - 1
    values = rng.choice([-largest, -1, 1, largest], 500).astype(float)
    decoded = decode_levels(encode_levels(Levels(positions, values)), positions[-1] + 1)
    np.testing.assert_equal(decoded, (positions, values))


def test_the_transform_is_scipys_dct_of_each_tile():
    rows = np.random.default_rng(0).standard_normal((3, 2 * 12 * 20))
    expected = scipy.fft.dctn(rows.reshape(3, 2, 2, 6, 4, 5), axes=(3, 5), norm="ortho")
    tiling = Tiling.of((2, 12, 20), 6)
    expected = expected.transpose(0, 3, 5, 1, 2, 4).reshape(3, 30, 16)
    np.testing.assert_allclose(tiling.forward(rows), expected, atol=1e-12)


@pytest.mark.parametrize("shape", [(1,), (33,), (17, 1), (2, 19, 35), (2, 3, 5, 7)])
@pytest.mark.parametrize("tile", [1, 2, 16])
def test_a_block_of_any_shape_comes_back_to_its_step(shape, tile):
    rows, tiling = np.random.default_rng(0).random((5, np.prod(shape))), Tiling.of(shape, tile)
    coded = blocks.encode_block(rows, tiling, 1e-6, in_time=True)
    np.testing.assert_allclose(blocks.decode_block(coded, 5, tiling, 1e-6, float), rows, atol=3e-6)
