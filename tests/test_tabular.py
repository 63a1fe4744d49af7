import re

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from ridgedist import InputError
from ridgedist.tabular import read_table
from tests.assertions import assert_close

CLEAN = "y,x 1,x2\n78.5,7,-2600.25\n74.3,1,29\n104.3,11,0.5\n"
VALUES = [[78.5, 7, -2600.25], [74.3, 1, 29], [104.3, 11, 0.5]]
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


def read(tmp_path, content, **options):
    path = tmp_path / "data.csv"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return read_table(path, **options)


SAVED = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": GERMAN,
    "grouped": GERMAN.replace("2600", "2.600"),
    "grouped by spaces": GERMAN.replace("-2600", "\u22122\u202f600"),
    "quoted thousands": CLEAN.replace("-2600.25", '"-2,600.25"'),
    "quoted decimal commas": 'y,x 1,x2\n"78,5",7,"-2600,25"\n"74,3",1,29\n"104,3",11,"0,5"\n',
    "tabs": CLEAN.replace(",", "\t"),
    "tabs and decimal commas": GERMAN.replace(";", "\t"),
    "aligned": '   y "x 1"  x2\n 78.5   7 -2600.25\n 74.3   1  29\n104.3  11  0.5',
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "unicode text": CLEAN.replace(",", "\t").encode("utf-16"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "blank rows": "\n\n" + CLEAN.replace("\n", "\n\n,,\n"),
    "title": "Cement\n" + CLEAN,
    "title with commas": "Cement, heat, Portland\n\n" + CLEAN,
    "title with a year": "Woods, 1932\n" + CLEAN,
    "padded title": "Cement, 1932;;\n;;\n" + GERMAN,
    "sep line": "sep=;\n" + GERMAN,
    "spaces": CLEAN.replace(",", " , "),
    "trailing delimiter": CLEAN.replace("\n", ",\n"),
    "name over two lines": CLEAN.replace("x 1", '"x\n1"'),
    "write.csv": '"","y","x 1","x2"\n"1",78.5,7,-2600.25\n"2",74.3,1,29\n"3",104.3,11,0.5\n',
    "write.csv2": '"";"y";"x 1";"x2"\n"a";78,5;7;-2600,25\n"b";74,3;1;29\n"c";104,3;11;0,5\n',
    "write.table": '"y" "x 1" "x2"\n"1" 78.5 7 -2600.25\n"4" 74.3 1 29\n"9" 104.3 11 0.5\n',
    "write.table with commas": '"y","x 1","x2"\n"1",78.5,7,-2600.25\n"2",74.3,1,29\n"3",104.3,11,0.5\n',
}


@pytest.mark.parametrize("form", SAVED)
def test_files_as_people_save_them(tmp_path, form):
    table = read(tmp_path, SAVED[form])
    assert table.names == ("y", "x 1", "x2")
    assert table.numbers([" Y", "X1", "x2"]).tolist() == VALUES


def test_cells_keep_their_digits_and_row_numbers(tmp_path):
    table = read(tmp_path, 'Table 2\n\nname,mse\n"a, b", 1.490\n\nd\nc,2.0e-3\n')
    assert table.text("MSE") == ["1.490", "", "2.0e-3"]
    assert table.text("name") == ["a, b", "d", "c"]
    assert table.rows.tolist() == [4, 6, 7]
    assert "Name" in table and "other" not in table


def test_names_that_differ_in_case_alone_or_are_numbers(tmp_path):
    table = read(tmp_path, "x,X,400,410\n1,2,3,4\n5,6,7,8\n")
    assert table.numbers(["X", "x", "410"]).tolist() == [[2, 1, 4], [6, 5, 8]]


def test_workbook(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes on the data"])
    sheet = book.create_sheet("cement")
    for row in [[], [None, "Cement"], [None, "y", "x 1", "x2"], *([None, *row] for row in VALUES)]:
        sheet.append(row)
    other = book.create_sheet("other")
    for row in [["z"], [0.1 + 0.7], [1.234]]:
        other.append(row)
    book.save(path := tmp_path / "data.xlsx")
    table = read_table(path)
    assert table.numbers(table.names).tolist() == VALUES
    assert table.rows.tolist() == [4, 5, 6]
    assert table.text("x1") == ["7", "1", "11"]
    assert read_table(path, sheet="other").numbers(["z"]).tolist() == [[0.1 + 0.7], [1.234]]
    with pytest.raises(InputError, match="Did you mean 'cement'"):
        read_table(path, sheet="Cement")
    path.write_text(CLEAN)
    with pytest.raises(InputError, match="cannot read it as a workbook"):
        read_table(path)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("29", "high"), "column 'x2', row 3: 'high' is not a number"),
        (CLEAN.replace("78.5,7", "a,b"), "column 'y', row 2: 'a' is not a number"),
        (CLEAN.replace("29", "2_9"), "'2_9' is not a number"),
        (CLEAN.replace("29", "NA"), "column 'x2', row 3: the value is missing"),
        (CLEAN.replace(",29", ""), "column 'x2', row 3: the value is missing"),
        (CLEAN.replace("78.5,7,-2600.25", "NA,NA,NA"), "column 'y', row 2: the value is missing"),
        (CLEAN.replace("29", "-Inf"), "row 3: '-Inf' is infinite"),
        (CLEAN.replace("29", "1e999"), "row 3: '1e999' is infinite"),
        (CLEAN.replace("74.3", "74,3"), "row 3 has 4 cells"),
        (GERMAN.replace("74,3", "74.3"), "row 3: '74.3' does not use ','"),
        ('y,x\n"1,234",2\n3,4\n', "row 2: '1,234' may mean 1.234 or 1234"),
        ("y;x\n1.234;2\n3;4\n", "may mean 1.234 or 1234"),
        ("y\tx\n1.5\t2\t3\n4.5\t5\t6\n", "row 2 has 3 cells"),
        ("y\n1,5\n7,5\n", "row 2 has 2 cells"),
        (CLEAN.replace("29", '"29'), "row 3: a quotation mark is never closed"),
        (CLEAN.replace("x2", "y"), "2 columns are named 'y'"),
        ("0,1,2\n3,9,4\n5,1,8\n", "row 1 may hold the columns' names or data"),
        ("y\ta\n12\t7.107\n15\t838\n", "row 2: '7.107' may mean 7.107 or 7107"),
        ("g,y\na,1.5\nb,<0.5\nc,2\n", "row 2: 'a' is not a number\ncolumn 'y', row 3.*\n.*--exclude g,y.*--factors"),
        ("0,1\n1.5,2.5\n3.5,1.25\n", "row 1 may hold the columns' names or data"),
        (CLEAN + "\nx2,y,x 1\n1,2,3\n", "row 6 has text among numbers, and may start another table"),
        ("y x z\n1 2 3\n4 5\n7 9 8\n", "row 3 has 2 cells"),
        ("y,x\n" + "1,2\n" * 400 + "1,2,3\n" + "1,2\n" * 9000, "row 402 has 3 cells"),
        ("y,x\n", "no data"),
        ("", "no data"),
        (b"PK\x03\x04\x00\x00", "not text in UTF-8"),
    ],
    ids=lambda value: repr(value)[:40],
)
def test_bad_files(tmp_path, content, message):
    with pytest.raises(InputError, match=rf"data\.csv: .*{message}"):
        table = read(tmp_path, content)
        table.numbers(table.names)


def test_missing_file_and_column(tmp_path):
    with pytest.raises(InputError, match="no such file"):
        read_table(tmp_path / "absent.csv")
    with pytest.raises(InputError, match="Did you mean 'x2'"):
        read(tmp_path, CLEAN).column("x22")


def test_the_decimal_mark_may_first_show_far_down(tmp_path):
    table = read(tmp_path, "y;x\n" + "1;2\n" * 500 + "1.234;0.5\n")
    assert table.numbers(["y"])[-1] == 1.234


def test_options(tmp_path):
    assert read(tmp_path, "y;x\n1.234;2\n3;4\n", decimal=",").numbers(["y"]).tolist() == [[1234], [3]]
    assert read(tmp_path, "y;x\n1,234;2\n3;4\n").numbers(["y"]).tolist() == [[1.234], [3]]
    values = read(tmp_path, CLEAN.replace("29", "NA")).numbers(["x2"], allow_missing=True)
    assert np.isnan(values[:, 0]).tolist() == [False, True, False]


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    arrays(float, st.tuples(st.integers(1, 5), st.integers(2, 4)), elements=st.floats(-1e300, 1e300)),
    st.sampled_from([",.", "\t.", ";,", "\t,", " .", "|."]),
)
def test_every_float_comes_back(tmp_path_factory, values, marks):
    rows = [[f"c{j}" for j in range(values.shape[1])], *([f"{x:.16e}" for x in row] for row in values)]
    table = read(tmp_path_factory.getbasetemp(), "\n".join(marks[0].join(row).replace(".", marks[1]) for row in rows))
    assert (table.numbers(table.names) == values).all()


def test_a_first_row_that_is_mostly_missing_is_no_header(tmp_path):
    rows = "".join(f'"{i}",{i},2.5,{i + 3}\n' for i in range(2, 8))
    table = read(tmp_path, '"","y","a","b"\n"1",NA,NA,1.5\n' + rows)
    np.testing.assert_array_equal(table.numbers(["y", "a", "b"], True)[:2], [[np.nan, np.nan, 1.5], [2, 2.5, 5]])


ROWS = [[12.1, 3, 41], [14.9, 4, 38], [13.2, 5, 52], [19.8, 7, 35], [17.5, 8, 55], [23.4, 9, 33], [21.5, 11, 58]]
BODY = "".join(",".join(map(str, row)) + "\n" for row in ROWS)
PLAIN = "y,a,b\n" + BODY


def labelled(labels, header="who"):
    return f"{header},y,a,b\n" + "".join(f"{label},{row}\n" for label, row in zip(labels, BODY.split(), strict=True))


YEARS, PEOPLE = range(2001, 2008), ["Ann", "Bo", "Cy", "Di", "Ed", "Flo", "Guy"]
LAYOUTS = {
    "title with as many cells": ("Yield of plots, spring trial, north field\n" + PLAIN, "row 1 ('Yield of"),
    "title between spaces": ("Yield of seven plots in 2019\n\n" + PLAIN.replace(",", " "), "row 1 ('Yield of"),
    "export details": ("Exported,2024-01-01\nRows,7\n\n" + PLAIN, "row 2 ('Rows 7')"),
    "units": ("y,a,b\nkg,cm,%\n" + BODY, "row 2 ('kg cm %')"),
    "no units": ("y,a,b\n-,-,-\n" + BODY, "row 2 ('- - -')"),
    "fuller units": (labelled(YEARS, "").replace("b\n", "b\nyear,kg,cm,pct\n"), "row 2 ('year kg cm pct')"),
    "groups of columns": ("Result,Inputs,\n" + PLAIN, "row 1 ('Result Inputs')"),
    "rule": (("y,a,b\n-------\n" + BODY).replace(",", " "), "row 2 ('-------')"),
    "markdown": (("y,a,b\n---,---:,---\n" + BODY).replace(",", " | "), "row 2 ('--- ---: ---')"),
    "comments": (("# Trial 7\n# y,a,b\n" + BODY).replace(",", " "), "row 1 ('# Trial 7')"),
    "footnote": (PLAIN + "\nSource: survey, 2019, table 4, page 7\n", "row 10 ('Source: survey"),
    "header again": (PLAIN.replace("19.8", "y,a,b\n19.8"), "row 5 ('y a b')"),
    "rows of a subset in R": (labelled([f'"{i}"' for i in range(1, 14, 2)], "")[1:], "Column 1 has no name"),
    "total": (labelled(YEARS) + "Total,122.4,47,312\n", "row 9 ('Total 122.4 47 312')"),
    "total first": (labelled(PEOPLE).replace("b\n", "b\nWorld,122.4,47,312\n"), "row 2 ('World"),
    "total with no label": (PLAIN + "122.4,47,312\n", "row 9 ('122.4 47 312')"),
    "means in another language": (labelled(PEOPLE) + "Keskiarvo,17.49,6.71,44.57\n", "row 9 ('Keskiarvo"),
    "subtotal": (labelled(PEOPLE).replace("Ed", "Subtotal,60,19,166\nEd") + "Subtotal,62.4,28,146", "row 6 ('Subtotal"),
    "set apart": (labelled(YEARS) + "\nHajonta,4.3,2.9,10.2\n", "row 10 ('Hajonta"),
    "statistics": (labelled(PEOPLE) + "\nMedian,17.5,7,41\nSD,4.3,2.9,10.2\n", "row 11 ('SD"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_what_is_not_data_is_left_out_and_named_in_one_line(tmp_path, caplog, layout):
    content, named = LAYOUTS[layout]
    assert read(tmp_path, content).numbers(["y", "a", "b"]).tolist() == ROWS
    (line,) = caplog.messages
    assert named in line and "\n" not in line


@pytest.mark.parametrize(
    "content",
    [
        PLAIN,
        labelled(["Ann", "Bo", "Max", "SD", "Ed", "Flo", "Guy"]),
        labelled(["Average", "Good", "Poor"] * 2 + ["Average"]),
        "a,b,c\n" + "".join(f"{a},{b},{c}\n" for a in (100, 200) for b in (10, 90) for c in (0, 500)) + "150,50,250\n",
        "a,b\n1.234,20.001\n5.678,3.125\n",
    ],
)
def test_data_that_only_resemble_summaries_or_thousands_are_kept(tmp_path, caplog, content):
    table = read(tmp_path, content)
    assert_close(table.numbers(["a", "b"]), pd.read_csv(table.path)[["a", "b"]], rtol=0)
    assert not caplog.messages


def test_a_doubtful_layout_names_the_row_and_options_settle_it(tmp_path):
    content = labelled([*PEOPLE[:6], "Max"])
    with pytest.raises(InputError, match="row 8 may be a summary"):
        read(tmp_path, content)
    assert read(tmp_path, content, rows=range(2, 9)).numbers(["y", "a", "b"]).tolist() == ROWS
    assert read(tmp_path, "0,1,2\n" + BODY, header=1).numbers(["0", "1", "2"]).tolist() == ROWS
    assert len(read(tmp_path, "0,1,2\n" + BODY, header=0)) == 8
    assert read(tmp_path, "y,a,b\nstone,hands,gills\n" + BODY, expected=["Y"]).names == ("y", "a", "b")


def test_utf_8_is_never_taken_for_windows_text(tmp_path):
    assert read(tmp_path, "\u03c3²\tn\tA\tB\n1\t10\t4.10\t1.10\n1\t20\t1.20\t1.30\n").names[0] == "\u03c3²"


def test_a_named_row_with_a_missing_value_is_data_even_at_either_end(tmp_path):
    assert read(tmp_path, "name,y\nAnn,NA\nBo,3\nCy,9\nDi,\n").rows.tolist() == [2, 3, 4, 5]


def test_a_file_with_no_header(tmp_path, caplog):
    assert read(tmp_path, BODY.replace(",", " ")).numbers(["1", "2", "3"]).tolist() == ROWS
    assert "no header" in caplog.text


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-8-sig", "utf-16"])
def test_encodings(tmp_path, encoding):
    assert read(tmp_path, ("Größe,µg/m³,°C\n" + BODY).encode(encoding)).names == ("Größe", "µg/m³", "°C")


@pytest.mark.parametrize("marker", ["..", "#NULL!", "#NV", ".a", "nA"])
def test_markers_of_missing_values(tmp_path, marker):
    values = read(tmp_path, PLAIN.replace("38", marker)).numbers(["b"], allow_missing=True)
    assert np.flatnonzero(~np.isfinite(values)).tolist() == np.flatnonzero(np.isnan(values)).tolist() == [1]


def test_files_of_statistical_packages(tmp_path):
    pd.DataFrame(ROWS, columns=["y", "a", "b"], dtype="float32").to_stata(tmp_path / "d.dta", write_index=False)
    assert read_table(tmp_path / "d.dta").numbers(["y", "a", "b"]).tolist() == ROWS
    for name, message in [("d.sav", "an SPSS data file"), ("d.RData", "an R data file"), ("e.dta", "cannot read")]:
        (tmp_path / name).write_bytes(b"\x1f\x8b")
        with pytest.raises(InputError, match=message):
            read_table(tmp_path / name)


def test_a_wide_file_whose_names_are_wavelengths(tmp_path):
    values = np.random.default_rng(0).normal(size=(4, 20_001)).round(4)
    names = ["octane", *(str(900 + 2 * j) for j in range(20_000))]
    table = read(tmp_path, "\n".join(",".join(map(str, row)) for row in [names, *values.tolist()]))
    assert_close(table.numbers(names), values, rtol=0)


def test_a_total_far_down_leaves_the_column_s_numbers_as_they_are(tmp_path):
    values = np.random.default_rng(0).uniform(1, 9, size=(40_000, 32)).round(3)
    text = pd.DataFrame(values).add_prefix("x").to_csv(sep=";", decimal=",", index=False)
    table = read(tmp_path, text + "Summe" + ";1" * 31)
    assert_close(table.numbers(table.names), values, rtol=0)


def random_layout(rng):
    """A table, and its text with a random choice of all that people put around one."""
    n, p = rng.integers(5, 30), rng.integers(2, 7)
    values = (rng.normal(rng.uniform(0, 90, p), rng.uniform(3, 30, p), (n, p))).round(rng.integers(1, 3))
    names = rng.choice(["y", "x1", "age", "Größe", "dose", "m", "price", "T", "rate"], p, replace=False).tolist()
    delimiter, decimal = rng.choice([",.", ";,", ";.", "\t.", "\t,", " .", "|."])
    labels = [[], [f"plot{i}" for i in range(n)], [str(1990 + i) for i in range(n)]][rng.integers(3)]

    def row(label, cells):
        return delimiter.join([label, *cells] if labels else cells)

    def numbers(label, cells):
        return row(label, [str(cell).replace(".", decimal) for cell in cells])

    def sometimes(*choices):
        return choices[rng.integers(len(choices))] if rng.random() < 0.5 else []

    mean, sd = values.mean(axis=0).round(3), values.std(axis=0).round(3)
    lines = [
        *sometimes(["Results"], ["Yield of plots, spring trial, 2019", ""], ["# exported 2024-01-01", "# by us"]),
        row("id", names),
        *sometimes([row("-", rng.choice(["kg", "cm", "%", "[mg/l]"], p).tolist())], ["-" * 20], [""]),
        *(numbers(labels[i] if labels else "", cells) for i, cells in enumerate(values)),
        *sometimes([numbers("Total", values.sum(axis=0).round(2))], ["", numbers("Mean", mean), numbers("SD", sd)]),
        *sometimes(["", "Source: own survey, 2019"], ["All values are provisional"], ["", ""]),
    ]
    text = str(rng.choice(["\n", "\r\n"])).join(lines)
    return names, values, text.encode(rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"]))


def test_random_layouts_give_the_clean_table_or_name_a_row(tmp_path):
    refused = 0
    for seed in range(150):
        names, values, content = random_layout(np.random.default_rng(seed))
        try:
            found = read(tmp_path, content, expected=names[:1]).numbers(names)
        except InputError as error:
            assert re.search(r"row \d+", str(error)), seed
            refused += 1
        else:
            assert found.tolist() == values.tolist(), seed
    assert refused < 5
