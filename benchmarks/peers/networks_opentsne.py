"""Pooled t-SNE by openTSNE on every core. Arguments: the input and output .npy files."""

import sys

import numpy as np
from openTSNE import TSNE

np.save(sys.argv[2], np.asarray(TSNE(n_jobs=-1, random_state=0).fit(np.load(sys.argv[1]))))
