"""Reading a wide table and many FreeSurfer files, at two sizes, beside a bare pandas read. The data is generated."""

import sys

import numpy as np

from benchmarks.harness import compare, note, time_process

OURS = """
import sys
from computations.layout import Layout
from computations.variables import Variable
from workers.protocol.mapping import Supply
from workers.site.dataset import Dataset
from workers.site.holdings import Holdings

folder, kind, name = sys.argv[1:]
entry = {"folder": folder, "subjects": {"table": "participants.csv"}, "sources": {"data": {kind: name}}}
holdings = Holdings(Dataset.parse(entry, "benchmark"))
supplied = holdings.supply("data", Variable(type="features"), Supply(source="data"))
rows = supplied.present(Layout()).nonzero()[0]
print(len(rows), sum(block.sum() for _, block in supplied.blocks(rows, Layout(), None)))
"""
PANDAS = """
import sys
import pandas

table = pandas.read_csv(sys.argv[1], index_col=0)
print(len(table), sum(table[column].sum() for column in table))
"""


def write_subjects(folder, count):
    folder.mkdir()
    ids = [f"sub-{number:05d}" for number in range(count)]
    (folder / "participants.csv").write_text("\n".join(["id,age", *(f"{one},40" for one in ids)]))
    return ids


def write_table(folder, count, columns=2000):
    """A thousand different rows, repeated under new ids and in shuffled order."""
    rng = np.random.default_rng(0)
    rows = [",".join(f"{value:.3f}" for value in row) for row in rng.lognormal(4, 1, (1000, columns))]
    ids = write_subjects(folder, count)
    with (folder / "wide.csv").open("w") as file:
        print("id", *(f"region_{column}" for column in range(columns)), sep=",", file=file)
        file.writelines(f"{ids[row]},{rows[row % 1000]}\n" for row in rng.permutation(count))


def write_stats(folder, count):
    """Files of the size and form of aseg.stats: 22 totals, 45 regions, and the comments around them."""
    rng = np.random.default_rng(0)
    comments = "".join(f"# TableCol {line // 3 + 1} FieldName  A comment of the usual length \n" for line in range(55))
    header = "# NRows 45\n# ColHeaders  Index SegId NVoxels Volume_mm3 StructName normMean normStdDev normMin normMax\n"
    for subject in write_subjects(folder, count):
        values = rng.lognormal(8, 1, 67)
        totals = (f"# Measure T{i}, T{i}Vol, The volume of a whole, {v:.6f}, mm^3\n" for i, v in enumerate(values[45:]))
        regions = (
            f"{i:3} {i:3} {v:9.0f} {v:10.1f}  Region-{i:<26} 43.2547    13.2951    17.0000    86.0000 \n"
            for i, v in enumerate(values[:45])
        )
        (folder / subject / "stats").mkdir(parents=True)
        text = "".join(["# Title Segmentation Statistics\n", *totals, comments, header, *regions])
        (folder / subject / "stats" / "aseg.stats").write_text(text)


def growth(work, small, large):
    ratios = f"time {large.seconds / small.seconds:.1f}×, memory {large.megabytes / small.megabytes:.1f}×"
    note(f"{work}, ten times the size", ratios)


def main(folder):
    timings = []
    for count in (5_000, 50_000):
        write_table(site := folder / f"table-{count}", count)
        ours = time_process([sys.executable, "-c", OURS, site, "table", "wide.csv"])
        theirs = time_process([sys.executable, "-c", PANDAS, site / "wide.csv"])
        (rows, total), (their_rows, their_total) = (map(float, one.output.split()) for one in (ours, theirs))
        assert rows == their_rows == count
        agreement = f"sums differ by {abs(total / their_total - 1):.0e}"
        compare(f"Table of {count:,} × 2,000, read and joined", ours, "pandas.read_csv", theirs, agreement)
        (site / "wide.csv").unlink()
        timings.append(ours)
    growth("Table", *timings)

    timings = []
    for count in (1_000, 10_000):
        write_stats(site := folder / f"stats-{count}", count)
        timings.append(time_process([sys.executable, "-c", OURS, site, "files", "{subject}/stats/aseg.stats"]))
        assert int(timings[-1].output.split()[0]) == count
        note(f"aseg.stats of {count:,} subjects", timings[-1])
    growth("aseg.stats", *timings)
