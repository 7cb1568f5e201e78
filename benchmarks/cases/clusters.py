"""k-means, dynamic connectivity and t-SNE, at sites of unequal size."""

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from benchmarks.trial import Peer, Trial, at_least, script, within
from workers.simulator.generated import Example
from workers.simulator.generated_fmri import state_correlations, switching_series

SHARES = [9, 6, 5]


def blobs(rng, people, columns, clusters, spread):
    centres = rng.normal(0, spread, (clusters, columns))
    return (centres[rng.integers(clusters, size=people)] + rng.normal(size=(people, columns))).round(5)


def write(folder, kind, values, **step):
    example = Example({"x": {"type": kind}}, [{"name": "step", **step}], {"x": values})
    return example.write(folder, example.split(SHARES))


def kmeans(folder, rng, large):
    people, columns, clusters = (20_000, 100, 8) if large else (600, 68, 4)
    x = blobs(rng, people, columns, clusters, 0.4)
    study = write(folder, "features", x, computation="kmeans", features="x", clusters=clusters, elbow=0)

    def agreement(out, printed):
        ratio = pd.read_csv(out / "step/fit.csv").inertia[0] / float(printed)
        return within("inertia, in excess of the peer's,", max(ratio - 1, 0), 0.02)

    peer = Peer("scikit-learn", script("kmeans_sklearn", clusters), agreement)
    return Trial(f"{people:,} × {columns}, {clusters} clusters, 10 restarts", study, [peer])


def dfnc(folder, rng, large):
    people, regions = (300, 53) if large else (60, 30)
    truth = state_correlations(regions, 5, int(rng.integers(2**32)))
    series = [switching_series(truth, 200, 1, rng)[0] for _ in range(people)]
    study = write(folder, "timeseries", series, computation="dfnc", timeseries="x", states=5, window=22)

    def agreement(out, _):
        found = np.load(out / "step/states.npy")[:, *np.triu_indices(regions, 1)]
        apart = cdist(found, np.load(folder / "states.npy"), "correlation")
        return within("1 − r of the states", apart[linear_sum_assignment(apart)].max(), 0.01)

    peer = Peer("numpy and scikit-learn", script("dfnc_sklearn", 5, 22), agreement)
    return Trial(f"{people} people × {regions} series × 200 points, 5 states", study, [peer])


def trustworthiness(x, places, neighbours=10):
    """Venna and Kaski's measure."""
    others = ~np.eye(len(x), dtype=bool)
    apart = np.where(others, cdist(x, x), np.inf)
    nearest = np.where(others, cdist(places, places), np.inf).argpartition(neighbours, axis=1)[:, :neighbours]
    ranks = np.array([(apart <= reach[:, None]).sum(axis=1) for reach in np.take_along_axis(apart, nearest, axis=1).T])
    return 1 - 2 * np.maximum(ranks - neighbours, 0).mean() / (2 * len(x) - 3 * neighbours - 1)


def tsne(folder, rng, large):
    people, clusters = (3000, 12) if large else (600, 6)
    x = blobs(rng, people, 50, clusters, 1.5)

    def agreement(out, _):
        ours = pd.concat(map(pd.read_csv, out.glob("sites/*/step/embedding.csv"))).sort_values("subject")
        maps = ours[["x", "y"]].to_numpy(), pd.read_csv(folder / "places.csv", index_col=0).sort_index().to_numpy()
        return at_least("trustworthiness", *(trustworthiness(x, places) for places in maps), 0.03)

    peers = [Peer("openTSNE", script("tsne_pooled", "openTSNE", requirements=("openTSNE==1.0.*", "pandas")), agreement)]
    if not large:
        peers.append(Peer("scikit-learn", script("tsne_pooled", "sklearn"), agreement))
    study = write(folder, "features", x, computation="tsne", features="x")
    return Trial(f"{people:,} × 50 in {clusters} clusters", study, peers)


CASES = {"kmeans": kmeans, "dfnc": dfnc, "tsne": tsne}
