"""Every family under each decoder and training method, and through each interface."""

import io
import tempfile
from contextlib import redirect_stderr
from pathlib import Path

import numpy as np

import hmmseg as hs
from bench.cases import Case, draw_cases
from bench.common import best_time, figure, table
from bench.peers import hmmlearn_model
from hmmseg import estimators
from hmmseg.cli import main

LENGTH, N_STATES, ITERATIONS = 200_000, 4, 3
DECODERS = ("viterbi", "pmap", "pvd", "hybrid:1,1", "kblock:3")
METHODS = ("em", "vt", "va", "sva", "va2")
INTERFACES = ("`hmmseg segment`", "`hmmseg fit`", "an estimator's `predict_proba`")


def nanoseconds(call, repeats=1):
    return best_time(call, 0.05) / LENGTH / repeats * 1e9


def trained(model, x, method):
    def call():
        return hs.fit(x, init=model, method=method, max_iter=ITERATIONS, tol=0)

    try:
        return figure(nanoseconds(call, ITERATIONS))
    except ValueError:  # the method does not take this family
        return ""


def overheads(model, x, folder):
    data, saved, out = (str(folder / name) for name in ("x.npy", "model.json", "out"))
    np.save(data, x), model.save(saved)

    def command(*arguments):
        with redirect_stderr(io.StringIO()) as messages:
            assert main([arguments[0], data, *arguments[1:]]) == 0, messages.getvalue()

    steps = ("--max-iter", str(ITERATIONS), "--tol", "0")
    pairs = [
        (
            lambda: command("segment", "--model", saved, "-o", f"{out}.tsv"),
            lambda: model.segment(x),
        ),
        (
            lambda: command("fit", "--init", saved, "-o", f"{out}.json", *steps),
            lambda: hs.fit(x, init=model, max_iter=ITERATIONS, tol=0),
        ),
    ]
    if (estimator := hmmlearn_model(model, library=estimators)) is not None:
        rows = x.reshape(len(x), -1)
        pairs.append((lambda: estimator.predict_proba(rows), lambda: model.posterior(x)))
    ratios = [figure(nanoseconds(outer) / nanoseconds(core)) for outer, core in pairs]
    return [*ratios, ""][:3]


def report(_):
    names = dict.fromkeys(["Gaussian", *(case.family for case in draw_cases(0)["families"])])
    costs, interfaces = [], []
    for name in names:
        model, x, _ = Case(N_STATES, LENGTH, name).build(1)
        decoding = (nanoseconds(lambda d=d, m=model, x=x: m.decode(x, d)) for d in DECODERS)
        costs.append([name, *map(figure, decoding), *(trained(model, x, how) for how in METHODS)])
        with tempfile.TemporaryDirectory() as folder:
            interfaces.append([name, *overheads(model, x, Path(folder))])
    return f"""## Families

One core, K = {N_STATES} and n = {LENGTH:,}, in ns per observation. For a decoder that is one
`decode`, and for a method one iteration in a fit of {ITERATIONS}.

{table(["family", *DECODERS, *METHODS], costs)}

The time through another interface, over that of the same call in Python. Commands read a `.npy`
file and write their result, in a process that has started already.

{table(["family", *INTERFACES], interfaces)}"""
