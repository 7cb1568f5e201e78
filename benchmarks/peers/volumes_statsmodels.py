"""The study abide-volumes as a pooled statsmodels script."""

import sys
import tomllib
from pathlib import Path

import pandas as pd
import statsmodels.formula.api as smf
from statsmodels.stats.multitest import multipletests

folder = Path(sys.argv[1])
study = tomllib.loads((folder / "study.toml").read_text())
people = pd.concat(
    pd.read_csv(folder / site / "phenotypes.csv")
    .join(pd.read_csv(folder / site / "aseg.tsv", sep="\t", index_col=0), on="FILE_ID", how="inner")
    .assign(site=site)
    for site in study["sites"]
).reset_index(drop=True)
rows = []
for outcome in study["variables"]["volumes"]["columns"]:
    fit = smf.ols(f"Q('{outcome}') ~ AGE_AT_SCAN + C(SEX) + C(DX_GROUP) + IntraCranialVol + site", people).fit()
    rows.append(pd.DataFrame({"outcome": outcome, "estimate": fit.params, "se": fit.bse, "p": fit.pvalues}))
table = pd.concat(rows).dropna()
table["p_fdr"] = table.groupby(level=0).p.transform(lambda p: multipletests(p, method="fdr_bh")[1])
table.to_csv(sys.argv[2])
