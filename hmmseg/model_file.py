"""Models as versioned JSON."""

import inspect
import json
import os
from collections.abc import Callable
from typing import Any

import numpy as np

from hmmseg._backend.protocol import MAX_STATES
from hmmseg._checks import as_numbers, as_whole_numbers
from hmmseg._files import replace_whole
from hmmseg.chains import Switching
from hmmseg.emissions import FAMILIES, Emissions, Product
from hmmseg.model import Model

FORMAT, VERSION = "hmmseg", 1
_MOST_BYTES = 1 << 31
_DEEPEST = 32


def save(model: Model, path: str | os.PathLike[str]) -> None:
    text = as_text(model)
    with replace_whole(path) as file:
        file.write(text)


def as_text(model: Model) -> str:
    document: dict[str, Any] = {
        "format": FORMAT,
        "version": VERSION,
        "start": model.start,
        "transitions": _written_transitions(model.transitions),
        "emissions": _written_emissions(model.emissions),
    }
    if about := {key: value for key, value in model.about._asdict().items() if value is not None}:
        document["about"] = about
    text = _as_json(document, "") + "\n"
    if len(text) > _MOST_BYTES:
        raise ValueError("the model file would be over 2 GiB; pickle the model")
    return text


def read_arguments(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Return the arguments of the model in a file. ValueError does not name the file."""
    if os.path.getsize(path) > _MOST_BYTES:
        raise ValueError("is over 2 GiB, the limit for a model file")
    with open(path, "rb") as file:
        content = file.read(_MOST_BYTES)
    try:
        document = json.loads(content, object_pairs_hook=_without_repeats)
    except (json.JSONDecodeError, UnicodeError, RecursionError) as error:
        raise ValueError(f"is not JSON ({error}); correct it, or save the model again") from None
    if not isinstance(document, dict) or document.pop("format", None) != FORMAT:
        raise ValueError(f'is not a model file; it needs "format": "{FORMAT}"')
    version = document.pop("version", None)
    if type(version) is not int or version < 1:
        raise ValueError(f'has "version": {version!r:.40}; give {VERSION}')
    if version > VERSION:
        raise ValueError(f"has format version {version}, newer than {VERSION}; upgrade hmmseg")
    _check_keys(document, Model, "the model")
    return document | {
        "emissions": _read_emissions(document["emissions"]),
        "transitions": _read_transitions(document["transitions"]),
    }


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


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    document: dict[str, Any] = {}
    for key, value in pairs:
        if key in document:
            raise ValueError(f"gives {key!r:.60} twice; delete one")
        document[key] = value
    return document


def _as_json(value: Any, indent: str) -> str:
    """Write one row of a matrix on each line, as a person would."""
    inner = indent + "  "
    if isinstance(value, dict):
        items = [f"{inner}{json.dumps(key)}: {_as_json(v, inner)}" for key, v in value.items()]
        return "{\n" + ",\n".join(items) + f"\n{indent}}}"
    if isinstance(value, list) or (isinstance(value, np.ndarray) and value.ndim > 1):
        return "[\n" + ",\n".join(inner + _as_json(row, inner) for row in value) + f"\n{indent}]"
    return json.dumps(value.tolist() if isinstance(value, np.ndarray) else value)
