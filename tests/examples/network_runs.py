"""Running an example at sites of unequal size, and reading what the networks' tests compare."""

import tomllib

import numpy as np
import pandas as pd
import tomli_w
from scipy.optimize import linear_sum_assignment

from computations.images import read_volume
from workers.simulator.simulation import Simulation, simulate


def run(example, folder, shares=(5, 3, 2), kind=Simulation):
    simulate(example.write(folder / "data", example.split(shares)), folder / "out", kind=kind)
    return folder / "out"


def restudied(file, step, folder):
    """Run one step, called "step", on the variables and sites of another study file."""
    study = tomllib.loads(file.read_text()) | {"steps": [step | {"name": "step"}]}
    for site in study["sites"].values():
        site["folder"] = str(file.parent / site["folder"])
    (folder / "study.toml").write_text(tomli_w.dumps(study))
    simulate(folder / "study.toml", folder / "out")
    return folder / "out"


def kept(out, step, file):
    """A table that the sites kept, in the order of the example's rows."""
    tables = (pd.read_csv(path, index_col="subject") for path in out.glob(f"sites/*/{step}/{file}"))
    return pd.concat(tables).sort_index()


def maps_of(path, head):
    return read_volume(path, path.name).data[head.brain].T


def match(found, truth):
    """For each row of `truth`, its own partner in `found` and the size of their correlation."""
    r = np.abs(np.corrcoef(truth, found)[: len(truth), len(truth) :])
    rows, partners = linear_sum_assignment(-r)
    return partners, r[rows, partners]
