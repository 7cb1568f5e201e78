"""The page on which a steward maps a study's variables. Every change is saved, and checked by the site."""

import json
from dataclasses import dataclass
from typing import Any

from django.http import HttpResponse, QueryDict
from django.shortcuts import redirect, render

from computations.errors import BadInput
from computations.variables import Variable, level_key
from consortia import access, drafts, listings, readiness, suggestions
from consortia.actions import mappings
from consortia.models import Site, Study
from consortia.pages.routing import Visit, asked, page, trail
from consortia.pages.schema_forms import as_text, from_text
from consortia.suggestions import Candidate
from workers.protocol.dictionary import DatasetEntry
from workers.protocol.mapping import SUBJECTS, Mapping, Supply

_SETTINGS = ("levels", "multiply_by", "divide_by", "missing")


def _key(source: str, column: str | None) -> str:
    return json.dumps([source, column])


@dataclass
class Row:
    name: str
    variable: Variable
    candidates: dict[str, Candidate]
    supply: Supply | None
    suggested: bool = False
    redrawn: bool = False

    @property
    def chosen(self) -> str:
        if self.supply is None:
            return ""
        column = self.supply.column or (self.name if self.variable.type in ("number", "category") else None)
        key = _key(self.supply.source, column)
        return (
            next((known for known in self.candidates if known.casefold() == key.casefold()), key)
            if key not in self.candidates
            else key
        )

    @property
    def options(self) -> list[tuple[str, str]]:
        def label(key: str) -> str:
            source, column = json.loads(key)
            entry = candidate.column if (candidate := self.candidates.get(key)) else None
            kind = ", ".join(filter(None, (entry.type, entry.unit))) if entry else "" if candidate else "not found"
            place = column if column and source == SUBJECTS else " › ".join(filter(None, (source, column)))
            return f"{place} ({kind})" if kind else place

        return [(key, label(key)) for key in dict.fromkeys([*self.candidates, self.chosen]) if key]

    @property
    def column(self) -> Any:
        return candidate.column if (candidate := self.candidates.get(self.chosen)) else None

    @property
    def codes(self) -> list[tuple[str, str, str]]:
        """Each published value of the column, with its sidecar's label and the level that it stands for."""
        if self.supply is None or self.column is None or self.variable.type != "category":
            return []
        recoded = {level_key(code): level for code, level in self.supply.levels.items()}

        def level(code: str) -> str:
            position = self.variable.code(recoded.get(level_key(code), code))
            return self.variable.levels[position] if position >= 0 else ""

        return [(code, self.column.level_labels.get(code, ""), level(code)) for code in self.column.levels]

    @property
    def texts(self) -> dict[str, str]:
        """The settings as typed. `levels` has only the values that `codes` does not show."""
        settings = (self.supply or Supply()).model_dump(exclude_defaults=True)
        shown = {level_key(code) for code, _, _ in self.codes}
        settings["levels"] = {k: v for k, v in settings.get("levels", {}).items() if level_key(k) not in shown}
        return {name: as_text(settings.get(name)) for name in _SETTINGS}

    def read(self, posted: QueryDict) -> None:
        chosen = posted.get(f"{self.name}.source", "")
        self.suggested, self.redrawn = False, chosen != posted.get(f"{self.name}.drawn")
        if not chosen:
            self.supply = None
        elif self.redrawn and chosen in self.candidates:
            # The settings on the page were for another column.
            self.supply = suggestions.supply_from(self.variable, self.candidates[chosen])
        elif chosen in self.candidates or chosen == self.chosen:
            shapes = Supply.model_json_schema()["properties"]
            typed = {name: posted.get(f"{self.name}.{name}", "").strip() for name in _SETTINGS}
            settings = {name: from_text(text, shapes[name], {}) for name, text in typed.items() if text}
            pairs = zip(posted.getlist(f"{self.name}.code"), posted.getlist(f"{self.name}.level"), strict=False)
            if isinstance(others := settings.get("levels", {}), dict):
                settings["levels"] = {code: level for code, level in pairs if level} | others
            source, column = json.loads(chosen)
            self.supply = Supply.parse(settings | {"source": source, "column": column}, self.name)
        else:
            raise BadInput(f"{self.name}: the dataset no longer has this column. Load the page again.")


def _rows(study: Study, site: Site, dataset: DatasetEntry, saved: Mapping | None) -> list[Row]:
    variables, kept = drafts.variables_to_map(study.document), {}
    if saved and saved.dataset == dataset.name:
        # A variable without a supply takes the column of its own name, where there is one.
        own = {c.name.casefold() for source in dataset.sources if source.name == SUBJECTS for c in source.columns}
        kept = {name: Supply() for name in variables if name.casefold() in own} | saved.variables
    suggested = suggestions.suggest(study, site, dataset).variables if set(variables) - set(kept) else {}
    return [
        Row(
            name,
            variable,
            {_key(c.source, c.column.name if c.column else None): c for c in suggestions.candidates(variable, dataset)},
            kept.get(name) or suggested.get(name),
            suggested=name not in kept and name in suggested,
        )
        for name, variable in variables.items()
    ]


def mapping(request: Visit, study: Study, site: Site) -> HttpResponse:
    access.seat(study, site)
    saved, datasets = study.mappings.filter(site=site).first(), listings.datasets(site)
    earlier = saved.mapping if saved else None
    wanted = asked(request, "dataset") or (earlier.dataset if earlier else "")
    dataset = next((entry for entry in datasets if entry.name == wanted), datasets[0] if datasets else None)
    rows, problem = _rows(study, site, dataset, earlier) if dataset else [], ""
    if request.method == "POST" and dataset:
        try:
            for row in rows:
                row.read(request.POST)
            supplies = {row.name: row.supply for row in rows if row.supply}
            mappings.save(request.user, study, site, dataset=dataset.name, variables=supplies)
        except BadInput as error:
            problem = str(error)
        if "HX-Request" in request.headers:
            return render(request, "study/mapping_saved.html", {"rows": rows, "problem": problem})
        if not problem:
            return redirect(request.get_full_path())
    shown = saved if earlier and dataset and earlier.dataset == dataset.name else None
    checked = shown.checked if shown else None
    context = {
        "study": study,
        "site": site,
        "trail": trail(study),
        "datasets": datasets,
        "dataset": dataset,
        "rows": [(row, checked.problems.get(row.name, "") if checked else "") for row in rows],
        "problem": problem,
        "state": readiness.mapping_state(shown),
        "checked": checked,
        "online": bool(readiness.online([site.name])),
    }
    return render(request, "study/mapping.html", context, status=400 if problem else 200)


routes = [page("studies/<int:study>/mappings/<slug:site>/", "mapping", mapping, access.mapper, "GET POST")]
