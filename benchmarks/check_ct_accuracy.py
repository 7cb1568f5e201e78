"""The fast recipe on the public CT slices, and domain adaptation. Recipe and seeds are the defaults."""

import numpy as np

from benchmarks.ct_studies import macro_f1, predictions, public_slices, remembered_features, shifted
from benchmarks.harness import SHARED, note
from computations.result_files import read_summary
from tests.examples.ct_classifier import LEVELS, as_pictures, phantom
from workers.simulator.simulation import simulate

TARGET, KEPT_LABELS = 2, 0.1
SEEDS = range(5)


def detection(folder):
    """Summed gradients do not depend on who is where, so one site's patients, dealt to three, train as if alone."""
    scans, labels, tested, site = public_slices()
    simulate(SHARED / "chest-ct" / "study.toml", folder / "out")
    metrics = read_summary(folder / "out" / "detect")["metrics"]
    note("Public CT, the study as it stands", f"macro F1 {metrics['macro_f1']:.3f}, AUC {metrics['auc']:.3f}")
    note("Public CT, the recipe pooled in plain torch, by seed", listed(plain_recipe(scans, labels, tested)))
    dealt, alone = np.arange(len(scans)) % 3, []
    for one in range(3):
        found = predictions(folder / f"alone{one}", scans, np.where(tested | (site == one), labels, ""), tested, dealt)
        alone.append(macro_f1(labels, found, tested))
    note("Public CT, each site alone", listed(alone))


def listed(scores):
    return f"macro F1 {', '.join(f'{score:.3f}' for score in scores)}; mean {np.mean(scores):.3f}"


def plain_recipe(scans, labels, tested):
    """The score for each seed, with torch's own layers, optimiser and shuffling."""
    import torch

    from computations.catalogue.learning.ct.parameters import SLICE_UNITS, CtClassifier
    from computations.catalogue.learning.ct.slices import lung_slices
    from computations.cohort import Volume

    recipe, train = CtClassifier(scans="ct", label="label"), np.flatnonzero(~tested)
    backbone, plan = recipe.load_backbone(), recipe.schedule
    bags = [torch.tensor(backbone.features(lung_slices(Volume(one.T, np.eye(4)), 24).pictures)) for one in scans]
    mean, square = (torch.stack([(bags[row] ** power).mean(0) for row in train]).mean(0) for power in (1, 2))
    variance = square - mean**2
    bags = [(bag - mean) / (0.9 * variance + 0.1 * variance.mean()).sqrt() for bag in bags]
    truth, scores = torch.tensor(labels == LEVELS[1]).long(), []

    def logits(layers, rows):
        lengths = [len(bags[row]) for row in rows]
        kept = layers[3](torch.ones(len(rows), len(mean))).repeat_interleave(torch.tensor(lengths), 0)
        hidden = layers[0](torch.cat([bags[row] for row in rows]) * kept).relu().split(lengths)
        return layers[2](layers[3](torch.stack([(layers[1](one).softmax(0) * one).sum(0) for one in hidden])))

    for seed in SEEDS:
        torch.manual_seed(seed)
        sizes = (len(mean), SLICE_UNITS), (SLICE_UNITS, 1), (SLICE_UNITS, 2)
        layers = torch.nn.ModuleList([*(torch.nn.Linear(*size) for size in sizes), torch.nn.Dropout(recipe.dropout)])
        adam = torch.optim.Adam(layers.parameters(), plan.learning_rate, weight_decay=plan.weight_decay)
        for _ in range(plan.epochs):
            for batch in np.array_split(train[torch.randperm(len(train))], len(train) // plan.batch):
                adam.zero_grad()
                torch.nn.functional.cross_entropy(logits(layers, batch), truth[batch]).backward()
                adam.step()
        scores.append(macro_f1(labels, np.array(LEVELS)[logits(layers.eval(), range(len(bags))).argmax(1)], tested))
    return scores


def adaptation(name, folder, scans, labels, tested, site):
    """The target keeps a tenth of its training labels. All who are tested are at the target."""
    rng, target = np.random.default_rng(0), site == TARGET
    moved = [shifted(scan, rng) if there else scan for scan, there in zip(scans, target, strict=True)]
    known = labels.copy()
    hidden = rng.permutation(np.flatnonzero(target & ~tested))
    known[hidden[round(KEPT_LABELS * len(hidden)) :]] = ""
    # Without adapt_to, the target's few labels are used and its other scans are left out.
    runs = {
        "no shift, every label": (scans, labels, {}),
        "shift, no adaptation": (moved, known, {}),
        "pseudo-labels alone": (moved, known, {"adapt_to": "C", "align": False}),
        "alignment and pseudo-labels": (moved, known, {"adapt_to": "C"}),
    }
    scores = {
        title: macro_f1(labels, predictions(folder / str(i), pictures, given, tested, site, **settings), tested)
        for i, (title, (pictures, given, settings)) in enumerate(runs.items())
    }
    clean, lost, _, adapted = scores.values()
    for title, score in scores.items():
        note(f"{name}, {tested.sum()} tested: {title}", f"macro F1 {score:.3f}")
    recovered = f"{(adapted - lost) / (clean - lost):.0%}" if clean - lost > 0.005 else "next to nothing was lost"
    note(f"{name}: share of the loss recovered", recovered)


def generated_adaptation(folder, seed=1, training=300, testing=500):
    rng, people = np.random.default_rng(seed), training + testing
    covid, tested = rng.integers(2, size=people), np.arange(people) >= training
    scans = [as_pictures(phantom(rng, one, slices=1, side=128)[0]) for one in covid]
    site = np.where(tested, TARGET, np.arange(people) % 3)
    adaptation("Generated CT", folder, scans, np.array(LEVELS)[covid], tested, site)


def public_adaptation(folder):
    scans, labels, tested, site = public_slices()
    adaptation("Public CT", folder, scans, labels, tested, np.where(tested, TARGET, site))


def main(folder):
    with remembered_features():
        generated_adaptation(folder / "generated")
        generated_adaptation(folder / "other draw", seed=0, testing=150)
        detection(folder)
        public_adaptation(folder / "public")
