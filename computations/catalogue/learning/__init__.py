"""Networks that sites train together through secure sums."""

COMPUTATIONS = {
    "brain-age": "brain_age:brain_age",
    "ct-classifier": "ct.classifier:ct_classifier",
    "neural-network": "neural_network:neural_network",
    "rbm": "rbm:rbm",
}
