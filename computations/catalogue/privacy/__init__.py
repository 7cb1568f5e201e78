"""Descriptions of a sample, and methods that are differentially private."""

COMPUTATIONS = {
    "describe": "describe:describe",
    "private-classifier": "classifier:private_classifier",
}
