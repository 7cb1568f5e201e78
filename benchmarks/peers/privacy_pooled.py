"""A Table 1, and private summaries and models, from the pooled tables. The first argument names the work."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd


def read(name):
    return pd.concat(
        pd.read_csv(path, index_col="participant_id") for path in sorted(Path("data").glob(f"*/{name}.csv"))
    )


work, epsilon = sys.argv[1], float(sys.argv[2])
volumes = read("volumes")
people = read("participants").join(volumes).reset_index(drop=True)
features, numbers = list(volumes), ["age", *volumes]
low, high = np.array([[18, 80]] + [[0, 10]] * len(features), float).T

if work == "pandas":
    groups = {"all": people, **dict(list(people.groupby("diagnosis")))}
    pd.concat({name: one[numbers].describe().T for name, one in groups.items()}).to_csv("pandas.csv")
    pd.crosstab(people.sex, people.diagnosis, margins=True).to_csv("levels.csv")
elif work == "tableone":
    from tableone import TableOne

    table = TableOne(people, [*numbers, "sex"], ["sex"], groupby="diagnosis", decimals=6)
    table.to_csv("table_one.csv")
    print(*(table.tableone.loc[f"{name}, mean (SD)"].iloc[0, -2].split()[0] for name in numbers))
elif work == "describe":
    from diffprivlib import tools

    # The groups are disjoint, so each has the whole budget. It is divided evenly among the figures.
    share, found = epsilon / (3 * len(numbers) + 1), {}
    for group, one in people.groupby("diagnosis"):
        print(tools.histogram(one.sex == "male", share, bins=2, range=(0, 1))[0])
        for name, bounds in zip(numbers, zip(low, high, strict=True), strict=True):
            x = one[name].to_numpy()
            counts = tools.histogram(x, share, bins=16, range=bounds)[0]
            found[group, name] = [tools.mean(x, share, bounds), tools.std(x, share, bounds), *counts]
    pd.DataFrame(found).T.to_csv("private.csv")
elif work == "regression":
    from diffprivlib.models import LinearRegression

    x = np.column_stack([people.age, people.sex == "female", people.diagnosis == "patient"])
    bounds = {"bounds_X": ([18, 0, 0], [80, 1, 1]), "bounds_y": (low[1:], high[1:])}
    np.savetxt("slopes.txt", LinearRegression(epsilon=epsilon, **bounds).fit(x, people[features]).coef_)
else:
    from diffprivlib.models import LogisticRegression
    from sklearn.metrics import roc_auc_score

    x, y = (people[features].to_numpy() / 5 - 1).clip(-1, 1), (people.diagnosis == "patient").to_numpy()
    held = np.random.default_rng().random(len(y)) < 0.25
    model = LogisticRegression(epsilon=epsilon, data_norm=len(features) ** 0.5).fit(x[~held], y[~held])
    np.savetxt("weights.txt", model.coef_[0])
    print(roc_auc_score(y[held], model.decision_function(x[held])))
