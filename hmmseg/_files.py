"""Writing a file whole or not at all."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TextIO

_VERSION = 1
_MOST_BYTES = 1 << 30


def check_writable(name: str) -> None:
    """Raise ValueError if `replace_whole` cannot write to the file."""
    folder = os.path.dirname(os.path.realpath(name))
    if not os.path.isdir(folder):
        raise ValueError(f"cannot write {name!r}: create the folder {folder!r} first")
    if os.path.isdir(name or "."):
        raise ValueError(f"cannot write {name!r}: it is a folder; choose another name")
    if not _is_stream(name) and not os.access(folder, os.W_OK):
        raise ValueError(f"cannot write {name!r}: its folder is read-only; choose another")


def is_same_file(first: str, second: str) -> bool:
    if os.path.exists(first) and os.path.exists(second):
        return os.path.samefile(first, second)
    return os.path.realpath(first) == os.path.realpath(second)


@contextmanager
def replace_whole(path: str | os.PathLike[str]) -> Iterator[TextIO]:
    """Yield a UTF-8 text file that takes the place of `path` only if the block succeeds."""
    with draft_of(path) as draft, open(draft, "w", encoding="utf-8", newline="") as file:
        yield file


@contextmanager
def draft_of(path: str | os.PathLike[str]) -> Iterator[str]:
    """Yield the name of a file to write, which then takes the place of `path`."""
    if _is_stream(path):
        yield os.fspath(path)
        return
    target = os.path.realpath(path)
    if not os.path.isdir(os.path.dirname(target)):
        raise FileNotFoundError(f"cannot write {os.fspath(path)}: its folder does not exist")
    draft = f"{target}.{os.urandom(4).hex()}.part"
    try:
        yield draft
        if os.path.exists(target):
            os.chmod(draft, os.stat(target).st_mode)
        os.replace(draft, target)
    finally:
        if os.path.exists(draft):
            os.remove(draft)


def _is_stream(path: str | os.PathLike[str]) -> bool:
    """A pipe or a device must be written to, and never replaced."""
    return os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path)


def write_document(path: str | os.PathLike[str], kind: str, document: dict[str, Any]) -> None:
    with replace_whole(path) as file:
        json.dump({"format": kind, "version": _VERSION} | document, file)


@contextmanager
def read_document(path: str | os.PathLike[str], kind: str) -> Iterator[dict[str, Any]]:
    """Yield what `write_document` wrote. A fault that the block finds in it names the file."""
    with open(path, "rb") as file:
        content = file.read(min(os.path.getsize(path), _MOST_BYTES))
    try:
        document = json.loads(content)
        if (document["format"], document["version"]) != (kind, _VERSION):
            raise ValueError("it has another format or version")
        yield document
    except (LookupError, TypeError, ValueError, OverflowError, RecursionError) as error:
        raise ValueError(
            f"{os.fspath(path)} is not a table of {kind} ({error}); make and save it again"
        ) from None
