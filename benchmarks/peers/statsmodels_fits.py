"""Pooled fits of the tables under data/, saved as pooled.csv: `linear`, `logistic` or `mixed GROUP OUTCOMES`."""

import sys
import time
import warnings
from pathlib import Path

import pandas as pd


def table(name):
    paths = sorted(Path("data").glob(f"*/{name}.csv"))
    return pd.concat(pd.read_csv(path, index_col=0).assign(site=path.parent.name) for path in paths)


people = table("participants")
design = pd.DataFrame({"intercept": 1, "age": people.age, "male": people.sex == "male", "icv": people.icv}, dtype=float)


def terms(fit):
    return pd.DataFrame({"estimate": fit.params, "se": fit.bse, "statistic": fit.tvalues, "p": fit.pvalues})


def linear():
    from statsmodels.regression.linear_model import OLS
    from statsmodels.stats.multitest import multipletests

    outcomes = table("y").drop(columns="site").loc[people.index]
    found = pd.concat({name: terms(OLS(y, design).fit()) for name, y in outcomes.items()})
    return found.assign(p_fdr=found.groupby(level=1).p.transform(lambda p: multipletests(p, method="fdr_bh")[1]))


def logistic():
    from statsmodels.discrete.discrete_model import Logit

    return terms(Logit(people.diagnosis == "patient", design).fit(disp=False))


def mixed(group, count):
    """Fits the first outcomes, and prints the seconds that those fits took."""
    from statsmodels.regression.mixed_linear_model import MixedLM

    warnings.simplefilter("ignore")
    outcomes, fixed = table("y").loc[people.index], design.assign(years=people.years)
    random = None if group == "site" else fixed[["intercept", "years"]].to_numpy()
    began = time.perf_counter()
    fits = [
        MixedLM(y, fixed.to_numpy(), people[group], random).fit() for y in outcomes.iloc[:, : int(count)].to_numpy().T
    ]
    print(time.perf_counter() - began)
    return pd.DataFrame({"log_likelihood": [fit.llf for fit in fits]})


{"linear": linear, "logistic": logistic, "mixed": mixed}[sys.argv[1]](*sys.argv[2:]).to_csv("pooled.csv")
