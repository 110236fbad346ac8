"""Choosing a command, and turning its failures into one line."""

import argparse
import io
import os
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

import hmmseg
from hmmseg.cli.messages import in_flags, say

# A command's module is loaded only once it is chosen.
_COMMANDS = {
    "segment": "fit a model or load one, and write the segments",
    "fit": "fit a model, and save it",
    "compare": "compare decoders, against labels if there are any",
    "stream": "decode standard input as it arrives",
    "simulate": "draw data from a model",
    "analyze": "report assumptions, barriers and expected errors",
    "info": "show the installation, or a saved model",
}
_EXAMPLES = """examples:
  hmmseg segment genome.fa.gz --states 2 --output gc.bed
  hmmseg segment quakes.csv --position year --family poisson --states 2:4 --plot quakes.png
  hmmseg segment --help"""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        say(f"error: {message} (see {self.prog} --help)")
        raise SystemExit(2)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return the exit status."""
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    if not arguments or arguments[0] not in _COMMANDS:
        _top_parser().parse_args(arguments or ["--help"])
        return 2
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: say(f"warning: {message}")
            _run(*arguments)
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader has all it wants. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        return 130
    except OSError as error:
        say(f"error: {error.filename}: {error.strerror}" if error.filename else f"error: {error}")
        return 1
    except (ValueError, ImportError, MemoryError) as error:
        say(f"error: {str(error) or 'out of memory'}")
        return 1
    return 0


def _top_parser() -> _Parser:
    parser = _parser("hmmseg", f"{hmmseg.__doc__}", _EXAMPLES)
    parser.add_argument("--version", action="version", version=f"hmmseg {hmmseg.__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, summary in _COMMANDS.items():
        commands.add_parser(name, help=summary)
    return parser


def _run(name: str, *arguments: str) -> None:
    command = import_module(f"hmmseg.cli.{name}")
    description, *examples = (command.__doc__ or "").partition("examples:")
    parser = _parser(f"hmmseg {name}", description, "".join(examples))
    command.add_arguments(parser)
    options = parser.parse_intermixed_args(arguments)
    try:
        command.run(options)
    except (ValueError, TypeError) as error:
        if (message := in_flags(str(error), options)) == str(error):
            raise
        raise ValueError(message) from None


def _parser(name: str, description: str, examples: str) -> _Parser:
    layout = argparse.RawDescriptionHelpFormatter
    return _Parser(name, description=description, epilog=examples, formatter_class=layout)
