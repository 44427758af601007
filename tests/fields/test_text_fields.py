"""Vector tables and Tecplot files, written to each program's layout."""

import numpy as np
import pytest

from gpu_dr.errors import GpuDrWarning, InputError
from gpu_dr.io.readers.fields.opening import count_fields, holds_field, open_fields, read_field
from tests.fields.text_files import (
    BAD,
    LAYOUTS,
    ROWS,
    SHARED_GRID,
    TECPLOT,
    VALUES,
    WITH_GAPS,
    XYUV,
    X,
    Y,
    lines,
)


@pytest.fixture
def saved(tmp_path):
    def save(text, encoding="utf-8"):
        path = tmp_path / f"field {len(list(tmp_path.iterdir()))}.DAT"
        path.write_bytes(text.encode(encoding))
        return path

    return save


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_layout(saved, layout, line_end):
    text, expected = LAYOUTS[layout]
    path = saved(text.replace("\n", line_end))
    field = read_field(path)
    np.testing.assert_array_equal(field.values, expected)
    assert (field.metadata.x.tolist(), field.metadata.y.tolist()) == (X.tolist(), Y.tolist())
    assert holds_field(path) and count_fields(path) == 1


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252"])
@pytest.mark.parametrize(
    "header",
    [
        "x [µm],y [µm],u [µm/s],v [µm/s]",
        "x [µm],y [µm],u [µm/s],v [µm/s]\nµm,µm,-,-",
        "X µm,Y µm,U µm/s,V µm/s",
        "x,y,u,v\nµm,µm,µm/s,µm/s",
    ],
)
def test_units(saved, encoding, header):
    metadata = read_field(saved(f"{header}\n{lines(XYUV, separator=',')}", encoding)).metadata
    assert (metadata.length_units, metadata.units) == ("µm", "µm/s")


def test_positions_that_differ_by_rounding_are_one_line(saved):
    jitter = np.random.default_rng(2).normal(0, 1e-4, (20, 2))
    field = read_field(saved(lines(ROWS[:, :2] + jitter, ROWS[:, 2:4])))
    np.testing.assert_array_equal(field.values, VALUES[:2])
    np.testing.assert_allclose(field.metadata.y, Y, atol=3e-4)


def test_a_stretched_grid_keeps_its_close_lines(saved):
    rows = np.column_stack([30 ** ROWS[:, 0], ROWS[:, 1:4]])
    field = read_field(saved(lines(rows, order=np.random.default_rng(3).permutation(20))))
    np.testing.assert_array_equal(field.values, VALUES[:2])


def test_an_unnamed_fifth_column_is_not_guessed(saved):
    with pytest.warns(GpuDrWarning, match="x y u v w"):
        assert read_field(saved(lines(ROWS))).values.shape == (2, 4, 5)


def test_zones_are_snapshots_and_may_share_their_grid(saved):
    stack = open_fields(saved(SHARED_GRID))
    assert stack.dt == 0.25
    uniform = np.broadcast_to([[[3]], [[-1]]], (2, 4, 5))
    np.testing.assert_array_equal(stack, [VALUES[:2], 2 * VALUES[:2], uniform])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (lines(XYUV[:-2]), "truncated"),
        (lines(XYUV)[:-12], "truncated"),
        (TECPLOT + "ZONE I=5, J=4\n" + lines(XYUV[:15]), "claims 20 vectors, but it holds 15"),
        (TECPLOT + "ZONE I=99999999, J=99999999\n" + lines(XYUV), "truncated"),
        (TECPLOT + "ZONE I=5, J=4\n" + lines(XYUV) + "ZONE I=5, J=4\n", "no numbers"),
        (TECPLOT + "ZONE I=5, J=4\n99999999999*1.0\n", "repeats"),
        (TECPLOT + "ZONE\n" + lines(XYUV) + "ZONE\n" + lines(XYUV + 1), "different grids"),
        (LAYOUTS["Dantec"][0].replace("Height=4", "Height=5"), "claims 25"),
        (lines(XYUV) * 2, "several vectors at one position"),
        (lines(np.random.default_rng(4).random((500, 4))), "not on a rectangular grid"),
        ("x,y,speed,angle\n" + lines(XYUV, separator=","), "x, y, speed, angle"),
    ],
)
def test_faults_name_the_file_and_the_cause(saved, text, cause):
    with pytest.raises(InputError, match=f"field 0.DAT.*{cause}"):
        np.asarray(open_fields(saved(text)))


@pytest.mark.parametrize(
    "text",
    [
        "Run 3 started at 10:15\nLaser at 80 percent\nDone\n",
        "time,temperature,pressure,humidity\n" + lines(np.arange(80).reshape(20, 4), separator=","),
        "frame,time,exposure,gain\n"
        + lines(0 * BAD, np.arange(20), 1 + 0 * BAD, 0 * BAD, separator=","),
        "[camera]\nzone a=3\nexposure=20\n",
    ],
)
def test_a_log_is_no_field(saved, text):
    assert not holds_field(saved(text))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("gap", [np.nan, np.inf])
def test_six_unnamed_columns_keep_w_though_it_has_gaps(saved, gap):
    text = lines(ROWS[:, :2], np.full(20, 7), np.where(BAD, gap, ROWS.T[2:]).T)
    np.testing.assert_array_equal(read_field(saved(text)).values, WITH_GAPS)
