"""The command line."""

from hmmseg.cli.app import main

__all__ = ["main"]
