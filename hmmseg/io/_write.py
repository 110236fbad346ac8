"""Writing segments and per-position results, with the names and coordinates of their data."""

import csv
import json
import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from typing import Any, TextIO

import numpy as np

from hmmseg._files import check_writable, is_same_file, replace_whole
from hmmseg._types import Array, Floats
from hmmseg.decoding.segments import Segments
from hmmseg.io._dataset import Dataset
from hmmseg.io._text import STDIN

Path = str | os.PathLike[str] | None
Columns = dict[str, list[Any]]

TABLE_ENDINGS = (".tsv", ".csv", ".json")
SEGMENT_ENDINGS = (*TABLE_ENDINGS, ".bed")
BLOCK = 1 << 16  # rows turned into Python objects at a time
_BREAKS = re.compile("[\x00-\x1f\x7f\x85\u2028\u2029]")
_FORMULA = re.compile(r" *(?![-+][0-9.,]+([eE][-+]?[0-9]+)?$)[-+=@]")
_BED_HEADER = re.compile("#|!|track|browser|chrom$|$", re.IGNORECASE)


def check_output(path: Path, endings: Sequence[str], inputs: Iterable[str] = ()) -> None:
    """Raise ValueError unless `path` can be written, and is none of the inputs."""
    if path is None:
        return
    name = os.fspath(path)
    if any(is_same_file(name, "/dev/stdin" if other == STDIN else other) for other in inputs):
        raise ValueError(f"writing {name!r} would overwrite a file in use; choose another name")
    if endings and not name.lower().endswith(tuple(endings)):
        raise ValueError(f"cannot write {name!r}: end its name with one of {', '.join(endings)}")
    check_writable(name)


def write_segments(
    path: Path, data: Dataset, segments: Segments, state_names: Sequence[str] | None = None
) -> None:
    """Write the segments of `data` to a .tsv, .csv, .json or .bed file, whole or not at all.

    With `path` None, they go to standard output as TSV.
    """
    check_output(path, SEGMENT_ENDINGS, (origin.path for origin in data.origins))
    if not isinstance(segments, Segments) or not np.array_equal(
        np.bincount(segments.sequence, segments.stop - segments.start, len(data.lengths)),
        data.lengths,
    ):
        raise ValueError("segments are not those of data; give model.segment(data)")
    is_bed, offsets = os.fspath(path or "").lower().endswith(".bed"), data.offsets
    if is_bed:
        data.require_intervals("BED")
    names = np.array([_chromosome(name) for name in data.names] if is_bed else data.names, object)
    spans = None
    if data.intervals is not None and len(segments):
        starts, stops = data.intervals.T
        spans = (
            np.minimum.reduceat(starts, segments.start),
            np.maximum.reduceat(stops, segments.start),
        )

    def columns(at: slice) -> Columns:
        owners, start, stop = segments.sequence[at], segments.start[at], segments.stop[at]
        own = {
            "sequence": names[owners],
            "start": start - offsets[owners],
            "stop": stop - offsets[owners],
            "state": _named(segments.state[at], state_names),
            "confidence": segments.confidence[at],
        }
        if data.positions is not None and not is_bed:
            own[f"{data.position_name}_first"] = data.positions[start]
            own[f"{data.position_name}_last"] = data.positions[stop - 1]
        elif spans is not None:
            keys = ("start", "stop") if is_bed else ("chromStart", "chromEnd")
            own |= {key: ends[at] for key, ends in zip(keys, spans, strict=True)}
        return {key: values.tolist() for key, values in own.items()}

    blocks = map(columns, blocks_of(len(segments)))
    if not (is_bed and path):
        write_table(path, blocks)
        return
    with replace_whole(path) as file:
        for block in blocks:
            file.writelines(
                f"{name}\t{start}\t{stop}\t{_word(str(state))}\t{round(1000 * confidence)}\n"
                for name, start, stop, state, confidence in zip(*block.values(), strict=True)
            )


def write_positions(
    path: Path,
    data: Dataset,
    states: Array,
    posterior: Floats | None = None,
    state_names: Sequence[str] | None = None,
) -> None:
    """Write each item's state, and its probability of each state, to .tsv, .csv or .json."""
    check_output(path, TABLE_ENDINGS, (origin.path for origin in data.origins))
    if len(states) != len(data) or (posterior is not None and len(posterior) != len(data)):
        raise ValueError(f"states and posterior must have {len(data)} rows, one for each item")
    names, ends, offsets = np.array(data.names, object), np.cumsum(data.lengths), data.offsets

    def columns(at: slice) -> Columns:
        owners = ends.searchsorted(items := np.arange(at.start, at.stop), "right")
        own = {"sequence": names[owners], "index": items - offsets[owners]}
        own["state"] = _named(np.asarray(states[at]), state_names)
        if data.positions is not None:
            name = str(data.position_name)
            own[f"{name}_given" if name in own or name.startswith("p_") else name] = data.positions[
                at
            ]
        elif data.intervals is not None:
            own |= dict(zip(("chromStart", "chromEnd"), data.intervals[at].T, strict=True))
        for state, chances in enumerate(() if posterior is None else posterior[at].T):
            own[f"p_{state_names[state] if state_names else state}"] = chances
        return {key: values.tolist() for key, values in own.items()}

    write_table(path, map(columns, blocks_of(len(data))))


def blocks_of(length: int) -> Iterator[slice]:
    """There is always one, so that a table has a header."""
    return (slice(at, min(at + BLOCK, length)) for at in range(0, max(length, 1), BLOCK))


def write_table(path: Path, blocks: Iterable[Columns], digits: int | None = 6) -> None:
    """Write blocks of rows in the format of the ending. Each is flushed to standard output."""
    ending = "." + os.fspath(path or "").rpartition(".")[2].lower()
    with nullcontext(sys.stdout) if path is None else replace_whole(path) as file:
        if ending == ".json":
            _write_json(file, blocks)
            return
        writer = csv.writer(file, delimiter="," if ending == ".csv" else "\t", lineterminator="\n")
        for number, block in enumerate(blocks):
            if not number:
                writer.writerow(map(_cell, block))
            writer.writerows(zip(*(_cells(own, digits) for own in block.values()), strict=True))
            file.flush()


def _write_json(file: TextIO, blocks: Iterable[Columns]) -> None:
    lead = "\n"
    file.write("[")
    for block in blocks:
        for row in zip(*block.values(), strict=True):
            file.write(lead + json.dumps(dict(zip(block, row, strict=True))))
            lead = ",\n"
    file.write("\n]\n")


def _named(states: Array, names: Sequence[str] | None) -> Array:
    if names and states.max(initial=0) >= len(names):
        raise ValueError(f"state_names has {len(names)} entries; give one for each state")
    return states if not names else np.asarray(np.array(names, object)[states])


def _cells(values: list[Any], digits: int | None) -> list[Any]:
    if values and isinstance(values[0], str):
        safe = {text: _cell(text) for text in set(values)}
        return [safe[text] for text in values]
    if values and digits and isinstance(values[0], float):
        return list(map(f"{{:.{digits}g}}".format, values))
    return values


def _cell(text: str) -> str:
    """Return text that stays on its line and that a spreadsheet does not evaluate."""
    text = _BREAKS.sub(" ", text)
    return "'" + text if _FORMULA.match(text) else text


def _word(text: str) -> str:
    return re.sub(r"[\s\x00-\x1f]", "_", text)


def _chromosome(name: str) -> str:
    """BED readers pass over a line that starts like a header, as one for "track1" would."""
    return "_" + word if _BED_HEADER.match(word := _word(name)) else word
