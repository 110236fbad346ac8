"""Whole processes of the command line, and a picture of long data."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import hmmseg as hs
from bench.common import best_time, figure, gaussian_model, table

N_BASES, N_ROWS = 10**8, 10**6
HMMSEG = [sys.executable, "-m", "hmmseg"]
GC = hs.HMM(
    [[0.9998, 0.0002], [0.0002, 0.9998]],
    hs.Categorical([[0.3, 0.2, 0.2, 0.3], [0.22, 0.28, 0.28, 0.22]], "ACGT"),
)


def process(*command, stdin=os.devnull):
    """Return the seconds and the peak MiB."""
    started = time.perf_counter()
    with open(stdin) as source:
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        child = subprocess.Popen(list(map(str, command)), stdin=source, **quiet)
        _, status, usage = os.wait4(child.pid, 0)
    child.returncode = status
    assert status == 0, command
    return time.perf_counter() - started, usage.ru_maxrss / 1024


def genome_rows(folder):
    model, fasta = folder / "gc.json", folder / "genome.fa"
    GC.save(model)
    process(*HMMSEG, "simulate", "--model", model, "-n", N_BASES, "-o", fasta)
    ours = min(
        process(*HMMSEG, "segment", fasta, "--model", model, "-o", folder / "a.bed")
        for _ in range(5)
    )
    script = [
        sys.executable,
        Path(__file__).with_name("hmmlearn_script.py"),
        fasta,
        model,
        folder / "b.bed",
    ]
    scored, bare = process(*script, "--scores"), process(*script)
    # Ties leave the boundaries open, but hardly their number.
    counts = [len((folder / name).read_text().splitlines()) for name in ("a.bed", "b.bed")]
    np.testing.assert_allclose(*counts, rtol=0.01)
    names = ["`hmmseg segment`", "hmmlearn, the same output", "hmmlearn, without BED's scores"]
    return [
        [name, figure(seconds), figure(memory), figure(seconds / ours[0])]
        for name, (seconds, memory) in zip(names, [ours, scored, bare], strict=True)
    ]


def table_rows(folder):
    model, data = folder / "levels.json", folder / "levels.csv"
    gaussian_model(4).save(model)
    process(*HMMSEG, "simulate", "--model", model, "-n", N_ROWS, "-o", data)
    commands = {
        "segment": ["segment", data, "--model", model],
        "segment, fitting 4 states": ["segment", data, "--states", 4],
        "compare": ["compare", data, "--model", model, "--labels", "state"],
        "stream": ["stream", "--model", model],
    }
    return [
        [
            name,
            *map(
                figure,
                min(process(*HMMSEG, *rest, "--columns", "value", stdin=data) for _ in range(2)),
            ),
        ]
        for name, rest in commands.items()
    ]


def report(_):
    rounds = [
        [process(*HMMSEG, "--help")[0], process(sys.executable, "-c", "import numpy")[0]]
        for _ in range(20)
    ]
    ours, theirs = np.min(rounds, axis=0)
    with tempfile.TemporaryDirectory() as scratch:
        genome, tables = genome_rows(Path(scratch)), table_rows(Path(scratch))
    model = gaussian_model(3)
    x = model.sample(10**7, 0)[0]
    drawing = best_time(
        lambda: hs.plot.segments(model, x, ax=Figure().subplots()).figure.savefig(
            os.devnull, format="png"
        )
    )
    return f"""## Command line

Whole processes, on all cores. `hmmseg --help` takes {figure(ours / theirs)} times as
long as importing NumPy.

A FASTA file of 1e8 bases to BED, with a given two-state model. The peer is `hmmlearn_script.py`.

{table(["", "Seconds", "MiB", "Ratio"], genome)}

A CSV file of 1e6 rows:

{table(["", "Seconds", "MiB"], tables)}

`plot.segments` decodes and draws 1e7 points in {drawing:.1f} s."""
