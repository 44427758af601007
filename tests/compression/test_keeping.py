"""What lets a laboratory delete its raw data: nothing lost, or only what was allowed."""

import json
import zlib
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image
from scipy.ndimage import gaussian_filter

import gpu_dr as dr
from gpu_dr.errors import GpuDrWarning
from gpu_dr.io.stored.archive.deflate import deflate, join_parts
from gpu_dr.io.stored.archive.names import decode_names


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def particles(rng, n=24, shape=(48, 64)):
    return 3000 * gaussian_filter(1.0 * (rng.random((n, *shape)) > 0.97), (0, 0.7, 0.7))


@pytest.mark.parametrize("dtype", ["u1", "u2", "i2", "u8", "f2", "f4", "f8", "?"])
@pytest.mark.parametrize("shape", [(1, 1), (300, 5), (7, 1, 3), (5, 2, 9, 4), (3, 700, 500)])
def test_without_a_target_every_bit_is_kept(rng, dtype, shape):
    bits = rng.integers(256, size=np.prod(shape) * np.dtype(dtype).itemsize, dtype="u1")
    record = (bits & 1 if dtype == "?" else bits & 0xF1).view(dtype).reshape(shape)
    result = dr.compress(record, "run.h5")
    assert (result.error, result.max_error) == (0, 0) and str(result).endswith("lossless")
    archive = dr.load("run.h5")
    assert np.asarray(archive).tobytes() == record.tobytes()
    assert np.asarray(archive[::-2]).tobytes() == record[::-2].tobytes()


def test_empty_low_bits_cost_nothing(rng):
    counts = rng.poisson(20 + particles(rng)).astype("u2")
    sizes = [dr.compress(counts << shift, f"{shift}.h5").stored_bytes for shift in (0, 4)]
    assert sizes[1] < 1.03 * sizes[0] < 0.5 * counts.nbytes


@pytest.mark.parametrize(
    ("dtype", "offset", "bound"),
    [
        ("u2", 0, 0.5),
        ("u2", 0, 1),
        ("u2", 0, 7.9),
        ("f4", 0, 3),
        ("f4", 1e5, 0.02),
        ("f4", 1e5, 1e-3),
        ("f8", 1e9, 1e-2),
        ("f2", 0, 4),
    ],
)
@pytest.mark.parametrize("error", [None, 0.3])
def test_max_error_bounds_every_value(rng, dtype, offset, bound, error):
    record = (offset + rng.normal(100 + particles(rng, 8), 5)).astype(dtype)
    result = dr.compress(record, "run.h5", error, max_error=bound)
    moved = np.abs(np.asarray(dr.load("run.h5"), float) - record).max()
    assert moved <= bound and result.max_error == pytest.approx(moved, rel=1e-3)
    assert result.region_error <= (error or np.inf)
    if bound >= 3:
        assert moved > bound / 2


@pytest.mark.parametrize("shape", [(24, 48, 64), (12, 2, 48, 64)])
def test_the_error_holds_on_the_dim_side_of_the_sheet(rng, shape):
    light = particles(rng) * np.where(np.arange(64) < 32, 1, 0.03)
    flicker = 2000 * rng.random((24, 1, 1)) * np.exp(-((np.arange(48)[:, None] - 20) ** 2) / 200)
    record = rng.normal(50 + light + flicker, 1).astype("u2")
    result = dr.compress(record.reshape(shape), "run.h5", 0.1)
    lost = np.asarray(dr.load("run.h5"), float).reshape(record.shape) - record
    squares = [(each**2).reshape(24, 3, 16, 4, 16).sum((0, 2, 4)) for each in (lost, light)]
    assert 0.06 < np.sqrt(squares[0] / squares[1]).max() < 0.11
    assert 0.09 < result.region_error <= 0.1


@pytest.mark.parametrize(
    "wild", [lambda x, rng: 99, lambda x, rng: x + 9 * rng.standard_cauchy(x.shape)]
)
def test_spurious_vectors_are_kept_and_set_no_yardstick(waves, rng, wild):
    flow = waves() - 10
    good = np.broadcast_to(rng.random(flow[:, :1].shape) > 0.01, flow.shape)
    record = np.where(good, flow, wild(flow, rng)).astype("f4")
    with pytest.warns(GpuDrWarning, match="spurious.*stored exactly"):
        dr.compress(record, "run.h5", 0.1)
    lost = np.asarray(dr.load("run.h5")) - record
    assert np.linalg.norm(lost[good]) < 0.105 * np.linalg.norm((flow - flow.mean(0))[good])
    assert np.median(np.abs(lost[~good])) == 0


def test_the_result_says_what_was_lost_and_where(waves):
    flow = waves().astype(float)
    flow[..., 26:] = 10 + (flow[..., 26:] - 10) / 5
    result = dr.compress(flow, "run.h5", 0.2)
    before, after = (x - x.mean(0) for x in (flow, np.asarray(dr.load("run.h5"))))
    curls = [np.gradient(x[:, 1], axis=2) - np.gradient(x[:, 0], axis=1) for x in (before, after)]
    stresses = [(x[:, :, None] * x[:, None]).mean(0) for x in (before, after)]
    for name, (old, new) in (("vorticity", curls), ("Reynolds stresses", stresses)):
        assert result.losses[name] == pytest.approx(
            np.linalg.norm(new - old) / np.linalg.norm(old), rel=1e-3
        )
    assert 0.5 < result.losses["upper half of the spectrum"] <= 1  # only noise lies there
    assert result.worst_region == (slice(0, 13), slice(26, 37))
    assert result.region_error == pytest.approx(
        np.linalg.norm((after - before)[..., 26:]) / np.linalg.norm(before[..., 26:]), rel=0.05
    )


def test_the_ratio_is_against_the_disk(rng):
    record = np.tile(rng.random((80, 5, 60)), (1, 10, 1))
    np.savez_compressed("small.npz", record)
    with pytest.warns(GpuDrWarning, match="larger than its source"):
        result = dr.compress(dr.load("small.npz"), "run.h5", error=1e-13)
    assert result.original_bytes == Path("small.npz").stat().st_size
    half = dr.compress(dr.load("small.npz", frames="0:40"), "half.h5")
    assert half.original_bytes == pytest.approx(result.original_bytes / 2, abs=1)


@pytest.mark.parametrize("options", [(), ("--error", 0.1)])
def test_a_decoded_folder_has_the_names_pages_and_tags(run_cli, rng, options):
    frames = rng.poisson(20 + particles(rng, 8)).astype("u2").reshape(4, 2, 48, 64)
    Path("raw").mkdir()
    for number, pair in enumerate(frames):
        tags = {"description": f"shot {number}", "extratags": [(65000, "d", 1, number / 3, False)]}
        tifffile.imwrite(f"raw/Café {number}.TIF", pair, metadata=None, compression="lzw", **tags)
    assert run_cli("compress", "raw", "--pairs", "pages", *options, "-o", "run.h5")[0] == 0
    out = run_cli("decode", "run.h5", "--check", "--against", "raw")[1]
    assert ("No value differs" if options else "Every value equals") in out
    Path("raw").rename("gone")
    assert run_cli("compress", "run.h5", "-o", "again.h5")[0] == 0
    assert run_cli("decode", "again.h5", "--frames", "1:3", "-o", "out")[0] == 0
    assert sorted(path.name for path in Path("out").glob("*.TIF")) == ["Café 1.TIF", "Café 2.TIF"]
    with tifffile.TiffFile("out/Café 2.TIF") as tiff:
        page = tiff.pages[1]
        assert (tiff.pages[0].description, page.tags[65000].value, page.compression) == (
            "shot 2",
            2 / 3,
            5,
        )
        np.testing.assert_array_equal(tiff.asarray(), dr.load("run.h5")[2], strict=True)
    tifffile.imwrite("gone/Café 3.TIF", frames[0], metadata=None)
    status, _, error = run_cli("decode", "run.h5", "--check", "--against", "gone")
    assert status == 1 and "the first being 3" in error


@pytest.mark.parametrize(("suffix", "decoded"), [("png", "png"), ("jpg", "tif")])
def test_pictures_come_back_in_a_format_that_loses_nothing(rng, suffix, decoded):
    Path("raw").mkdir()
    for number in range(2):
        Image.fromarray(rng.integers(256, size=(9, 12), dtype="u1")).save(f"raw/a{number}.{suffix}")
    dr.compress(dr.load("raw"), "run.h5")
    with pytest.warns(GpuDrWarning, match="as .tif") if suffix == "jpg" else np.errstate():
        dr.load("run.h5").save("out")
    np.testing.assert_array_equal(dr.load(f"out/*.{decoded}"), dr.load("raw"))


@pytest.mark.parametrize("name", ["../a.tif", "/a.tif", "C:a.tif", "a\\..\\..\\b.tif", ".profile"])
def test_an_archive_cannot_name_a_file_elsewhere(name):
    table = json.dumps({"names": [name], "file": [0], "page": [0], "pairing": None}).encode()
    piece = deflate(join_parts([table, join_parts([b""])]), strategy=zlib.Z_DEFAULT_STRATEGY)
    with pytest.raises(ValueError, match="no image in a folder"):
        decode_names(piece, (1, 4, 4))
