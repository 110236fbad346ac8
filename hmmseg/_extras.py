"""Packages that only some features need."""

from importlib.util import find_spec


def require_package(package: str, purpose: str, extra: str = "cli") -> None:
    if find_spec(package) is None:
        raise ImportError(f'{purpose} needs {package}: pip install "hmmseg[{extra}]"')
