import gzip
import json
import logging

import duckdb
import numpy as np
import pandas as pd
import pytest

from latent_gym.data.tables import open_table, read_numbers, read_times, staging
from latent_gym.data.tables.opening import connect

ROWS = [["007", "café", "0.5"], ["7", "NA", "-1250.25"], ["#8", 'a, "b"', None]]
CLEAN = 'user,page,score\n007,café,0.5\n7,NA,-1250.25\n#8,"a, ""b""",\n'
GERMAN = 'user;page;score\r\n007;café;0,5\r\n7;NA;-1.250,25\r\n#8;"a, ""b""";\r\n'
JSON = "".join(json.dumps(dict(zip(["user", "page", "score"], row, strict=True))) + "\n" for row in ROWS)
FORMS = {
    "clean": CLEAN.encode(),
    "gzip": gzip.compress(CLEAN.encode()),
    "marked": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "german": GERMAN.encode("cp1252"),
    "tabs": GERMAN.replace(";", "\t").encode(),
    "hint": f"sep=;\r\n{GERMAN}".encode(),
    "old mac": CLEAN.replace("\n", "\r").encode(),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2).encode(),
    "titles": f"Visits, all of them\nExported;today\n\n\n{GERMAN}".encode(),
    "padded titles": f'"Visits\nin May",,\n,,\n{CLEAN},,\n'.encode(),
    "empty rows": ("\n\n" + CLEAN.replace("\n", "\n\n,,\n  \n")).encode(),
    "spaces": CLEAN.replace("007,café,", " 007 , café , ").replace(",page", ", PAGE ").encode(),
    "short row": CLEAN.removesuffix(",\n").encode(),
    "trailing separators": CLEAN.replace("5\n", "5,\n").encode(),
    "joined files": CLEAN.replace("\n7,", "\n\ufeffuser,page,score\n7,").encode(),
    "json lines": JSON.encode(),
    "json array": ("[" + JSON.strip().replace("\n", ",") + "]").encode(),
}


def labels(cells):
    codes, distinct = cells.categories()
    return [None if code < 0 else distinct[code] for code in codes]


def check(source, **options):
    with open_table(source, **options) as table:
        assert labels(table.cells(table.find("User"), table.find("page"))) == [c for r in ROWS for c in r[:2]]
        np.testing.assert_array_equal(read_numbers(table.cells(table.find("score"))), [0.5, -1250.25, np.nan])


@pytest.fixture
def file(tmp_path):
    def write(content, name="table.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


@pytest.mark.parametrize("form", FORMS)
def test_every_form_reads_like_the_clean_one(file, form):
    check(file(FORMS[form]))


def test_frames_and_parquet(tmp_path):
    frame = pd.DataFrame(ROWS, columns=["user", "page", "score"]).astype({"score": float})
    duckdb.from_df(frame).write_parquet(str(tmp_path / "t.parquet"))
    for source in frame, frame.set_index("user"), frame.astype({"page": "category"}), tmp_path / "t.parquet":
        check(source)


@pytest.mark.parametrize(("odd", "expected"), [("007", ["7", "007"]), (7.5, [7, 7.5])])
def test_one_odd_object_in_a_long_frame_keeps_its_value(odd, expected):
    with open_table(pd.DataFrame({"x": pd.Series([7, odd] + [7] * 5000, dtype=object)})) as table:
        assert labels(table.cells("x"))[:2] == expected


def test_a_path_is_never_a_pattern_and_a_name_never_sql(file):
    file("user,page\nother,file\n", "a1.csv")
    check(file(CLEAN, "a[1].csv"))
    check(file(CLEAN, "it's*.csv"))
    name = """x'"); DROP TABLE rows; --"""
    for content in pd.DataFrame({name: ["a"], "y": ["b"]}).to_csv(index=False), json.dumps({name: "a"}):
        with open_table(file(content)) as table:
            assert labels(table.cells(table.find(name))) == ["a"]


def test_the_database_reaches_nothing_outside_its_folder(tmp_path, file):
    (tmp_path / "own").mkdir()
    with connect(str(tmp_path / "own")) as database:
        assert not database.sql("SELECT current_setting('autoinstall_known_extensions')").fetchall()[0][0]
        with pytest.raises(duckdb.PermissionException):
            database.read_csv(str(file(CLEAN)))


@pytest.mark.parametrize(
    ("encoding", "word"),
    [
        ("cp1252", "Größe"),
        ("cp1252", "élève été"),
        ("cp1252", "£5"),
        ("cp1250", "płatność"),
        ("cp932", "カート"),
        ("cp1251", "корзина покупателя"),
        ("cp932", "ホームページ"),
    ],
)
def test_an_encoding_that_shows_only_late_in_the_file(file, encoding, word):
    with open_table(file(("id,page\n" + "1,home\n" * 5000 + f"2,{word}\n").encode(encoding))) as table:
        assert labels(table.cells("page"))[-1] == word


def test_titles_are_reported(file, caplog):
    with (
        caplog.at_level(logging.INFO),
        open_table(file("Made,today\nid,state\n1,a\n"), expect=["id", "state"]) as table,
    ):
        assert table.columns == ["id", "state"]
    assert "Made today" in caplog.text


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("id,x\n", "no rows"),
        ("id,y\n1,2\n", "no column 'x'; its columns are 'id', 'y'"),
        ("id,x,x\n1,2,3\n", "several columns"),
        ("id,x\n1,2\n1,2\n1,2,3\n", "Line: 4"),
        ('id,x\n1,"2\n1,2\n', "unterminated quote"),
        ("id,x\n1,2\n2,high\n", r"'high' in column 'x' of data row 2 .* is not a number"),
        ("id,x\n1,inf\n", "not a finite number"),
        ('id,x\n1,"1,234"\n2,5\n', "set decimal"),
        ("id;x\n1;1.234\n2;5\n", "set decimal"),
        ('{"x": 1}\n{"x": \n', "Malformed JSON"),
        (b"PK\x03\x04", "save the table as CSV"),
        (b"BZh91AY", "not with gzip"),
        (b"PAR1 cut short", "cannot read"),
        (b"\x89PNG\r\n\x1a\n\0\0\0", "not text"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], "damaged gzip"),
    ],
)
def test_faults_are_named(file, content, message):
    with pytest.raises(ValueError, match=message), open_table(file(content)) as table:
        read_numbers(table.cells(table.find("x")))


def test_size_limits(file, monkeypatch):
    with pytest.raises(ValueError, match="10,001 columns"), open_table(file("a," * 10_000 + "a\n")):
        pass
    with pytest.raises(ValueError, match=r"line 3 .* limit"), open_table(file("a,b\n1,2\n1," + "x" * 2**23)):
        pass
    lines = file("a," * 9_999 + "a\n" + "a\n" * 50_000)
    with pytest.raises(ValueError, match="500,000,000 cells"), open_table(lines, header=False) as table:
        len(table)
    monkeypatch.setattr(staging, "MAX_BYTES", 5000)
    with pytest.raises(ValueError, match="the limit"), open_table(file(gzip.compress(b"1,2\n" * 5000))):
        pass


@pytest.mark.parametrize(
    ("texts", "decimal", "values"),
    [
        (["1,234", "0,5"], None, [1.234, 0.5]),
        (["1,234", "0.5", "1,000,000"], None, [1234, 0.5, 1e6]),
        (["1.234", "5"], None, [1.234, 5]),
        (["1.234", "5"], ",", [1234, 5]),
        (["1\u00a0234,5", "\u22122", "1,5E-1", "NA"], None, [1234.5, -2, 0.15, np.nan]),
        (["(1,803.5)", "2.5-", "-1"], None, [-1803.5, -2.5, -1]),
        (["1 234 567", "1'000.5"], None, [1234567, 1000.5]),
    ],
)
def test_numbers(texts, decimal, values):
    with open_table(pd.DataFrame({"x": texts})) as table:
        np.testing.assert_array_equal(read_numbers(table.cells("x"), decimal), values)


MOMENTS = pd.to_datetime(
    [
        "1999-12-31 23:59:59",
        "2024-01-02 00:30:00",
        "2024-01-02 09:05:00",
        "2024-01-02 12:10:00",
        "2024-01-13 13:00:07",
    ]
)


@pytest.mark.parametrize(
    "spelling",
    [
        "%Y-%m-%d %H:%M:%S",
        "%Y-%m-%dT%H:%M:%S.%fZ",
        "%Y/%m/%d %H:%M:%S",
        "%d/%m/%Y %H:%M:%S",
        "%m/%d/%y %I:%M:%S %p",
        "%d.%m.%Y, %H:%M:%S",
        "%m/%d/%Y %I:%M:%S %p",
        "%d.%m.%Y %H:%M:%S",
        "%Y-%m-%d %H:%M:%S UTC",
        "%d-%b-%y %H:%M:%S",
        "%A, %B %d, %Y at %I:%M:%S\u202f%p",
        "%a, %d %b %Y %H:%M:%S GMT",
        "%a %b %d %H:%M:%S %Y",
        "%d/%b/%Y:%H:%M:%S +0000",
        "%H:%M:%S %d %B %Y",
    ],
)
def test_dates_are_read_as_the_moments_they_spell(spelling):
    with open_table(pd.DataFrame({"t": MOMENTS.strftime(spelling)})) as table:
        (reading,) = read_times(table.cells("t")).readings
    np.testing.assert_array_equal(reading, MOMENTS.as_unit("us").asi8)


@pytest.mark.parametrize(
    "rising",
    [
        ["-1", "9", "10"],
        ["0,5", "1,25", "10"],
        ["1700000000000000001", "1700000000000000002"],
        ["week 2", "Week 10"],
        ["9:05", "10:00", "1:00 pm"],
        ["2024-10-27T02:30:00+02:00", "2024-10-27T02:10:00+01:00", "2024-10-26T21:00:00-05:00"],
        ["2024-10-27 02:30 CEST", "2024-10-27 02:10 CET"],
        ["2024-01-01 10:00:00+01", "2024-01-01 09:00:00.25+00", "2024-01-01 14:31:00+05:30"],
        ["2024-01-01 11:00:00", "2024-01-01 01:00:00 PM"],
        ["13/01/2023", "14/01/24"],
        ["2024-01-01T00:00:00.000000001Z", "2024-01-01T00:00:00.000000002Z"],
        ["20240103T090000Z", "20240103T100000Z", "20241101T000000Z"],
        ["2024年2月3日", "2024年10月3日"],
        ["03.01.2024 9.30", "03.01.2024 10.30", "01.02.2024 0.00"],
        ["2023-W52", "2024-W09", "2024-W10"],
        ["0 days 10:00:00", "2 days 00:00:00", "10 days 00:00:00"],
        ["02.01.2024", "01.02.2024"],
        ["Dec 2023", "2024-01", "2nd Jan 2024", "2024-01-03"],
        MOMENTS,
        MOMENTS.as_unit("ns")[0] + pd.to_timedelta([1, 2], "ns"),
        MOMENTS.tz_localize("Europe/Paris"),
        MOMENTS - MOMENTS[0],
        pd.period_range("2023-11", periods=3, freq="M"),
        [moment.date() for moment in MOMENTS[[0, 1, 4]]],
        [moment.time() for moment in MOMENTS[1:]],
    ],
)
def test_times_sort_as_times(rising):
    with open_table(pd.DataFrame({"t": rising})) as table:
        (reading,) = read_times(table.cells("t")).readings
    assert (np.diff(reading) > 0).all()


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (["2024-01-01", "epoch"], "'epoch'"),
        (["1", "2", "inf"], "'inf'"),
        (["2024-01-01 10:00", "2024-01-01 10:61"], "10:61"),
        (["1", "2", "soon"], "'soon'"),
        (["2024-02-28", "2024-02-30"], "'2024-02-30'"),
        (["13/01/2024", "14/01/2024", "01/15/2024"], "'01/15/2024'"),
        (["2024-01-01 09:00", "10:00"], "'10:00'"),
        (["2024-01-01 09:00+02:00", "2024-01-01 08:00"], "no time zone"),
    ],
)
def test_unreadable_times_are_named(texts, message):
    with pytest.raises(ValueError, match=message), open_table(pd.DataFrame({"t": texts})) as table:
        read_times(table.cells("t"))
