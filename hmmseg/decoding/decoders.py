"""The decoders: each is a rule for choosing one path."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from hmmseg._backend.driver import BEST_PATH, SMOOTHING, sweep
from hmmseg._backend.protocol import Block, Outcome
from hmmseg._checks import as_non_negative
from hmmseg._types import States
from hmmseg.decoding.hybrid import Weights, decode_hybrid
from hmmseg.model import Evidence, max_plus_of, sum_product_of


class Decoder(ABC):
    @abstractmethod
    def _decode(self, evidence: Evidence, path: States) -> None:
        """Fill `path`."""


@dataclass(frozen=True)
class Viterbi(Decoder):
    """The most probable path. Ties go to the lowest state, from the last position backward."""

    def _decode(self, evidence: Evidence, path: States) -> None:
        chain = max_plus_of(evidence.model)

        def visit(block: Block) -> tuple[Outcome, None]:
            return chain.forward_backward(block, path[block.start : block.stop]), None

        sweep(chain, evidence, BEST_PATH, visit)


@dataclass(frozen=True)
class PMAP(Decoder):
    """The most probable state at each position: fewest errors, but maybe an impossible path."""

    def _decode(self, evidence: Evidence, path: States) -> None:
        chain = sum_product_of(evidence.model)

        def visit(block: Block) -> tuple[Outcome, None]:
            return chain.forward_backward(block, modes=path[block.start : block.stop]), None

        sweep(chain, evidence, SMOOTHING, visit)


@dataclass(frozen=True)
class Hybrid(Decoder):
    """The path s with the best weighted sum of four scores. A zero weight deletes its term.

    Parameters
    ----------
    marginal : float
        The weight of the sum over t of log P(s[t] | x).
    path : float
        The weight of log P(s | x). If it is positive, the path is always possible.
    prior_marginal, prior_path : float
        The same two without the data.
    log : bool
        If False, the two marginal terms add up probabilities and not their logs.
    """

    marginal: float = 0
    path: float = 0
    prior_marginal: float = 0
    prior_path: float = 0
    log: bool = True

    def __post_init__(self) -> None:
        names = ("marginal", "path", "prior_marginal", "prior_path")
        if max(as_non_negative(getattr(self, name), name) for name in names) == 0:
            raise ValueError("every weight of Hybrid is 0; try Hybrid(marginal=1, path=1)")

    def _decode(self, evidence: Evidence, path: States) -> None:
        given = np.array([self.marginal, self.path, self.prior_marginal, self.prior_path], float)
        if np.flatnonzero(given).tolist() == [1]:
            return Viterbi()._decode(evidence, path)
        scaled = np.where(given > 0, np.maximum(given / given.max(), 1e-100), 0)
        return decode_hybrid(evidence, Weights(*scaled.tolist()), bool(self.log), path)


_NAMED = {"viterbi": Viterbi(), "pmap": PMAP()}


def as_decoder(decoder: Decoder | str) -> Decoder:
    if isinstance(decoder, Decoder):
        return decoder
    if isinstance(decoder, str) and decoder.lower() in _NAMED:
        return _NAMED[decoder.lower()]
    raise ValueError(
        f"decoder is {decoder!r}; choose from {', '.join(map(repr, _NAMED))}, "
        "or give a decoder such as Hybrid(marginal=1, path=1)"
    )


def decode(evidence: Evidence, decoder: Decoder | str, out: States | None) -> States:
    if out is None:
        path: States = np.empty(evidence.length, np.int32)
    else:
        dtypes = path_dtypes(evidence.model.n_states)
        path = evidence.sequences.check_out(out, (evidence.length,), *dtypes)
    as_decoder(decoder)._decode(evidence, path)
    return path


def path_dtypes(n_states: int) -> tuple[type, ...]:
    """The types that can hold a path, smallest first."""
    return (np.int8, np.int32) if n_states <= 128 else (np.int32,)
