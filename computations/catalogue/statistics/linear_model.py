"""A fitted formula as a saved model, and its use on the subjects of a new site."""

import numpy as np

from computations.arrays import Array, Mask
from computations.design import design_columns, design_matrix
from computations.formula import parse_formula
from computations.results import Map, Result, Table
from computations.saved_model import NewData, SavedModel
from computations.sites import Sites


def save_linear_model(
    sites: Sites, computation: str, formula: str, outcome: str, estimate: Array, **arrays: Array | Mask
) -> SavedModel:
    inputs = [name for name in parse_formula(formula).variables() if name != "site"]
    settings = {"formula": formula, "outcome": outcome, "sites": list(sites.names)}
    return SavedModel.of(sites, computation, inputs, {"estimate": estimate, **arrays}, settings, [outcome])


def linear_predictor(model: SavedModel, new: NewData) -> Array:
    """Subjects × outcomes. A new site has no coefficient of its own, and gets the mean of the fitted sites'."""
    formula, sites = parse_formula(model.settings["formula"]), model.settings["sites"]
    levels = {name: variable.levels for name, variable in model.variables.items() if variable.levels}
    columns = design_columns(formula.terms, formula.intercept, levels | {"site": sites})

    def at(site: int) -> Array:
        return design_matrix(columns, len(new), lambda v: np.full(len(new), site) if v == "site" else new.values(v))

    return np.asarray(np.mean([at(site) for site in range(len(sites))], axis=0) @ model.arrays["estimate"])


def predict(model: SavedModel, new: NewData) -> Result:
    """What each subject's covariates predict and, where the outcomes are given, how far they lie from it."""
    outcome, columns = model.settings["outcome"], model.arrays["columns"]
    layout, found = model.layouts[outcome], {"predicted": linear_predictor(model, new)}
    if new.has(outcome):
        found["z"] = (new.matrix(outcome, columns) - found["predicted"]) / model.arrays["residual_sd"]
    result = Result("Predicted values come from the saved coefficients; z is a residual over the fitted residual SD.")
    if layout.names:
        names = np.array(layout.names)[columns]
        table = {f"{name}_{kind}": values[:, j] for j, name in enumerate(names) for kind, values in found.items()}
    else:
        table = {f"mean_{kind}": values.mean(axis=1) for kind, values in found.items()}
        result.maps = [
            Map(f"{subject}_{kind}", layout, values[row].astype(np.float32), columns)
            for row, subject in enumerate(new.subjects)
            for kind, values in found.items()
        ]
    result.tables.append(Table("predictions", "Predictions", {"subject": new.subjects, **table}))
    return result
