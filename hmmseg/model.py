"""A model's parameters, and the recursions prepared from them."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from numpy.typing import ArrayLike

from hmmseg._backend.config import current_backend
from hmmseg._backend.protocol import Backend, SumProduct, log
from hmmseg._checks import as_probabilities
from hmmseg._frozen import Frozen
from hmmseg._types import Floats
from hmmseg.about import About
from hmmseg.chains import Chain, read_transitions
from hmmseg.emissions import Distributions, Emissions
from hmmseg.markov import stationary_law, unreachable_pair

Prepared = TypeVar("Prepared")
_NOTHING = About()
_MOST_PREPARED = 24


class Model(Frozen):
    """The parameters of a hidden Markov model. `HMM` adds the methods that users call."""

    transitions: Any
    emissions: Emissions
    start: Floats
    about: About
    n_states: int
    _chain: Chain
    _prepared: dict[object, Any]
    _handles: dict[object, Any]

    def __init__(
        self,
        transitions: Any,
        emissions: Emissions | Sequence[Any],
        start: ArrayLike | None = None,
        about: Any = None,
    ):
        transitions, chain = read_transitions(transitions)
        n_states = chain.pattern.n_states
        emissions = as_family(emissions)
        law = as_probabilities(_default_start(chain) if start is None else start, "start", "K,")
        if len(law) != n_states:
            raise ValueError(
                f"start has {len(law)} entries; give one for each of {n_states} states"
            )
        emissions = emissions.for_states(n_states)
        vars(self).update(
            about=_NOTHING
            if about is None
            else About.read(about, n_states, emissions.n_columns or 1),
            transitions=transitions,
            emissions=emissions,
            start=law,
            n_states=n_states,
            _chain=chain,
            _prepared={},
            _handles={},
        )

    def arguments(self) -> dict[str, Any]:
        own = {"transitions": self.transitions, "emissions": self.emissions, "start": self.start}
        return own | ({"about": self.about} if any(self.about) else {})


def as_family(emissions: object) -> Emissions:
    if isinstance(emissions, list | tuple):
        return Distributions(emissions)
    if not isinstance(emissions, Emissions):
        raise ValueError(
            f"emissions is {emissions!r:.60}; give a family such as Gaussian(means, variances)"
        )
    return emissions


def _default_start(chain: Chain) -> Floats:
    if chain.index is not None:
        reason = "transitions change with time"
    elif pair := unreachable_pair(chain.pattern, chain.values[0]):
        reason = "transitions never lead from state {} to state {}".format(*pair)
    else:
        return stationary_law(chain.pattern, chain.values[0])
    raise ValueError(f"{reason}, so start cannot default to the stationary law; give start")


def sum_product_of(model: Model) -> SumProduct:
    chain = model._chain
    return prepare(
        model, None, lambda on: on.sum_product(log(model.start), chain.pattern, chain.least_values)
    )


def prepare(model: Model, key: object, build: Callable[[Backend], Prepared]) -> Prepared:
    """Build something for the current backend once, and keep it with the model."""
    backend = current_backend()
    prepared: Prepared | None = model._prepared.get((backend, key))
    if prepared is None:
        is_small = model._chain.pattern.n_slots < 1 << 16
        if len(model._prepared) >= (_MOST_PREPARED if is_small else 3):
            model._prepared.clear()
        prepared = model._prepared[backend, key] = build(backend)
    return prepared


def require_model(model: object) -> None:
    if not isinstance(model, Model):
        mend = "give model.expanded" if hasattr(model, "expanded") else "give an HMM"
        raise ValueError(f"model has type {type(model).__name__}; {mend}")


def require_unchanging(model: Model, purpose: str) -> None:
    require_model(model)
    if model._chain.index is not None:
        raise ValueError(f"transitions change with time, and {purpose} one matrix; give one")
