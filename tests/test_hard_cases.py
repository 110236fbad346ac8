"""A table of hard cases with exact answers, read from the JSON Lines file HMMSEG_CASES."""

import json
import os
from pathlib import Path

import numpy as np
import oracles
import pytest
from numpy.testing import assert_allclose

import hmmseg as hs

PATH = os.environ.get("HMMSEG_CASES")
CASES = [json.loads(line) for line in Path(PATH).read_text().splitlines()] if PATH else []


def model_of(case):
    given = case["emission"]
    if given is None:
        emissions = hs.Precomputed()
    elif given["family"] == "categorical":
        emissions = hs.Categorical(given["probs"])
    else:
        emissions = hs.Gaussian(given["means"], np.square(given["sds"]))
    return hs.HMM(case["transitions"], emissions, case["start"])


@pytest.mark.parametrize("case", CASES, ids=[case["name"] for case in CASES])
def test_hard_case(engine, case):
    expected = case["expected"]
    if expected.get("error") == "invalid_model":
        with pytest.raises(ValueError, match=r"transitions\[0, 1\]"):
            model_of(case)
        return
    model = model_of(case)
    x = np.array(case["observations"] or case["log_emissions"], case.get("dtype"))
    if case["task"] == "em_step":
        check_step(hs.fit(x, init=model, max_iter=1), model, expected)
    elif "error" in expected or expected["log_likelihood"] == -np.inf:
        check_refusal(model, x, expected)
    else:
        check_inference(model, x, case["lengths"], expected)


def check_refusal(model, x, expected):
    is_impossible = expected.get("error") == "impossible"
    for call in (model.decode, model.posterior, model.filter, model.segment):
        with pytest.raises(hs.ObservationError) as caught:
            call(x)
        assert caught.value.position == expected.get("position", np.abs(x).argmax())
        assert isinstance(caught.value, hs.ImpossibleObservationError) == is_impossible
    if is_impossible:
        assert model.log_likelihood(x) == -np.inf


def check_inference(model, x, lengths, expected):
    found = model.log_likelihood(x, lengths=lengths)
    assert found == pytest.approx(expected["log_likelihood"], rel=1e-12, abs=1e-14)
    posterior = model.posterior(x, lengths=lengths)
    for position, row in expected["posterior"].items():
        assert_allclose(posterior[int(position)], row, rtol=0, atol=1e-9)
    for decoder in ("viterbi", "pmap"):
        path = model.decode(x, decoder, lengths=lengths).tolist()
        assert path == (expected[f"{decoder}_path"] or path)
    scores, path = oracles.log_densities(model.emissions, x), model.decode(x, lengths=lengths)
    parts = np.split(np.arange(len(x)), np.cumsum(lengths or [])[:-1].astype(int))
    score = sum(oracles.log_joint(model, scores[part], path[part]) for part in parts if len(part))
    assert score == pytest.approx(expected["viterbi_score"], rel=1e-12)


def check_step(result, before, expected):
    after = result.model
    assert_allclose(after.start, expected["start"], rtol=0, atol=1e-9)
    assert result.empty_states == tuple(k for k, m in enumerate(expected["means"]) if m is None)
    for k, (row, mean, sd) in enumerate(
        zip(*map(expected.get, ["transitions", "means", "sds"]), strict=True)
    ):
        assert_allclose(after.transitions[k], row or before.transitions[k], rtol=0, atol=1e-9)
        assert_allclose(after.emissions.means[k], mean or before.emissions.means[k], rtol=1e-13)
        variance = sd**2 if sd else before.emissions.variances[k]
        assert_allclose(after.emissions.variances[k], variance, rtol=1e-9)
