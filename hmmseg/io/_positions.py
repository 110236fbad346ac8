"""Reading a column of positions or dates, to check its order and to keep its coordinates."""

import numpy as np

from hmmseg._types import Array, Ints
from hmmseg.io._cells import Cells
from hmmseg.io._numbers import literal, number_sql
from hmmseg.io._text import counted

_TIMES = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")
# Separators have become spaces. A short year comes first, since %Y would take it too.
_NAMED = ("%d %b %y", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%b %Y", "%B %Y")
_DATES = {
    "ymd": ("%Y %m %d", "%Y %m"),
    "named": _NAMED,
    "dmy": ("%d %m %y", "%d %m %Y"),
    "mdy": ("%m %d %y", "%m %d %Y"),
}


def read_positions(
    cells: Cells, column: int, lengths: Ints, order: Array | slice, dates: str | None
) -> tuple[Array | None, list[str]]:
    """Return the interval of each item if the positions are whole numbers, and some notes."""
    for mark in ",." if cells.layout.sep == ";" else ".,":
        if not np.ma.is_masked(numbers := cells.array(number_sql(f"c{column}", mark))):
            numbers = np.asarray(numbers)
            notes = order_notes(cells, column, numbers, lengths, order)
            if not ((numbers >= 0) & (numbers < 2**53) & (numbers == np.floor(numbers))).all():
                return None, notes
            return numbers[order].astype(np.int64)[:, None] + np.arange(2), notes
    readings = _read_dates(cells, column, dates)
    if not readings:
        return None, [
            "not all positions are numbers, or dates spelled alike, so order is not checked"
        ]
    each = [order_notes(cells, column, times, lengths, order) for times in readings]
    if len(readings) == 2 and (differs := np.abs(readings[0] - readings[1]) > 0).any():
        doubt = (
            f"{cells.describe(int(differs.argmax()), column)} may have the day or the month first; "
            "rows stay in file order, and --dates dmy or --dates mdy settles how that is checked"
        )
        return None, [doubt, *(each[0] if all(each) else [])]
    return None, each[0]


def order_notes(
    cells: Cells, column: int, numbers: Array, lengths: Ints, order: Array | slice
) -> list[str]:
    """Return a note if positions go backward within a sequence."""
    at = np.flatnonzero(~np.isnan(numbers[order]))
    owners = np.cumsum(lengths).searchsorted(at, "right")
    backward = (np.diff(numbers[order][at]) < 0) & (np.diff(owners) == 0)
    if not backward.any():
        return []
    row = int(np.arange(len(numbers))[order][at[backward.argmax() + 1]])
    return [
        f"positions go backward {counted(int(backward.sum()), 'time')}, first at "
        f"{cells.describe(row, column)}; rows stay in file order"
    ]


def _read_dates(cells: Cells, column: int, dates: str | None) -> list[Array]:
    """Return the seconds under the first spelling that all cells have, or under two rivals."""
    spaced = f"trim(regexp_replace(c{column}, '[-/., ]+', ' ', 'g'))"
    is_iso = f"regexp_matches(c{column}, '^[0-9]{{4}}')"
    readings = []
    for name in [dates] if dates else _DATES:
        formats = ", ".join(literal(day + time) for day in _DATES[name] for time in _TIMES)
        parsed = f"try_strptime({spaced}, [{formats}])"
        if name == "ymd":
            parsed = (
                f"CASE WHEN {is_iso} THEN coalesce(TRY_CAST(c{column} AS TIMESTAMP), {parsed}) END"
            )
        seconds = f"CASE WHEN c{column} = '' THEN 'nan'::DOUBLE ELSE epoch({parsed}) END"
        if not dates and cells.rows(f"SELECT {seconds} FROM cells LIMIT 1")[0][0] is None:
            continue
        if not np.ma.is_masked(times := cells.array(seconds)):
            readings.append(np.asarray(times))
            if name != "dmy":
                break
        elif dates:
            place = cells.describe(int(np.ma.getmaskarray(times).argmax()), column)
            raise ValueError(
                f"{place} is no date of the form {dates}; correct it, or check --dates"
            )
    return readings
