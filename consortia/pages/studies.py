"""A study's overview, and the builder."""

from typing import Any

from django.http import Http404, HttpResponse
from django.shortcuts import redirect, render

from computations.catalogue import computation_names, find_computation
from computations.errors import BadInput
from computations.study import parse_study
from computations.variables import Variable
from consortia import access, downloads, drafts, readiness, reading
from consortia.actions import discussion, studies
from consortia.models import Study
from consortia.pages.controls import Control
from consortia.pages.routing import Form, Visit, asked, button, explained, form, form_view, page, paged, to, trail
from consortia.pages.schema_forms import SchemaForm, as_text


def _tab(request: Visit, study: Study, name: str, **context: Any) -> HttpResponse:
    role = access.role(request.user, study)
    facts = {"study": study, "tab": name, "role": role, "may_edit": role in ("admin", "analyst")}
    facts |= {"trail": [study.consortium], "document": study.document, "problem": study.problem}
    return render(request, f"study/{name}.html", facts | context)


def overview(request: Visit, study: Study) -> HttpResponse:
    user = request.user
    seats = paged(request, reading.seats(user, study), "sites", 10)
    mine = set(access.stewarded_sites(user).values_list("name", flat=True))
    return _tab(
        request,
        study,
        "overview",
        seats=seats,
        rows=readiness.of_study(study, seats.items),
        variables=list(drafts.variables_to_map(study.document)),
        mine=mine,
        vaults={seat.site.name for seat in seats.items if seat.site.is_vault},
        runs=paged(request, reading.runs(user, study), "runs", 5),
        comments=paged(request, reading.comments(user, study), "comments"),
    )


def design(request: Visit, study: Study) -> HttpResponse:
    document = study.document
    steps = [
        step | {"settings": {k: as_text(v) for k, v in step.items() if k not in ("name", "computation")}}
        for step in document["steps"]
    ]
    variables = list(drafts.declared_variables(document).items())
    attachments = list(study.attachments.order_by("name"))
    needed = [] if study.problem else parse_study(document).attachments()
    absent = sorted(set(needed) - {attachment.name for attachment in attachments})
    return _tab(request, study, "design", variables=variables, steps=steps, attachments=attachments, absent=absent)


def _name_control(name: str, what: str) -> list[Control]:
    return [Control("name", "Name", value=name, required=True, help=what)]


def _new_name(request: Visit, taken: Any) -> str:
    if (name := request.POST.get("name", "").strip()) in taken:
        raise BadInput(f"The study has {name} already. Edit that one, or choose another name.")
    return name


def variable(request: Visit, study: Study, name: str = "") -> HttpResponse:
    declared = study.document["variables"]
    if name and name not in declared:
        raise Http404
    schema_form = SchemaForm(Variable, declared.get(name, {}))
    controls = schema_form.controls
    context: dict[str, Any] = {"title": f"Variable {name}" if name else "New variable", "trail": trail(study)}
    if not name:
        controls = _name_control("", "As formulas will spell it: letters, digits and underscores.") + controls
        for control in controls:
            control.value = request.GET.get(control.name, control.value)
        held = paged(request, reading.columns(request.user, study.consortium, asked(request)), size=10)
        context |= {"held": held, "offers": [(column, as_text(column.levels)) for column in held.items]}

    def submit() -> HttpResponse:
        settings = schema_form.read(request.POST)
        studies.put_variable(request.user, study, name or _new_name(request, declared), settings=settings)
        return redirect("design", study.pk)

    return form_view(request, controls, submit, context, "study/variable.html")


def catalogue(request: Visit, study: Study) -> HttpResponse:
    families: dict[str, list[Any]] = {}
    for computation in reading.computations(request.user):
        parts = computation.coordinator.__module__.split(".")
        families.setdefault(parts[2] if parts[:2] == ["computations", "catalogue"] else "other", []).append(computation)
    ordered = sorted(families.items(), key=lambda family: (family[0] != "statistics", family[0]))
    return render(request, "study/catalogue.html", {"study": study, "families": ordered, "trail": trail(study)})


def new_step(request: Visit, study: Study, computation: str) -> HttpResponse:
    return _step_form(request, study, "", {"computation": computation})


def step(request: Visit, study: Study, name: str) -> HttpResponse:
    return _step_form(request, study, name, next((s for s in study.document["steps"] if s["name"] == name), {}))


def _step_form(request: Visit, study: Study, name: str, entry: dict[str, Any]) -> HttpResponse:
    if entry.get("computation") not in computation_names():
        raise Http404
    document, computation = study.document, find_computation(entry["computation"])
    variables = drafts.variables_before(document, drafts.position_of(document, name))
    attachments = list(study.attachments.values_list("name", flat=True))
    schema_form = SchemaForm(computation.parameters, entry, variables, attachments)
    taken = [one["name"] for one in document["steps"]]

    if "HX-Request" in request.headers:
        try:
            settings = {"computation": computation.name} | schema_form.read(request.POST)
            drafts.with_step(document, name or _new_name(request, taken), settings)
            problem = ""
        except BadInput as error:
            problem = explained(error)[0].split('": ', 1)[-1].removeprefix(f"{computation.name}: ")
        return render(request, "study/verdict.html", {"problem": problem})

    def submit() -> HttpResponse:
        fields = {"computation": computation.name, "parameters": schema_form.read(request.POST)}
        studies.put_step(request.user, study, name or _new_name(request, taken), **fields)
        return redirect("design", study.pk)

    controls = schema_form.controls
    if not name:
        controls = (
            _name_control(
                "" if computation.name in taken else computation.name, "It names the step's folder of results."
            )
            + controls
        )
    context = {"title": computation.title, "intro": computation.summary, "trail": trail(study), "variables": variables}
    return form_view(request, controls, submit, context, "study/step.html")


def _texts(study: Study) -> dict[str, str]:
    return {"name": study.name, "description": study.document.get("description", ""), "protocol": study.protocol}


def _built(request: Visit, study: Study, *targets: Any) -> HttpResponse:
    return redirect("design", study.pk)


def _deleted(request: Visit, outcome: None, study: Study) -> HttpResponse:
    return redirect(study.consortium)


S, analyst = "studies/<int:study>/", access.analyst
routes = [
    form(
        "consortia/<slug:consortium>/new-study/",
        "study-new",
        Form(
            studies.create,
            "New study",
            "Create the study",
            "Give a name to start from nothing, or choose a template or a study file.",
            ["name", "description", "template", "toml"],
            then=_built,
        ),
    ),
    page(S, "study", overview),
    page(S + "design/", "design", design),
    form(
        S + "edit/",
        "study-edit",
        Form(studies.edit, "Name and protocol", only=["name", "description", "protocol"], initial=_texts, then=_built),
    ),
    form(
        S + "import/",
        "study-import",
        Form(
            studies.edit,
            "Import a study file",
            "Import",
            "It replaces the variables and steps. Earlier runs keep theirs.",
            ["toml"],
            then=_built,
        ),
    ),
    page(S + "study.toml", "study-file", downloads.study_file),
    button(S + "delete/", "study-delete", studies.delete, _deleted),
    button(S + "comments/", "study-comment", discussion.comment),
    page(S + "new-variable/", "variable-new", variable, analyst, "GET POST"),
    page(S + "variables/<str:name>/", "variable", variable, analyst, "GET POST"),
    button(S + "variables/<str:name>/remove/", "variable-remove", studies.remove_variable),
    page(S + "new-step/", "catalogue", catalogue, analyst),
    page(S + "new-step/<str:computation>/", "step-new", new_step, analyst, "GET POST"),
    page(S + "steps/<slug:name>/", "step", step, analyst, "GET POST"),
    button(S + "steps/<slug:name>/remove/", "step-remove", studies.remove_step),
    button(S + "steps/<slug:name>/raise/", "step-raise", studies.raise_step),
    form(S + "attachments/", "attach", Form(studies.attach, "Attach a file", "Upload", then=to("design"))),
    page(S + "attachments/<path:name>", "attachment", downloads.attachment),
    button(S + "detach/<path:name>", "detach", studies.detach),
]
