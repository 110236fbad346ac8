"""Finding the separator and the header from the first lines of a table."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from hmmseg.io._numbers import MISSING, NUMBER_LIKE
from hmmseg.io._text import counted, listed, shown

ONE_COLUMN = "\x1f"  # a separator that text does not hold
SUMMARY = re.compile(r"(grand )?totals?:?|sum:?|mean:?|average:?", re.IGNORECASE)
_SEPARATORS = "\t;|,"  # the comma last: in a tie it is the decimal mark
_BEDGRAPH_HEADER = re.compile(r"\s*$|#|(track|browser|chrom)(\s|$)")
_LONGEST_NAME = 40
_SEPARATOR_WORDS = {"tab": "\t", "\\t": "\t", "space": " "}


@dataclass(frozen=True)
class Layout:
    sep: str
    names: tuple[str, ...]
    lines_above: int  # the lines before the data, with the header
    notes: tuple[str, ...]
    items: tuple[str, ...] = ()  # the cells of a list that is all on one line


class _Row(NamedTuple):
    start: int  # 0-based line
    stop: int
    cells: list[str]
    empty_above: int

    @property
    def reach(self) -> int:
        """The number of cells up to the last one that is filled."""
        return max(i for i, cell in enumerate(self.cells, 1) if cell)


def find_layout(
    lines: list[str],
    skip: int | None,
    sep: str | None,
    decimal: str | None,
    wanted: Sequence[str],
    no_header: bool = False,
) -> Layout:
    """Lay out `lines`, which follow the `skip` lines that the user asked to pass over.

    `wanted` holds the column names that the user gave.
    """
    offset = skip or 0
    if any("\0" in line for line in lines):
        raise ValueError("holds NUL bytes; save it as CSV, or give --encoding (such as utf-16-le)")
    sep = _detect_separator(lines, decimal) if sep is None else given_separator(sep)
    rows = _split(lines, sep)
    if not rows:
        raise ValueError("holds no data" + (f" after --skip-rows {skip}" if skip else ""))
    if rows[0].cells[0].startswith(">") and not any(map(is_value, rows[-1].cells)):
        raise ValueError("looks like FASTA; give it the ending .fa or .fasta")
    data = [row for row in rows if any(map(is_value, row.cells))] or rows
    widths = Counter(len(row.cells) for row in data)
    width = max(widths, key=lambda count: (widths[count], count))
    first = next(row for row in data if len(row.cells) == width)
    header = None if no_header else _find_header(rows, first, wanted, titles=skip is None)

    notes = ["one column" if sep == ONE_COLUMN else f"separator {sep!r}"]
    if header is None:
        if len(rows) == 1 and width > 2:
            note = f"a list on one line, with separator {sep!r}"
            return Layout(
                ONE_COLUMN,
                ("column1",),
                offset + len(lines),
                (note,),
                tuple(first.cells[: first.reach]),
            )
        notes.append("no header, so the columns are named column1, column2, ...")
        cells, lines_above = [], rows[0].start
    else:
        if header.reach > width or len(header.cells) < first.reach:
            raise ValueError(
                f"line {offset + header.start + 1} has {counted(len(header.cells), 'name')} but "
                f"line {offset + first.start + 1}, {shown(lines[first.start].strip())}, has "
                f"{counted(width, 'cell')}; name every column, or give --skip-rows or --sep"
            )
        if titles := rows[: rows.index(header)]:
            notes.append(
                f"skipped {counted(len(titles), 'title row')} above the header on line "
                f"{header.start + 1}, starting with {shown(lines[titles[0].start].strip())}"
            )
        cells, lines_above = header.cells, header.stop
    padded = (cells + [""] * width)[:width]
    names = tuple(cell or f"column{i}" for i, cell in enumerate(padded, 1))
    return Layout(sep, names, offset + lines_above, tuple(notes))


def bedgraph_layout(lines: list[str]) -> Layout:
    rows = (i for i, line in enumerate(lines) if not _BEDGRAPH_HEADER.match(line))
    if (first := next(rows, None)) is None:
        raise ValueError("holds no intervals")
    sep, names = "\t" if "\t" in lines[first] else " ", ("chrom", "chromStart", "chromEnd", "value")
    return Layout(sep, names, first, ("bedGraph, one observation for each interval",))


def find_columns(header: Sequence[str], names: Sequence[str]) -> list[int]:
    """A name that is no column's may be several, with commas between."""
    known = set(map(name_key, header))
    if list(map(name_key, names)) == ["all"] and "all" not in known:
        return []
    names = [part for c in names for part in ([c] if name_key(c) in known else c.split(","))]
    chosen = [find_column(header, name, "--columns") for name in names]
    if len(set(chosen)) < len(chosen):
        raise ValueError(f"--columns {listed(names)} repeats a column; name each once")
    return chosen


def find_column(header: Sequence[str], name: str, flag: str) -> int:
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


def name_key(name: str) -> str:
    """What two spellings of one column name have in common."""
    return " ".join(name.casefold().split())


def _is_number(cell: str) -> bool:
    return re.fullmatch(NUMBER_LIKE, cell) is not None


def is_value(cell: str) -> bool:
    return _is_number(cell) or (cell != "" and cell.upper() in MISSING)


def _split(lines: list[str], sep: str) -> list[_Row]:
    """Return the rows that are not empty."""
    if sep == " ":
        lines = [line.strip() for line in lines]
    reader = csv.reader(lines, delimiter=sep, skipinitialspace=True)
    rows: list[_Row] = []
    start = 0
    try:
        for index, row in enumerate(reader):
            if any(cells := [cell.strip() for cell in row]):
                rows.append(_Row(start, reader.line_num, cells, index - len(rows)))
            start = reader.line_num
    except csv.Error:
        raise ValueError(
            f"the row {shown(lines[start])} has an overlong cell; close its quotes, or give --sep"
        ) from None
    return rows


def given_separator(sep: str) -> str:
    sep = _SEPARATOR_WORDS.get(sep.lower(), sep)
    if len(sep) != 1 or not sep.isascii() or sep in '"\r\n\0':
        raise ValueError(f"--sep {sep!r} cannot separate cells; give one character, tab or space")
    return sep


def _detect_separator(lines: list[str], decimal: str | None) -> str:
    """Return the separator that sets the most numbers apart."""
    scores: dict[str, int] = {}
    for sep in _SEPARATORS + " ":
        rows = _split(lines, sep)
        parted = [row.cells for row in rows if len(row.cells) > 1]
        numbers = sum(is_value(cell) for cells in parted for cell in cells)
        most = 2 * len(parted) > len(rows)
        if (numbers and most and not scores) if sep == " " else (numbers or most):
            scores[sep] = numbers
    sep = max(scores, key=scores.__getitem__, default=ONE_COLUMN)
    if sep not in ", ":
        return sep

    # The comma or the space may instead be part of the numbers of a single column.
    texts = [line.strip() for line in lines if line.strip()]
    start = next((i for i, text in enumerate(texts) if is_value(text)), len(texts))
    above, body = texts[:start], texts[start:]
    split = [text for text in body if sep in text]
    if not split or not all(is_value(text) or text == '""' for text in body):
        return sep
    if any(sep in text for text in above[-1:]) and not (sep == decimal == ","):
        return sep
    if decimal is None:
        raise ValueError(
            f"{shown(split[0])} is either one number or several cells; give --decimal ',' or "
            f"--decimal '.' for a single column with that decimal mark, or --sep {sep!r}"
        )
    return ONE_COLUMN


def _find_header(rows: list[_Row], first: _Row, wanted: Sequence[str], titles: bool) -> _Row | None:
    """Return the header, given the `first` row of full width that holds a value."""
    width = len(first.cells)
    above = rows[: rows.index(first)]
    keys = set(map(name_key, wanted))
    if above and not all(cell == "" or is_value(cell) for cell in above[0].cells):
        if not titles:
            return above[0]
        # Of equal candidates max keeps the first, so a faulty data row is never the header.
        return max(
            above,
            key=lambda row: (
                len(keys.intersection(map(name_key, row.cells))),
                row.reach <= width,
                row.reach,
                not row.cells[0].startswith(("#", "sep=")),
                row.empty_above,
            ),
        )
    top, below = rows[0], rows[1:]
    if keys.intersection(map(name_key, top.cells)):
        return top
    if not any(map(is_value, top.cells)):
        is_spelled = width == 1 and len(top.cells[0]) > _LONGEST_NAME and " " not in top.cells[0]
        return (
            None
            if is_spelled or (width == 1 and top.cells in (row.cells for row in below))
            else top
        )
    for i, cell in enumerate(top.cells):
        numbers = sum(_is_number(row.cells[i]) for row in below if i < len(row.cells))
        if cell and not is_value(cell) and 2 * numbers > len(below):
            return top
    return None
