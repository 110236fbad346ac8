"""Opening a file as text, and quoting it in messages."""

import gzip
import io
import sys
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TextIO

STDIN = "-"


@contextmanager
def open_text(path: str, encoding: str | None) -> Iterator[TextIO]:
    """Open a plain or gzipped file, or `STDIN`. Bytes that cannot be decoded raise ValueError."""
    opener = gzip.open if path.lower().endswith((".gz", ".bgz")) else open
    try:
        if path == STDIN:
            wrapper = io.TextIOWrapper(standard_input(), codec_for(encoding))
            try:
                yield wrapper
            finally:
                wrapper.detach()
        else:
            with opener(path, "rt", encoding=codec_for(encoding)) as file:
                yield file
    except UnicodeError:
        raise ValueError(
            f"not {encoding or 'UTF-8'} text; save it as UTF-8 text, name its encoding with "
            "--encoding (such as cp1252 or utf-16), or if it is gzipped, unzip it or name it .gz"
        ) from None
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(f"not a whole gzip file ({error}); fetch or compress it again") from None


def standard_input() -> Any:
    """Return its bytes."""
    if sys.stdin is None:
        raise ValueError("standard input is closed; pipe the data in")
    return sys.stdin.buffer


def codec_for(encoding: str | None) -> str:
    codec = "utf-8-sig" if (encoding or "utf8").lower() in ("utf8", "utf-8") else str(encoding)
    try:
        "".encode(codec)
    except LookupError:
        raise ValueError(f"--encoding {encoding!r} is unknown; try cp1252 or utf-16") from None
    return codec


def whole_lines(file: TextIO, size: int = 1 << 22) -> Iterator[str]:
    """Yield runs of whole lines, each line with its line end."""
    while chunk := file.read(size) + file.readline():
        yield chunk if chunk.endswith("\n") else chunk + "\n"


def shown(text: str) -> str:
    """Quote text from a file so that it fits on one line of a message."""
    return repr(text if len(text) <= 60 else text[:57] + "...")


def listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - 20} more" if len(names) > 20 else ""
    return ", ".join(map(shown, names[:20])) + more


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"
