"""Genome-wide association on generated genotypes: federated and masked here, pooled in PLINK."""

import shutil

import numpy as np
import pandas as pd

from benchmarks.harness import COMMISSURE, NotRun, compare, time_process
from tests.examples.gwas import example, write_plink


def generate(folder, people, variants, **settings):
    """Three sites, and the same people pooled. Frequencies run from 5% to 50%, and no call is missing."""
    case, rng = example(people, 1, missing=0, ancestry=0, **settings), np.random.default_rng(1)
    chip, values = case.values["chip"], case.values
    limits = rng.integers(13, 128, (variants, 1), np.uint8)
    chip.calls = sum((rng.integers(0, 256, (variants, people), np.uint8) < limits).view(np.int8) for _ in range(2))
    chip.variants = [(1 + 22 * j // variants, f"rs{j}", 1000 * (j + 1), "A", "G") for j in range(variants)]
    study, ids = case.write(folder / "data"), [f"p{row}" for row in range(people)]
    write_plink(folder / "pooled", ids, chip.variants, chip.calls)
    trait = 1 + (values["trait"] == "case") if settings.get("binary") else values["trait"]
    columns = {"trait": trait, "age": values["age"], "female": 1 * (values["sex"] == "female")}
    pd.DataFrame({"FID": ids, "IID": ids, **columns}).to_csv(folder / "people", sep=" ", index=False)
    return study


def scan(folder, people, variants, model):
    study = generate(folder, people, variants, binary=model == "logistic")
    ours = time_process(
        [*COMMISSURE, "simulate", study, "--out", folder / "out"], repeats=3 if model == "linear" else 1
    )
    found = pd.read_csv(folder / "out/scan/associations.csv", index_col="variant").p
    shared = ["--bfile", "pooled", "--pheno", "people", "--pheno-name", "trait", "--covar", "people"]
    shared += ["--covar-name", "age,female", "--maf", "0.01", "--geno", "0.05", "--hwe", "1e-6", "--memory", "4000"]
    peers = {
        "PLINK 1.9": (["plink1.9", "--allow-no-sex", f"--{model}", "hide-covar"], f"plink.assoc.{model}", "SNP"),
        "PLINK 2": (["plink2", "--glm", "hide-covar"], f"plink2.trait.glm.{model}*", "ID"),
    }
    for peer, (command, output, key) in peers.items():
        theirs = time_process([*command, *shared], cwd=folder)
        printed = pd.read_csv(next(folder.glob(output)), sep=r"\s+", index_col=key).P
        agreement = f"p differs by at most {np.abs(found / printed - 1).max():.1g} of itself"
        compare(f"GWAS, {model}, {people:,} × {variants:,}", ours, peer, theirs, agreement)


def main(folder):
    if not (shutil.which("plink1.9") and shutil.which("plink2")):
        raise NotRun("plink1.9 and plink2 are needed")
    scan(folder / "linear", 5000, 200_000, "linear")
    scan(folder / "logistic", 5000, 20_000, "logistic")
