import csv

import numpy as np
import pytest

from gpu_dr.errors import InputError, OutputError
from gpu_dr.io.tables.csv_output import write_csv
from gpu_dr.io.tables.table import read_table
from tests.fields.table_files import CLEAN, LABELS, NAMES, PRESSURES, SAVED_AS, TIMES


@pytest.fixture
def table_of(tmp_path):
    def read(text, encoding="utf-8", **options):
        (tmp_path / "log.csv").write_bytes(text.encode(encoding))
        return read_table(tmp_path / "log.csv", **options)

    return read


@pytest.mark.parametrize("form", SAVED_AS)
def test_every_way_of_saving_gives_the_same_table(table_of, form):
    table = table_of(SAVED_AS[form])
    assert table.names == NAMES
    assert [column.tolist() for column in table.columns] == [TIMES, PRESSURES, LABELS]


@pytest.mark.parametrize("header", ["", "a,b,c\n"])
@pytest.mark.parametrize("rows_with_gaps", [[0], [5], range(3, 20)])
def test_empty_cells_are_nan_wherever_they_are(table_of, header, rows_with_gaps):
    expected = np.arange(60.0).reshape(20, 3)
    expected[list(rows_with_gaps), 1:] = np.nan
    text = "\n".join(",".join(map(str, row)) for row in expected).replace("nan", "")
    np.testing.assert_array_equal(np.transpose(table_of(header + text).columns), expected)


def test_sensors_may_be_named_by_number(table_of):
    table = table_of("time,1,2,3\n" + "0.5,4,5,6\n" * 3)
    assert (table.names, len(table)) == (["time", "1", "2", "3"], 3)


def test_a_column_stays_text_on_request(table_of):
    table = table_of("sensor,value\n007,1.5\n010,2.5\n", text_columns=["sensor"])
    assert table.columns[0].tolist() == ["007", "010"]


def test_aligned_columns_with_units_in_their_names(table_of):
    table = table_of("  x [mm]   p (Pa)\n    1.0  -2.0D+01 \n   10.0   3.0D-01 \n")
    assert table.names == ["x [mm]", "p (Pa)"]
    assert table.numbers(1).tolist() == [-20, 0.3]


@pytest.mark.parametrize("row", [0, 6, 11])
@pytest.mark.parametrize("cell", ["#DIV/0!", "about 3", "3 mm"])
def test_a_bad_cell_is_named_and_its_row_is_kept(table_of, row, cell):
    rows = [f"{cell if n == row else n},2,3" for n in range(12)]
    table = table_of("\n".join(["a,b,c", *rows]))
    with pytest.raises(InputError, match=f"column a has '{cell}' in data row {row + 1}"):
        table.numbers(0)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a,b,c\n1,2,3\n4,5,6\n7,8", "line 4 has 2 cells"),
        ("a,b,c\n1,2\n4,5,6\n7,8,9", "line 2 has 2 cells"),
        ("a\tb\n1,250\t0.5\n980\t0.25\n", "thousands"),
        ("Nothing was measured.\n", "no table of numbers"),
        ("", "no table of numbers"),
    ],
)
def test_faults_name_their_cause(table_of, text, cause):
    with pytest.raises(InputError, match=cause):
        table_of(text)


def test_utf16_is_refused_with_the_remedy(table_of):
    with pytest.raises(InputError, match="Save it as UTF-8"):
        table_of(CLEAN, "utf-16")


def test_written_numbers_read_back_exactly(tmp_path):
    values = np.random.default_rng(0).normal(size=(2, 50)) * np.logspace(-30, 30, 50)
    write_csv(tmp_path / "out.csv", ["a", "b"], columns=[values[0], values[1].astype("f4")])
    back = np.loadtxt(tmp_path / "out.csv", delimiter=",", skiprows=1)
    assert (back[:, 0] == values[0]).all()
    assert (back[:, 1].astype("f4") == values[1].astype("f4")).all()


def test_text_never_becomes_a_formula(tmp_path):
    write_csv(tmp_path / "out.csv", ["=A1", "n"], [[" @SUM(1)", -1], ["a;=1+1", None]])
    text = (tmp_path / "out.csv").read_text()
    assert list(csv.reader(text.splitlines())) == [
        ["'=A1", "n"],
        ["' @SUM(1)", "-1"],
        ["a;=1+1", ""],
    ]
    assert '"a;=1+1"' in text


def test_a_csv_is_written_whole_and_only_over_what_may_go(tmp_path):
    path = tmp_path / "out.csv"
    path.write_text("kept")
    with pytest.raises(OutputError):
        write_csv(path, ["a"], [[1]])
    with pytest.raises(ValueError, match="shorter"):
        write_csv(path, ["a", "b"], columns=[[1, 2], [1]], overwrite=True)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["kept"]
