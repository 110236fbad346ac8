"""Checking, before any work, that each output can be written; and saving pictures."""

import argparse
import os
from collections.abc import Callable, Sequence
from typing import Any

from hmmseg._extras import require_package
from hmmseg._files import draft_of
from hmmseg.cli.messages import say
from hmmseg.io._write import check_output

_PICTURE_ENDINGS = (".png", ".svg", ".pdf")


def add_output_argument(group: Any, endings: Sequence[str], others: str = "") -> None:
    text = f"{', '.join(endings)}{others} (default: TSV to standard output)"
    group.add_argument("--output", "-o", type=as_output, metavar="FILE", help=text)


def as_output(name: str) -> str | None:
    """None is standard output."""
    return None if name == "-" else name


def add_plot_argument(group: Any, what: str) -> None:
    group.add_argument("--plot", metavar="FILE", help=f"draw {what}: {', '.join(_PICTURE_ENDINGS)}")


def check_outputs(options: argparse.Namespace, inputs: list[str], **endings: Sequence[str]) -> None:
    """`endings` has those allowed for each option that names an output."""
    taken = list(inputs)
    if getattr(options, "corrections", None) is not None:
        check_output(
            options.corrections, (), [own for own in taken if own is not options.corrections]
        )
    for name, allowed in (endings | {"plot": _PICTURE_ENDINGS}).items():
        if (path := getattr(options, name, None)) is not None:
            check_output(path, allowed, taken)
            taken.append(path)
    if getattr(options, "plot", None) is not None:
        require_package("matplotlib", "--plot")


def save_picture(
    path: str | None, size: tuple[float, float], *panels: Callable[[Any], Any]
) -> None:
    """Each panel is drawn by a function of its axes."""
    if path is None:
        return
    from matplotlib.figure import Figure

    picture = Figure(size, layout="constrained")
    for draw, ax in zip(panels, picture.subplots(1, len(panels), squeeze=False)[0], strict=True):
        draw(ax)
    with draft_of(path) as draft:
        picture.savefig(draft, format=os.path.splitext(path)[1][1:].lower(), dpi=110)
    say(f"drew {path}")
