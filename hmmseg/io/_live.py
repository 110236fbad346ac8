"""Reading observations as they arrive, without waiting for more than a line."""

import codecs
import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from hmmseg._types import Array
from hmmseg.emissions import Categorical
from hmmseg.hmm import HMM
from hmmseg.io._dataset import Chunks
from hmmseg.io._layout import ONE_COLUMN, SUMMARY, find_columns, given_separator, is_value, name_key
from hmmseg.io._letters import alphabet_of
from hmmseg.io._numbers import MISSING, grouped_number
from hmmseg.io._text import codec_for, counted, shown

_MOST_BYTES = 1 << 16  # at a time
_MOST_TITLES = 20
_LONGEST_LINE = 1 << 24
_HEADER = re.compile(r">([^\n]*)\n")
_REMARK = re.compile(r"^#[^\n]*\n", re.MULTILINE)
_GROUPED = {mark: tuple(map(re.compile, grouped_number(mark))) for mark in ".,"}
_IN_DOUBT = re.compile(r"[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}")


def arriving_text(source: Any, encoding: str | None) -> Iterator[str]:
    """Yield whatever has arrived, with plain line ends, and one more at the end."""
    decoder = io.IncrementalNewlineDecoder(
        codecs.getincrementaldecoder(codec_for(encoding))(), True
    )
    last = "\n"
    try:
        while data := source.read1(_MOST_BYTES):
            last = (text := decoder.decode(data)) or last
            yield text
        rest = decoder.decode(b"", True)
    except UnicodeError:
        raise ValueError(
            f"standard input is not {encoding or 'UTF-8'} text; decompress it, or give --encoding"
        ) from None
    yield rest + "\n" * (not (rest or last).endswith("\n"))


def letter_chunks(model: HMM, texts: Iterable[str]) -> tuple[HMM, Chunks]:
    """Return a model that takes unknown letters as missing, and the letters."""
    emissions = model.emissions
    assert isinstance(emissions, Categorical)

    def chunks() -> Chunks:
        held = ""
        for text in texts:
            *parts, rest = _HEADER.split(_REMARK.sub("", held + text))
            rest, mark, held = rest.partition(">")
            held = _bounded(mark + held)
            for name, letters in zip([None, *parts[1::2]], [*parts[::2], rest], strict=True):
                opening = None if name is None else (name.split() or ["unnamed"])[0]
                yield opening, "".join(letters.split())

    return model.replace(emissions=emissions.replace(**alphabet_of({}, emissions))), chunks()


class Rows:
    """The first line sets the separator, and is a header unless its cells are all values."""

    def __init__(
        self,
        model: HMM,
        columns: list[str] | None,
        sep: str | None,
        decimal: str | None,
        skip_rows: int,
        say: Callable[[str], None],
    ) -> None:
        self._say, self._usual, emissions = say, model.about.columns or (), model.emissions
        self._emissions, self._columns, self._decimal = emissions, columns or [], decimal
        self._sep = self._given_sep = sep and given_separator(sep)
        self._skip_rows = skip_rows
        self._doubt: ValueError | None = None
        self._has_words = getattr(emissions, "symbols", None) is not None
        self._line, self._width, self._n_empty = 0, 0, 0
        self._chosen: list[int] = []
        self._labels: set[str] = set()
        self._summary: list[list[Any]] = []  # a row that is data only if another follows

    def chunks(self, texts: Iterable[str]) -> Chunks:
        held = ""
        for text in texts:
            *lines, held = (held + text).split("\n")
            held, rows = _bounded(held), []
            for line in lines:
                try:
                    rows += self._rows_of(line)
                except ValueError as error:
                    yield None, self._as_array(rows)
                    raise ValueError(f"standard input, line {self._line}: {error}") from None
            yield None, self._as_array(rows)
        if self._doubt and not self._width:
            raise ValueError(f"standard input {self._doubt}")
        if self._summary:
            self._say("standard input: left out the last row, which is labelled as a summary")

    def _as_array(self, rows: list[list[Any]]) -> Array:
        table = np.array(rows, str if self._has_words else float)
        return table if rows and self._emissions.n_columns else table.ravel()

    def _rows_of(self, line: str) -> list[list[Any]]:
        """In a single column, an empty line is a missing value, once another line follows."""
        self._line += 1
        if self._line <= self._skip_rows or not line.strip(" \t,;"):
            self._n_empty += self._width == 1
            return []
        if not self._width and self._read_header(line):
            return []
        if len(cells := self._split(line)) != self._width:
            raise ValueError(
                f"{shown(line)} has {counted(len(cells), 'cell')}, and the first line "
                f"{self._width}; mend it, or give --sep, --decimal or --skip-rows"
            )
        earlier = self._summary + [[self._value("")]] * self._n_empty
        row, label = [self._value(cells[column]) for column in self._chosen], cells[0].strip()
        self._summary, self._n_empty = [], 0
        if 0 in self._chosen or label in self._labels or not SUMMARY.fullmatch(label):
            return [*earlier, row]
        self._labels.add(label)
        self._summary = [row]
        return earlier

    def _read_header(self, line: str) -> bool:
        wanted = self._emissions.n_columns or 1
        is_alone = self._decimal and wanted == 1 and not self._columns and is_value(line.strip())
        marks = "\t;|" + "," * (self._decimal != "," and not is_alone)
        if self._given_sep is None:
            is_spaced = len(line.split()) > 1 and (wanted > 1 or bool(self._columns))
            self._sep = next(
                (mark for mark in marks if mark in line), " " if is_spaced else ONE_COLUMN
            )
        cells = self._split(line)
        if self._has_words:
            is_header = bool(self._columns) or not any(map(self._is_symbol, cells))
        else:
            is_header = not any(
                is_value(cell.strip()) or cell.strip()[:1].isdigit() for cell in cells
            )
        names = cells if is_header else [f"column{i + 1}" for i in range(len(cells))]
        try:
            has_usual = set(map(name_key, self._usual)) <= set(map(name_key, names))
            self._chosen = find_columns(names, self._columns or self._usual * has_usual) or list(
                range(len(cells))
            )
        except ValueError as error:
            if not is_header or self._line > self._skip_rows + _MOST_TITLES:
                raise (self._doubt or error) from None
            self._doubt = error  # it is a title, unless no header follows
            return True
        self._width = len(cells)
        if len(self._chosen) != wanted:
            raise ValueError(
                f"{shown(line)} gives {counted(len(self._chosen), 'column')}, and the model takes "
                f"{wanted}; choose with --columns, or give --decimal or --skip-rows"
            )
        parts = "one column" if self._sep == ONE_COLUMN else f"separator {self._sep!r}"
        self._say(
            f"standard input: {parts}, {f'header {shown(line)}' if is_header else 'no header'}"
        )
        return is_header

    def _split(self, line: str) -> list[str]:
        if '"' not in line:
            return line.split() if self._sep == " " else line.split(self._sep)
        return next(csv.reader([line.strip()], delimiter=self._sep or ",", skipinitialspace=True))

    def _is_symbol(self, cell: str) -> bool:
        return self._emissions.find_fault(np.array([cell.strip()])) is None

    def _value(self, cell: str) -> Any:
        if (cell := cell.strip()).upper() in MISSING and not (
            self._has_words and cell and self._is_symbol(cell)
        ):
            return "" if self._has_words else np.nan
        if self._has_words:
            return cell
        decimal = self._decimal or ("," if self._sep == ";" else ".")
        (grouped, marks), digits = _GROUPED[decimal], cell.replace("\u2212", "-")
        if grouped.fullmatch(digits):
            if self._decimal is None and _IN_DOUBT.fullmatch(digits):
                raise ValueError(f"{shown(cell)} may mark thousands or decimals; give --decimal")
            digits = marks.sub("", digits)
        try:
            if "_" in digits or (self._decimal == "," and "." in digits):
                raise ValueError
            return float(digits.replace(decimal, "."))
        except ValueError:
            raise ValueError(
                f"{shown(cell)} is not a number; correct it, write NA if it is missing, or check "
                "--decimal and --skip-rows"
            ) from None


def _bounded(line: str) -> str:
    if len(line) > _LONGEST_LINE:
        raise ValueError(f"standard input has a line of over {_LONGEST_LINE} characters; split it")
    return line
