"""Cut a sequence into hidden states with a hidden Markov model."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

__version__ = "0.1.0"

if TYPE_CHECKING:
    from hmmseg import plot as plot
    from hmmseg._public import *  # noqa: F403
else:
    # Names are loaded on first use, so that the command line's help needs none of them.
    def __getattr__(name):
        if name.isidentifier() and name != "__main__" and find_spec(f"hmmseg.{name}"):
            return import_module(f"hmmseg.{name}")
        public = import_module("hmmseg._public")
        globals().update(
            {key: getattr(public, key) for key in public.__all__}, __all__=public.__all__
        )
        if name not in globals():
            raise AttributeError(f"module 'hmmseg' has no attribute {name!r}")
        return globals()[name]

    def __dir__():
        return [*__getattr__("__all__"), "__version__", "plot"]
