"""Three kinds of route: a page, a form for an action, and a button for an action without fields."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.contrib.auth.models import User
from django.forms.models import model_to_dict
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import redirect, render
from django.urls import URLPattern, path
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.http import require_http_methods
from rest_framework.serializers import ValidationError

from computations.errors import BadInput
from consortia import access, paging
from consortia.actions.action import Action
from consortia.api.errors import sentences
from consortia.models import Consortium, Run, Site, Study
from consortia.pages.controls import Control, control_of, refill


class Visit(HttpRequest):
    """A request of someone who is signed in."""

    user: User


def page(
    route: str,
    name: str,
    view: Callable[..., HttpResponseBase],
    rule: access.Rule = access.anyone,
    methods: str = "GET",
) -> URLPattern:
    """`view` takes the request and what the address names, looked up through `access`."""

    @login_required
    @require_http_methods(methods.split())
    def admitted(request: Any, **address: Any) -> Any:
        return view(request, *access.admit(request.user, rule, address))

    return path(route, admitted, name=name)


def trail(*targets: Any) -> list[Any]:
    """The pages above and at a target, for the breadcrumbs."""
    match first := targets[0] if targets else None:
        case Run():
            return [*trail(first.study), first]
        case Study():
            return [first.consortium, first]
        case Consortium() | Site():
            return [first]
    return [first.consortium] if first and hasattr(first, "consortium") else []


def paged(request: HttpRequest, items: Any, parameter: str = "page", size: int = paging.SIZE) -> paging.Page:
    return paging.page_of(items, request.GET, size, parameter)


def asked(request: HttpRequest, parameter: str = "search") -> str:
    return request.GET.get(parameter, "").replace("\0", "").strip()[:400]


def validated(action: Action, data: Any, only: Sequence[str] = ()) -> dict[str, Any]:
    if action.fields is None:
        return {}
    serializer = action.fields(data=data)
    for name in set(serializer.fields) - set(only or serializer.fields):
        del serializer.fields[name]
    serializer.is_valid(raise_exception=True)
    return dict(serializer.validated_data)


def explained(error: BadInput | ValidationError, controls: Sequence[Control] = ()) -> tuple[str, dict[str, str]]:
    """What went wrong: in general, and at each control."""
    if isinstance(error, BadInput):
        return str(error).removeprefix("study: "), {}
    details: Any = error.detail
    found = {name: sentences(detail) for name, detail in details.items()}
    shown = {control.name for control in controls}
    return " ".join(f"{name}: {text}" for name, text in found.items() if name not in shown), found


def form_view(
    request: HttpRequest,
    controls: Sequence[Control],
    submit: Callable[[], HttpResponse],
    context: Mapping[str, Any],
    template: str = "form.html",
) -> HttpResponse:
    problem, status = "", 200
    if request.method == "POST":
        try:
            return submit()
        except (BadInput, ValidationError) as error:
            (problem, errors), status = explained(error, controls), 400
            refill(controls, request.POST, errors)
    grouped = {"controls": [c for c in controls if not c.folded], "folded": [c for c in controls if c.folded]}
    return render(request, template, {"problem": problem, **grouped, **context}, status=status)


@dataclass(frozen=True)
class Form:
    """A view that asks for an action's fields. `then` takes the request, the outcome and the targets."""

    action: Action
    title: str
    button: str = "Save"
    intro: str = ""
    only: Sequence[str] = ()
    initial: Callable[..., Mapping[str, Any]] = field(default=lambda *targets: {})
    then: Callable[..., HttpResponse] | None = None

    def __call__(self, request: Visit, *targets: Any) -> HttpResponse:
        fields = self.action.fields().fields if self.action.fields else {}
        initial = {**request.GET.dict(), **self.initial(*targets)}
        controls = [control_of(fields[name], initial) for name in self.only or fields]

        def submit() -> HttpResponse:
            data: Any = request.POST.copy()
            for name in set(fields) & set(request.FILES):
                upload: Any = request.FILES[name]
                data[name] = upload.read().decode("utf-8-sig", "replace") if "upload" in fields[name].style else upload
            outcome = self.action(request.user, *targets, **validated(self.action, data, self.only))
            if self.then:
                return self.then(request, outcome, *targets)
            return redirect(outcome if hasattr(outcome, "get_absolute_url") else trail(*targets)[-1])

        context = {"title": self.title.format(*targets), "button": self.button, "intro": self.intro}
        return form_view(request, controls, submit, context | {"trail": trail(*targets)})


def form(route: str, name: str, view: Form) -> URLPattern:
    return page(route, name, view, view.action.rule, "GET POST")


def current(target: Any) -> dict[str, Any]:
    return model_to_dict(target, [one.name for one in target._meta.concrete_fields])


def to(name: str, message: str = "") -> Callable[..., HttpResponse]:
    """Go on to a page of the consortium, study or site that the action was about."""

    def then(request: HttpRequest, outcome: Any, *targets: Any) -> HttpResponse:
        if message:
            messages.success(request, message)
        if name in ("home", "inbox"):
            return redirect(name)
        place = trail(*targets)[-1]
        return redirect(
            name, place.slug if isinstance(place, Consortium) else place.name if isinstance(place, Site) else place.pk
        )

    return then


def button(route: str, name: str, action: Action, then: Callable[..., HttpResponse] | None = None) -> URLPattern:
    """Without `then`, and after a refusal, the person is sent back to where they pressed it."""

    def view(request: Visit, *targets: Any) -> HttpResponse:
        try:
            outcome = action(request.user, *targets, **validated(action, request.POST))
            if then:
                return then(request, outcome, *targets)
        except (BadInput, ValidationError) as error:
            messages.error(request, explained(error)[0])
        back = request.headers.get("Referer", "")
        return redirect(back if url_has_allowed_host_and_scheme(back, request.get_host()) and "/" in back else "home")

    return page(route, name, view, action.rule, "POST")
