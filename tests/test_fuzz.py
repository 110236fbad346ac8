"""Mutated model files and decoder names give a working object or a ValueError.

HMMSEG_FUZZ multiplies the number of trials.
"""

import copy
import json
import os
import random
import re

import numpy as np
import pytest
from families import MODELS
from scipy.sparse import csr_array

import hmmseg as hs
from hmmseg.decoding.decode import NAMES, as_decoder

SCALE = int(os.environ.get("HMMSEG_FUZZ", "1"))
MOVES = [[0.9, 0.1], [0.2, 0.8]]
LETTERS = hs.Categorical([[0.5, 0.5, 0], [0.1, 0.2, 0.7]], symbols="ACG", missing="N")
SEEDS = [
    *(model for name, model in MODELS.items() if name != "user"),
    hs.HMM(MOVES, LETTERS, about={"states": ["a", "b"], "columns": ["x"], "transform": "log"}),
    hs.HMM(MOVES, hs.Categorical(MOVES, symbols=["up", "down"])),
    hs.HMM(csr_array(MOVES), hs.Precomputed()),
    hs.HMM([MOVES] * 4, LETTERS, [1, 0]),
    hs.HMM(hs.Switching([MOVES, np.eye(2)], [0, 1, 1, 0]), hs.Poisson([1, 2]), [1, 0]),
]
NUMBERS = [0, -0.0, 1, -1, 2, 0.5, 5e-324, 1e-300, 1e300, 1.7e308, 65535, 65536, 2**31, 2**63]
NUMBERS += [-(2**63), 10**400, np.nan, np.inf, -np.inf]
OTHERS = [None, True, False, "", "1", "AA", "\ud800", "\0", "gaussian", "product", [], {}, [[]]]
OTHERS += [[None], ["a", "a"], ["a", 1], [{}], {"a": 1}, json.loads("[" * 70 + "1" + "]" * 70)]
SCRAPS = [b"[" * 5000, b'{"a":' * 5000, b"9" * 5000, b"e999", b"NaN", b"\xff", b'"version": 1,']


def places_in(tree):
    if isinstance(tree, dict | list):
        for key in tree if isinstance(tree, dict) else range(len(tree)):
            yield tree, key
            yield from places_in(tree[key])


def with_mutated_tree(content, donor, rng):
    tree = json.loads(content)
    for _ in range(rng.choice([1, 1, 2, 3])):
        places = list(places_in(tree))
        named = [place for place in places if isinstance(place[0], dict)]
        owner, key = rng.choice(rng.choice([places, named]))
        giver, name = rng.choice(list(places_in(json.loads(donor))))
        old, number = owner[key], rng.choice(NUMBERS)
        choices = [number, [number] * 2, rng.choice(OTHERS), giver[name], [old], [old, old]]
        if rng.random() < 0.1:
            del owner[key]
        elif isinstance(old, dict) and isinstance(name, str):
            old[name] = giver[name]
        else:
            owner[key] = copy.deepcopy(rng.choice(choices))
    return json.dumps(tree).encode()


def with_mutated_bytes(content, donor, rng):
    at, other = rng.randrange(len(content)), rng.randrange(len(donor))
    scrap = rng.choice([b"", rng.randbytes(1), rng.choice(SCRAPS), donor[other : other + 20]])
    return content[:at] + scrap + content[at + rng.choice([0, 1, 1, 8, 10**6]) :]


def check_message(error, opening=""):
    """The package's own messages are short, and say how to mend the fault."""
    assert str(error).startswith(opening)
    assert len(str(error)) < 500
    assert re.search("; |give exactly|rectangular|one of", str(error))


def check_file(path):
    """Tell whether it holds a model."""
    try:
        model = hs.load(path)
    except ValueError as error:
        check_message(error, str(path))
        return False
    model.save(path)
    assert hs.load(path) in {model}
    assert str(model).encode()
    try:
        x = np.ones((5, model.emissions.n_columns or 1))
        assert not np.isnan(model.log_likelihood(x))
        assert np.allclose(model.posterior(x).sum(axis=1), 1)
        assert len(model.decode(x)) == 5
    except ValueError as error:
        check_message(error)
    return True


@pytest.mark.parametrize("mutated", [with_mutated_tree, with_mutated_bytes])
def test_model_files(mutated, tmp_path):
    path, contents, rng, n_valid = tmp_path / "model.json", [], random.Random(0), 0
    for model in SEEDS:
        model.save(path)
        contents.append(path.read_bytes())
    for _ in range(500 * SCALE):
        path.write_bytes(mutated(rng.choice(contents), rng.choice(contents), rng))
        n_valid += check_file(path)
    assert 5 * SCALE < n_valid < 450 * SCALE


def decoder_name(rng):
    numbers = [*map(str, NUMBERS), "3", "17", "22", "1.5", "1_0", "\u0663", " 2 ", "", "x", "0x2"]
    name = rng.choice(NAMES).partition(":")[0]
    text = f"{name}:{','.join(rng.choices(numbers, k=rng.choice([1, 1, 1, 2, 3, 4, 5])))}"
    at = rng.randrange(len(text))
    broken = text[:at] + rng.choice(":, \0-e") + text[at:]
    return rng.choice([text, text, text.upper(), name, broken])


def check_decoder(text, model, x):
    """Tell whether it gives a path."""
    try:
        decoder = as_decoder(text)
        path = model.decode(x, decoder)
    except ValueError as error:
        check_message(error)
        return False
    if getattr(decoder, "path", 0) or (isinstance(decoder, hs.KBlock) and decoder.log):
        assert model.risks(x, path).admissible or getattr(decoder, "k", 0) == 1
    assert set(path) <= {0, 1, 2}
    return True


CYCLE = hs.HMM([[0.8, 0.2, 0], [0, 0.7, 0.3], [0.4, 0, 0.6]], hs.Poisson([0, 2, 5]), [1, 0, 0])


def test_decoder_names():
    rng, x = random.Random(0), CYCLE.sample(20, rng=0)[0]
    n_valid = sum(check_decoder(decoder_name(rng), CYCLE, x) for _ in range(500 * SCALE))
    assert 50 * SCALE < n_valid < 450 * SCALE
