"""A model as a table for people."""

import numpy as np

from hmmseg._types import Array
from hmmseg.emissions import Categorical
from hmmseg.model import Model

_MOST_STATES, _MOST_ENTRIES = 20, 12


def describe(model: Model) -> str:
    emissions, shown = model.emissions, min(model.n_states, _MOST_STATES)
    columns = [
        [
            "state",
            *(
                repr(name)[1:-1]
                for name in (model.about.states or list(map(str, range(shown))))[:shown]
            ),
        ],
        _column("start", model.start),
    ]
    for name, (_, values, _) in emissions.parameters().items():
        labels = [", ".join(map(str, index)) for index in np.ndindex(values.shape[1:])]
        if model.about.columns and len(model.about.columns) == len(labels) > 1:
            labels = [repr(column)[1:-1] for column in model.about.columns]
        if isinstance(emissions, Categorical) and emissions.symbols:
            labels = [repr(symbol)[1:-1] for symbol in emissions.symbols]
        entries = list(zip(labels, values.reshape(len(values), -1).T, strict=True))
        columns += [
            _column(f"{name}[{at}]" if at else name, v) for at, v in entries[:_MOST_ENTRIES]
        ]
        columns += [["..."] * (shown + 1)] * (len(entries) > _MOST_ENTRIES)
    kind = "sparse" if model._chain.index is None else "changing"
    if isinstance(moves := model.transitions, np.ndarray) and moves.ndim == 2:
        kind = "dense"
        columns += [_column(f"to {k}", moves[:, k]) for k in range(min(shown, _MOST_ENTRIES))]
        columns += [["..."] * (shown + 1)] * (model.n_states > _MOST_ENTRIES)
    widths = [max(map(len, column)) for column in columns]
    lines = ["  ".join(map(str.rjust, row, widths)) for row in zip(*columns, strict=True)]
    title = f"{model.n_states} states, {emissions.family} emissions, {kind} transitions"
    return "\n".join([title, *lines, *["..."] * (shown < model.n_states)])


def _column(name: str, values: Array) -> list[str]:
    return [name, *(f"{value:.5g}" for value in values[:_MOST_STATES])]
