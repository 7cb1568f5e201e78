"""Classical statistics, each equal to its pooled fit."""

COMPUTATIONS = {
    "regression": "regression:regression",
}
