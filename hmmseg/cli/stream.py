"""Read standard input, and write each segment as soon as nothing can change it.

A line holds one observation, and the first may be a header. For a model of letters, the input is
letters or FASTA.

examples:
  tail -f sensor.csv | hmmseg stream --model sensor.json --columns pressure
  gzip -dc genome.fa.gz | hmmseg stream --model gc.json | head
"""

import argparse
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import hmmseg as hs
from hmmseg.cli.data import add_transform_argument, chosen_transform
from hmmseg.cli.decoders import add_decoder_arguments, chosen_decoder
from hmmseg.cli.messages import say
from hmmseg.io._live import Rows, arriving_text, letter_chunks
from hmmseg.io._text import standard_input
from hmmseg.io._transform import transformed_chunks
from hmmseg.io._write import Columns, write_table
from hmmseg.streams.decoding import Segment


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--model", required=True, metavar="FILE", help="a saved model")
    add_decoder_arguments(parser, "viterbi")
    add("--max-delay", type=int, metavar="N", help="force a state after N later observations")
    add("--columns", nargs="+", action="extend", metavar="NAME", help="default: all")
    add_transform_argument(parser)
    add("--sep", help="one character, tab or space (default: detected from the first line)")
    add("--decimal", choices=(".", ","), metavar="MARK", help=". or , (default: . unless after ;)")
    add("--skip-rows", type=int, default=0, metavar="N", help="lines above the header")
    add("--encoding", help="such as cp1252 or utf-16 (default: utf-8)")


def run(options: argparse.Namespace) -> None:
    model, decoder = hs.load(options.model), chosen_decoder(options)
    model.stream(decoder, max_delay=options.max_delay)  # refuses before any input is awaited
    texts, emissions = arriving_text(standard_input(), options.encoding), model.emissions
    if (
        isinstance(emissions, hs.Categorical)
        and isinstance(emissions.symbols, str)
        and not (options.columns or model.about.columns)
    ):
        say("standard input: letters or FASTA; for a table, give --columns")
        model, chunks = letter_chunks(model, texts)
    else:
        rows = Rows(model, options.columns, options.sep, options.decimal, options.skip_rows, say)
        chunks = rows.chunks(texts)
    if (transform := chosen_transform(options, model)) is not None:
        say(f"taking the {transform} of each value; if that is done, give --transform none")
        chunks = transformed_chunks(chunks, transform)

    names = model.about.states if options.groups is None else None

    def blocks() -> Iterator[Columns]:
        yield _columns("", names, [])
        name, stream = "stdin", model.stream(decoder, max_delay=options.max_delay)
        for opening, chunk in chunks:
            if opening is not None:
                yield _columns(name, names, stream.segments([]))
                name, stream = opening, model.stream(decoder, max_delay=options.max_delay)
            try:
                yield _columns(name, names, stream.segments([chunk], close=False))
            except hs.ObservationError as error:
                raise ValueError(
                    f"{name}: observation {error.position + 1} {error.problem}"
                ) from None
        yield _columns(name, names, stream.segments([]))

    write_table(None, blocks())


def _columns(name: str, names: Sequence[str] | None, segments: Iterable[Segment]) -> Columns:
    found = list(segments)
    table: dict[str, list[Any]] = {"sequence": [name] * len(found)}
    table |= {key: [int(row[i]) for row in found] for i, key in enumerate(Segment._fields)}
    return table | ({"state": [names[k] for k in table["state"]]} if names else {})
