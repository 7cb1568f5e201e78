"""Starting a run, watching it, and approving it."""

import math
import secrets
from typing import Any

from django.http import HttpResponse
from django.shortcuts import redirect, render

from consortia import access, downloads, drafts, readiness, reading
from consortia.actions import discussion, runs
from consortia.models import Run, Site, Study
from consortia.pages import results
from consortia.pages.controls import Control
from consortia.pages.routing import Form, Visit, button, form, form_view, page, paged, trail, validated

_STATES = {"unmapped": "not mapped yet", "invalid": "its mapping failed the check", "checking": "checking its mapping"}


def start(request: Visit, study: Study) -> HttpResponse:
    rows = readiness.of_study(study, list(reading.seats(request.user, study)))

    def label(row: readiness.Readiness) -> str:
        remarks = filter(None, (row.lapsed, _STATES.get(row.state), None if row.online else "offline"))
        return " · ".join((row.site, *remarks))

    able = {row.site for row in rows if row.state not in ("unmapped", "invalid") and not row.lapsed}
    about = "The roster is frozen: the run waits for each of these, and never goes on without one."
    controls = [
        Control("sites", "Sites", "choices", able, about, [(row.site, label(row)) for row in rows]),
        Control("seed", "Seed", "number", help="Fixes the analysis's random choices. Leave it empty for a fresh one."),
        Control("key", "", "hidden", secrets.token_hex(16)),
    ]

    def submit() -> HttpResponse:
        fields: dict[str, Any] = {"sites": []} | validated(runs.start, request.POST)
        return redirect(
            runs.start(request.user, study, key=request.POST.get("key", "").replace("\0", "")[:64], **fields)
        )

    intro = "Each site's steward reads what would leave the site. Nothing is computed until all have approved."
    return form_view(
        request,
        controls,
        submit,
        {"title": "Start a run", "button": "Ask the sites", "intro": intro, "trail": trail(study)},
    )


def _polyline(values: list[Any]) -> str:
    known = [value for value in values if isinstance(value, int | float) and math.isfinite(value)]
    low, span = min(known, default=0), max(known, default=0) - min(known, default=0) or 1
    return " ".join(
        f"{2 + 236 * i / max(len(known) - 1, 1):.1f},{58 - 56 * (v - low) / span:.1f}" for i, v in enumerate(known)
    )


def watch(request: Visit, run: Run) -> HttpResponse:
    user, active = request.user, run.state in Run.ACTIVE
    readable = access.result_reader(user, run)
    answers = (participant.answer for participant in (run.participants.all() if active else ()))
    context = {
        "run": run,
        "trail": trail(run.study),
        "active": active,
        "readable": readable,
        "may_steer": access.run_owner(user, run),
        "may_repeat": access.analyst(user, run),
        "standings": readiness.of_run(run),
        "mine": set(access.stewarded_sites(user).values_list("name", flat=True)),
        "step_round": run.round - run.step_first_round + 1,
        "exposed": sorted({site for answer in answers if answer for site in answer.sheet.exposed}),
        "curves": [(name, _polyline(values), values[-1]) for name, values in run.curves.items() if values and readable],
        "sections": results.sections(run) if run.result and readable else [],
        "comments": paged(request, reading.comments(user, run), "comments"),
    }
    return render(request, "run/run.html", context)


def approval(request: Visit, run: Run, site: Site) -> HttpResponse:
    participant, profile = access.participant(run, site), site.profile
    answer = participant.answer
    risks = answer.sheet.risks if answer else ()
    sheet = answer.sheet.model_dump() if answer else {}
    undecided = run.state == Run.State.APPROVING and not participant.accepted and not participant.approval_json
    context = {
        "run": run,
        "site": site,
        "trail": trail(run),
        "participant": participant,
        "answer": answer,
        "steps": sheet.pop("steps", ()),
        "risks": sheet.pop("risks", ()),
        "sheet": sheet,
        "frozen": drafts.to_toml(run.plan.study),
        "seat": run.study.consortium.seats.filter(site=site).first(),
        "undecided": undecided,
        "active": run.state in Run.ACTIVE,
        "only_at_site": profile and profile.approval == "site",
    }

    def submit() -> HttpResponse:
        # Browsers change line ends in values, so the boxes carry positions in the sheet that the digest names.
        ticked = [risk for position, risk in enumerate(risks) if str(position) in request.POST.getlist("risks")]
        runs.approve(request.user, run, site, sheet_digest=request.POST.get("sheet_digest", ""), risks=ticked)
        return redirect(run)

    return form_view(request, [], submit, context, "run/approval.html")


R = "runs/<uuid:run>/"
routes = [
    page("studies/<int:study>/start/", "run-start", start, access.analyst, "GET POST"),
    page(R, "run", watch),
    page(R + "study.toml", "run-study-file", downloads.study_file),
    button(R + "cancel/", "run-cancel", runs.cancel),
    button(R + "suspend/", "run-suspend", runs.suspend),
    button(R + "resume/", "run-resume", runs.resume),
    button(R + "repeat/", "run-repeat", runs.repeat, lambda request, run, earlier: redirect(run)),
    button(R + "comments/", "run-comment", discussion.comment),
    page(R + "approvals/<slug:site>/", "approval", approval, access.steward, "GET POST"),
    form(
        R + "approvals/<slug:site>/decline/",
        "decline",
        Form(runs.decline, "Decline for {1}", "Decline the run", "This ends the run for all sites."),
    ),
]
