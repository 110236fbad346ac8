"""Assigning observations to states by decoding: the first half of a step of Viterbi training."""

from typing import Any, NamedTuple

from hmmseg.counting import Statistics, path_statistics
from hmmseg.decoding.decode import Labels, as_decoder, decode
from hmmseg.decoding.decoders import PMAP, Decoder, Viterbi
from hmmseg.evidence import Evidence


class Segmentation(NamedTuple):
    """The decoders whose paths estimate the chain and the emissions."""

    of_chain: Decoder
    of_emissions: Decoder

    @classmethod
    def read(cls, decoder: Any) -> "Segmentation":
        if isinstance(decoder, str) and decoder.lower() == "tandem":
            decoder = ("viterbi", "pmap")
        pair = decoder if isinstance(decoder, tuple | list) else (decoder, decoder)
        if len(pair) != 2:
            raise ValueError("decoder must be one decoder, or a pair: for the chain and emissions")
        both = cls(*map(as_decoder, pair))
        if any(isinstance(rule, Labels) for rule in both):
            raise ValueError("decoder gives labels, and training needs states; leave Labels out")
        return both

    @property
    def is_viterbi(self) -> bool:
        return self == (Viterbi(), Viterbi())

    @property
    def is_plain(self) -> bool:
        """Whether, for independent observations, each goes to its most probable state."""
        return all(rule in (Viterbi(), PMAP()) for rule in self)

    def statistics(self, evidence: Evidence) -> Statistics:
        own = path_statistics(evidence, decode(evidence, self.of_emissions, None, None))
        if self.of_chain == self.of_emissions:
            return own
        chain = path_statistics(evidence, decode(evidence, self.of_chain, None, None))
        return own._replace(starts=chain.starts, moves=chain.moves)
