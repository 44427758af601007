import os
import shutil
import threading

import numpy as np
import pytest
import tifffile
from PIL import Image

from gpu_dr.data.source import ComputedSource
from gpu_dr.data.stack import Stack
from gpu_dr.errors import GpuDrWarning, InputError, OutputError
from gpu_dr.io.arrays import as_stack, distribute
from gpu_dr.io.recording.load import load
from gpu_dr.io.save import check_folder, save_stack
from gpu_dr.io.writers.folder import writer


@pytest.fixture(autouse=True)
def two_frames_a_block(monkeypatch):
    monkeypatch.setattr(writer, "_BLOCK_BYTES", 600)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def derived(stack, function=lambda block: block // 2, on_frames=lambda frames: None):
    def compute(frames):
        on_frames(frames)
        return function(stack.read(frames))

    return Stack(ComputedSource(compute, stack.shape, stack.dtype, stack.source), stack.metadata)


def fail_from_frame_8(frames):
    if frames.max() >= 8:
        raise KeyboardInterrupt


@pytest.mark.parametrize("crop", [None, "2:,1:"])
@pytest.mark.parametrize(
    "settings", [{}, {"compression": "lzw", "predictor": True}, {"byteorder": ">"}]
)
def test_names_pages_and_tags_survive(tmp_path, out, frames, settings, crop):
    (tmp_path / "in").mkdir()
    for name, part in (("a 1.TIF", frames[:10]), ("a 2.TIF", frames[10:])):
        with tifffile.TiffWriter(
            tmp_path / "in" / name, byteorder=settings.get("byteorder")
        ) as file:
            for number, frame in enumerate(part):
                file.write(
                    frame,
                    description=f"page {number} of {name}, 5 µm".encode("cp1252"),
                    software="Camware",
                    resolution=(300, 150),
                    metadata=None,
                    extratags=[(271, "s", 0, "PCO"), (65000, "d", 2, (number, 0.5))],
                    **{key: value for key, value in settings.items() if key != "byteorder"},
                )
    derived(load(tmp_path / "in", crop=crop)).save(out)
    expected = (frames[:, 2:, 1:] if crop else frames) // 2
    for name, part in (("a 1.TIF", expected[:10]), ("a 2.TIF", expected[10:])):
        with Image.open(tmp_path / "in" / name) as old, Image.open(out / name) as new:
            assert new.n_frames == len(part)
            for number, frame in enumerate(part):
                old.seek(number), new.seek(number)
                for code in (258, 259, 262, 270, 271, 282, 283, 296, 305, 317, 65000):
                    assert new.tag_v2.get(code) == old.tag_v2.get(code)
                np.testing.assert_array_equal(new, frame)


def test_packed_twelve_bits_stay_packed_and_are_never_clipped(data_dir, out):
    stack = load(data_dir / "formats/tiff_12bit/cal.tif", crop="0:50,0:33")
    with pytest.raises(OutputError, match="does not fit its 12 bits"):
        derived(stack, lambda block: block * 4).save(out)
    assert not (out / "cal.tif").exists()
    stack.save(out)
    with Image.open(out / "cal.tif") as saved:
        assert saved.tag_v2[258] == (12,)
    np.testing.assert_array_equal(tifffile.imread(out / "cal.tif"), stack[0])


@pytest.mark.filterwarnings("ignore:JPEG")
@pytest.mark.parametrize(
    ("name", "dtype", "error"),
    [("a.png", np.uint16, 0), ("a.BMP", np.uint8, 0), ("a.jpeg", np.uint8, 2)],
)
def test_pictures_keep_their_format(tmp_path, out, frames, name, dtype, error):
    Image.fromarray(frames[0].astype(dtype)).save(tmp_path / name)
    (stack := load(tmp_path / name)).save(out)
    with Image.open(tmp_path / name) as old, Image.open(out / name) as new:
        assert (new.format, new.mode) == (old.format, old.mode)
        np.testing.assert_allclose(np.asarray(new, float), stack[0], atol=error, rtol=0)
    with pytest.warns(GpuDrWarning, match=r"saved as \.tif"):
        load(tmp_path / name, scale=0.5).save(tmp_path / "float")
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "float/a.tif"), stack[0] / 2)


def test_arrays_become_numbered_files_or_pages(tmp_path, out, frames):
    as_stack(frames).save(out)
    as_stack(frames).save(tmp_path / "all.tif")
    np.testing.assert_array_equal([tifffile.imread(path) for path in sorted(out.iterdir())], frames)
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "all.tif"), frames)
    with pytest.raises(OutputError, match="cannot hold 12"):
        as_stack(frames).save(tmp_path / "all.png")
    with pytest.raises(OutputError, match=r"\.h5"):
        as_stack(frames[None]).save(tmp_path / "fields")


@pytest.mark.parametrize("name", ["a.npy", "a.h5"])
def test_other_suffixes_name_their_format(recording, tmp_path, frames, name):
    load(recording).save(tmp_path / name)
    np.testing.assert_array_equal(load(tmp_path / name), frames)


def test_equal_names_from_two_folders_stay_apart(write_tiffs, frames, out):
    folder = write_tiffs(["x/1.tif", "y/1.tif"], frames)
    load([folder / "x/1.tif", folder / "y/1.tif"]).save(out)
    np.testing.assert_array_equal([tifffile.imread(out / f"{n}/1.tif") for n in "xy"], frames[:2])


def test_inputs_are_never_replaced_and_other_files_only_on_request(recording, frames, out):
    stack = derived(load(recording))
    out.mkdir()
    os.link(recording / "img12.tif", out / "img3.tif")
    for target in (recording, recording / "img5.tif", out):
        for attempt in (save_stack, check_folder):
            with pytest.raises(OutputError, match="is an input"):
                attempt(stack[:4], target, overwrite=True)
    np.testing.assert_array_equal(load(recording), frames)
    (out / "img3.tif").unlink()
    (out / "img12.tif").write_text("mine")
    for part, message in ((stack, "already holds img12"), (stack[:3], "would mix")):
        with pytest.raises(OutputError, match=message):
            part.save(out)
    assert os.listdir(out) == ["img12.tif"]
    stack.save(out, overwrite=True)
    np.testing.assert_array_equal(load(out), frames // 2)


def test_a_full_disk_is_found_first(recording, out, monkeypatch):
    usage = shutil.disk_usage(recording)._replace(free=1000)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage)
    with pytest.raises(OutputError, match="free"):
        load(recording).save(out)
    assert not out.exists()


def test_resume_computes_only_what_is_missing(recording, frames, out):
    stack, computed = load(recording), []
    derived(stack, lambda block: block * 0).save(out)
    with pytest.raises(KeyboardInterrupt):
        save_stack(derived(stack, on_frames=fail_from_frame_8), out, overwrite=True, job="half")
    with pytest.raises(OutputError, match="another job"):
        save_stack(derived(stack), out, resume=True, job="third")
    save_stack(derived(stack, on_frames=computed.extend), out, resume=True, job="half")
    assert sorted(computed) == [8, 9, 10, 11]
    np.testing.assert_array_equal(load(out), frames // 2)
    assert sorted(os.listdir(out)) == sorted(os.listdir(recording))


def test_resume_without_a_record_of_the_job_goes_by_the_pixels(recording, frames, out):
    stack = load(recording)
    derived(stack).save(out)
    (out / "img5.tif").unlink()
    with pytest.raises(OutputError, match="another job"):
        derived(stack, lambda block: block // 3).save(out, resume=True)
    derived(stack).save(out, resume=True)
    np.testing.assert_array_equal(load(out), frames // 2)


def test_resume_refuses_changed_inputs(recording, write_tiffs, frames, out):
    with pytest.raises(KeyboardInterrupt):
        save_stack(derived(load(recording), on_frames=fail_from_frame_8), out, job="half")
    write_tiffs(["img3.tif"], frames, description="taken again")
    with pytest.raises(OutputError, match="another job"):
        save_stack(derived(load(recording)), out, resume=True, job="half")


def test_a_second_run_is_turned_away(recording, frames, out):
    stack, started, release = load(recording), threading.Event(), threading.Event()
    slow = derived(stack, on_frames=lambda _: (started.set(), release.wait(20)))
    first = threading.Thread(target=slow.save, args=(out,))
    first.start()
    try:
        assert started.wait(20)
        with pytest.raises(OutputError, match="Another run"):
            stack.save(out, overwrite=True)
    finally:
        release.set()
        first.join()
    np.testing.assert_array_equal(load(out), frames // 2)


def test_an_unfinished_folder_does_not_load_and_only_its_own_job_may_rerun(recording, frames, out):
    stack = load(recording)
    with pytest.raises(KeyboardInterrupt):
        save_stack(derived(stack, on_frames=fail_from_frame_8), out, job="half")
    for where in (out, out / "*.tif", set(out.glob("*.tif"))):
        with pytest.raises(InputError, match="not finished"):
            load(where)
    with pytest.raises(OutputError, match="another job"):
        save_stack(derived(stack), out, job="third")
    save_stack(derived(stack), out, job="half")
    np.testing.assert_array_equal(load(out), frames // 2)


@pytest.mark.parametrize("name", ["out", "out.tif"])
def test_an_input_that_changes_midway_spoils_the_output(recording, tmp_path, name):
    stack = derived(load(recording), on_frames=lambda _: os.utime(recording / "img1.tif", (1, 1)))
    with pytest.raises(InputError, match="changed"):
        stack.save(tmp_path / name)
    with pytest.raises(InputError, match="not finished|no file"):
        load(tmp_path / name)


def test_dask_workers_write_the_files_themselves(recording, write_tiffs, frames, out):
    distributed = pytest.importorskip("distributed")
    write_tiffs(["img1.tif"], [frames[::-1]])  # longer than a block
    settings = {
        "processes": False,
        "n_workers": 1,
        "dashboard_address": "127.0.0.1:0",
        "host": "127.0.0.1",
        "protocol": "tcp://",
    }
    with distributed.Client(**settings, set_as_default=False) as client:
        distribute(load(recording), client).save(out)
        states = client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert sum(states.values()) >= 7  # six batches and the long file
    assert {path.name: path.read_bytes() for path in out.iterdir()} == {
        path.name: path.read_bytes() for path in recording.iterdir()
    }
