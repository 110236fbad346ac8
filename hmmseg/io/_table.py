"""Turning the cells of a table into sequences."""

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from hmmseg.io._cells import Cells, load_cells
from hmmseg.io._dataset import Dataset
from hmmseg.io._layout import name_key
from hmmseg.io._numbers import NUMBER_LIKE, literal, number_sql
from hmmseg.io._text import counted, listed, shown

_SUMMARY = re.compile(r"(grand )?totals?:?|sum:?|mean:?|average:?", re.IGNORECASE)


def read_table(
    path: str,
    stem: str,
    columns: Sequence[str] | None,
    by: str | None,
    position: str | None,
    sep: str | None,
    decimal: str | None,
    skip_rows: int | None,
    encoding: str | None,
) -> Dataset:
    if decimal not in (None, ".", ","):
        raise ValueError(f"--decimal {decimal!r} is no decimal mark; give '.' or ','")
    if skip_rows is not None and skip_rows < 0:
        raise ValueError(f"--skip-rows {skip_rows} is negative; give 0 or more")
    wanted = [name for name in (*(columns or ()), by, position) if name is not None]
    with load_cells(path, sep, decimal, skip_rows, encoding, wanted) as cells:
        header = cells.layout.names
        count = _count_rows(cells)
        group = None if by is None else _find(header, by, "--by")
        label = None if position is None else _find(header, position, "--position")
        if columns:
            known = set(map(name_key, header))
            columns = [
                part for c in columns for part in ([c] if name_key(c) in known else c.split(","))
            ]
            chosen = [_find(header, name, "--columns") for name in columns]
            if len(set(chosen)) < len(chosen):
                raise ValueError(f"--columns {listed(columns)} repeats a column; name each once")
        else:
            chosen = [_only_numeric(cells, {group, label})]

        notes: list[str] = []
        arrays = [_convert(cells, column, decimal, notes) for column in chosen]
        values = arrays[0] if len(arrays) == 1 else np.column_stack(arrays)
        names: tuple[str, ...] = (stem,)
        lengths, rows = np.array([count], np.int64), None
        if group is not None:
            names, lengths, rows = _group(cells, group)
            if rows is not None:
                notes.append(f"gathered the scattered rows of each {shown(header[group])}")
        order = slice(None) if rows is None else rows
        if label is not None:
            notes += _check_positions(cells, label, lengths, order)
        chosen_names = tuple(header[column] for column in chosen)
        summary = (
            f"read {counted(count, 'row')} of {listed(chosen_names)} "
            f"as {counted(len(names), 'sequence')}"
        )
        return Dataset(
            values=values[order],
            lengths=lengths,
            names=names,
            columns=chosen_names,
            positions=None if label is None else cells.array(f"c{label}")[order],
            position_name=None if label is None else header[label],
            notes=(f"{summary} ({cells.notes[0]})", *cells.notes[1:], *notes),
            rows=rows,
        )


def _count_rows(cells: Cells) -> int:
    """Count the data rows, refusing an empty table and one that ends with a footer."""
    count: int = cells.rows("SELECT count(*) FROM cells")[0][0]
    if not count:
        raise ValueError(f"holds no data below the header {listed(cells.layout.names)}")
    [last] = cells.rows(f"SELECT * FROM cells WHERE rowid = {count - 1}")
    if _SUMMARY.fullmatch(last[0]):
        footer = cells.rows(f"SELECT count_if(c0 = {literal(last[0])}) = 1 FROM cells")[0][0]
    else:
        # A remark such as "Source: ...", padded with separators, is not a missing value.
        remark = len(last) > 1 and not any(last[1:]) and re.match(r"\D.* ", last[0])
        footer = remark and cells.rows("SELECT count_if(contains(c0, ' ')) = 1 FROM cells")[0][0]
    if footer:
        raise ValueError(f"{cells.describe(count - 1, 0)} starts a footer; delete that row")
    return count


def _find(header: Sequence[str], name: str, flag: str) -> int:
    matches = [i for i, other in enumerate(header) if name_key(other) == name_key(name)]
    if len(matches) > 1:
        matches = [i for i in matches if header[i] == name.strip()] or matches
    if not matches:
        raise ValueError(
            f"has no column {shown(name)}; choose {flag} from {listed(header)}, "
            "or give --sep or --skip-rows if those are not the columns"
        )
    if len(matches) > 1:
        raise ValueError(f"{len(matches)} columns are named {shown(name)} ({flag}); rename them")
    return matches[0]


def _only_numeric(cells: Cells, taken: set[int | None]) -> int:
    header = cells.layout.names
    free = [i for i in range(len(header)) if i not in taken]
    # One number is enough: a typo in the values must not hand the choice to another column.
    numeric = [i for i in free if len(free) == 1 or cells.holds(i, f"^(?:{NUMBER_LIKE})$")]
    if len(numeric) != 1:
        raise ValueError(
            f"has {counted(len(numeric), 'numeric column')} to choose from; "
            f"choose with --columns among {listed(header)}"
        )
    return numeric[0]


def _convert(
    cells: Cells, column: int, decimal: str | None, notes: list[str]
) -> NDArray[np.float64]:
    """Return a column's numbers, with the one decimal mark under which all cells are numbers."""
    name = shown(cells.layout.names[column])
    # A point is in doubt only between semicolons, where decimal commas are the custom.
    doubtful = "[.,]" if cells.layout.sep == ";" else ","
    marks = decimal or (".," if cells.holds(column, doubtful) else ".")
    readings = {mark: cells.array(number_sql(f"c{column}", mark)) for mark in marks}
    sound = [mark for mark in marks if not np.ma.is_masked(readings[mark])]
    if not sound:
        faults = [np.ma.getmaskarray(reading) for reading in readings.values()]
        row = int(min(faults, key=np.count_nonzero).argmax())
        mend = "correct it, write NA if it is missing, or check --decimal"
        raise ValueError(
            f"{cells.describe(row, column)} is not a finite number; {mend}"
            + (" and --skip-rows" if row < 20 else "")
        )
    if len(sound) > 1:
        row = int(np.argmax(np.abs(readings["."] - readings[","]) > 0))
        raise ValueError(
            f"{cells.describe(row, column)} is either {readings['.'][row]:.15g} or "
            f"{readings[','][row]:.15g}; give --decimal '.' for the first or --decimal ','"
        )
    values = np.asarray(readings[sound[0]], np.float64)
    if decimal is None and sound == [","]:
        notes.append(f"column {name} has decimal commas")
    missing = int(np.isnan(values).sum())
    if missing == len(values):
        raise ValueError(f"column {name} holds only missing values; choose another with --columns")
    if missing:
        notes.append(f"column {name} has {counted(missing, 'missing value')}")
    return values


def _group(
    cells: Cells, column: int
) -> tuple[tuple[str, ...], NDArray[np.int64], NDArray[np.intp] | None]:
    """Return the groups' names and lengths, and the order of the rows unless it is the file's."""
    groups = cells.rows(
        f"SELECT c{column}, count(*), min(rowid), max(rowid) FROM cells GROUP BY 1 ORDER BY 3"
    )
    names, lengths, firsts, lasts = zip(*groups, strict=True)
    if "" in names:
        place = cells.describe(firsts[names.index("")], column)
        raise ValueError(f"{place} names no sequence; fill in every cell of the --by column")
    rows = None
    if not np.array_equal(np.subtract(lasts, firsts) + 1, lengths):
        query = f"""SELECT cells.rowid AS item FROM cells
            JOIN (SELECT c{column}, min(rowid) AS head FROM cells GROUP BY 1) USING (c{column})
            ORDER BY head, item"""
        rows = np.asarray(cells.connection.execute(query).fetchnumpy()["item"], np.intp)
    return names, np.array(lengths, np.int64), rows


def _check_positions(
    cells: Cells, column: int, lengths: NDArray[np.int64], order: NDArray[np.intp] | slice
) -> list[str]:
    """Return a note if numeric positions go backward within a sequence."""
    for mark in ",." if cells.layout.sep == ";" else ".,":
        numbers = cells.array(number_sql(f"c{column}", mark))
        if not np.ma.is_masked(numbers):
            break
    else:
        return []
    backward = np.diff(numbers[order]) < 0
    backward[np.cumsum(lengths)[:-1] - 1] = False
    if not backward.any():
        return []
    row = int(np.arange(len(numbers))[order][backward.argmax() + 1])
    return [
        f"positions go backward {counted(int(backward.sum()), 'time')}, first at "
        f"{cells.describe(row, column)}; rows stay in file order"
    ]
