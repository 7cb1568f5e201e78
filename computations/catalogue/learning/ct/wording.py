"""The methods paragraph of a CT classifier."""

from computations.catalogue.learning.ct.parameters import GRU_UNITS, CtClassifier
from computations.catalogue.learning.shards import Shards
from computations.catalogue.learning.training import Trained
from computations.sites import Sites


def methods(sites: Sites, parameters: CtClassifier, trained: Trained, labelled: Shards, final: Shards) -> str:
    return " ".join(
        sentence
        for sentence in (
            f"We predicted {parameters.label} from the CT scans of {labelled.people.sum():,} labelled people at "
            f"{len(sites.names)} sites. Scans in Hounsfield units were windowed from −1150 to 350.",
            _network(parameters),
            f"Training minimised the cross-entropy {trained}, with {parameters.schedule}.",
            f"The backbone's last stage was then fine-tuned for up to {parameters.fine_tune} epochs, with "
            f"{parameters.tuning_schedule}." * bool(parameters.fine_tune),
            _adaptation(parameters, int(final.people.sum() - labelled.people.sum())),
            parameters.testing(sites, labelled.held_out),
        )
        if sentence
    )


def _network(parameters: CtClassifier) -> str:
    if parameters.is_baseline:
        return (
            "As in the COV19D baseline, every slice was resized to 224×224, rotated within ±10° and flipped at "
            f"random, and passed through {parameters.backbone}, global average pooling, batch normalisation, a GRU of "
            f"{GRU_UNITS} units and a dense layer, with a dropout of {parameters.dropout:g}. All layers were trained."
        )
    return (
        f"Up to {parameters.slices} slices of each scan, sampled by lung area and cropped to the lungs, passed through "
        f"the pretrained {parameters.backbone}. Their standardised features were pooled by attention and classified, "
        f"with a dropout of {parameters.dropout:g}."
    )


def _adaptation(parameters: CtClassifier, pseudo_labelled: int) -> str:
    if not (site := parameters.adapt_to):
        return ""
    aligned = (
        f"{site} matched its features' means and variances to those of the other sites. That alignment is only in "
        f"the copy of the model that stays at {site}. "
    )
    cases = "positive cases" if parameters.is_baseline else "cases (an equal share of each predicted class)"
    return aligned * parameters.aligns + (
        f"At {site}, {pseudo_labelled:,} unlabelled {cases} whose probability over {parameters.samples} passes of "
        f"Monte Carlo dropout was above {parameters.confidence:g} got pseudo-labels"
        f"{', and the model was trained again with them' * bool(pseudo_labelled)}."
    )
