"""Classical statistics, each equal to its pooled fit."""

COMPUTATIONS = {
    "derive": "derive:derive",
    "logistic": "logistic:logistic",
    "mancova": "mancova:mancova",
    "mixed-effects": "mixed_effects:mixed_effects",
    "regression": "regression:regression",
}
