"""Opening a file or DataFrame as a `Table`."""

import glob
import logging
import os
import re
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb
import pandas as pd

from latent_gym.data.files import StrPath
from latent_gym.data.tables.layout import MAX_LINE_BYTES, find_columns, find_layout, survey
from latent_gym.data.tables.staging import stage
from latent_gym.data.tables.table import TOO_WIDE, Table, literal

TableSource = StrPath | pd.DataFrame
MAX_COLUMNS = 10_000
_MOST_THREADS = 4  # Each one holds its own buffers and hash tables.
_JSON_START = re.compile(rb"\s*(\{\s*\"|\[\s*\{|\[[^\n]*,[^\n]*\]\s*\n\s*\[)")
_JSON_NAME = re.compile(r"\.(jsonl?|ndjson)(\.gz)?\Z", re.IGNORECASE)

logger = logging.getLogger("latent_gym")


@contextmanager
def open_table(
    source: TableSource,
    *,
    expect: Collection[str] = (),
    header: bool = True,
    split: str | None = None,
    encoding: str | None = None,
) -> Iterator[Table]:
    """Open a table. Its content decides its format; cells of text formats stay text.

    Args:
        source: a DataFrame, or the path of a delimited text, JSON Lines or Parquet file, gzipped or not.
        expect: column names that the caller hopes for. They help to tell the header from title rows.
        header: whether delimited text has a header row.
        split: what the caller will cut cells at. Without a header or quotes, it is not the separator.
        encoding: of a text file, if the guess is wrong.
    """
    if not isinstance(source, str | os.PathLike | pd.DataFrame):
        raise ValueError(f"expected a file's path or a pandas DataFrame, got a {type(source).__name__}")
    name = "the DataFrame" if isinstance(source, pd.DataFrame) else os.fspath(source)
    with tempfile.TemporaryDirectory(prefix="latent-gym-") as folder, connect(folder) as database:
        try:
            if isinstance(source, pd.DataFrame):
                yield _frame_table(database, source, name)
            else:
                copy = stage(Path(source).expanduser(), Path(folder), encoding)
                yield _file_table(database, copy, name, expect, header, split)
        except duckdb.Error as error:
            # What follows DuckDB's finding is advice on options that users do not have.
            finding = re.split(r"Possible (fixes|[Ss]olution)|\nLINE |\n\s*Try ", str(error))[0].strip()[:600]
            finding = re.sub(re.escape(folder) + r".table\.\w+", lambda _: name, finding)
            raise ValueError(f"cannot read {name}: {finding}") from error


def connect(folder: str) -> duckdb.DuckDBPyConnection:
    """A database that reaches no extension, no network and no file outside `folder`, where it also spills."""
    database = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "python_enable_replacements": False,
            "threads": min(_MOST_THREADS, os.cpu_count() or 1),
            "temp_directory": str(Path(folder, "spill")),
        }
    )
    database.execute("SET allowed_directories = ?", [[folder]])
    database.execute("SET enable_external_access = false; SET enable_progress_bar = false")
    return database


def _frame_table(database: duckdb.DuckDBPyConnection, frame: pd.DataFrame, name: str) -> Table:
    if any(level is not None for level in frame.index.names) or frame.index.dtype.kind not in "iu":
        is_repeated = set(frame.index.names) <= set(frame.columns)
        frame = frame.reset_index(drop=is_repeated, allow_duplicates=True)
    names = [str(column) for column in frame.columns]
    _check_width(names, name)
    frame = frame.set_axis([f"c{place}" for place in range(len(names))], axis=1)
    foreign = [
        column for column, kind in frame.dtypes.items() if isinstance(kind, pd.PeriodDtype | pd.IntervalDtype)
    ]
    # By default a sample decides the type of a column of objects, and "007" among numbers would become 7.
    database.execute(f"SET pandas_analyze_sample = {len(frame) + 1}")
    database.register("frame", frame.astype(dict.fromkeys(foreign, "string")) if foreign else frame)
    return Table(database, "frame", name, names, len(frame))


def _file_table(
    database: duckdb.DuckDBPyConnection,
    copy: Path,
    name: str,
    expect: Collection[str],
    header: bool,
    split: str | None,
) -> Table:
    file = literal(glob.escape(str(copy))) + ", hive_partitioning = false"
    if copy.suffix == ".parquet":
        return _described(database, f"read_parquet({file})", name)
    with copy.open("rb") as content:
        start = content.read(2**20)
    if not start.strip():
        raise ValueError(f"{name} is empty")
    if _JSON_START.match(start) or _JSON_NAME.search(name):
        return _described(database, _json_scan(database, file), name)
    line_count, has_quotes = survey(copy, name)
    layout = find_layout(copy, expect) if header else find_columns(copy, None if has_quotes else split)
    _check_width(layout.names, name)
    for title in layout.titles:
        logger.info("Taking %r, above the header of %s, for a title", title[:80], name)
    if has_quotes:
        # DuckDB drops all that follows a quote that never closes, unless it meets another. This row is blank.
        with copy.open("a", encoding="utf-8") as text:
            text.write('\n"\u00a0"\n')
    columns = ", ".join(f"c{place}: 'VARCHAR'" for place in range(len(layout.names)))
    # DuckDB pads short rows in parallel only if no quoted cell holds a line break.
    scan = (
        f"read_csv({file}, auto_detect = false, header = false, skip = {layout.skip}, "
        f"columns = {{{columns}}}, max_line_size = {MAX_LINE_BYTES}, buffer_size = {4 * MAX_LINE_BYTES}, "
        f"delim = '{layout.separator}', quote = '\"', escape = '\"', comment = '', new_line = '\\n', "
        f"null_padding = true, strict_mode = true, parallel = {not has_quotes})"
    )
    return Table(database, scan, name, layout.names, line_count, layout.separator)


def _json_scan(database: duckdb.DuckDBPyConnection, file: str) -> str:
    """Read every value as text, or as a list of texts: left alone, DuckDB rewrites what looks like a date."""
    found = database.sql(
        f"FROM read_json({file}, sample_size = -1, maximum_depth = 2, map_inference_threshold = -1, "
        "field_appearance_threshold = 0)"
    )
    columns = ", ".join(
        f"{literal(key)}: 'VARCHAR{'[]' if kind.id == 'list' else ''}'"
        for key, kind in zip(found.columns, found.types, strict=True)
    )
    return f"read_json({file}, columns = {{{columns}}}, records = {found.columns != ['json']})"


def _described(database: duckdb.DuckDBPyConnection, scan: str, name: str) -> Table:
    names = database.sql(f"FROM {scan}").columns
    _check_width(names, name)
    return Table(database, scan, name, names, database.sql(f"SELECT count(*) FROM {scan}").fetchall()[0][0])


def _check_width(names: list[str], name: str) -> None:
    if not 0 < len(names) <= MAX_COLUMNS:
        raise ValueError(
            f"{name} has {len(names):,} columns; a table may have 1 to {MAX_COLUMNS:,}. {TOO_WIDE}"
        )
