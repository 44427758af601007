"""Opening, streaming and writing recordings, from the page cache."""

import os
import shutil
import tempfile
import time
import tracemalloc
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import tifffile
from PIL import Image

from bench.harness import Row, best_time, optional_peer, time_command
from gpu_dr.backend.threads import thread_count
from gpu_dr.datasets.particles import particle_images
from gpu_dr.io.recording.load import load


def rows(device, quick):
    for part in (opening, text_fields, uncompressed, compressed, libraries, writing):
        with tempfile.TemporaryDirectory() as folder:
            for row in part(Path(folder), quick):  # tiny inputs measure only the fixed costs
                yield replace(row, target=None) if quick else row


def repeated(folder, suffix, write, count):
    """Copies of one file, which cost the same to read as different ones."""
    folder.mkdir(exist_ok=True)
    paths = [folder / f"img{number:06}{suffix}" for number in range(count)]
    write(paths[0])
    for path in paths[1:]:
        shutil.copyfile(paths[0], path)
    return paths


def camera_frame(quick):
    side = 128 if quick else 1024
    return particle_images(2, (side, side), seed=0, bits=12)[0]


def stream(stack):
    """The last snapshot, after all of them have passed."""
    for _, block in stack.blocks():
        last = block[-1]
    return last


def last_of(read, paths):
    for path in paths:
        last = read(path)
    return last


def opening(folder, quick):
    count = 200 if quick else 20_000
    repeated(folder, ".tif", lambda path: tifffile.imwrite(path, np.ones((8, 8), "u2")), count)
    seconds, stack = best_time(lambda: load(folder))
    yield Row(
        f"open {count:,} TIFF files", seconds, target=1, at_most=True, agrees=len(stack) == count
    )


def text_fields(folder, quick):
    count = 10 if quick else 2000
    x, y = np.meshgrid(np.arange(114) / 3 - 0.99167, np.arange(60) / 3 + 9.7917, indexing="ij")
    table = np.column_stack(
        [x.ravel(), y.ravel(), np.random.default_rng(0).normal(size=(x.size, 2))]
    )
    form = {"fmt": "%.5g", "delimiter": "\t", "header": "x[mm] y[mm] U[m/s] V[m/s]", "comments": ""}
    paths = repeated(folder, ".dat", lambda path: np.savetxt(path, table, **form), count)
    ours, fields = best_time(lambda: np.asarray(load(folder)))
    theirs, tables = best_time(lambda: [np.loadtxt(path, skiprows=1)[:, 2:] for path in paths])
    agrees = np.allclose(fields[-1], tables[-1].reshape(114, 60, 2).T, rtol=1e-6)
    yield Row(f"load {count:,} text fields", ours, "numpy.loadtxt", theirs, 2, agrees=agrees)
    seconds, printed = time_command("info", folder, repeats=1)
    agrees = f"{fields.min().item():.7g} to {fields.max().item():.7g}" in printed
    job = f"gpu-dr info on {count:,} text fields, start-up included"
    yield Row(job, seconds, "numpy.loadtxt, without start-up", theirs, agrees=agrees)


def read_bytes(paths):
    """Into one buffer that is used again: the fastest that plain reading gets."""
    buffer = bytearray(2**21)
    for path in paths:
        with open(path, "rb", buffering=0) as file:
            while file.readinto(buffer):
                pass


def uncompressed(folder, quick):
    image, count = camera_frame(quick), 8 if quick else 300
    small, shallow = image[:256, :256], (image >> 4).astype(np.uint8)
    pages = np.broadcast_to(image, (count, *image.shape))
    cases = {
        "TIFF files": (".tif", tifffile.imwrite, image, count),
        "small TIFF files": (".tif", tifffile.imwrite, small, 16 * count),
        "pages of one TIFF": (".tif", tifffile.imwrite, pages, 1),
        "BMP files": (".bmp", lambda path, a: Image.fromarray(a).save(path), shallow, count),
    }
    for name, (suffix, write, array, n_files) in cases.items():
        paths = repeated(folder / "in", suffix, lambda path, w=write, a=array: w(path, a), n_files)
        ours, last = best_time(partial(stream, load(folder / "in")))
        theirs, _ = best_time(partial(read_bytes, paths))
        agrees = np.array_equal(last, array if array.ndim == 2 else array[-1])
        yield Row(f"stream {name}", ours, "reading the bytes", theirs, 0.8, agrees=agrees)
        shutil.rmtree(folder / "in")


def compressed(folder, quick):
    image, count = camera_frame(quick), 8 if quick else 100
    shallow = (image >> 4).astype(np.uint8)

    def pillow(path):
        with Image.open(path) as opened:
            return np.asarray(opened)

    cases = {
        "LZW TIFF": (
            ".tif",
            lambda path: tifffile.imwrite(path, image, compression="lzw"),
            "tifffile",
        ),
        "PNG": (".png", lambda path: Image.fromarray(image).save(path), "Pillow"),
        "JPEG": (".jpg", lambda path: Image.fromarray(shallow).save(path, quality=95), "Pillow"),
    }
    for name, (suffix, write, peer) in cases.items():
        paths = repeated(folder / name, suffix, write, count)
        read = tifffile.imread if peer == "tifffile" else pillow
        ours, last = best_time(partial(stream, load(folder / name)))
        theirs, expected = best_time(partial(last_of, read, paths))
        agrees = np.array_equal(last, expected)
        yield Row(f"stream {count} {name} files", ours, f"{peer} loop", theirs, agrees=agrees)
    if not quick:
        busy, cores = cores_busy(load(folder / "PNG")), thread_count()
        yield Row(f"cores busy on PNG files, of {cores}", busy, target=0.8 * cores, unit="cores")
        peaks = [peak_memory(sorted((folder / "PNG").iterdir()) * times) for times in (1, 4)]
        job = "peak memory for 4 times the PNG files"
        yield Row(job, peaks[1] / peaks[0], target=1.25, at_most=True, unit="x")


def video(folder, count, av):
    with av.open(path := folder / "a.mp4", "w") as file:
        track = file.add_stream("mpeg4", rate=30, width=512, height=512)
        for image in particle_images(4, (512, 512), seed=0)[np.arange(count) % 4]:
            file.mux(track.encode(av.VideoFrame.from_ndarray(image, "gray")))
        file.mux(track.encode())

    def read():
        with av.open(path) as file:
            return last_of(lambda frame: frame.to_ndarray(format="gray"), file.decode(video=0))

    return path, read


def tdms(folder, count, nptdms):
    values, path = np.random.default_rng(0).random((16, 10_000)), folder / "a.tdms"
    with nptdms.TdmsWriter(path) as file:
        for _ in range(count // 2):
            file.write_segment(
                [nptdms.ChannelObject("rig", f"p{n}", row) for n, row in enumerate(values)]
            )
    return path, lambda: np.array([c[:][-1] for c in nptdms.TdmsFile(path)["rig"].channels()])


def workbook(folder, count, calamine):
    import xlsxwriter

    with xlsxwriter.Workbook(path := folder / "a.xlsx") as book:
        (sheet := book.add_worksheet()).write_row(0, 0, ["time", *"abcdefgh"])
        for number, row in enumerate(np.random.default_rng(0).random((100 * count, 8)), 1):
            sheet.write_row(number, 0, [number, *row])

    def read():
        rows = calamine.CalamineWorkbook.from_path(path).get_sheet_by_index(0).to_python()
        return np.array(rows[1:])[-1, 1:]

    return path, read


def meshes(folder, count, vtk):
    from vtk.util.numpy_support import numpy_to_vtk, vtk_to_numpy

    mesh = vtk.vtkImageData(dimensions=(48, 48, 32))
    mesh.GetPointData().SetVectors(numpy_to_vtk(np.random.default_rng(0).random((73_728, 3), "f4")))
    mesh.GetPointData().GetVectors().SetName("U")

    def read(path):
        (reader := vtk.vtkXMLImageDataReader(file_name=str(path))).Update()
        return vtk_to_numpy(reader.GetOutput().GetPointData().GetArray("U")).T

    writer = partial(vtk.vtkXMLImageDataWriter, input_data=mesh)
    paths = repeated(folder, ".vti", lambda path: writer(file_name=str(path)).Write(), count // 2)
    return folder, partial(last_of, read, paths)


def libraries(folder, quick):
    """Beside a plain loop over the library that each reader stands on."""
    for name, module, make in (
        ("an MP4 video", "av", video),
        ("a TDMS file", "nptdms", tdms),
        ("an Excel sheet", "python_calamine", workbook),
        ("VTK volumes", "vtk", meshes),
    ):
        if library := optional_peer(module):
            (folder / module).mkdir()
            path, read = make(folder / module, 8 if quick else 400, library)
            ours, last = best_time(lambda path=path: os.utime(path) or stream(load(path)))  # as new
            theirs, expected = best_time(read)
            agrees = np.allclose(last.ravel(), expected.ravel(), atol=int(module == "av"))
            yield Row(f"open and stream {name}", ours, module, theirs, 0.8, agrees=agrees)


def cores_busy(stack):
    start, worked = time.perf_counter(), time.process_time()
    stream(stack)
    return (time.process_time() - worked) / (time.perf_counter() - start)


def peak_memory(paths):
    tracemalloc.start()
    stream(load(sorted(paths)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def writing(folder, quick):
    image, count = camera_frame(quick), 8 if quick else 200
    paths = repeated(folder / "in", ".tif", lambda path: tifffile.imwrite(path, image), count)

    def ours():
        load(folder / "in").save(tempfile.mkdtemp(dir=folder))

    def theirs():
        target = Path(tempfile.mkdtemp(dir=folder))
        last_of(lambda path: tifffile.imwrite(target / path.name, tifffile.imread(path)), paths)

    seconds = [best_time(job, repeats=2)[0] for job in (ours, theirs)]
    yield Row(f"read and write {count} TIFF files", seconds[0], "tifffile loop", seconds[1])
