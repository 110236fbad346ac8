"""Messages for the person at the terminal."""

import re
import sys
from argparse import Namespace

# The library's arguments whose options have other names.
_OPTIONS = {
    "labels": "groups",
    "n_components": "components",
    "n_starts": "starts",
    "n_states": "states",
    "revealed": "labels",
}


def say(*lines: str) -> None:
    """Write to standard error."""
    for line in lines:
        print(f"hmmseg: {printable(line)}", file=sys.stderr)


def printable(text: str) -> str:
    """Text from files must neither break its line nor steer the terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def in_flags(message: str, options: Namespace) -> str:
    """Call the library's arguments by their options: as a message's subject, or in its advice."""

    def flag(name: str) -> str:
        option = _OPTIONS.get(name, name)
        return name if getattr(options, option, None) is None else "--" + option.replace("_", "-")

    message = re.sub(r"^fit takes no argument '(\w+)'", r"\1 is not", message)
    message = re.sub(r"^\w+(?= )|(?<=; leave )\w+(?= out$)", lambda name: flag(name[0]), message)
    return re.sub(r"\bmethod='(\w+)'", r"--method \1", message)
