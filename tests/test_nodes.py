"""Nodes and barriers against their definitions."""

from functools import cache
from itertools import product

import numpy as np
import oracles
import pytest
from models import coarse_rows, example_1, example_3, gc_model, normalised, sticky
from numpy.testing import assert_allclose, assert_array_equal

import hmmseg as hs
from hmmseg.infinite import nodes, scan


def small_model(rng, n_states):
    rows = coarse_rows if rng.random() < 0.6 else lambda rng, *s: normalised(rng.random(s) ** 3)
    return hs.HMM(
        rows(rng, n_states, n_states), hs.Categorical(rows(rng, n_states, 3)), rows(rng, n_states)
    )


def times(first, second):
    return (first[:, :, None] + second[None]).max(axis=1)


def node_table(entering, moves, scores, u):
    """Return which states are weak and strong nodes at u, given all of `scores`."""
    best = entering[None] + scores[0]
    for row in scores[1 : u + 1]:
        best = times(best, moves) + row
    onward = moves
    for row in scores[u + 1 :]:
        onward = times(onward + row, moves)
    sums = best.T + onward
    sums = sums[:, sums.max(axis=0) > -np.inf]
    is_best = sums >= sums.max(axis=0) - 1e-9
    return is_best.all(axis=1), is_best.all(axis=1) & (is_best.sum(axis=0) == 1).all()


def nodes_by_definition(model, x, max_order):
    start, moves = oracles.log(model.start), oracles.log(model.transitions)
    scores, found = oracles.log_densities(model.emissions, x), {}
    for u in range(len(x)):
        for order in range(min(max_order, len(x) - 1 - u) + 1):
            weak, strong = node_table(start, moves, scores[: u + order + 1], u)
            for state in np.flatnonzero(weak):
                entry = found.setdefault((u, state), [order, -1])
                entry[1] = order if strong[state] and entry[1] < 0 else entry[1]
    return found


def as_dict(found):
    columns = zip(found.position, found.state, found.order, found.strong_order, strict=True)
    return {(u, state): [order, strong] for u, state, order, strong in columns}


def test_nodes_match_their_definition(engine):
    for seed in range(120):
        rng = np.random.default_rng(seed)
        model, max_order = small_model(rng, rng.integers(1, 11)), rng.choice([0, 2, 99])
        x = model.sample(rng.integers(1, 14), rng)[0]
        assert as_dict(hs.find_nodes(model, x, max_order)) == nodes_by_definition(
            model, x, max_order
        )


@pytest.mark.parametrize("n_states", range(2, 10))
def test_nodes_of_long_data_match_the_fallback(n_states, engine):
    rng = np.random.default_rng(n_states)
    for model in (small_model(rng, n_states), sticky(hs.Gaussian(np.arange(n_states), 1), 0.9)):
        x = model.sample(300, rng)[0]
        with hs.config(backend="python"):
            expected = [as_dict(hs.find_nodes(model, x, limit)) for limit in (1, None)]
        assert [as_dict(hs.find_nodes(model, x, limit)) for limit in (1, None)] == expected


@pytest.mark.parametrize("n_states", [5, 13, 33])
def test_barriers_of_many_states_match_the_fallback(n_states, engine):
    rng = np.random.default_rng(n_states)
    for moves in (rng.random((n_states, n_states)), coarse_rows(rng, n_states, n_states)):
        emissions = hs.Gaussian(np.arange(n_states), 0.3)
        model = hs.HMM(normalised(moves), emissions, np.full(n_states, 1 / n_states))
        x = model.sample(60, rng)[0]
        with hs.config(backend="python"):
            expected = list(vars(hs.find_barriers(model, x)).values())
        assert_array_equal(list(vars(hs.find_barriers(model, x)).values()), expected)


@cache
def nodes_of_70_states():
    rng = np.random.default_rng(0)
    model = hs.HMM(
        normalised(rng.random((70, 70)) + 30 * np.eye(70)), hs.Gaussian(np.arange(70), 4)
    )
    x = model.sample(25, rng)[0]
    return model, x, nodes_by_definition(model, x, 99)


def test_nodes_of_more_states_than_a_word_holds(engine):
    model, x, expected = nodes_of_70_states()
    assert as_dict(hs.find_nodes(model, x)) == expected


def test_the_most_states_take_the_default_lengths():
    model = sticky(hs.Gaussian(np.arange(256), 1))
    assert scan._longest(scan.entries_of(model)) == 1024
    with pytest.raises(ValueError, match=r"max_length is 1025.*at most 1024"):
        hs.find_barriers(model, np.zeros(2000), 1025)
    with pytest.raises(ValueError, match="at most 512, or use find_barriers"):
        hs.is_barrier(model, np.zeros(513))
    with pytest.raises(ValueError, match="at most 64"):
        hs.build_barriers(model)


def test_a_barrier_is_built_from_part_of_a_large_alphabet():
    model = sticky(hs.Categorical(np.random.default_rng(0).dirichlet([0.05] * 2000, 16)))
    built = hs.build_barriers(model)
    assert hs.is_barrier(model, built.word).strong


@pytest.mark.parametrize(
    "model", [example_1(), sticky(hs.Categorical([[0.5, 0.5], [0.25, 0.75]]), 0.5)]
)
def test_blocks_change_no_node_and_no_barrier(engine, model, monkeypatch):
    x = model.sample(1500, 0)[0]
    with hs.config(backend="auto"):
        expected = [
            hs.find_nodes(model, x),
            hs.find_nodes(model, x, 9),
            hs.find_barriers(model, x, 60),
        ]
    monkeypatch.setattr(nodes, "_BLOCK_WORDS", 1)
    monkeypatch.setattr(scan, "_CHUNK_SIZE", 1)
    found = [hs.find_nodes(model, x), hs.find_nodes(model, x, 9), hs.find_barriers(model, x, 60)]
    for ours, theirs in zip(found, expected, strict=True):
        assert_array_equal(list(vars(ours).values()), list(vars(theirs).values()))


def test_a_node_does_not_bind_at_the_end_of_the_data(engine):
    model = hs.HMM([[0.5, 0.5, 0], [0, 0.5, 0.5], [1 / 3] * 3], hs.Precomputed(), [0.5, 0, 0.5])
    x = np.log([[1, 1, 1], [1, 1, 1.9]])
    assert as_dict(hs.find_nodes(model, x))[0, 0] == [1, 1]
    stream = model.stream()
    assert [*stream.push(x), *stream.close()] == model.decode(x).tolist() == [2, 2]


def test_a_barrier_that_the_last_state_of_the_path_avoids(engine):
    model = hs.HMM([[0.9, 0.05, 0.05], [0.4, 0.3, 0.3], [0.4, 0.3, 0.3]], hs.Precomputed())
    for seed in range(200):
        x = np.random.default_rng(seed).normal(0, 2, (3, 3))
        found = hs.find_barriers(model, x)
        assert_array_equal(found.state, model.decode([*x, [np.nan] * 3])[found.position])
        assert (1 in found.position) == is_strong_for_every_entry(model, x, 1)


def test_two_states_have_nodes_of_positive_order(engine):
    model = hs.HMM([[0.9, 0.1], [0.1, 0.9]], hs.Precomputed())
    assert hs.find_nodes(model, np.log([[1, 1.2], [100, 1]])).order.tolist() == [1, 0]


@pytest.mark.parametrize(("model", "mean"), [(example_1(), 29), (example_3(), 0.085)])
def test_published_mean_orders(model, mean):
    assert hs.find_nodes(model, model.sample(10**6, 0)[0]).order.mean() == pytest.approx(
        mean, rel=0.03
    )


def is_strong_for_every_entry(model, scores, u):
    moves, states = oracles.log(model.transitions), None
    for entering in [*moves, oracles.log(model.start)]:
        strong = node_table(entering, moves, scores, u)[1]
        states = strong if states is None else states & strong
    return states.any()


def test_the_scan_finds_each_shortest_barrier(engine):
    n_found = 0
    for seed in range(40):
        rng = np.random.default_rng([len(engine), seed])
        model, longest = small_model(rng, rng.integers(2, 5)), rng.choice([3, 9])
        x = model.sample(10, rng)[0]
        scores, found, shortest = (
            oracles.log_densities(model.emissions, x),
            hs.find_barriers(model, x, longest),
            {},
        )
        for size, start in product(range(longest, 0, -1), range(len(x))):
            for u in range(size if start + size <= len(x) else 0):
                if is_strong_for_every_entry(model, scores[start : start + size], u):
                    shortest[start + u] = size
        assert dict(zip(found.position, found.stop - found.start, strict=True)) == shortest
        for start, stop, position in zip(found.start, found.stop, found.position, strict=True):
            assert is_strong_for_every_entry(model, scores[start:stop], position - start)
        assert (
            set(zip(found.position, found.state, strict=True))
            <= as_dict(hs.find_nodes(model, x)).keys()
        )
        n_found += len(found)
    assert n_found > 100


def test_proofs_and_refutations_hold_for_real_prefixes():
    verdicts = set()
    for seed in range(60):
        rng = np.random.default_rng([2, seed])
        model = small_model(rng, rng.integers(2, 4))
        block = model.sample(8, rng)[0][-rng.integers(1, 5) :].tolist()
        start, moves, check = (
            oracles.log(model.start),
            oracles.log(model.transitions),
            hs.check_barrier(model, block, depth=3),
        )
        verdicts.add(check.verdict)

        def tables(prefix, offset, model=model, block=block, start=start, moves=moves):
            scores = oracles.log_densities(model.emissions, [*prefix, *block])
            return node_table(start, moves, scores, len(prefix) + offset)

        if check:
            offset, state, _, strong = check.barrier
            for prefix in (word for size in range(5) for word in product(range(3), repeat=size)):
                assert tables(prefix, offset)[int(strong)][state]
        for offset in range(len(block) if check.verdict == "refuted" else 0):
            assert not np.all(
                [tables(prefix, offset)[0] for prefix in check.prefixes], axis=0
            ).any()
    assert {"proved", "refuted"} <= verdicts


def test_a_barrier_that_only_depth_proves():
    model = hs.HMM([[0.9, 0.1], [0.4, 0.6]], hs.Categorical([[0.55, 0.45], [0.45, 0.55]]))
    shallow, deep = (hs.check_barrier(model, [0, 0], order=0, depth=depth) for depth in (0, 10))
    assert (shallow.verdict, shallow.margin) == ("undecided", pytest.approx(-1.390, abs=5e-4))
    assert (deep.barrier, deep.depth) == (hs.Barrier(1, 0, 0, True), 7)


def test_the_shortest_barrier_of_example_1():
    word = "1" + "0" * 16 + "1"
    assert hs.is_barrier(example_1(), word) == hs.Barrier(offset=16, state=0, order=1, strong=True)
    assert hs.check_barrier(example_1(), word, order=16).margin == pytest.approx(0.1758, abs=1e-4)
    built = hs.build_barriers(example_1())
    assert [values.tolist() for values in built.sets] == [[1, 2], *[[0]] * 16, [1, 2]]
    assert built.margin == pytest.approx(0.1758, abs=1e-4)
    assert built.probability == pytest.approx(0.4**2 * 0.3**16 * 0.99**17)


def test_single_observations_of_example_3():
    first, second = hs.barrier_intervals(example_3())
    assert_allclose(
        [*first, *second], [[-9.811, 4.611], [-np.inf, -12.640], [7.440, np.inf]], atol=5e-4
    )
    assert [getattr(hs.is_barrier(example_3(), [x]), "state", None) for x in (4.6, 6, 7.5)] == [
        0,
        None,
        1,
    ]


@pytest.mark.parametrize(
    "model",
    [
        example_3(),
        gc_model(),
        sticky(hs.Categorical([[0.6, 0.4], [0.4, 0.6]]), 0.1),
        sticky(hs.Gaussian([0, 0.3], 1), 0.99),
        sticky(hs.Poisson([1, 2, 4])),
        sticky(hs.Poisson([800, 900])),
        sticky(hs.Gaussian([[0, 0], [0.1, 1]], covariances=[np.diag([1e-4, 1e6])] * 2)),
        example_1().replace(emissions=hs.Gaussian([0, 1, 2], [1, 2, 1])),
        sticky(hs.Gaussian([[0, 0], [1, 0], [0, 1]], covariances=[[[1, 0.5], [0.5, 1]]] * 3)),
    ],
)
def test_every_word_of_a_built_set_is_a_barrier(model):
    built, rng = hs.build_barriers(model), np.random.default_rng(0)
    assert built.states[built.barrier.offset] == built.barrier.state
    assert -np.inf < built.log_probability < 0
    for _ in range(5):
        if isinstance(model.emissions, hs.Gaussian):
            low, high = np.clip(built.sets, -1e5, 1e5).swapaxes(0, 1)
            word = low + (high - low) * rng.choice([1e-6, 1 - 1e-6], low.shape)
        else:
            word = [rng.choice(values) for values in built.sets]
        assert (
            hs.check_barrier(model, word, order=built.barrier.order, depth=0).barrier
            == built.barrier
        )


def test_a_chain_without_barriers():
    model = hs.HMM([[0, 1], [1, 0]], hs.Categorical([[0.5, 0.5]] * 2))
    assert hs.build_barriers(model) is None
    assert len(hs.find_nodes(model, [0] * 99)) == len(hs.find_barriers(model, [0] * 99)) == 0
    assert len(hs.cut_at_barriers(model, [0] * 999, spacing=10)) == 1


@pytest.mark.parametrize("model", [example_1(), example_3(), gc_model()])
def test_pieces_join_into_the_batch_path(model):
    x = model.sample(40_000, 0)[0]
    pieces = hs.cut_at_barriers(model, x, spacing=3000)
    assert len(pieces) > 5
    joined = [piece.model.decode(x[piece.start : piece.stop], end=piece.end) for piece in pieces]
    assert_array_equal(np.concatenate(joined), model.decode(x))


def test_nothing_around_a_window_changes_its_settled_part(engine):
    model, rng = example_1(), np.random.default_rng(0)
    window = model.sample(600, rng)[0]
    settled = hs.settled_path(model, window)
    assert 300 < np.count_nonzero(settled >= 0) < 600
    for before, after in product(range(4), repeat=2):
        path = model.decode([*[before] * 99, *window, *[after] * 99])[99:-99]
        assert_array_equal(path[settled >= 0], settled[settled >= 0])


def test_assumptions():
    report = hs.check_assumptions(example_1())
    assert (report.clusters, bool(report.a1), report.a2.holds, report.period) == (
        ((0, 1, 2),),
        True,
        False,
        1,
    )
    assert [value is not None for value in report.a2.witness] == [True, False, True]
    assert "no observation makes state 1" in str(report)
    assert all(
        hs.check_assumptions(model).a2 for model in (example_3(), sticky(hs.Poisson([0, 5, 5.01])))
    )
    assert hs.check_assumptions(sticky(hs.Gaussian([0, 1, 1], 1))).a2.holds is False

    moves = [[0.5, 0, 0, 0.5], [0, 0.5, 0.5, 0], [0.5, 0, 0.5, 0], [0, 0.5, 0, 0.5]]
    split = hs.check_assumptions(hs.HMM(moves, hs.Categorical([[1, 0], [1, 0], [0, 1], [0, 1]])))
    assert (split.clusters, split.a1.holds, split.period) == (((0, 1), (2, 3)), False, 1)
    swap = hs.check_assumptions(hs.HMM([[0, 1], [1, 0]], hs.Precomputed()))
    assert (swap.period, swap.a1.holds, bool(swap.irreducible)) == (2, None, True)
    stuck = hs.check_assumptions(hs.HMM(np.eye(2), hs.Poisson([1, 2]), [1, 0]))
    assert (stuck.irreducible.witness, stuck.period) == ((0, 1), None)
