import itertools

import pytest

from computations.result_files import read_summary
from workers.simulator.simulation import simulate


@pytest.fixture
def run(tmp_path, read_rows):
    """Simulate an example, and return the outcome of its last step."""
    numbers = itertools.count()

    class Outcome:
        def __init__(self, study, site_of_row=None, prepare=None):
            self.root = tmp_path / f"run{next(numbers)}"
            self.data, self.name = self.root / "data", study.steps[-1]["name"]
            file = study.write(self.data, site_of_row)
            if prepare:
                prepare(self.data)
            simulate(file, self.root / "out")
            self.folder = self.root / "out" / self.name
            self.summary = read_summary(self.folder)
            self.metrics = self.summary["metrics"]

        def at(self, site):
            return self.root / "out" / "sites" / site / self.name

        def kept(self, table):
            """The rows of all sites' own tables, in the order of the example's rows."""
            rows = [row for site in self.summary["sites"] for row in read_rows(self.at(site) / table)]
            return sorted(rows, key=lambda row: row["subject"])

    return Outcome
