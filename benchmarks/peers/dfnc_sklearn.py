"""Pooled dFNC in numpy and scikit-learn. Arguments: states and window. Writes states.npy."""

import sys
from pathlib import Path

import numpy as np
from sklearn.cluster import KMeans


def windows_of(series, width):
    sigma = 0.136 * width
    margin = int(np.ceil(2 * sigma))
    taper = np.convolve(np.ones(width), np.exp(-0.5 * (np.arange(-margin, margin + 1) / sigma) ** 2))
    times = np.arange(len(series) - width + 1)[:, None] + np.arange(-margin, width + margin)
    weights = taper * ((times >= 0) & (times < len(series)))
    weights /= weights.sum(axis=1, keepdims=True)
    x = series[times.clip(0, len(series) - 1)]
    x = (x - weights[:, None] @ x) * np.sqrt(weights)[:, :, None]
    x /= np.linalg.norm(x, axis=1, keepdims=True)
    upper = np.triu_indices(series.shape[1], 1)
    return np.arctanh((x.transpose(0, 2, 1) @ x)[:, upper[0], upper[1]])


def states_of(windows, states):
    """The states as correlations over pairs, and each subject's state in each window."""
    exemplars = []
    for z in windows:
        spread = z.var(axis=1)
        exemplars.append(z[1:-1][(spread[1:-1] > spread[:-2]) & (spread[1:-1] >= spread[2:])])
    first = KMeans(states, n_init=10, random_state=0).fit(np.vstack(exemplars))
    second = KMeans(states, init=first.cluster_centers_, n_init=1).fit(np.vstack(windows))
    return np.tanh(second.cluster_centers_), np.split(second.labels_, np.cumsum([len(z) for z in windows])[:-1])


if __name__ == "__main__":
    files = sorted(Path().glob("?/*_x.npy"))
    np.save("states.npy", states_of([windows_of(np.load(f), int(sys.argv[2])) for f in files], int(sys.argv[1]))[0])
