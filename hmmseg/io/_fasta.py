"""Reading FASTA files."""

import io
import re
import string
from collections import Counter
from collections.abc import Iterator
from typing import Any, TextIO

import dnaio
import numpy as np

from hmmseg.io._dataset import Dataset, Options, Origin
from hmmseg.io._text import counted, listed, open_text, shown, whole_lines

_SYMBOLS = (string.ascii_uppercase + "*-.?").encode()
_CHUNK = 1 << 18


def read_fasta(path: str, options: Options) -> Dataset:
    options.refuse("FASTA", "text")
    letters, counts = bytearray(), np.zeros(256, np.int64)
    names: list[str] = []
    ends: list[int] = []
    for header, sequence in _records(path, options.encoding):
        if not header.strip():
            raise ValueError(f"record {len(names) + 1} has no name; put one after its '>'")
        names.append(_unescape(header).split()[0])
        first = len(letters)
        for at in range(0, len(sequence), _CHUNK):
            bases = _bases(sequence[at : at + _CHUNK])
            if (others := bases.translate(None, b"ACGT")) and others.translate(None, _SYMBOLS):
                _refuse(names[-1], len(letters) - first, _bases(sequence[at : at + 2 * _CHUNK]))
            if others:
                counts += np.bincount(np.frombuffer(others, np.uint8), minlength=256)
            letters += bases
        ends.append(len(letters))
    if not letters:
        raise ValueError("holds no sequence; FASTA has a '>name' line followed by letters")

    values, lengths = np.frombuffer(letters, np.uint8), np.diff(ends, prepend=0)
    for base in b"ACG":
        chunks = (values[at : at + _CHUNK] for at in range(0, len(values), _CHUNK))
        counts[base] = sum(np.count_nonzero(chunk == base) for chunk in chunks)
    counts[ord("T")] = len(values) - counts.sum()
    notes = [f"read {counted(len(letters), 'letter')} in {counted(len(names), 'record')}"]
    if empty := [name for name, length in zip(names, lengths, strict=True) if not length]:
        notes.append(f"empty records: {listed(empty)}")
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        notes.append(f"names that several records share: {listed(repeated)}")
    return Dataset(
        values.view("S1"),
        lengths,
        tuple(names),
        notes=tuple(notes),
        origins=(Origin(path, len(values), "base"),),
        letter_counts={chr(code): int(counts[code]) for code in np.flatnonzero(counts)},
    )


def _bases(text: str) -> bytes:
    return text.encode().replace(b" ", b"").replace(b"\t", b"").upper()


def _refuse(name: str, offset: int, bases: bytes) -> None:
    index = bases.index(bases.translate(None, _SYMBOLS)[0])
    stray = _unescape(bases[index : index + 10].decode())[0]
    mend = "start each header on a new line" if stray == ">" else "remove it"
    raise ValueError(
        f"record {name}, base {offset + index + 1}: {shown(stray)} is not a sequence letter; {mend}"
    )


class _Feed(io.RawIOBase):
    """Text as dnaio likes it: in ASCII, with other characters escaped, and in few lines."""

    def __init__(self, file: TextIO) -> None:
        self._chunks, self._rest, self._has_header = (
            whole_lines(file, _CHUNK),
            memoryview(b""),
            False,
        )

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not self._rest and (text := next(self._chunks, "")):
            chunk = text.encode("ascii", "xmlcharrefreplace")
            if b">" in chunk:
                self._has_header = True
            elif self._has_header and b"#" not in chunk:
                chunk = chunk.replace(b"\n", b"") + b"\n"
            self._rest = memoryview(chunk)
        size = min(len(buffer), len(self._rest))
        buffer[:size], self._rest = self._rest[:size], self._rest[size:]
        return size


def _records(path: str, encoding: str | None) -> Iterator[tuple[str, str]]:
    with open_text(path, encoding) as file:
        try:
            with dnaio.FastaReader(io.BufferedReader(_Feed(file), _CHUNK)) as reader:
                for record in reader:
                    yield record.name, record.sequence
        except dnaio.FastaFormatError as error:
            raise ValueError(
                f"line {(error.line or 0) + 1}: {error.message} Start the file with a '>name' line"
            ) from None


def _unescape(text: str) -> str:
    return re.sub(r"&#(\d{3,6});", lambda match: chr(int(match[1])), text)
