"""Genome-wide association beside PLINK, on complete calls, where both fit the same model."""

import shutil
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from benchmarks.harness import NotRun
from benchmarks.trial import Peer, Trial, within
from tests.examples.gwas import pack_calls
from workers.simulator.generated import Example

FREQUENCIES = np.linspace(0.05, 0.5, 46)
PART = 10_000
"""PLINK 1.9 fits this many variants, one after another, and its time is scaled to all of them."""


def draw_genotypes(rng, people, variants):
    """Rows of a .bed file. Each byte is drawn from many that follow its variant's frequency."""
    packed, level = np.empty((variants, people // 4), np.uint8), rng.integers(len(FREQUENCIES), size=variants)
    for index, frequency in enumerate(FREQUENCIES):
        (choices,), rows = pack_calls(rng.binomial(2, frequency, (1, 4 * 2**16))), np.flatnonzero(level == index)
        packed[rows] = choices[rng.integers(2**16, size=(len(rows), people // 4), dtype=np.uint16)]
    return packed


def write_files(stem, ids, listed, packed):
    stem.with_suffix(".fam").write_text("".join(f"{key} {key} 0 0 0 -9\n" for key in ids))
    stem.with_suffix(".bim").write_text("".join(listed))
    with stem.with_suffix(".bed").open("wb") as file:
        file.writelines([b"\x6c\x1b\x01", np.ascontiguousarray(packed).data])


def plink(program, *words):
    def command():
        if not shutil.which(program):
            raise NotRun(f"{program} is not installed")
        people = ["--pheno", "people", "--pheno-name", "trait", "--covar", "people", "--covar-name", "age,female"]
        return [program, *words, *people, "--maf", "0.01", "--geno", "0.05", "--hwe", "1e-6", "--memory", "4000"]

    return command


def same_p(folder, withheld, pattern, key, tolerance):
    def agreement(out, _):
        found = pd.read_csv(out / "scan/associations.csv", index_col="variant", usecols=["variant", "p"]).p
        printed = pd.read_csv(next(folder.glob(pattern)), sep=r"\s+", index_col=key).P.dropna()
        within("variants left untested without cause", (found.isna() & ~withheld)[printed.index].sum(), 2)
        words = within("p, relative to itself,", np.abs(found / printed - 1).max(), tolerance)
        return words + f"; {withheld.mean():.1%} withheld for 1 to 4 homozygotes" * bool(withheld.any())

    return agreement


def scan(model, sizes, folder, rng, large):
    people, variants = sizes[large]
    packed = draw_genotypes(rng, people, variants)
    listed = [f"{1 + 22 * j // variants}\trs{j}\t0\t{1000 * (j + 1)}\tA\tG\n" for j in range(variants)]
    causal = packed[rng.choice(variants, 10, replace=False), :, None] >> np.arange(0, 8, 2) & 3
    age, female = rng.uniform(18, 80, people).round(1), rng.integers(2, size=people)
    trait = 0.01 * age + 0.3 * female + 0.2 * np.array([2, 0, 1, 0])[causal].sum(axis=0).ravel()
    trait += rng.normal(size=people)
    case, binary = trait > np.median(trait), model == "logistic"

    def write_site(site, rows, ids):
        write_files(site / "chip", ids, listed, packed[:, rows[0] // 4 : (rows[-1] + 1) // 4])
        return {"files": "chip.bed"}

    example = Example(
        {
            "age": {"type": "number"},
            "sex": {"type": "category", "levels": ["male", "female"]},
            "trait": {"type": "category", "levels": ["control", "case"]} if binary else {"type": "number"},
            "chip": {"type": "genotypes"},
        },
        [{"name": "scan", "computation": "gwas", "genotypes": "chip", "outcome": "trait", "formula": "age + sex"}],
        {
            "age": age,
            "sex": np.where(female, "female", "male"),
            "trait": np.where(case, "case", "control") if binary else trait,
            "chip": write_site,
        },
    )
    study = example.write(folder, np.repeat([0, 1, 2], np.array([11, 8, 6]) * people // 25))
    ids, part = [f"p{row}" for row in range(people)], min(PART, variants)
    write_files(folder / "pooled", ids, listed, packed)
    write_files(folder / "part", ids, listed[:part], packed[:part])
    columns = {"FID": ids, "IID": ids, "trait": 1 + case if binary else trait, "age": age, "female": female}
    pd.DataFrame(columns).to_csv(folder / "people", sep=" ", index=False)
    withheld = np.zeros(variants, bool)
    if binary:
        homozygotes = np.bitwise_count(~(packed | packed >> 1) & 0b01010101).sum(axis=1)
        withheld = (homozygotes > 0) & (homozygotes < 5)
    # PLINK 1.9 prints four digits, and both fit the logistic model in single precision.
    peers = [
        Peer(
            "PLINK 2",
            plink("plink2", "--bfile", "pooled", "--glm", "hide-covar"),
            same_p(folder, withheld, f"plink2.trait.glm.{model}*", "ID", 2e-2 if binary else 2e-5),
        ),
        Peer(
            "PLINK 1.9",
            plink("plink1.9", "--bfile", "part", "--allow-no-sex", f"--{model}", "hide-covar"),
            same_p(folder, withheld, f"plink.assoc.{model}", "SNP", 2e-2 if binary else 1e-3),
            scaled=lambda timing: replace(timing, seconds=timing.seconds * variants / part),
        ),
    ]
    return Trial(f"{people:,} people × {variants:,} variants", study, peers)


CASES = {
    "gwas: linear": partial(scan, "linear", [(1000, 50_000), (5000, 200_000)]),
    "gwas: logistic": partial(scan, "logistic", [(1000, 10_000), (5000, 20_000)]),
}
