"""What the pictures hold."""

import io

import numpy as np
import pytest
from families import MODELS
from matplotlib.figure import Figure
from models import example_1, example_3, sticky
from numpy.testing import assert_allclose

import hmmseg as hs


@pytest.fixture
def ax():
    axes = Figure(layout="constrained").subplots()
    yield axes
    axes.figure.savefig(io.BytesIO(), dpi=30)


@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
@pytest.mark.parametrize("n", [1, 20_000])
def test_segments_of_every_family(ax, model, n):
    x = model.sample(n, 0)[0].astype(float)
    x[100:300] = np.nan
    assert hs.plot.segments(model, x, ax=ax) is ax
    assert max(len(line.get_xdata()) for line in ax.lines) <= 1500


def test_shading_and_band_follow_the_states(ax, block_steps):
    block_steps(1000)
    hs.plot.segments(sticky(hs.Gaussian([0, 9], 1)), np.repeat([0, 9], [3000, 6000]), ax=ax)
    pixels = ax.images[0].get_array()[0]
    assert np.flatnonzero(np.diff(pixels[:, 0])).tolist() == [499]
    at, heights = ax.child_axes[0].collections[0].get_paths()[0].vertices.T
    assert at[heights > 0.99].max() == 2999.5


@pytest.mark.parametrize("name", ["gaussian", "poisson", "gamma", "full"])
def test_emissions_add_up_to_the_histogram(ax, name):
    model = MODELS[name]
    hs.plot.emissions(model, model.sample(50_000, 0)[0], ax)
    heights, edges, _ = ax.patches[0].get_data()
    found = np.interp((edges[1:] + edges[:-1]) / 2, *ax.lines[-1].get_data())
    assert_allclose(found[3:], heights[3:], atol=0.02)


def test_names_stay_text(ax, tmp_path):
    (tmp_path / "a.csv").write_text("$\\frac$,at\n0,$\\bad$\n9,$a^$\n")
    data = hs.read(tmp_path / "a.csv", position="at")
    hs.plot.segments(sticky(hs.Gaussian([0, 9], 1)), data, ax=ax, state_names=["_a", "$^$"])
    assert [text.get_text() for text in ax.get_legend().texts] == ["state _a", r"state \$^\$"]


def test_curves_hold_their_results(ax):
    model = example_3()
    result, curve = hs.fit(model.sample(200, 0)[0], init=model), hs.trade_off(example_1())
    assert_allclose(hs.plot.history(result, ax).lines[-1].get_ydata(), result.history)
    assert_allclose(hs.plot.trade_off(curve, ax).lines[-1].get_ydata(), curve.accuracy)
    x, chances = hs.plot.misclassification(hs.misclassification(model, 1), ax).lines[-1].get_data()
    assert 5 < x[chances.argmax()] < 7.5


def test_nodes_of_text_with_forbidden_moves(ax):
    model, x = example_1(), "1000000000000000010"
    labels = [text.get_text() for text in hs.plot.nodes(model, x, ax, max_length=18).texts]
    assert labels == list(map(str, hs.find_nodes(model, x).order))
    assert ax.get_legend().texts[-1].get_text() == "barrier"
