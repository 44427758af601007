import numpy as np
import pytest
import tifffile

from gpu_dr.errors import GpuDrWarning, InputError
from gpu_dr.io.naming import natural_order
from gpu_dr.io.readers.images import tiff
from gpu_dr.io.recording.load import load

pytestmark = pytest.mark.filterwarnings("error::gpu_dr.errors.GpuDrWarning")


def write_field(path, value, x=(0, 1, 2), units="m/s"):
    rows = "".join(f"{a} {b} {value} {-value}\n" for b in (0, 1) for a in x)
    path.write_text(f"x[mm] y[mm] u[{units}] v[{units}]\n{rows}")


def test_folder_glob_and_list_agree_among_odd_names_and_strays(write_tiffs, frames):
    names = [f"Été [a] {n}.TIF" if n % 2 else f"été [A] {n}.tiff" for n in range(1, 13)]
    folder = write_tiffs(names, frames, "run [1] (µ)")
    for stray in (
        "Thumbs.db",
        "._été [A] 2.tiff",
        "camera.log",
        "notes.txt",
        "log 1.txt",
        "log 2.txt",
    ):
        (folder / stray).write_text("Laser at 80%\n")
    (folder / "results.tif").mkdir()
    listed = [folder / name for name in names]
    for where in (folder, f"{folder}/*", f"{folder}/été [a]*.tif*", listed, set(listed)):
        np.testing.assert_array_equal(load(where), frames)
    np.testing.assert_array_equal(load(f"{folder}/* [1-3].tif*"), frames[:3])


@pytest.mark.parametrize(
    "ordered",
    [
        ["a2", "A10", "a100"],
        ["t0", "t0.25", "t0.5", "t0.75", "t1"],
        ["t0.05", "t0.1", "t0.12", "t0.3"],
        ["v1.8", "v1.9", "v1.10", "v1.11"],
        ["rec", "rec@0001", "rec@0002"],
    ],
)
def test_order(ordered):
    names = [f"{name}.dat" for name in ordered]
    assert natural_order(reversed(names)) == names


def test_a_list_keeps_its_order_with_a_note(recording, frames):
    with pytest.warns(GpuDrWarning, match="natural order"):
        assert (load(sorted(recording.iterdir()))[1] == frames[9]).all()


def test_an_unnumbered_image_is_left_out_with_a_note(recording, write_tiffs, frames):
    write_tiffs(["background.tif"], frames)
    with pytest.warns(GpuDrWarning, match=r"Left out.*background\.tif"):
        np.testing.assert_array_equal(load(recording), frames)


def test_two_series_or_two_formats_are_not_mixed_in_silence(recording, write_tiffs, frames):
    write_tiffs(["cal1.tif", "cal2.tif"], frames)
    with pytest.warns(GpuDrWarning, match="several series"):
        assert len(load(recording)) == 14
    for number in range(2):
        write_field(recording / f"v{number}.dat", 1)
    with pytest.raises(InputError, match=r"14 \.tif, 2 \.dat"):
        load(recording)


def test_a_gap_is_reported_but_an_even_stride_is_not(recording):
    assert len(load(f"{recording}/img[1357].tif")) == 4
    for number in (5, 6):
        (recording / f"img{number}.tif").unlink()
    with pytest.warns(GpuDrWarning, match=r"img4\.tif and img7\.tif; 2 missing"):
        assert len(load(recording)) == 10


def test_what_cannot_be_loaded_is_explained(tmp_path):
    for where, message in [(tmp_path, "no files"), (tmp_path / "a", "no file or"), ([], "Give a")]:
        with pytest.raises(InputError, match=message):
            load(where)
    with pytest.raises(InputError, match="No file matches"):
        load(tmp_path / "*.tif")
    (tmp_path / "a.tif.bz2").touch()
    with pytest.raises(InputError, match="Unpack"):
        load(tmp_path)


def test_opening_reads_one_file_and_files_laid_out_alike_are_never_parsed(recording, monkeypatch):
    opened, real = [], tiff.open_images
    monkeypatch.setattr(tiff, "open_images", lambda path: opened.append(path) or real(path))
    np.asarray(load(recording))
    assert opened == [recording / "img1.tif"]


def test_files_laid_out_otherwise_give_their_own_pixels(recording, frames):
    changes = [
        {"byteorder": ">"},
        {"compression": "lzw"},
        {"description": "x" * 99},
        {"bigtiff": True},
    ]
    for number, settings in enumerate(changes, 2):
        tifffile.imwrite(recording / f"img{number}.tif", frames[number - 1], **settings)
    np.testing.assert_array_equal(load(recording), frames)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda frames: frames[0].T.copy(), r"has shape \(14, 10\).*\(10, 14\)"),
        (lambda frames: frames[0].astype(np.int16), "has type int16"),
        (lambda frames: frames[:2], "holds 2 frames, not 1"),
    ],
)
def test_a_file_unlike_the_first_is_named_when_read(
    recording, write_tiffs, frames, change, message
):
    write_tiffs(["img7.tif"], [change(frames)])
    stack = load(recording)
    with pytest.raises(InputError, match=rf"img7\.tif {message}"):
        np.asarray(stack)


@pytest.mark.parametrize("compression", [None, "zlib"])
def test_multi_frame_files_may_differ_in_length(write_tiffs, frames, compression):
    parts = np.split(frames, [2, 7, 8, 10])
    stack = load(write_tiffs([f"part{n}.tif" for n in range(5)], parts, compression=compression))
    np.testing.assert_array_equal(stack[::-1], frames[::-1])


def test_fields_stack_past_a_log_and_must_share_grid_and_units(tmp_path):
    for number in range(1, 4):
        write_field(tmp_path / f"B{number}.txt", number)
    (tmp_path / "log2024.txt").write_text("Started at 10:00\n")
    assert np.asarray(load(tmp_path))[:, 1, 0, 0].tolist() == [-1, -2, -3]
    for change, message in [({"x": (1, 2, 3)}, "another grid"), ({"units": "px"}, "units")]:
        write_field(tmp_path / "B2.txt", 2, **change)
        with pytest.raises(InputError, match=rf"B2\.txt has {message}"):
            np.asarray(load(tmp_path))
    (tmp_path / "B2.txt").write_text("")
    with pytest.raises(InputError, match=r"B2\.txt"):
        np.asarray(load(tmp_path))


def test_containers_of_several_snapshots_join_in_time(tmp_path, frames):
    for number, part in enumerate(np.split(frames, [5, 6])):
        np.save(tmp_path / f"{number}.npy", part)
    np.testing.assert_array_equal(load(tmp_path), frames)


@pytest.mark.parametrize(("shape", "kind"), [((12, 10, 14), "images"), ((6, 2, 10, 14), "pairs")])
def test_containers_of_one_snapshot_stack(tmp_path, frames, shape, kind):
    snapshots = frames.reshape(shape)
    for number, snapshot in enumerate(snapshots):
        np.savez(tmp_path / f"{number}.npz", a=snapshot)
    with pytest.warns(GpuDrWarning, match="one snapshot"):
        assert load(tmp_path).kind == kind
    stack = load(tmp_path, time_axis="files")
    np.testing.assert_array_equal(stack, snapshots)
    np.testing.assert_array_equal(
        stack.read(points=slice(17, 99)), snapshots.reshape(shape[0], -1)[:, 17:99]
    )
    np.testing.assert_array_equal(load(tmp_path, time_axis=0), np.concatenate(snapshots))
