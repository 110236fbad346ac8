"""Show the version, backend, instruction set and threads in use, or else a saved model.

examples:
  hmmseg info
  hmmseg info quakes.json
"""

import argparse
import platform

import numpy as np

import hmmseg


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", nargs="?", metavar="FILE", help="a saved model")


def run(options: argparse.Namespace) -> None:
    if options.model is not None:
        print(hmmseg.load(options.model))
        return
    print(
        f"hmmseg {hmmseg.__version__}, NumPy {np.__version__}, Python {platform.python_version()}"
    )
    hmmseg.show_config()
