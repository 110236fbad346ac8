"""Showing that a long fit is under way."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from threading import Lock
from typing import Any

from hmmseg._extras import require_package

_DELAY = 2.0  # seconds before a fit counts as long


@contextmanager
def reporter(progress: Any) -> Iterator[Callable[[float], None]]:
    """Yield the function to call with the log-likelihood after each step, from any thread."""
    if not (progress is None or isinstance(progress, bool) or callable(progress)):
        raise ValueError(f"progress is {progress!r:.60}; give True, False or a function")
    if progress is True:
        require_package("tqdm", "a progress bar")
    is_watched = sys.stderr is not None and (sys.stderr.isatty() or "ipykernel" in sys.modules)
    if progress is False or (progress is None and not (is_watched and find_spec("tqdm"))):
        yield lambda _: None
        return
    lock, bar, n_steps = Lock(), None, 0
    shown_from = time.monotonic() + _DELAY * (progress is None)

    def report(log_likelihood: float) -> None:
        nonlocal bar, n_steps
        with lock:
            n_steps += 1
            if callable(progress):
                progress(n_steps, log_likelihood)
            elif time.monotonic() >= shown_from:
                if bar is None:
                    from tqdm import tqdm

                    bar = tqdm(desc="fitting", unit=" steps", initial=n_steps - 1, leave=False)
                bar.set_postfix_str(f"log-likelihood {log_likelihood:.2f}", refresh=False)
                bar.update()

    try:
        yield report
    finally:
        if bar is not None:
            bar.close()
