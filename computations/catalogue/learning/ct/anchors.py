"""Anchors: the centres of clusters in the latent space, which stand for typical cases."""

from collections.abc import Mapping, Sequence

import numpy as np

from computations.arrays import Array
from computations.catalogue.learning.evaluation import prediction_columns
from computations.catalogue.learning.perceptron import as_outputs
from computations.catalogue.networks import clustering
from computations.cohort import Cohort
from computations.contract import site_step
from computations.errors import Refusal
from computations.results import Result, Table
from computations.sites import Sites

_ITERATIONS, _ATTEMPTS = 10, 3
ROUNDS = 1 + _ATTEMPTS * clustering.max_rounds(_ITERATIONS)


@site_step.each("Each scan's place in the network's latent space")
def place_scans(cohort: Cohort, weights: Array) -> None:
    network = cohort.parameters.learner(cohort)
    rows = np.flatnonzero(network.scans.usable)
    cohort.remember("ct.latent", (network.forward(weights, rows)[1][0], cohort.person[rows]))


SITE_STEPS = (place_scans, *clustering.SITE_STEPS)


async def find_anchors(
    sites: Sites, wanted: int, weights: Array, parts: Mapping[str, Array], levels: Sequence[str], result: Result
) -> Array:
    """Anchors × latent units. There are fewer than wanted where the people are too few for them."""
    count, anchors = min(wanted, sites.people // (3 * sites.thresholds.min_cell)), parts["dense.weight"][:0]
    if count:
        await sites.each(place_scans, weights)
    for attempt in dict.fromkeys(count >> halvings for halvings in range(_ATTEMPTS) if count >> halvings):
        try:
            found = await clustering.cluster(sites, "latent", attempt, restarts=3, max_iterations=_ITERATIONS)
        except Refusal:
            continue
        anchors = found.best.centres
        predictions = prediction_columns(as_outputs(anchors @ parts["dense.weight"].T + parts["dense.bias"]), levels)
        columns = {"anchor": np.arange(1, attempt + 1), "people": found.best.people, **predictions}
        caption = "What the network predicts at each anchor. Each site's own report lists its nearest scans."
        result.tables.append(Table("anchors", "Anchors", columns, caption))
        break
    if len(anchors) < wanted:
        result.warnings.append(f"The people support {len(anchors)} anchors of the {wanted} that were asked for.")
    return anchors
