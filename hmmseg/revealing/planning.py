"""What revealing states is worth, found by simulation."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hmmseg._checks import as_count, as_generator, as_non_negative, as_size, as_whole_numbers
from hmmseg._types import Array, Floats, Ints, Seed, States
from hmmseg.decoding.decode import decode
from hmmseg.decoding.decoders import Decoder
from hmmseg.emissions.base import as_rows
from hmmseg.evidence import Evidence, observe, one_sequence
from hmmseg.inference import posterior
from hmmseg.infinite.misclassification import Misclassification
from hmmseg.model import Model, require_model
from hmmseg.revealing.inquiry import Inquiry, read_rule
from hmmseg.sampling import sample
from hmmseg.sequences import Sequences, as_array


@dataclass(frozen=True, eq=False)
class BudgetCurve:
    """The error rate that is left after each number of reveals, with its standard error."""

    budget: Ints
    error_rate: Floats
    stderr: Floats

    def __repr__(self) -> str:
        rows = zip(self.budget, self.error_rate, self.stderr, strict=True)
        lines = [f"{budget:6} {rate:10.4f} {stderr:7.4f}" for budget, rate, stderr in rows]
        return "\n".join(["budget error_rate  stderr", *lines])


def budget_curve(
    model: Model,
    n: int,
    budgets: ArrayLike,
    decoder: Decoder | str = "viterbi",
    *,
    rule: str | Misclassification = "iterative",
    n_runs: int = 100,
    rng: Seed = 0,
) -> BudgetCurve:
    """Simulate `n_runs` sequences of length `n`, and run an `Inquiry` on each."""
    require_model(model)
    n, n_runs, rng = as_size(n, "n", 1), as_count(n_runs, "n_runs", 2), as_generator(rng)
    model._chain.require_length(n, "the sample")
    if not len(counts := np.unique(as_whole_numbers(budgets, "budgets", 0, n)).astype(np.int64)):
        raise ValueError("budgets is empty; give some numbers of reveals, such as [0, 10, 20]")
    # Sequences do not depend on the rule, so that rules can be compared closely.
    data_rng, rule_rng = map(np.random.default_rng, rng.integers(2**63, size=(2, 2)))
    chosen, rates = read_rule(rule, model, decoder, rule_rng), np.empty((n_runs, len(counts)))
    for row in rates:
        x, truth = sample(model, np.array([n]), data_rng)
        inquiry = Inquiry(model, x, decoder, rule=chosen, rng=rule_rng)
        steps = np.diff(counts, prepend=0).tolist()
        row[:] = [inquiry.run(truth.item, step).expected_errors / n for step in steps]
    return BudgetCurve(counts, rates.mean(axis=0), rates.std(axis=0, ddof=1) / np.sqrt(n_runs))


def intervene(
    model: Model,
    x: Any,
    truth: ArrayLike,
    word: Any,
    intensity: float = 1,
    *,
    at: str = "word",
    to: str = "truth",
    redecode: bool = True,
    rng: Seed = 0,
) -> States:
    """Return the Viterbi path of one sequence, after some of its states are set by force.

    Parameters
    ----------
    word
        An odd number of observations, which occurs m times in x.
    intensity : float
        From 0 to 1. ``intensity * m`` states are set.
    at : {"word", "random"}
        Whether they are drawn from the centres of the word, or from all positions.
    to : {"truth", "opposite"}
        The opposite is the most probable state but Viterbi's.
    redecode : bool
        If False, the rest of the path stays as it is, and may make forbidden moves.
    """
    require_model(model)
    for name, value, choices in (("at", at, ("word", "random")), ("to", to, ("truth", "opposite"))):
        if value not in choices:
            raise ValueError(f"{name} is {value!r}; choose {choices[0]!r} or {choices[1]!r}")
    if as_non_negative(intensity, "intensity") > 1:
        raise ValueError(f"intensity is {intensity}; give a share from 0 to 1")
    evidence = one_sequence(model, x)
    states, path = evidence.read_path(truth, "truth"), decode(evidence, "viterbi", None, None)
    centres = _centres(evidence, word)
    count = round(intensity * len(centres))
    chosen = as_generator(rng).choice(centres if at == "word" else len(path), count, replace=False)
    if to == "opposite":
        table = posterior(evidence, None)[chosen]
        table[np.arange(count), path[chosen]] = 1e-300  # it stays only if nothing else is possible
        states[chosen] = table.argmax(axis=1)
    if not redecode:
        path[chosen] = states[chosen]
        return path
    revealed = np.full(len(path), -1)
    revealed[chosen] = states[chosen]
    return decode(observe(model, x, None, revealed), "viterbi", None, None)


def _centres(evidence: Evidence, word: Any) -> Array:
    emissions = evidence.model.emissions
    given = Sequences([emissions.conform(as_array(word, "word"), "word")], None, False)
    if given.length % 2 == 0:
        raise ValueError(f"word has {given.length} observations; give an odd number")
    x, wanted = (
        as_rows(emissions.numbers(s.window(0, s.length))) for s in (evidence.sequences, given)
    )
    is_match = np.ones(max(len(x) - len(wanted) + 1, 0), bool)
    for offset, row in enumerate(wanted):
        is_match &= (x[offset : offset + len(is_match)] == row).all(axis=1)
    return np.flatnonzero(is_match) + len(wanted) // 2
