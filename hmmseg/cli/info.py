"""Show the version, the backend, the instruction set and the threads in use."""

import argparse
import platform

import numpy as np

import hmmseg


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """This command takes none."""


def run(options: argparse.Namespace) -> None:
    print(
        f"hmmseg {hmmseg.__version__}, NumPy {np.__version__}, Python {platform.python_version()}"
    )
    hmmseg.show_config()
