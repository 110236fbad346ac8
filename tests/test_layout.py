"""Imports point one way, down the table in docs/code.md."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import hmmseg

ROOT = Path(hmmseg.__file__).parent
# From the top. What is not named is a helper, and lies at the bottom.
LAYERS = [
    "__init__ __main__ _public cli estimators distributed _chunked plot io",
    "training",
    "revealing",
    "infinite",
    "hmm higher_order native _display",
    "streams",
    "decoding",
    "inference smoothing counting sampling forecasting model_file",
    "evidence revealed",
    "model chains emissions",
    "parameters resolution",
    "sequences markov _simplex _checks _probabilities",
    "_backend",
]


def name_of(path):
    return ".".join(path.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(".__init__")


def depth_of(module):
    part = [*module.split("."), "__init__"][1]
    return next((i for i, layer in enumerate(LAYERS) if part in layer.split()), len(LAYERS))


def imports_in(path, modules):
    """Those inside functions count too."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            for name in (f"{node.module}.{alias.name}" for alias in node.names):
                yield name if name in modules else node.module


def test_imports_point_one_way():
    modules = {name_of(path): path for path in ROOT.rglob("*.py")}
    graph = {name: set(imports_in(path, modules)) & set(modules) for name, path in modules.items()}
    upward = [(a, b) for a in graph for b in graph[a] if depth_of(b) < depth_of(a)]
    assert not upward
    TopologicalSorter(graph).prepare()  # raises if there is a cycle
