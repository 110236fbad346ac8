"""FASTA to BED with hmmlearn: hmmlearn_script.py FASTA MODEL BED [--scores]."""

import json
import sys

import dnaio
import numpy as np
from hmmlearn.hmm import CategoricalHMM

fasta, model_file, bed, *wants_scores = sys.argv[1:]
with open(model_file) as file:
    given = json.load(file)
model = CategoricalHMM(2, implementation="scaling")
model.startprob_, model.transmat_ = np.array(given["start"]), np.array(given["transitions"])
model.emissionprob_ = np.array(given["emissions"]["probs"])
codes = bytes.maketrans(b"ACGTacgt", bytes([0, 1, 2, 3] * 2))

with dnaio.open(fasta) as records, open(bed, "w") as out:
    for record in records:
        x = np.frombuffer(record.sequence.encode().translate(codes), np.uint8)[:, None]
        path = model.predict(x)
        edges = np.concatenate([[0], np.flatnonzero(np.diff(path)) + 1, [len(x)]])
        posterior = model.predict_proba(x) if wants_scores else None
        for start, stop in zip(edges[:-1].tolist(), edges[1:].tolist(), strict=True):
            score = 0 if posterior is None else posterior[start:stop, path[start]].mean()
            out.write(f"{record.id}\t{start}\t{stop}\t{path[start]}\t{round(1000 * score)}\n")
