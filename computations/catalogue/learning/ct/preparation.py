"""Before training: the sites agree on the backbone, read their scans, and pool the features' moments."""

from typing import Any

import numpy as np

from computations.arrays import Array, Integers
from computations.catalogue.learning.learner import Shapes
from computations.cohort import Cohort
from computations.contract import site_step
from computations.errors import BadInput
from computations.sites import Sites


@site_step.layout("The digest and shape of the pretrained backbone")
def describe_backbone(cohort: Cohort) -> dict[str, Any]:
    pretrained = cohort.cached("ct.backbone", cohort.parameters.load_backbone).pretrained
    shapes = dict(cohort.parameters.backbone_shapes(pretrained))
    return {"digest": pretrained.digest, "width": pretrained.width, "shapes": shapes}


async def agree_on_backbone(sites: Sites, name: str) -> tuple[str, int, Shapes]:
    """Its digest, its number of features, and the shapes of the changes to it that training learns."""
    offered = await sites.collect(describe_backbone)
    first = offered[sites.names[0]]
    if others := [site for site, own in offered.items() if own != first]:
        raise BadInput(f"backbone: the weights of {name} at {', '.join(others)} differ from those at {sites.names[0]}")
    return first["digest"], first["width"], first["shapes"]


@site_step.count("How many scans could not be read, and how many were read with a note", once=True)
def read_scans(cohort: Cohort) -> Integers:
    scans = cohort.parameters.site_network(cohort).scans
    if 2 * scans.usable.sum() < len(cohort):
        first = scans.notes[np.flatnonzero(~scans.usable)[0]][0]
        raise BadInput(f"most scans cannot be read. {first}", code="unreadable-file", variable=cohort.parameters.scans)
    cohort.remember("usable", scans.usable)
    return np.array([(~scans.usable).sum(), (scans.usable & list(map(bool, scans.notes))).sum()])


async def prepare_scans(sites: Sites) -> None:
    sites.status = "reading scans"
    findings = ("could not be read and were left out", "had junk files, unreadable slices or another note")
    for count, finding in zip(await sites.sum(read_scans), findings, strict=True):
        if count:
            sites.warnings.append(
                f"Scans that {finding}: {sites.thresholds.shown(count)}. Each site's report names its own."
            )


@site_step.each("The features of each slice")
def extract_features(cohort: Cohort, weights: Array | None) -> None:
    """A scan's mean plus and minus its spread over slices have the moments of all of its slices."""
    network = cohort.parameters.site_network(cohort)
    extract, summaries = network.extractor(weights), np.zeros((len(cohort), 2, network.scaling.mean.size), np.float32)
    for row in np.flatnonzero(network.scans.usable):
        features = network.scaling(extract(row))
        summaries[row] = features.mean(axis=0) + [[1], [-1]] * features.std(axis=0)
        cohort.progress((row + 1) / len(cohort))
    cohort.remember("ct.summaries", summaries)


SITE_STEPS = (describe_backbone, read_scans, extract_features)
