import numpy as np
import pytest
from scipy.special import softmax
from sklearn.metrics import f1_score, roc_auc_score

from computations.catalogue.learning import scores
from computations.sites import Thresholds


def scored(classes, people=400):
    rng = np.random.default_rng(classes)
    labels = rng.integers(classes, size=people)
    return softmax(rng.normal(0, 1.5, (people, classes)) + 2 * np.eye(classes)[labels], axis=1), labels


@pytest.mark.parametrize("classes", [2, 4])
def test_summed_counts_give_the_scores_of_scikit_learn(classes):
    probabilities, labels = scored(classes)
    parts = [scores.class_counts(probabilities[site::3], labels[site::3]) for site in range(3)]
    metrics = scores.class_metrics({name: sum(part[name] for part in parts) for name in parts[0]})
    area = roc_auc_score(labels, probabilities[:, 1] if classes == 2 else probabilities, multi_class="ovr")
    assert metrics["auc"] == pytest.approx(area, abs=1e-3)
    assert metrics["macro_f1"] == pytest.approx(f1_score(labels, probabilities.argmax(axis=1), average="macro"))


def test_a_histogram_holds_the_confusion_counts():
    counts = scores.class_counts(*scored(2))
    np.testing.assert_array_equal(scores.binary_confusion(counts["histograms"][0]), counts["confusion"])


@pytest.mark.parametrize("people", [14, 40, 400])
def test_no_published_bin_holds_one_to_four_people(people):
    histogram = scores.class_counts(*scored(2, people))["histograms"][0]
    merged = np.add.reduceat(histogram, scores.merged_bins(histogram, 5), axis=1)
    assert merged.sum() == people
    assert not Thresholds().too_few(merged).any()


def test_a_row_of_the_confusion_table_with_a_small_cell_is_withheld():
    table = scores.confusion_table(np.array([[40, 3], [7, 30]]), ["no", "yes"], Thresholds())
    assert (table.columns["predicted no"], table.columns["predicted yes"]) == ([None, 7], [None, 30])


def test_a_class_of_three_held_out_people_is_not_scored():
    probabilities = np.tile([0.2, 0.8], (23, 1))
    result = scores.held_out_result(scores.class_counts(probabilities, np.arange(23) // 20), "ab", Thresholds())
    assert np.isnan(result.metrics["auc"]) and not result.tables and "Hold out more" in result.warnings[0]


def test_the_roc_curve_passes_through_the_confusion_table():
    counts = scores.class_counts(*scored(2))
    trace, rates = (
        scores.roc_trace("", counts["histograms"][0], 5),
        counts["confusion"][:, 1] / counts["confusion"].sum(1),
    )
    assert np.isclose(np.c_[trace.x, trace.y], rates).all(axis=1).any()
