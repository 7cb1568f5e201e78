"""A diagnosis for each CT scan, learnt at several sites and adapted to one with few labels."""

import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from computations.arrays import Array
from computations.catalogue.learning import normalisation
from computations.catalogue.learning.ct import anchors, preparation
from computations.catalogue.learning.ct.adaptation import align_features, pseudo_label
from computations.catalogue.learning.ct.parameters import CtClassifier
from computations.catalogue.learning.ct.wording import methods
from computations.catalogue.learning.evaluation import count_classes, evaluate, evaluation_steps
from computations.catalogue.learning.inputs import flat_weights
from computations.catalogue.learning.learner import Noise, Shapes, initial_weights, parts_of, size_of
from computations.catalogue.learning.normalisation import Scaling, mean_and_variance, pool_moments
from computations.catalogue.learning.scores import held_out_result
from computations.catalogue.learning.shards import Role, Shards, make_shards, role_names, roles, row_keys
from computations.catalogue.learning.training import Trained, loss_curves, train, training_steps
from computations.cohort import Cohort
from computations.contract import SiteStep, computation, site_step
from computations.errors import BadInput
from computations.results import Result
from computations.saved_model import RESEARCH_ONLY, NewData, SavedModel
from computations.sites import Sites
from computations.variables import Variable

_EVENNESS = 0.1


def _saved(parameters: CtClassifier, arrays: dict[str, Array], levels: tuple[str, ...], digest: str) -> SavedModel:
    settings = {"parameters": parameters.model_dump(mode="json"), "levels": levels, "backbone": digest}
    return SavedModel("ct-classifier", arrays, {parameters.scans: Variable(type="scan")}, settings=settings)


@site_step.each("Each scan's probability, uncertainty, key slices, Grad-CAM overlay and nearest anchor")
def explain_scans(cohort: Cohort, weights: Array, centres: Array) -> None:
    from computations.catalogue.learning.ct.explanation import explain

    parameters: CtClassifier = cohort.parameters
    network, levels = parameters.learner(cohort), cohort.variables[parameters.label].levels
    overlaid = (roles(cohort) != Role.LABELLED) * (parameters.overlays == "new") | (parameters.overlays == "all")
    known = {"role": role_names(cohort), "label": [(*levels, "")[k] for k in cohort.category(parameters.label)]}
    noise = Noise(row_keys(cohort), parameters.seed)
    result = explain(network, weights, centres, cohort.subjects, levels, noise, parameters.samples, overlaid, known)
    result.methods = f"The shared model's predictions for this site's scans, which have not left it. {RESEARCH_ONLY}"
    if parameters.aligns and cohort.site == parameters.adapt_to:
        result.methods += " The model in this folder includes this site's own feature alignment."
        arrays = parts_of(weights, network.shapes) | network.scaling.arrays | {"anchors": centres}
        _saved(parameters, arrays, levels, network.backbone.pretrained.digest).attach_to(result)
    cohort.workspace.keep(result)


async def _feature_moments(sites: Sites, shards: Shards, weights: Array | None, with_unlabelled: bool) -> Array:
    sites.status = "extracting features"
    await sites.each(preparation.extract_features, weights)
    return np.asarray((await pool_moments(sites, [shards.all], with_unlabelled))[0])


async def _settle_normalisation(sites: Sites, shards: Shards, shapes: Shapes, weights: Array) -> None:
    """Running statistics trail the backbone, and were taken before the sites' weights were averaged."""
    moments, parts = await _feature_moments(sites, shards, weights, False), parts_of(weights, shapes)
    (mean, variance), known = mean_and_variance(moments), moments[0] > 0
    parts["norm.running_mean"][known], parts["norm.running_sd"][known] = mean[known], np.sqrt(variance[known])


async def _fit(
    sites: Sites, parameters: CtClassifier, shards: Shards, shapes: Shapes, start: Array, phase: str = ""
) -> Trained:
    """`start` has the head alone where the backbone begins frozen."""
    trained = await train(sites, parameters, shards, shapes, start, phase=phase)
    if parameters.is_baseline:
        await _settle_normalisation(sites, shards, shapes, trained.weights)
    if not parameters.fine_tune:
        return trained
    whole = np.pad(trained.weights, (0, size_of(shapes) - start.size)).astype(np.float32)
    phase, schedule = f"{phase} fine-tuning".strip(), parameters.tuning_schedule
    tuned = await train(sites, parameters, shards, shapes, whole, phase=phase, schedule=schedule)
    return replace(trained, weights=tuned.weights)


def _site_steps(parameters: CtClassifier) -> list[SiteStep[..., Any]]:
    schedules = [parameters.schedule, *[parameters.tuning_schedule] * bool(parameters.fine_tune)]
    return [
        *preparation.SITE_STEPS,
        *training_steps(*schedules),
        *normalisation.SITE_STEPS,
        *[align_features] * parameters.aligns,
        *[pseudo_label] * bool(parameters.adapt_to),
        *evaluation_steps(parameters),
        *anchors.SITE_STEPS * bool(parameters.anchors),
        explain_scans,
    ]


def _max_rounds(parameters: CtClassifier) -> int:
    fitting = parameters.schedule.max_rounds + parameters.tuning_schedule.max_rounds
    return 20 + fitting * (2 if parameters.adapt_to else 1) + anchors.ROUNDS


@computation(
    "ct-classifier",
    title="CT classifier",
    site_steps=_site_steps,
    max_rounds=_max_rounds,
    large_model=True,
    depends_on_sites=lambda one: one.trains_locally or one.scores_sites or one.fine_tune > 0,
    requires=["torch", "huggingface_hub"],
)
async def ct_classifier(sites: Sites, parameters: CtClassifier) -> Result:
    """Diagnoses CT scans, such as COVID-19 in the chest, and can adapt to a site with few labels."""
    if parameters.adapt_to and parameters.adapt_to not in sites.names:
        raise BadInput(f'adapt_to: "{parameters.adapt_to}" is not a site of the run; it has {", ".join(sites.names)}')
    levels = sites.variables[parameters.label].levels
    digest, width, changes = await preparation.agree_on_backbone(sites, parameters.backbone)
    head = parameters.head_shapes(width, len(levels))
    shapes, scaling = {**head, **changes}, Scaling(np.zeros(width), np.ones(width))
    start = initial_weights(shapes if parameters.is_baseline else head, sites.rng("weights", parameters.seed))
    await preparation.prepare_scans(sites)
    labelled = shards = await make_shards(sites)
    await sites.sum(count_classes)
    if not parameters.is_baseline:
        moments = await _feature_moments(sites, shards, None, parameters.aligns)
        scaling = await Scaling.of(moments, _EVENNESS, "every feature of the backbone").share(sites)
        if parameters.aligns:
            await sites.each(align_features, moments)
    trained = await _fit(sites, parameters, shards, shapes, start)

    if parameters.adapt_to:
        if parameters.is_baseline and parameters.aligns:
            await sites.each(align_features, await _feature_moments(sites, shards, trained.weights, True))
        await sites.each(pseudo_label, trained.weights)
        shards = await make_shards(sites)
        if shards.people.sum() > labelled.people.sum():
            again = trained.weights if parameters.is_baseline else start
            trained = await _fit(sites, parameters, shards, shapes, again, "adapted")
        else:
            sites.warnings.append(f"Too few scans at {parameters.adapt_to} got a pseudo-label to train again.")

    result, by_site = await evaluate(sites, parameters, trained.weights)
    if parameters.adapt_to in by_site:
        target = held_out_result(by_site[parameters.adapt_to], levels, sites.thresholds)
        result.metrics |= {f"target_{name}": value for name, value in target.metrics.items()}
    parts = parts_of(trained.weights, shapes)
    centres = await anchors.find_anchors(sites, parameters.anchors, trained.weights, parts, levels, result)
    sites.status = "explaining each scan"
    await sites.each(explain_scans, trained.weights, centres)
    result.figures.append(loss_curves(sites, "Cross-entropy"))
    result.methods = methods(sites, parameters, trained, labelled, shards)
    return _saved(parameters, parts | scaling.arrays | {"anchors": centres}, levels, digest).attach_to(result)


def predict(model: SavedModel, new: NewData) -> Result:
    from computations.catalogue.learning.ct.explanation import explain

    parameters, levels = CtClassifier.parse(model.settings["parameters"], "the model"), model.settings["levels"]
    backbone = parameters.load_backbone()
    if backbone.pretrained.digest != model.settings["backbone"]:
        raise BadInput(f"the weights of {parameters.backbone} here are not those on which the model was trained")
    with tempfile.TemporaryDirectory(prefix="commissure-", ignore_cleanup_errors=True) as name:
        scans = parameters.read_scans(
            len(new),
            lambda row: new.volume(parameters.scans, row),
            lambda row: Path(tempfile.mkdtemp(dir=name)),
            backbone.pretrained.width,
            Path(name),
        )
        if not scans.usable.any():
            raise BadInput(f"no scan can be read. {scans.notes[0][0]}")
        network = parameters.network(backbone, scans, Scaling.saved_in(model), len(levels))
        weights, noise = flat_weights(model.arrays, network.shapes), Noise(np.zeros(len(new), np.uint64), 0)
        everyone = np.ones(len(new), bool)
        return explain(
            network, weights, model.arrays["anchors"], new.subjects, levels, noise, parameters.samples, everyone, {}
        )
