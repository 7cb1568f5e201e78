import json
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
import pytest

from workers.simulator.simulation import simulate


@dataclass
class Run:
    folder: Path
    people: pd.DataFrame
    """The pooled numbers and categories, with each row's site and person."""

    def table(self, name="estimates", index=("outcome", "term")):
        return pd.read_csv(self.folder / f"{name}.csv").set_index(list(index))

    def map(self, name):
        return nib.load(self.folder / "maps" / f"{name}.nii.gz").get_fdata()

    @property
    def summary(self):
        return json.loads((self.folder / "result.json").read_text(encoding="utf-8"))


@pytest.fixture
def run(tmp_path):
    """Simulate an example, and return its last step's result beside the pooled data."""
    numbers = count()

    def simulated(example, sites=None):
        folder = tmp_path / str(next(numbers))
        sites = example.split([1, 1, 1]) if sites is None else np.asarray(sites)
        simulate(example.write(folder, sites), folder / "out")
        people = pd.DataFrame({"site": np.array(list("ABCDEFGHIJKLMNOP"))[sites], "person": example.person})
        for name, values in example.values.items():
            if levels := example.variables[name].get("levels"):
                people[name] = pd.Categorical(values, levels)
            elif np.ndim(values) == 1:
                people[name] = values
        return Run(folder / "out" / example.steps[-1]["name"], people)

    return simulated
