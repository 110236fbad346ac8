"""Turning the cells of a table into sequences."""

import re
import unicodedata
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from hmmseg._types import Array
from hmmseg.io._cells import Cells, load_cells
from hmmseg.io._dataset import Dataset, Options, Origin
from hmmseg.io._layout import SUMMARY, find_column, find_columns
from hmmseg.io._numbers import MISSING, NUMBER_LIKE, literal, number_sql
from hmmseg.io._positions import order_notes, read_positions
from hmmseg.io._text import counted, listed, shown
from hmmseg.sequences import as_array

_WHOLE_CELL = f"^(?:{NUMBER_LIKE})$"
_LONGEST_WORD = 40


def read_table(path: str, stem: str, kind: str, options: Options) -> Dataset:
    """`kind` is "text", "bedGraph" or "Parquet"."""
    if options.decimal not in (None, ".", ","):
        raise ValueError(f"--decimal {options.decimal!r} is no decimal mark; give '.' or ','")
    if options.skip_rows is not None and options.skip_rows < 0:
        raise ValueError(f"--skip-rows {options.skip_rows} is negative; give 0 or more")
    if kind == "bedGraph":
        options.refuse(kind, "decimal")
        options = options._replace(columns=["value"], by="chrom")
    elif kind == "Parquet":
        options.refuse(kind, "columns", "by", "position", "labels", "text", "dates")
    with load_cells(path, kind, options) as cells:
        header, count = cells.layout.names, _count_rows(cells)
        group, place, label = (
            None if name is None else find_column(header, name, flag)
            for name, flag in (
                (options.by, "--by"),
                (options.position, "--position"),
                (options.labels, "--labels"),
            )
        )
        chosen = find_columns(header, options.columns or ())
        if label in chosen:
            raise ValueError(f"{shown(header[label or 0])} is in --columns and --labels; drop one")
        if not chosen and options.text is not None:
            free = [i for i in range(len(header)) if i not in (group, place, label)]
            chosen = [i for i in free if not cells.holds(i, _WHOLE_CELL)]
            chosen = chosen if len(chosen) == 1 else []
        chosen = chosen or _numeric(cells, {group, place, label}, options.columns is not None)
        if options.text == "letters":
            if len(chosen) > 1 or place is not None:
                raise ValueError(
                    "--text letters takes one column, and no --position; drop the rest"
                )
            return _spelled(cells, path, chosen[0], group, label)

        notes: list[str] = []
        for column in (group, label):
            if column is not None:
                _unify(cells, column, notes)
        values = _values(cells, chosen, options, notes)
        names: tuple[str, ...] = (stem,)
        lengths, rows = np.array([count], np.int64), None
        if group is not None:
            names, lengths, rows = _group(cells, group)
            if rows is not None:
                notes.append(f"gathered the scattered rows of each {shown(header[group])}")
        order = slice(None) if rows is None else rows
        columns = tuple(header[column] for column in chosen)
        data = Dataset(
            values[order], lengths, names, columns, origins=(Origin(path, count, "row", rows),)
        )
        if kind == "bedGraph":
            data = replace(data, intervals=_intervals(cells, lengths, order, notes))
        elif place is not None:
            intervals, remarks = read_positions(cells, place, lengths, order, options.dates)
            texts, notes = cells.array(f"c{place}")[order], notes + remarks
            data = replace(data, positions=texts, position_name=header[place], intervals=intervals)
        if label is not None:
            data = replace(data, labels=_words(cells, label, "--labels")[order])
        summary = f"read {counted(count, 'row')} of {listed(columns)} as "
        summary += counted(len(names), "sequence")
        return replace(data, notes=(f"{summary} ({cells.notes[0]})", *cells.notes[1:], *notes))


def _values(cells: Cells, chosen: list[int], options: Options, notes: list[str]) -> Array:
    """A single column in which no cell is a number holds words, unless all are true or false."""
    for column in chosen if options.text is None else ():
        cell = f"upper({_or_empty(column)})"
        if not cells.rows(f"SELECT 1 FROM cells WHERE {cell} NOT IN ('TRUE', 'FALSE', '') LIMIT 1"):
            numbers = f"CASE {cell} WHEN 'TRUE' THEN '1' WHEN 'FALSE' THEN '0' ELSE '' END"
            cells.rows(f"UPDATE cells SET c{column} = {numbers}")
    if len(chosen) == 1 and (options.text == "words" or not cells.holds(chosen[0], _WHOLE_CELL)):
        if ((words := _words(cells, chosen[0], "--columns")) != "").any():
            notes.append(f"took each cell of {shown(cells.layout.names[chosen[0]])} as one symbol")
            return words
    elif options.text == "words":
        raise ValueError("symbols come in one column; name only one in --columns")
    arrays = [_convert(cells, column, options.decimal, notes) for column in chosen]
    return arrays[0] if len(arrays) == 1 else np.column_stack(arrays)


def _unify(cells: Cells, column: int, notes: list[str]) -> None:
    """Give a name that was typed in several ways its commonest spelling."""
    usual: dict[str, str] = {}
    changes = []
    for (text,) in cells.rows(f"SELECT c{column} FROM cells GROUP BY 1 ORDER BY count(*) DESC, 1"):
        key = unicodedata.normalize("NFKC", text)
        # In a single letter, or amid a code such as aB3x, the case may well mean something.
        if len(key) > 2 and key in (key.lower(), key.upper(), key.capitalize(), key.title()):
            key = key.casefold().removesuffix(".")
        if usual.setdefault(key, text) != text:
            changes.append((text, usual[key]))
    if changes:
        cells.rows(
            f"""UPDATE cells SET c{column} = good
            FROM (SELECT unnest(?) AS typed, unnest(?) AS good) WHERE c{column} = typed""",
            *map(list, zip(*changes, strict=True)),
        )
        notes.append(
            f"took {shown(changes[0][0])} for {shown(changes[0][1])}"
            + f", and {len(changes) - 1} more spellings likewise" * (len(changes) > 1)
        )


def _words(cells: Cells, column: int, flag: str) -> Array:
    """Return text that is empty where it is missing."""
    if long := cells.rows(
        f"SELECT rowid FROM cells WHERE length(c{column}) > {_LONGEST_WORD} LIMIT 1"
    ):
        raise ValueError(
            f"{cells.describe(long[0][0], column)} is too long for one symbol; check {flag}, or "
            "give --text letters if it spells a sequence"
        )
    return cells.array(_or_empty(column)).astype(str)


def _or_empty(column: int) -> str:
    is_missing = f"upper(c{column}) IN ({', '.join(map(literal, MISSING))})"
    return f"CASE WHEN {is_missing} THEN '' ELSE c{column} END"


def _spelled(cells: Cells, path: str, column: int, group: int | None, label: int | None) -> Dataset:
    """Each row is a sequence."""

    def letters(column: int) -> tuple[Array, NDArray[np.int64]]:
        texts = cells.array(f"replace({_or_empty(column)}, ' ', '')").tolist()
        return as_array("".join(texts), "x"), np.array(list(map(len, texts)), np.int64)

    (values, lengths), labels = letters(column), None
    if label is not None:
        labels, sizes = letters(label)
        if (is_wrong := sizes != lengths).any():
            row = int(is_wrong.argmax())
            raise ValueError(
                f"{cells.describe(row, label)} has {sizes[row]} labels for {lengths[row]} letters; "
                "give one for each"
            )
    numbered = (f"row{row + 1}" for row in range(len(lengths)))
    names = tuple(numbered if group is None else cells.array(f"c{group}").tolist())
    name = cells.layout.names[column]
    summary = (
        f"read {counted(len(values), 'letter')} in {counted(len(names), 'row')} of {shown(name)}"
    )
    return Dataset(
        values,
        lengths,
        names,
        (name,),
        labels=None if labels is None else labels.astype("U1"),
        notes=(f"{summary} ({cells.notes[0]})", *cells.notes[1:]),
        origins=(Origin(path, len(values), "letter"),),
    )


def _intervals(
    cells: Cells, lengths: NDArray[np.int64], order: Array | slice, notes: list[str]
) -> Array:
    starts, stops = (_convert(cells, column, ".", notes) for column in (1, 2))
    is_sound = (starts >= 0) & (starts < stops) & (stops < 2**53) & (starts % 1 + stops % 1 == 0)
    if not is_sound.all():
        place = cells.describe(int(is_sound.argmin()), 1)
        raise ValueError(f"{place} starts no interval; give whole numbers, the end after the start")
    notes += order_notes(cells, 1, starts, lengths, order)
    if len(widths := np.unique(stops - starts)) > len(lengths) + 1:
        notes.append(
            f"intervals are from {widths[0]:.0f} to {widths[-1]:.0f} long, and count alike"
        )
    return np.column_stack([starts, stops]).astype(np.int64)[order]


def _count_rows(cells: Cells) -> int:
    """Count the data rows, refusing an empty table and one that ends with a footer."""
    count: int = cells.rows("SELECT count(*) FROM cells")[0][0]
    if not count:
        raise ValueError(f"holds no data below the header {listed(cells.layout.names)}")
    [last] = cells.rows(f"SELECT * FROM cells WHERE rowid = {count - 1}")
    if SUMMARY.fullmatch(last[0]):
        footer = cells.rows(f"SELECT count_if(c0 = {literal(last[0])}) = 1 FROM cells")[0][0]
    else:
        # A remark such as "Source: ...", padded with separators, is not a missing value.
        remark = len(last) > 1 and not any(last[1:]) and re.match(r"\D.* ", last[0])
        footer = remark and cells.rows("SELECT count_if(contains(c0, ' ')) = 1 FROM cells")[0][0]
    if footer:
        raise ValueError(f"{cells.describe(count - 1, 0)} starts a footer; delete that row")
    return count


def _numeric(cells: Cells, taken: set[int | None], takes_all: bool) -> list[int]:
    header = cells.layout.names
    free = [i for i in range(len(header)) if i not in taken]
    # One number is enough: a typo in the values must not hand the choice to another column.
    numeric = [i for i in free if len(free) == 1 or cells.holds(i, _WHOLE_CELL)]
    if not numeric or (len(numeric) > 1 and not takes_all):
        raise ValueError(
            f"has {counted(len(numeric), 'numeric column')} to choose from; "
            f"choose with --columns among {listed(header)}{', or all' * bool(numeric)}"
        )
    return numeric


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
        query = f"""SELECT cells.rowid AS result FROM cells
            JOIN (SELECT c{column}, min(rowid) AS head FROM cells GROUP BY 1) USING (c{column})
            ORDER BY head, result"""
        rows = np.asarray(cells.column(query), np.intp)
    return names, np.array(lengths, np.int64), rows
