import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest

from tests.examples.gwas import example, write_plink
from workers.simulator.simulation import simulate


def plink(program, folder, *words):
    if shutil.which(program) is None:
        pytest.skip(f"{program} is not installed")
    command = [program, *map(str, words), "--out", "plink", "--memory", "1000", "--threads", "1"]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)


def assert_same_digits(found, printed, digits):
    """Within half a unit of the last printed digit, and 2e-7 for PLINK's own approximation of p."""
    unit = 10 ** (np.floor(np.log10(np.abs(printed))) + 1 - digits)
    assert ((np.abs(found - printed) - 2e-7 * np.abs(printed)) / unit).max() <= 0.5


@pytest.mark.parametrize("flags", [[], ["--live"]], ids=["in one process", "live"])
def test_mice_equal_plink_to_its_printed_digits(shared, commissure, tmp_path, flags):
    mice = shared / "mouse-genotypes"
    status, _, error = commissure("simulate", mice / "study.toml", "--out", tmp_path / "out", *flags)
    assert status == 0, error
    found = pd.read_csv(tmp_path / "out/scan/associations.csv", index_col="variant")
    assert len(found) == 3078 - 387 and (found.n == 1410).all()

    people = pd.concat(pd.read_csv(mice / site / "phenotypes.tsv", sep="\t") for site in "ABC")
    families = pd.concat(pd.read_csv(mice / site / "genotypes.fam", sep=" ", header=None) for site in "ABC")
    people = families[[0, 1]].set_axis(["FID", "IID"], axis=1).merge(people).dropna(subset="CD8")
    people[["FID", "IID", "CD8", "sex"]].rename(columns={"sex": "female"}).to_csv(
        tmp_path / "people", sep=" ", index=False
    )
    (tmp_path / "sets").write_text("\n".join(str(mice / site / "genotypes") for site in "ABC"))
    plink("plink1.9", tmp_path, "--merge-list", "sets", "--keep", "people", "--make-bed")
    model = [
        "--bfile",
        "plink",
        "--pheno",
        "people",
        "--pheno-name",
        "CD8",
        "--covar",
        "people",
        "--covar-name",
        "female",
    ]
    quality = ["--nonfounders", "--maf", 0.01, "--hwe", 1e-6]
    plink("plink1.9", tmp_path, *model, *quality, "--linear", "hide-covar", "--ci", 0.95)
    printed = pd.read_csv(tmp_path / "plink.assoc.linear", sep=r"\s+", index_col="SNP")
    tested = found.dropna(subset="estimate")
    assert set(tested.index) == set(printed.index) & set(found.index)

    plink("plink2", tmp_path, *model, "--glm", "hide-covar")
    newer = pd.read_csv(tmp_path / "plink.CD8.glm.linear", sep="\t", index_col="ID")
    for table, digits in ((printed.loc[tested.index], 4), (newer.loc[tested.index], 6)):
        assert_same_digits(np.where(tested.effect_allele == table.A1, 1, -1) * tested.estimate, table.BETA, digits)
        assert_same_digits(tested.se, table.SE, digits)
        assert_same_digits(tested.p, table.P, digits)


def test_odds_ratios_equal_plink(tmp_path):
    case = example(people=400, variants=200, missing=0, binary=True, ancestry=0)
    simulate(case.write(tmp_path / "data"), tmp_path / "out")
    found, values = pd.read_csv(tmp_path / "out/scan/associations.csv"), case.values
    ids = [f"p{row}" for row in range(400)]
    write_plink(tmp_path / "pooled", ids, values["chip"].variants, values["chip"].calls)
    columns = {"case": 1 + (values["trait"] == "case"), "age": values["age"], "female": 1 * (values["sex"] == "female")}
    pd.DataFrame({"FID": ids, "IID": ids, **columns}).to_csv(tmp_path / "people", sep=" ", index=False)
    model = ["--bfile", "pooled", "--pheno", "people", "--covar", "people", "--covar-name", "age,female"]
    plink("plink1.9", tmp_path, *model, "--allow-no-sex", "--logistic", "hide-covar")
    printed = pd.read_csv(tmp_path / "plink.assoc.logistic", sep=r"\s+")
    # PLINK fits this model in single precision, so its fourth digit is not always the nearest.
    odds = np.exp(np.where(found.effect_allele == printed.A1, 1, -1) * found.estimate)
    np.testing.assert_allclose(odds, printed.OR, rtol=6e-4)
    np.testing.assert_allclose(found.p, printed.P, rtol=1e-3)
