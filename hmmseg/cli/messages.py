"""Messages for the person at the terminal."""

import sys


def say(message: str) -> None:
    """Write one line to standard error. Text from files cannot break it or steer the terminal."""
    shown = "".join(c if c.isprintable() else repr(c)[1:-1] for c in message)
    print(f"hmmseg: {shown}", file=sys.stderr)
