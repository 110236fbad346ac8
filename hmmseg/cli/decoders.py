"""The options that choose a decoder."""

import argparse
import json
from typing import Any

import hmmseg as hs
from hmmseg.decoding.decode import NAMES, as_decoder
from hmmseg.decoding.decoders import Decoder


def add_decoder_arguments(group: Any, default: str, can_repeat: bool = False) -> None:
    group.add_argument(
        "--decoder",
        action="append" if can_repeat else "store",
        type=decoder_name,
        metavar="NAME",
        help=f"{', '.join(NAMES)}{'; may be repeated' * can_repeat} (default: {default})",
    )
    group.add_argument(
        "--loss",
        type=_as_json,
        metavar="MATRIX",
        help="the cost of each [true][guess], such as [[0,1],[5,0]]",
    )
    if not can_repeat:
        group.add_argument(
            "--groups",
            type=lambda text: _as_json(f"[{text.strip('[]')}]"),
            metavar="LIST",
            help="decode to groups of states, such as 0,0,1",
        )


def decoder_name(name: str) -> str:
    try:
        as_decoder(name)
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"is {name:.60}; choose from {', '.join(NAMES)}, with K from 1 (whole for a sum), "
            "and weights from 0 that are not all 0"
        ) from None
    return name


def chosen_decoder(options: argparse.Namespace) -> Decoder:
    decoder = as_decoder(options.decoder or ("viterbi" if options.loss is None else "pmap"))
    if options.loss is not None:
        if not _takes_loss(decoder):
            raise ValueError("--loss is for pmap, admissible-pmap and hybrid-sum; choose one")
        decoder = decoder.replace(loss=options.loss)
    return decoder if options.groups is None else hs.Labels(options.groups, decoder)


def named_decoders(options: argparse.Namespace, default: tuple[str, ...]) -> dict[str, Decoder]:
    named = {name: as_decoder(name) for name in options.decoder or default}
    return {
        name: rule.replace(loss=options.loss) if _takes_loss(rule) else rule
        for name, rule in named.items()
    }


def _takes_loss(decoder: Decoder) -> bool:
    return isinstance(decoder, hs.PMAP) or (isinstance(decoder, hs.Hybrid) and not decoder.log)


def _as_json(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        raise argparse.ArgumentTypeError(
            f"is {text:.60}; give numbers, with commas between"
        ) from None
