"""Reads a source as a site does for a step, and prints the sum of each subject's values. Run it in the dataset."""

import sys
from pathlib import Path

import numpy as np

from computations.layout import Layout
from computations.variables import Variable
from workers.protocol.mapping import Supply
from workers.site.dataset import Dataset
from workers.site.holdings import Holdings

name, kind = sys.argv[1:]
source = {"table" if kind == "features" and "{" not in name else "files": name}
entry = {"folder": Path.cwd(), "subjects": {"table": "participants.csv"}, "sources": {"data": source}}
supplied = Holdings(Dataset.parse(entry, "benchmark")).supply("data", Variable(type=kind), Supply(source="data"))
rows = np.flatnonzero(supplied.present(Layout()))
layout = supplied.layout(rows)
if kind == "genotypes":
    calls = supplied.genotypes(rows)
    count = len(calls.variants.positions)
    sums = sum(calls.dosages(one).sum(axis=0, dtype=int) for one in np.array_split(np.arange(count), count // 1000))
elif kind == "timeseries":
    sums = [supplied.series(row, layout, None).values.sum() for row in rows]
elif kind == "scan":
    sums = [supplied.volume(row).data.sum(dtype=float) for row in rows]
else:
    sums = np.concatenate([block.sum(axis=1) for _, block in supplied.blocks(rows, layout, None)])
print(np.asarray(sums).tolist())
