"""From statistics to parameters: the second half of each training step."""

from typing import Literal, NamedTuple

import numpy as np

from hmmseg._types import Floats
from hmmseg.chains import with_values
from hmmseg.counting import Statistics
from hmmseg.hmm import HMM
from hmmseg.markov import stationary_law, unreachable_pair
from hmmseg.parameters import Parameter, Rules, Values, between, extrapolated

_MOST_STEPS = 200  # toward the best stationary chain
_MOST_HALVINGS = 30


def parameters_of(model: HMM) -> dict[str, Parameter]:
    """Transitions are by slot, and left out if they change with time."""
    named, chain = {"start": Parameter("distribution", model.start)}, model._chain
    if chain.index is None:
        named["transitions"] = Parameter("distribution", chain.values[0], chain.pattern.sources)
    return named | model.emissions.parameters()


class Estimator(NamedTuple):
    """`chain` says how the start and the transitions are bound to each other.

    In a "mixture", every row of the transitions is the start law.
    """

    rules: Rules  # those of the transitions are for the whole matrix
    chain: Literal["free", "stationary", "mixture"] = "free"

    def rules_for(self, model: HMM) -> Rules:
        """Return rules in which the transitions go by slot."""
        pattern, rules = model._chain.pattern, self.rules
        if pattern.is_dense:
            return rules
        at = pattern.sources.astype(np.int64) * model.n_states + pattern.targets
        return Rules(
            rules.resolution,
            rules.fixed,
            *(
                {k: v[at] if k == "transitions" and v.ndim else v for k, v in named.items()}
                for named in (rules.groups, rules.pseudocounts, rules.priors)
            ),
        )

    def values(self, model: HMM, statistics: Statistics) -> Values:
        named, rules = parameters_of(model), self.rules_for(model)
        starts = statistics.visits if self.chain == "mixture" else statistics.starts
        values = {"start": rules.shares("start", named["start"], starts)}
        if self.chain == "stationary" and "transitions" not in rules.fixed:
            values["transitions"] = _stationary_moves(model, statistics, rules)
        elif "transitions" in named:
            moves = rules.shares("transitions", named["transitions"], statistics.moves)
            values["transitions"] = moves
        return values | model.emissions.estimate(statistics.emissions, rules)

    def build(self, model: HMM, values: Values, share: float = 1) -> HMM:
        """Return the model that is a share of the way from `model` to `values`."""
        own, chain, transitions = dict(values), model._chain, model.transitions
        if share != 1:
            own = {k: between(old, own[k], share) for k, old in parameters_of(model).items()}
        start, moves = own.pop("start"), own.pop("transitions", None)
        if self.chain == "mixture":
            transitions = np.tile(start, (len(start), 1))
        elif moves is not None and "transitions" not in self.rules.fixed:
            transitions = with_values(transitions, chain, moves)
        if self.chain == "stationary" and moves is not None:
            start = stationary_law(chain.pattern, moves)
        return HMM(transitions, model.emissions.with_values(own), start)

    def onward(self, trail: list[HMM], reach: float) -> HMM | None:
        """Extrapolate from three successive models."""
        if len({model._chain.pattern.n_slots for model in trail}) > 1:
            return None
        rules, each = self.rules_for(trail[-1]), [parameters_of(model) for model in trail]
        values = {name: part.values for name, part in each[-1].items()}
        for name in values.keys() - rules.fixed:
            goal = extrapolated([named[name] for named in each], reach)
            values[name] = rules.nearest(name, each[-1][name], goal)
        return self.build(trail[-1], values)

    def conformed(self, model: HMM) -> HMM:
        """Return the nearest model that keeps to the ties, and to a stationary start."""
        rules = self.rules_for(model)
        if not rules.groups and self.chain == "free":
            return model
        return self.build(
            model,
            {
                name: rules.nearest(name, old, old.values) if _has_ties(rules, name) else old.values
                for name, old in parameters_of(model).items()
            },
        )

    def objective(self, model: HMM, log_likelihood: float) -> float:
        if not self.rules.pseudocounts:
            return log_likelihood
        return log_likelihood + self.rules_for(model).log_prior(parameters_of(model))

    def count_free(self, model: HMM) -> int:
        bound = {"stationary": "start", "mixture": "transitions"}.get(self.chain)
        rules, named = self.rules_for(model), parameters_of(model)
        return sum(rules.count_free(name, part) for name, part in named.items() if name != bound)


def _has_ties(rules: Rules, name: str) -> bool:
    groups = rules.groups.get(name)
    return groups is not None and np.bincount(groups + 1)[1:].max(initial=0) > 1


def _stationary_moves(model: HMM, statistics: Statistics, rules: Rules) -> Floats:
    """Maximise over the transitions, when their stationary law must explain the starts too."""
    pattern, old = model._chain.pattern, parameters_of(model)["transitions"]
    sources, targets, starts = pattern.sources, pattern.targets, statistics.starts
    extra = rules.pseudocounts.get("transitions", 0)
    counts = np.where(old.values > 0, statistics.moves + extra, 0)

    def assess(moves: Floats) -> tuple[float, Floats]:
        if unreachable_pair(pattern, moves):
            return -np.inf, starts
        law = np.maximum(stationary_law(pattern, moves), 1e-300)
        return float(counts @ np.log(np.maximum(moves, 1e-300)) + starts @ np.log(law)), law

    moves, (merit, law) = old.values, assess(old.values)
    for _ in range(_MOST_STEPS):
        # The slope of the starts' term in a move is law[source] * worth[target]. It joins the
        # counts, together with what keeps them positive and does not move the maximum.
        balance = np.eye(len(law)) - pattern.matrix(moves, 0) + law
        worth = np.linalg.lstsq(balance, starts / law)[0][targets]
        worth -= np.bincount(sources, moves * worth)[sources]
        pulls = moves * law[sources] * worth
        shortfalls = (-pulls - counts / 2) / np.maximum(moves, 1e-300)
        pulls += (
            2 * moves * np.maximum(np.maximum.reduceat(shortfalls, pattern.first[:-1]), 0)[sources]
        )
        goal = rules.shares("transitions", old._replace(values=moves), statistics.moves + pulls)
        for _ in range(_MOST_HALVINGS):
            if (found := assess(goal))[0] >= merit:
                break
            goal = (goal + moves) / 2
        else:
            break
        gain, moves, (merit, law) = found[0] - merit, goal, found
        if gain < 1e-11:
            break
    return moves
