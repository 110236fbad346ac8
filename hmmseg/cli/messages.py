"""Messages for the person at the terminal."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager


def say(*lines: str) -> None:
    """Write to standard error."""
    for line in lines:
        print(f"hmmseg: {printable(line)}", file=sys.stderr)


def printable(text: str) -> str:
    """Text from files must neither break its line nor steer the terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


@contextmanager
def in_flags(arguments: dict[str, str]) -> Iterator[None]:
    """Where an error starts with one of the `arguments`, call that by its flag: its key."""
    flags = {name: "--" + flag.replace("_", "-") for flag, name in arguments.items()}
    try:
        yield
    except (ValueError, TypeError) as error:
        found = re.match(r"(?:fit takes no argument ')?(\w+)'?", str(error))
        if not found or found[1] not in flags:
            raise
        rest = str(error)[found.end() :]
        raise ValueError(flags[found[1]] + " is not" * (found[0] != found[1]) + rest) from None
