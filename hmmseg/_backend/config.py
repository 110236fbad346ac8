"""Choosing the backend, the instruction set and the number of threads."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from importlib import import_module
from numbers import Integral
from typing import TYPE_CHECKING, Any, NamedTuple

from hmmseg._backend.protocol import Backend

if TYPE_CHECKING:
    from concurrent.futures import Executor

_BACKENDS = ("auto", "compiled", "python")
_INSTRUCTION_SETS = ("scalar", "baseline", "avx2", "avx512")
_MAX_THREADS = 4096


class FallbackWarning(RuntimeWarning):
    """The compiled backend is missing, so the much slower NumPy backend runs."""


class _Settings(NamedTuple):
    backend: str | None = None
    threads: int | None = None
    isa: str | None = None
    executor: "Executor | None" = None


class _Choice(NamedTuple):
    kernels: Backend
    backend: str
    isa: str


_NOTHING_SET = _Settings()
_settings = ContextVar("hmmseg settings", default=_NOTHING_SET)


@contextmanager
def config(
    *,
    backend: str | None = None,
    threads: int | None = None,
    isa: str | None = None,
    executor: "Executor | None" = None,
) -> Iterator[None]:
    """Set how the calls in a ``with`` block run, in this thread.

    Parameters
    ----------
    backend : {"auto", "compiled", "python"}, optional
        "compiled" raises ImportError if the C kernels were not built.
    threads : int, optional
        The most threads that one call may use.
    isa : {"scalar", "baseline", "avx2", "avx512"}, optional
        The highest instruction set to use.
    executor : concurrent.futures.Executor, optional
        Runs the starts of a fit, and simulations.

    Examples
    --------
    >>> with config(backend="python", threads=1):
    ...     show_config()
    backend: python (set by hmmseg.config)
    instruction set: none (the python backend leaves that to NumPy)
    threads: 1 (set by hmmseg.config)
    """
    if executor is not None and not hasattr(executor, "submit"):
        raise TypeError(f"executor is {executor!r:.60}; give a concurrent.futures.Executor")
    outer = _settings.get()
    inner = _Settings(
        outer.backend if backend is None else _one_of(backend, _BACKENDS, "backend"),
        outer.threads if threads is None else _thread_count(threads, "threads"),
        outer.isa if isa is None else _one_of(isa, _INSTRUCTION_SETS, "isa"),
        outer.executor if executor is None else executor,
    )
    if backend == "compiled":
        _choose(backend, None)
    token = _settings.set(inner)
    try:
        yield
    finally:
        _settings.reset(token)


def show_config() -> None:
    """Print the backend, the instruction set and the number of threads in use, and why."""
    settings = _settings.get()
    backend, isa = _wishes()
    choice, (compiled, failure) = _choose(backend, isa), _load_compiled()
    if (backend or "auto").lower() != "auto":
        backend_reason = f"set by {'hmmseg.config' if settings.backend else 'HMMSEG_BACKEND'}"
    else:
        backend_reason = "the C kernels are installed" if compiled else failure
    if choice.backend == "python":
        isa_reason = "the python backend leaves that to NumPy"
    elif choice.isa == list(compiled)[-1]:
        isa_reason = "the best that this processor has"
    else:
        isa_reason = f"capped by {'hmmseg.config' if settings.isa else 'HMMSEG_ISA'}"
    print(f"backend: {choice.backend} ({backend_reason})")
    print(f"instruction set: {choice.isa} ({isa_reason})")
    print("threads: {} ({})".format(*_threads()))


def current_backend() -> Backend:
    return _choose(*_wishes()).kernels


def thread_count() -> int:
    return _threads()[0]


def configured_backend() -> tuple[str | None, str | None]:
    """Return the backend and the instruction set that `config` has set."""
    settings = _settings.get()
    return settings.backend, settings.isa


def current_executor() -> Any:
    return _settings.get().executor


def portable_settings() -> dict[str, Any]:
    """Return the arguments of `config` for one task that runs elsewhere."""
    backend, isa = configured_backend()
    return {"backend": backend, "isa": isa, "threads": 1}


def _wishes() -> tuple[str | None, str | None]:
    backend, isa = configured_backend()
    return backend or os.environ.get("HMMSEG_BACKEND"), isa or os.environ.get("HMMSEG_ISA")


@cache
def _choose(backend: str | None, isa: str | None) -> _Choice:
    backend = _one_of((backend or "auto").lower(), _BACKENDS, "HMMSEG_BACKEND")
    ceiling = _one_of((isa or _INSTRUCTION_SETS[-1]).lower(), _INSTRUCTION_SETS, "HMMSEG_ISA")
    if backend != "python":
        compiled, failure = _load_compiled()
        for name in _INSTRUCTION_SETS[_INSTRUCTION_SETS.index(ceiling) :: -1]:
            if name in compiled:
                return _Choice(compiled[name], "compiled", name)
        message = f"{failure}; reinstall hmmseg with a C compiler and without HMMSEG_PURE"
        if backend == "compiled":
            raise ImportError(message)
        _warn_once(
            f"{message}. Using the much slower NumPy backend, as HMMSEG_BACKEND=python does."
        )
    from hmmseg._backend.fallback import Kernels

    return _Choice(Kernels(), "python", "none")


@cache
def _load_compiled() -> tuple[dict[str, Backend], str]:
    """Return the compiled backends by instruction set, or else why there are none."""
    try:
        return import_module("hmmseg._backend.compiled.kernels").available(), ""
    except ImportError as error:
        return {}, f"the C kernels cannot be loaded: {error}"


@cache
def _warn_once(message: str) -> None:
    warnings.warn(message, FallbackWarning, stacklevel=2)


def _threads() -> tuple[int, str]:
    if threads := _settings.get().threads:
        return threads, "set by hmmseg.config"
    if text := os.environ.get("HMMSEG_THREADS", "").strip():
        threads = _thread_count(int(text) if text.isdecimal() else text, "HMMSEG_THREADS")
        return threads, "set by HMMSEG_THREADS"
    # OpenMP allows a list, one count per level of nesting, and ignores what it cannot read.
    text = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if text.isdecimal() and int(text) > 0:
        return min(int(text), _MAX_THREADS), "set by OMP_NUM_THREADS"
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return cores or 1, "the cores that this process may use"


def _one_of(value: str, allowed: tuple[str, ...], name: str) -> str:
    if value not in allowed:
        raise ValueError(f"{name} is {value!r}; choose from {', '.join(allowed)}")
    return value


def _thread_count(value: object, name: str) -> int:
    if not isinstance(value, Integral) or not 1 <= int(value) <= _MAX_THREADS:
        raise ValueError(f"{name} is {value!r}; give a whole number from 1 to {_MAX_THREADS}")
    return int(value)
