"""Loading the cells of a table into DuckDB, as text."""

import glob
import io
import os
import re
import tempfile
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

import duckdb
from numpy.typing import NDArray

from hmmseg.io._dataset import Options
from hmmseg.io._layout import Layout, bedgraph_layout, find_layout
from hmmseg.io._numbers import literal
from hmmseg.io._text import counted, open_text, shown, whole_lines

_HEAD_LINES = 500


@dataclass(frozen=True)
class Cells:
    """A table `cells` of stripped text, with columns c0, c1, ... and data rows as rowid."""

    connection: duckdb.DuckDBPyConnection
    layout: Layout
    notes: tuple[str, ...]

    def array(self, expression: str) -> NDArray[Any]:
        """Evaluate SQL on every row. The result is a masked array if it holds NULL."""
        # Without ORDER BY, some DuckDB versions shuffle long results: they plan IN as a join.
        return self.column(f"SELECT {expression} AS result FROM cells ORDER BY rowid")

    def column(self, query: str) -> NDArray[Any]:
        array: NDArray[Any] = _run(self.connection, query, as_arrays=True)["result"]
        return array

    def rows(self, query: str, *parameters: object) -> list[tuple[Any, ...]]:
        return list(_run(self.connection, query, *parameters))

    def holds(self, column: int, pattern: str) -> bool:
        """Tell whether a regular expression is found in any cell of a column."""
        test = f"regexp_matches(c{column}, {literal(pattern)})"
        return bool(self.rows(f"SELECT 1 FROM cells WHERE {test} LIMIT 1"))

    def describe(self, row: int, column: int) -> str:
        """Give the place and the text of a cell, for a message."""
        [(text,)] = self.rows(f"SELECT c{column} FROM cells WHERE rowid = {row}")
        return f"data row {row + 1}, column {shown(self.layout.names[column])}: {shown(text)}"


@contextmanager
def load_cells(path: str, kind: str, options: Options) -> Iterator[Cells]:
    with tempfile.TemporaryDirectory(prefix="hmmseg-") as folder:
        settings: dict[str, Any] = {
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "temp_directory": os.path.join(folder, "spill"),
        }
        with duckdb.connect(config=settings) as connection:
            try:
                _run(connection, "SET enable_progress_bar = false")
                if kind == "Parquet":
                    yield _load_parquet(connection, path)
                else:
                    yield _load_text(connection, path, os.path.join(folder, "rows"), kind, options)
            except duckdb.OutOfMemoryException:
                raise MemoryError(f"{path} does not fit in memory; split it") from None


def _run(
    connection: duckdb.DuckDBPyConnection, query: str, *parameters: object, as_arrays: bool = False
) -> Any:
    """Query in another thread, since DuckDB notices Ctrl-C late and makes a RuntimeError of it."""
    fetch = "fetchnumpy" if as_arrays else "fetchall"
    with ThreadPoolExecutor(1) as pool:
        try:
            job = pool.submit(lambda: getattr(connection.execute(query, parameters), fetch)())
            return job.result()
        except KeyboardInterrupt:
            connection.interrupt()
            raise


def _load_text(
    connection: duckdb.DuckDBPyConnection, path: str, copy: str, kind: str, options: Options
) -> Cells:
    # DuckDB reads a copy, since it knows few encodings and no mixed line ends.
    skip, named = options.skip_rows or 0, (options.by, options.position, options.labels)
    wanted = [name for name in (*(options.columns or ()), *named) if name is not None]
    with open_text(path, options.encoding) as file:
        head = list(islice(file, skip, skip + _HEAD_LINES))
        if kind == "bedGraph":
            layout = bedgraph_layout(head)
        else:
            layout = find_layout(
                head,
                options.skip_rows,
                options.sep,
                options.decimal,
                wanted,
                bool(options.no_header),
            )
        start = io.StringIO("\n".join(layout.items) or "".join(head[layout.lines_above - skip :]))
        empty, trailing = _copy_rows(chain(whole_lines(start), whole_lines(file)), copy, layout.sep)
    _create_table(connection, copy, layout)
    notes = list(layout.notes)
    if empty and len(layout.names) == 1:
        notes.append(f"took {counted(empty, 'empty line')} in the column as missing")
    elif empty:
        notes.append(f"skipped {counted(empty, 'empty row')}")
    if trailing:
        notes.append(f"skipped {counted(trailing, 'empty row')} at the end")
    return Cells(connection, layout, tuple(notes))


def _load_parquet(connection: duckdb.DuckDBPyConnection, path: str) -> Cells:
    with open(path, "rb"):  # for the usual error if it cannot be opened
        pattern = literal(glob.escape(os.path.abspath(path)))
    source = f"read_parquet({pattern}, hive_partitioning = false)"
    try:
        columns = _run(connection, f"DESCRIBE SELECT * FROM {source}")
        texts = ", ".join(
            f"coalesce(#{i + 1}{'::INTEGER' * (column[1] == 'BOOLEAN')}::VARCHAR, '') AS c{i}"
            for i, column in enumerate(columns)
        )
        _run(connection, f"CREATE TABLE cells AS SELECT {texts} FROM {source}")
    except duckdb.OutOfMemoryException:
        raise
    except duckdb.Error as error:
        reason = str(error).splitlines()[0]
        raise ValueError(f"not a whole Parquet file ({reason}); fetch or save it again") from None
    return Cells(connection, Layout("", tuple(row[0] for row in columns), 0, ()), ("Parquet",))


def _copy_rows(chunks: Iterable[str], target: str, sep: str) -> tuple[int, int]:
    """Write the rows, with empty ones as bare line ends, below a line that is to be skipped.

    Return the number of empty rows before the last filled row, and after it. The latter are left
    out. DuckDB reads a bare line end as NULL in a single column, and otherwise passes over it.
    """
    filler = f"[ \t{re.escape(sep)}]"
    quoted = f'(?:{filler}*""(?:{re.escape(sep)}{filler}*"")+)?'
    empty_row = re.compile(f'\n(?=[\n" \t{re.escape(sep)}]){quoted}{filler}*(?=\n)')
    empty = held = 0
    with open(target, "w", encoding="utf-8", newline="") as copy:
        copy.write("-")
        for chunk in chunks:
            text, count = empty_row.subn("\n", "\n" + chunk)
            if sep == " ":
                text = re.sub("  +", " ", text).replace("\n ", "\n").replace(" \n", "\n")
            empty += count
            if filled := text.rstrip("\n"):
                copy.write("\n" * held + filled)
                held = 0
            held += len(text) - len(filled) - 1
        copy.write("\n")
    return empty - held, held


def _create_table(connection: duckdb.DuckDBPyConnection, copy: str, layout: Layout) -> None:
    columns = [f"c{i}" for i in range(len(layout.names))]
    # trim is slow, and few cells need it.
    stripped = ", ".join(
        f"CASE WHEN {c} IS NULL THEN '' WHEN {c} < '!' OR {c} >= '\x7f' OR suffix({c}, ' ') "
        f"OR suffix({c}, '\t') OR suffix({c}, '\u00a0') THEN trim({c}, ' \t\n\u00a0') "
        f"ELSE {c} END AS {c}"
        for c in columns
    )
    try:
        _run(
            connection,
            f"""CREATE TABLE cells AS SELECT {stripped} FROM read_csv(
                {literal(glob.escape(copy))}, auto_detect = false, header = false, skip = 1,
                delim = {literal(layout.sep)}, quote = '"', escape = '"', hive_partitioning = false,
                columns = {{{", ".join(f"{c}: 'VARCHAR'" for c in columns)}}})""",
        )
    except duckdb.InvalidInputException as error:
        raise ValueError(_explain(str(error), layout)) from None


def _explain(error: str, layout: Layout) -> str:
    """Put DuckDB's page-long report of a faulty row on one line."""
    place = re.search(r"Line: (\d+)\s+Original Line:\s*(.*)", error)
    if place is None:
        return f"cannot be split into cells ({error.splitlines()[0]}); check its quotes and --sep"
    where = f"line {layout.lines_above + int(place[1]) - 1}, {shown(place[2])},"
    if "Expected Number of Columns" not in error:
        return f"{where} cannot be split into cells; close its quotes, and double those in a cell"
    return (
        f"{where} does not have {counted(len(layout.names), 'cell')} like the other rows; "
        "mend or delete it, or give --sep, --decimal or --skip-rows"
    )
