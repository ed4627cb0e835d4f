"""The demo, on the Postgres manual and on CSV files as people save them."""

import re
import sys

import pytest
from harness import output_of

from demo import manual, spreadsheet

COLUMNS = ["id", "product_name", "notes"]
ROWS = [
    ["1", "Servo motor", "Small, precise, quiet; for robot arms"],
    ["2", "Crème brûlée", 'A "burnt" custard'],
    ["3", "Wheel", "Fits any robot,\nin pairs"],
]
COMMAS = """id,Product name,notes
1,Servo motor,"Small, precise, quiet; for robot arms"
2,Crème brûlée,"A ""burnt"" custard"
3,Wheel,"Fits any robot,
in pairs"
"""
SEMICOLONS = """id;Product name;notes
1;Servo motor;"Small, precise, quiet; for robot arms"
2;Crème brûlée;"A ""burnt"" custard"
3;Wheel;"Fits any robot,
in pairs"
"""
SAVED_AS = {
    "commas": COMMAS,
    "semicolons": SEMICOLONS,
    "tabs": re.sub(r";(?! )", "\t", SEMICOLONS),
    "spaces after commas": re.sub(r";(?! )", ", ", SEMICOLONS),
    "byte order mark": "\ufeff" + COMMAS,
    "CRLF": COMMAS.replace("\n", "\r\n"),
    "CR": COMMAS.replace("\n", "\r"),
    "no last newline": COMMAS.rstrip(),
    "empty rows": "\n" + COMMAS.replace("\n2,", "\n\n,,\n2,") + ",,\n\n",
    "title above": "Price list, March;;\n;;\n" + SEMICOLONS,
    "separator line": "sep=;\n" + SEMICOLONS,
    "empty last column": COMMAS.replace('"\n', '",\n').replace("notes", "notes,"),
    "header repeated": COMMAS.replace("\n3,", "\nid,Product name,notes\n3,"),
}


@pytest.fixture
def read(tmp_path):
    def read(content):
        (tmp_path / "file.csv").write_bytes(content)
        return spreadsheet.read(tmp_path / "file.csv")

    return read


def run_demo(*arguments):
    return output_of(sys.executable, "-X", "utf8", "-m", "demo", *arguments)


@pytest.mark.parametrize("form", SAVED_AS)
def test_the_way_a_file_was_saved_changes_nothing(form, read):
    sheet = read(SAVED_AS[form].encode())
    assert (sheet.columns, sheet.rows) == (COLUMNS, ROWS)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (COMMAS.encode("cp1252"), "line 3 is not UTF-8"),
        (COMMAS.encode("utf-16"), "line 1 is not UTF-8"),
        (b"a,b\n1,\0\n", "NUL characters"),
        (b"", "at least one row"),
        (b"a,b\n", "at least one row"),
        (b"a,b\n1,2\n3,x, y\n4,5\n", "line 3 has 3 values, but line 1 names 2"),
        (b'a;b\n1;2\n3;"open\n4;5\n', "line 3 has a stray quote"),
    ],
)
def test_a_refusal_names_its_cause(content, message, read):
    with pytest.raises(spreadsheet.SpreadsheetError, match=message):
        read(content)


def test_odd_headers_and_short_rows(read):
    sheet = read(b"Name,name,,A/B (%)\nw,x,y,z\nv,u,t\n")
    assert sheet.columns == ["name", "name_2", "column_3", "a_b"]
    assert sheet.rows == [["w", "x", "y", "z"], ["v", "u", "t", ""]]


def test_one_column_may_have_commas_and_a_name_that_postgres_reserves(read):
    sheet = read(b'xmin\nA robot\nFlour, water, salt\n"Wheels; sensors"\n')
    assert sheet.columns == ["xmin_1"]
    assert sheet.rows == [["A robot"], ["Flour, water, salt"], ["Wheels; sensors"]]


def test_a_file_is_searched(tmp_path):
    path = tmp_path / "my file.csv"
    path.write_text("\ufeff" + SEMICOLONS.replace("notes", "order"), newline="\r\n")
    output = run_demo(f"--file={path}", "--query=robots motor'); --")
    assert "Indexed 3 rows" in output
    assert re.findall(r"^ (\d) +\|", output, re.MULTILINE) == ["1", "3"]
    assert "<b>brûlée</b>" in run_demo(f"--file={path}", "--query=brulee")
    assert "<b>custard</b>" in run_demo(f"--file={path}")


@pytest.mark.release
def test_the_manual_is_searched():
    output = run_demo()
    assert output.count("Time: ") == len(manual.SEARCHES)
    assert "Recovering Disk Space" in output
    assert "Logical Replication" in output
