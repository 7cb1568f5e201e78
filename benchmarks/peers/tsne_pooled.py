"""Pooled t-SNE on every core. Argument: openTSNE or sklearn. Writes places.csv."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

x = pd.concat(pd.read_csv(path, index_col=0) for path in Path().glob("?/x.csv"))
if sys.argv[1] == "openTSNE":
    from openTSNE import TSNE

    places = TSNE(n_jobs=-1, random_state=0).fit(x.to_numpy())
else:
    from sklearn.manifold import TSNE

    places = TSNE(n_jobs=-1, random_state=0).fit_transform(x.to_numpy())
pd.DataFrame(np.asarray(places), x.index).to_csv("places.csv")
