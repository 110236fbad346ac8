"""Runs the command line for ``python -m hmmseg``."""

from hmmseg.cli import main

raise SystemExit(main())
