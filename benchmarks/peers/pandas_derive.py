"""The mean of left and right over head size, from the tables under data/, saved as pooled.csv."""

from pathlib import Path

import pandas as pd

people, volumes = (
    pd.concat(pd.read_csv(path, index_col=0) for path in Path("data").glob(f"*/{name}.csv"))
    for name in ("participants", "y")
)
left, right = (volumes.filter(like=side).rename(columns=lambda name: name.split("-")[1]) for side in ("Left", "Right"))
((left + right) / 2).div(people.icv, axis=0).to_csv("pooled.csv")
