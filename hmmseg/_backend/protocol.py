"""What a backend offers. csrc/hmmseg.h gives each array's full contract."""

from typing import Any, NamedTuple, Protocol

import numpy as np

from hmmseg._backend.pattern import Pattern
from hmmseg._types import Array, Floats, Ints, States

MAX_STATES = 65536
MAX_COLUMNS = 1 << 20  # times the components of a mixture
SCORE_GRID = 2.0**-36  # max-plus scores are multiples of this, so that their sums are exact
TIE = 1e-9  # scores this close count as equal in nodes and barriers
SCORES, TABLE, GAUSSIAN, MIXTURE, LINEAR = range(5)
EXACT, SCALED, FLOORED, RAISED = range(4)  # routes


class Doubtful(Exception):
    """A route that is not exact cannot vouch for a block."""


class Indexed(NamedTuple):
    """Rows of values, and the row that each position takes."""

    values: Floats
    rows: Array  # int32


class Source(NamedTuple):
    """Where the log densities of a block come from.

    ========  ================================  ===========================================
    kind      data                              parameters
    ========  ================================  ===========================================
    SCORES    float64 (n, K)                    None
    TABLE     uint8, int32 or int64 (n,), rows  see `table_of`
    GAUSSIAN  float64 (n, d)                    (K, d, 3): mean, slope, peak
    MIXTURE   float64 (n, d), without gaps      (K, M, d, 3), or (K, M, d, d + 2) if correlated
    LINEAR    float64 (n, d), column by column  (K, d): a coefficient for each term
    ========  ================================  ===========================================
    """

    kind: int
    data: Array
    parameters: Floats | None = None
    row_values: Array | None = None  # TABLE: the observation that each row but the last stands for
    pins: Indexed | None = None  # rows of 0 and -inf that are added to the log densities
    varying: Indexed | None = None  # the moves into each position and past the last, by slot


class Block(NamedTuple):
    """Positions `start` to `stop` of some sequences laid end to end."""

    start: int
    stop: int
    source: Source
    stops: Ints  # where sequences end, counted from `start`
    enter: Floats | None  # None if a sequence starts here
    leave: Floats | None  # None if nothing is known of what follows
    route: int = EXACT
    is_serial: bool = False  # a hint that the chain forgets too slowly for it to be cut up


class Outcome(NamedTuple):
    impossible_at: int  # counted from the block's start; -1 if nowhere
    next_enter: Floats
    previous_leave: Floats | None  # None after a forward pass, or if the block is impossible
    log_likelihoods: Floats  # of each sequence's part in the block; empty for max-plus


class Counts(NamedTuple):
    """Arrays for the expected counts of a block."""

    starts: Floats
    moves: Floats  # by slot
    emissions: Floats | None  # TABLE: (rows, K). Otherwise shaped like the parameters.


class Gains(NamedTuple):
    """An (n, K) array for a weighted sum of three scores, but for a constant in each row."""

    out: Floats
    log_posterior: float
    posterior: float
    log_density: float


class Logs(NamedTuple):
    """(n, K) logs that describe the states given all the data, which form a Markov chain.

    Its move from i at t to j has the prior probability times exp(onward[t, j] - beta[t, i]).
    """

    posterior: Floats
    density: Floats  # relative to the best among possible states, and at most 0
    beta: Floats
    onward: Floats  # -inf where a sequence ends

    @classmethod
    def empty(cls, length: int, n_states: int) -> "Logs":
        return cls(*np.empty((4, length, n_states)))


class FoundNodes(NamedTuple):
    n_done: int  # the leading positions whose nodes are all listed
    positions: Ints
    states: States
    orders: Ints
    strong_orders: Ints  # -1 if never


class Recursion(Protocol):
    """A chain that is ready to run. It is read-only, so threads may share it."""

    @property
    def n_states(self) -> int: ...
    @property
    def n_slots(self) -> int: ...
    @property
    def may_underflow(self) -> bool:
        """Whether a route that is not exact may be much quicker."""

    def forward(self, block: Block) -> Outcome: ...
    def forward_backward(self, block: Block) -> Outcome: ...


class SumProduct(Recursion, Protocol):
    def forward(self, block: Block, filtered: Floats | None = None) -> Outcome: ...
    def forward_backward(
        self,
        block: Block,
        *,
        posterior: Floats | None = None,
        modes: States | None = None,
        chosen: States | None = None,
        confidence: Floats | None = None,
        gains: Gains | None = None,
        logs: Logs | None = None,
        counts: Counts | None = None,
    ) -> Outcome: ...


class MaxPlus(Recursion, Protocol):
    def forward_backward(
        self,
        block: Block,
        path: States | None = None,
        best_scores: Floats | None = None,
        n_best: int = ...,
    ) -> Outcome: ...
    def settle(self, best_scores: Floats, n_survivors: Array, following: int) -> States: ...
    def find_nodes(self, best_scores: Floats, max_order: int, is_end: bool) -> FoundNodes: ...

    def advance(
        self,
        source: Source,
        enter: Floats,
        best_scores: Floats,
        n_survivors: Array,
        first: int,
        stop: int,
    ) -> States | None:
        """Add a short chunk's rows at `stop`, update `enter`, and settle the rows from `first`.

        If the chunk is impossible, return None and change nothing.
        """


class Backend(Protocol):
    def sum_product(self, log_start: Floats, pattern: Pattern, moves: Floats) -> SumProduct: ...
    def max_plus(self, start_scores: Floats, pattern: Pattern, move_scores: Floats) -> MaxPlus: ...
    def handle(self, best: MaxPlus | None, sums: SumProduct | None, source: Source) -> Any:
        """Return a model that takes whole sequences in one call, or None from the fallback."""

    def draw(self, cumulative: Floats, rows: States, uniforms: Floats) -> States: ...
    def tally(
        self,
        pattern: Pattern,
        block: Block,
        path: States,
        visits: Floats,
        moves: Floats,
        sums: Floats | None,
    ) -> None: ...
    def block_weights(
        self, k: int, pattern: Pattern, moves: Indexed, logs: Logs, out: Floats
    ) -> None: ...
    def scan(
        self, entries: Floats, scores: Floats, path: States, max_length: int, n_starts: int
    ) -> Ints: ...
    def walk(
        self,
        pattern: Pattern,
        moves: Indexed,
        states: States,
        uniforms: Floats,
        logs: Logs | None = None,
    ) -> None: ...


def on_grid(scores: Floats) -> Floats:
    """Round the start or move scores of a max-plus chain."""
    return np.round(scores / SCORE_GRID) * SCORE_GRID


def table_of(log_densities: Floats) -> Floats:
    """Lay out (rows, K) log densities for a TABLE source, with a last row that no state emits."""
    n_rows, n_states = log_densities.shape
    table = np.full((n_rows + 1, 2 * n_states + 1), -np.inf)
    table[:-1, :n_states] = log_densities
    table[:-1, n_states] = log_densities.max(axis=1)
    table[:, n_states + 1 :] = np.exp(table[:, :n_states] - finite(table[:, n_states, None]))
    return table


def finite(largest: Floats) -> Floats:
    """Make the largest of some logs safe to subtract from them, even if it is -inf."""
    return np.where(largest == -np.inf, 0.0, largest)


def log(values: Floats) -> Floats:
    """The natural log, which is -inf at 0 without a warning."""
    with np.errstate(divide="ignore"):
        return np.log(values)


def log_sum(logs: Floats) -> Floats:
    """Return the log of the sum of the exponentials of each row."""
    top = finite(logs.max(axis=-1))
    return log(np.exp(logs - top[..., None]).sum(axis=-1)) + top


def modes_of(merits: Floats) -> States:
    """Return the lowest state that is within 1e-12 of the best in each row."""
    return np.asarray(
        (merits >= merits.max(axis=1, keepdims=True) - 1e-12).argmax(axis=1), np.int32
    )


def max_plus_product(first: Floats, second: Floats) -> Floats:
    """Multiply matrices, or stacks of them, with max in place of + and + in place of *."""
    return np.asarray((first[..., :, :, None] + second[..., None, :, :]).max(axis=-2))


def agree(first: Floats, second: Floats, tolerance: float) -> Array:
    """Tell, for each row, whether two boundaries have the same support and nearly equal logs."""
    # A log far below 0 carries rounding error in proportion to its size.
    high = finite(np.maximum(first, second))
    close = (first == second) | (high - np.minimum(first, second) <= tolerance * (1 - high / 512))
    return np.asarray(close.all(axis=-1))
