"""Writing a file whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TextIO


@contextmanager
def replace_whole(path: str | os.PathLike[str]) -> Iterator[TextIO]:
    """Yield a UTF-8 text file that takes the place of `path` only if the block succeeds."""
    target = os.path.realpath(path)
    if not os.path.isdir(os.path.dirname(target)):
        raise FileNotFoundError(f"cannot write {os.fspath(path)}: its folder does not exist")
    draft = f"{target}.{os.urandom(4).hex()}.part"
    try:
        with open(draft, "x", encoding="utf-8", newline="") as file:
            yield file
        if os.path.exists(target):
            os.chmod(draft, os.stat(target).st_mode)
        os.replace(draft, target)
    finally:
        if os.path.exists(draft):
            os.remove(draft)
