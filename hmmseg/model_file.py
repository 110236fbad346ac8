"""Models as versioned JSON."""

import inspect
import json
import os
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from hmmseg._backend.protocol import MAX_STATES
from hmmseg._checks import as_numbers, as_whole_numbers
from hmmseg._files import replace_whole
from hmmseg._frozen import Frozen
from hmmseg.chains import Switching
from hmmseg.emissions import FAMILIES, Emissions, Product
from hmmseg.model import Model

FORMAT, VERSION = "hmmseg", 1
_MOST_BYTES = 1 << 31
_DEEPEST = 32
_PIECE = 1 << 16  # bytes read, or numbers written, at a time


def save(model: Frozen, path: str | os.PathLike[str], order: int | None = None) -> None:
    with replace_whole(path) as file:
        file.writelines(_pieces(model, order))


def as_text(model: Model) -> str:
    return "".join(_pieces(model, None))


def _pieces(model: Frozen, order: int | None) -> Iterator[str]:
    given, size = model.arguments(), 0
    document: dict[str, Any] = {
        "format": FORMAT,
        "version": VERSION,
        **({} if order is None else {"order": order}),
        "start": given["start"],
        "transitions": _written_transitions(given["transitions"]),
        "emissions": _written_emissions(given["emissions"]),
    }
    if "about" in given:
        document["about"] = {k: v for k, v in given["about"]._asdict().items() if v is not None}
    for piece in _as_json(document, ""):
        if (size := size + len(piece)) >= _MOST_BYTES:
            raise ValueError("the model file would be over 2 GiB; pickle the model")
        yield piece
    yield "\n"


def read_arguments(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Return the arguments of the `HMM` in a file. ValueError does not name the file."""
    document = read_tree(path)
    if "order" in document:
        raise ValueError('has an "order"; read it with HigherOrderHMM.load')
    return arguments_for(Model, document)


def arguments_for(kind: type[Frozen], document: dict[str, Any]) -> dict[str, Any]:
    _check_keys(document, kind, "the model")
    return document | {
        "emissions": _read_emissions(document["emissions"]),
        "transitions": _read_transitions(document["transitions"]),
    }


def read_tree(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Return all but the format and the version, which are checked."""
    content, size = bytearray(), os.path.getsize(path)  # that of a pipe is 0
    with open(path, "rb") as file:
        while max(size, len(content)) <= _MOST_BYTES and (piece := file.read(_PIECE)):
            content += piece
    if max(size, len(content)) > _MOST_BYTES:
        raise ValueError("is over 2 GiB, the limit for a model file; pickle so large a model")
    try:
        # Calls to Python let Ctrl-C in. A very long whole number is read like 1e400.
        document = json.loads(
            content,
            object_pairs_hook=_as_object,
            parse_float=lambda text: float(text),
            parse_int=lambda text: int(text) if len(text) < 20 else float(text),
        )
    except (json.JSONDecodeError, UnicodeError, RecursionError) as error:
        raise ValueError(f"is not JSON ({error}); correct it, or save the model again") from None
    if not isinstance(document, dict) or document.pop("format", None) != FORMAT:
        raise ValueError(f'is not a model file; it needs "format": "{FORMAT}"')
    version = document.pop("version", None)
    if type(version) is not int or version < 1:
        raise ValueError(f'has "version": {version!r:.40}; give {VERSION}')
    if version > VERSION:
        raise ValueError(f"has format version {version}, newer than {VERSION}; upgrade hmmseg")
    return document


def _written_emissions(emissions: Emissions) -> dict[str, Any]:
    if FAMILIES.get(getattr(emissions, "family", "")) is not type(emissions):
        raise ValueError(f"a model file cannot hold {type(emissions).__name__}; pickle the model")
    document = {"family": emissions.family} | emissions.arguments()
    if isinstance(emissions, Product):
        document["parts"] = [_written_emissions(part) for part in emissions.parts]
    return document


def _written_transitions(transitions: Any) -> Any:
    if isinstance(transitions, np.ndarray):
        return transitions
    if isinstance(transitions, Switching):
        return transitions.arguments()
    entries = transitions.tocoo()
    return {"sources": entries.row, "targets": entries.col, "probs": entries.data}


def _read_transitions(document: Any) -> Any:
    if not isinstance(document, dict):
        return document
    kind = Switching if "matrices" in document else _sparse
    _check_keys(document, kind, "these transitions")
    return kind(**document)


def _sparse(sources: Any, targets: Any, probs: Any) -> Any:
    from scipy.sparse import coo_array

    rows = as_whole_numbers(sources, "sources", 0, MAX_STATES - 1)
    columns, values = (
        as_whole_numbers(targets, "targets", 0, MAX_STATES - 1),
        as_numbers(probs, "probs", "moves,"),
    )
    if not len(rows) == len(columns) == len(values):
        raise ValueError("sources, targets and probs differ in length; give one of each for a move")
    return coo_array((values, (rows, columns)), (1 + int(max(rows.max(), columns.max())),) * 2)


def _read_emissions(document: Any, depth: int = 0) -> Emissions:
    name = document.pop("family", None) if isinstance(document, dict) else None
    if not isinstance(name, str) or name.lower() not in FAMILIES:
        raise ValueError(f'"emissions" needs a "family": one of {", ".join(FAMILIES)}')
    family = FAMILIES[name.lower()]
    _check_keys(document, family, f"{name} emissions")
    if family is Product and isinstance(parts := document["parts"], list):
        if depth == _DEEPEST:
            raise ValueError(f"products are nested over {_DEEPEST} deep; list their parts together")
        document["parts"] = [_read_emissions(part, depth + 1) for part in parts]
    return family(**document)


def _check_keys(document: dict[str, Any], kind: Callable[..., Any], owner: str) -> None:
    parameters = inspect.signature(kind).parameters
    if unknown := document.keys() - parameters.keys():
        raise ValueError(f"{min(unknown)!r:.60} is no part of {owner}; use {', '.join(parameters)}")
    for name, parameter in parameters.items():
        if parameter.default is parameter.empty and name not in document:
            raise ValueError(f'"{name}" is missing from {owner}; add it')


def _as_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    document: dict[str, Any] = {}
    for key, value in pairs:
        if key in document:
            raise ValueError(f"gives {key!r:.60} twice; delete one")
        document[key] = inner = value
        for _ in range(_DEEPEST):
            inner = inner[0] if isinstance(inner, list) and inner else None
        if isinstance(inner, list):
            raise ValueError(f"{key!r:.60} has lists nested over {_DEEPEST} deep; flatten them")
    return document


def _as_json(value: Any, indent: str) -> Iterator[str]:
    """Write one row of a matrix on each line, as a person would."""
    inner, is_dict = indent + "  ", isinstance(value, dict)
    if is_dict or isinstance(value, list) or (isinstance(value, np.ndarray) and value.ndim > 1):
        yield "{" if is_dict else "["
        for i, item in enumerate(value):
            yield f"{',' if i else ''}\n{inner}" + (f"{json.dumps(item)}: " if is_dict else "")
            yield from _as_json(value[item] if is_dict else item, inner)
        yield f"\n{indent}{'}' if is_dict else ']'}"
    elif isinstance(value, np.ndarray) and value.ndim:
        yield "["
        for first in range(0, len(value), _PIECE):
            yield (", " if first else "") + json.dumps(value[first : first + _PIECE].tolist())[1:-1]
        yield "]"
    else:
        yield json.dumps(value.tolist() if isinstance(value, np.ndarray) else value)
