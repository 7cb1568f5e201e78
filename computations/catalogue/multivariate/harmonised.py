"""What ComBat shows: harmonised values and site effects at a site, and the pooled summary at the centre."""

from collections.abc import Sequence
from typing import Any
from urllib.parse import quote

import numpy as np

from computations.arrays import Array
from computations.catalogue.multivariate.released import Released
from computations.catalogue.multivariate.site_effects import Reference, SiteEffects
from computations.cohort import Cohort
from computations.figures import Figure, Plot, Slices, Trace
from computations.layout import Layout
from computations.results import Map, Result, Table

_QUANTILES = np.linspace(0, 1, 101)


def keep_at_site(cohort: Cohort, design: Array, effects: SiteEffects) -> None:
    """Images are streamed, and written in single precision."""
    name, output = cohort.parameters.features, cohort.parameters.output
    layout, (factor, offsets) = cohort.layout(name), effects.removal()
    result = _effects(layout, effects)
    if layout.names:
        values = np.empty((len(cohort), layout.size))
        for rows, block in cohort.blocks(name):
            values[rows] = block * factor + design[rows] @ offsets
        result.tables.insert(0, _table(cohort.subjects, layout, values))
        if output:
            cohort.workspace.add_values(output, cohort.subjects, values, layout.names)
    else:
        from computations.images import write_map

        folder, files = cohort.workspace.results / "harmonised", {}
        folder.mkdir(exist_ok=True)
        for rows, block in cohort.blocks(name):
            for subject, x, y in zip(cohort.subjects[rows], design[rows], block, strict=True):
                image = Map(subject, layout, (y * factor + x @ offsets).astype(np.float32))
                files[subject] = write_map(folder / f"{quote(subject, safe='')}_harmonised", image)
        if output:
            cohort.workspace.add_files(output, files)
    cohort.workspace.keep(result)


def of_new_site(subjects: Sequence[str], layout: Layout, values: Array, effects: SiteEffects) -> Result:
    result = _effects(layout, effects)
    if layout.names:
        result.tables.insert(0, _table(subjects, layout, values))
    else:
        names = [f"{subject}_harmonised" for subject in subjects]
        result.maps += [Map(name, layout, row) for name, row in zip(names, values.astype(np.float32), strict=True)]
        result.tables.insert(0, Table("harmonised", "Harmonised images", {"subject": subjects, "map": names}))
    return result


def _table(subjects: Sequence[str], layout: Layout, values: Array) -> Table:
    return Table(
        "harmonised", "Harmonised values", {"subject": subjects, **dict(zip(layout.names, values.T, strict=True))}
    )


def _effects(layout: Layout, effects: SiteEffects) -> Result:
    columns = effects.reference.columns
    result = Result("This site's shift and scale were removed by ComBat. None of this has left the site.")
    found = {"shift": effects.shift, "scale": np.sqrt(effects.variance)}
    if layout.names:
        caption = "In units of the pooled residual standard deviation."
        table = {"feature": np.array(layout.names)[columns], **found}
        result.tables.append(Table("site_effects", "This site's effects", table, caption))
    else:
        result.maps += [
            Map(f"site_{name}", layout, values.astype(np.float32), columns) for name, values in found.items()
        ]
    observed = {"shift": effects.observed_shift, "scale": np.sqrt(effects.observed_variance)}
    for name, values in found.items():
        traces = {"Observed": observed[name], "Removed": values}
        caption = "Empirical Bayes draws each observed effect towards the site's average."
        result.figures.append(_distributions(f"Site {name}", traces, f"{name.title()} (pooled SD)", caption))
    return result


def _distributions(title: str, values: dict[str, Array], axis: str, caption: str) -> Figure:
    traces = [Trace(label, 100 * _QUANTILES, np.quantile(one, _QUANTILES)) for label, one in values.items()]
    return Plot(title, traces, "Percentile of the features", axis, caption=caption)


def summary(released: Released, reference: Reference, terms: Sequence[str], shifts: Array) -> Result:
    """`shifts` has the root mean square of the sites' shifts, before and after."""
    layout, columns = released.layout, reference.columns
    constant = released.columns & ~columns
    if not layout.names:  # The empty space around a head is not worth a warning.
        constant &= released.spread(released.mean) != 0
    notes = {f"passed through, {reason}": which for reason, which in released.notes.items()}
    notes["passed through: constant within sites"] = constant
    fitted = Released(released.name, layout, columns, released.mean, notes)
    quantities = {"site_shift_before": shifts[0], "site_shift_after": shifts[1], "residual_sd": reference.sd}
    caption = "The root mean square of the sites' mean residuals, in units of the residual standard deviation."
    result = Result(warnings=fitted.warnings())
    traces = {"Before": shifts[0], "After": shifts[1]}
    result.figures.append(_distributions("Differences between sites", traces, "Site shift (SD)", caption))
    if layout.names:
        quantities |= {f"{term}_estimate": row for term, row in zip(terms, reference.coefficients, strict=True)}
        table: dict[str, Any] = {
            "feature": layout.names,
            **{name: fitted.spread(values) for name, values in quantities.items()},
        }
        result.tables.append(
            Table("features", "Features", table | {"note": fitted.note_column()}, f"Site shift: {caption.lower()}")
        )
    elif grid := layout.grid:
        result.maps = [Map("mask", layout, columns), *(Map(n, layout, v, columns) for n, v in quantities.items())]
        if released.is_volume:
            overlay, mean = grid.volume(shifts[0], columns), grid.volume(released.mean, released.columns)
            result.figures.append(Slices("Site shift before harmonisation", grid, overlay, mean, "SD", caption=caption))
    return result
