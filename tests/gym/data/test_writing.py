import csv

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from latent_gym.data.writing import write_table


def written(path, frame, **options):
    write_table(frame, path, **options)
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


@pytest.mark.parametrize(
    ("text", "as_key", "as_name"),
    [
        ("home", "home", "home"),
        ("NA", "NA", "NA"),
        ("12", "12", "12"),
        ("-5", "-5", "-5"),
        ("007", "007", "'007"),
        ("1-2", "1-2", "'1-2"),
        ("1e5", "1e5", "'1e5"),
        ("MARCH1", "MARCH1", "'MARCH1"),
        ("true", "true", "'true"),
        ("12345678901234567", "12345678901234567", "'12345678901234567"),
        ("=1+1", "'=1+1", "'=1+1"),
        (" @SUM(A1)", "' @SUM(A1)", "' @SUM(A1)"),
        ("-2+3", "'-2+3", "'-2+3"),
        ("'tis", "''tis", "''tis"),
    ],
)
def test_text_stays_text_and_keys_stay_joinable(tmp_path, text, as_key, as_name):
    frame = pd.DataFrame({"id": [text], "state": [text]})
    assert written(tmp_path / "t.csv", frame, keys=["id"]) == [["id", "state"], [as_key, as_name]]


@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(st.lists(st.text("=+-@'\"07,;\t\r\n aé", min_size=1), min_size=1))
def test_removing_one_apostrophe_restores_any_text(tmp_path_factory, texts):
    rows = written(tmp_path_factory.mktemp("t") / "t.csv", pd.DataFrame({"state": texts}))[1:]
    assert [cell.removeprefix("'") for (cell,) in rows] == texts
    assert not any(cell.lstrip().startswith(("=", "@")) for (cell,) in rows)


def test_numbers_gaps_and_headers(tmp_path):
    frame = pd.DataFrame({"=x": [-1.5, np.nan], "n": [1, 2], "mixed": [None, (1, 2)]})
    assert written(tmp_path / "t.csv", frame) == [
        ["'=x", "n", "mixed"],
        ["-1.5", "1", ""],
        ["", "2", "'(1, 2)"],
    ]


def test_only_files_beyond_ascii_get_a_byte_order_mark(tmp_path):
    for text, start in ("cafe", b"id"), ("café", b"\xef\xbb\xbfid"):
        write_table(pd.DataFrame({"id": [text]}), tmp_path / "t.csv")
        assert (tmp_path / "t.csv").read_bytes().startswith(start)
