"""Reading FASTA files."""

import re
import shutil
import string
import tempfile
from collections import Counter
from collections.abc import Iterator

import dnaio
import numpy as np

from hmmseg.io._dataset import Dataset
from hmmseg.io._text import counted, listed, open_text, shown

_SYMBOLS = (string.ascii_uppercase + "*-.?").encode()


def read_fasta(path: str, encoding: str | None) -> Dataset:
    letters = bytearray()
    names: list[str] = []
    lengths: list[int] = []
    for header, sequence in _records(path, encoding):
        if not header.strip():
            raise ValueError(f"record {len(names) + 1} has no name; put one after its '>'")
        name = _unescape(header).split()[0]
        bases = sequence.encode().translate(None, b" \t").upper()
        if strays := bases.translate(None, _SYMBOLS):
            index = bases.index(strays[0])
            stray = _unescape(bases[index : index + 10].decode())[0]
            mend = "start each header on a new line" if stray == ">" else "remove it"
            raise ValueError(
                f"record {name}, base {index + 1}: {shown(stray)} is not a sequence letter; {mend}"
            )
        letters += bases
        names.append(name)
        lengths.append(len(bases))
    if not letters:
        raise ValueError("holds no sequence; FASTA has a '>name' line followed by letters")

    notes = [f"read {counted(len(letters), 'letter')} in {counted(len(names), 'record')}"]
    if empty := [name for name, length in zip(names, lengths, strict=True) if not length]:
        notes.append(f"empty records: {listed(empty)}")
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        notes.append(f"names that several records share: {listed(repeated)}")
    return Dataset(
        np.frombuffer(letters, "S1"), np.array(lengths, np.int64), tuple(names), notes=tuple(notes)
    )


def _records(path: str, encoding: str | None) -> Iterator[tuple[str, str]]:
    # dnaio takes only ASCII, so it reads a copy in which other characters are escaped.
    with tempfile.TemporaryFile("w+", encoding="ascii", errors="xmlcharrefreplace") as copy:
        with open_text(path, encoding) as file:
            shutil.copyfileobj(file, copy)
        copy.seek(0)
        try:
            with (
                open(copy.fileno(), "rb", closefd=False) as raw,
                dnaio.FastaReader(raw) as reader,
            ):
                for record in reader:
                    yield record.name, record.sequence
        except dnaio.FastaFormatError as error:
            raise ValueError(
                f"line {(error.line or 0) + 1}: {error.message} Start the file with a '>name' line"
            ) from None


def _unescape(text: str) -> str:
    return re.sub(r"&#(\d{3,6});", lambda match: chr(int(match[1])), text)
