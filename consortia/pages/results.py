"""A finished run's tables, maps and files."""

import math
from typing import Any

from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import render
from django.template.loader import render_to_string
from django.urls import path
from django.utils.safestring import mark_safe
from django.views.decorators.cache import cache_control
from django.views.decorators.http import require_safe

from computations.errors import BadInput
from computations.report.page import STYLESHEET, display_cell, render_step
from consortia import access, downloads, paging, reading, results
from consortia.models import Run
from consortia.pages.routing import Visit, asked, page, paged, trail

ROWS = 25


def _volumes(summary: dict[str, Any]) -> list[str]:
    return [name for name in summary["maps"] if name.endswith((".nii", ".nii.gz"))]


def sections(run: Run) -> list[str]:
    """Each step as the report shows it, with tables that can be sorted and searched in place of the report's."""

    def section(step: str, summary: dict[str, Any]) -> str:
        context = {"run": run, "step": step, "tables": summary["tables"], "volumes": _volumes(summary)}
        return render_step(results.folder(run) / step, False, render_to_string("run/explore.html", context))

    return [mark_safe(section(*pair)) for pair in results.summaries(run).items()]


def table(request: Visit, run: Run, name: str) -> HttpResponse:
    number, sort = paging.page_number(request.GET), asked(request, "sort")
    try:
        rows = results.rows(run, name, asked(request), sort, (number - 1) * ROWS, ROWS)
    except BadInput:
        raise Http404 from None
    last = max(math.ceil(rows.count / ROWS), 1)
    links = [paging.link(request.GET, "page", to) if 1 <= to <= last else "" for to in (number - 1, number + 1)]
    order = {sort: "ascending"} if sort in rows.columns else {sort[1:]: "descending"} if sort else {}
    context = {
        "run": run,
        "name": name,
        "trail": trail(run),
        "count": rows.count,
        "number": number,
        "last": last,
        "header": [
            (column, numeric, order.get(column, ""), f"-{column}" if column == sort else column)
            for column, numeric in zip(rows.columns, rows.numeric, strict=True)
        ],
        "page": paging.Page(
            [
                [(display_cell(c)[0] if n else c, n) for c, n in zip(row, rows.numeric, strict=True)]
                for row in rows.cells
            ],
            *links,
        ),
    }
    return render(request, "run/rows.html" if "HX-Request" in request.headers else "run/table.html", context)


def maps(request: Visit, run: Run, step: str) -> HttpResponse:
    summary = results.summaries(run).get(step)
    if summary is None or not (volumes := _volumes(summary)):
        raise Http404
    labelled = {name: name.removeprefix("maps/").partition(".nii")[0] for name in volumes}
    statistics = [name for name, label in labelled.items() if label.endswith("_t") and label != "intercept_t"]
    backgrounds = [name for wanted in ("mean", "mask") for name, label in labelled.items() if label == wanted]
    context = {
        "run": run,
        "step": step,
        "trail": trail(run),
        "volumes": labelled,
        "first": next(iter(statistics or [name for name in volumes if name not in backgrounds] or volumes)),
        "background": next(iter(backgrounds), ""),
        "fallback": mark_safe(render_step(results.folder(run) / step, tables=False)),
    }
    return render(request, "run/maps.html", context)


def files(request: Visit, run: Run) -> HttpResponse:
    shown = paging.page_of(list(results.files(run).items()), request.GET, 100)
    sizes = [(name, file.stat().st_size) for name, file in shown.items]
    return render(request, "run/files.html", {"run": run, "trail": trail(run), "page": shown, "files": sizes})


def compare(request: Visit, run: Run, other: Run | None = None) -> HttpResponse:
    results.folder(run)
    context: dict[str, Any] = {"run": run, "other": other, "trail": trail(run)}
    if other is None:
        done = reading.runs(request.user, state=Run.State.DONE, consortium=run.study.consortium.slug)
        return render(
            request,
            "run/compare.html",
            context | {"others": paged(request, reading.NewestRuns(done.found.exclude(pk=run.pk)))},
        )
    try:
        with results.comparison(run, other) as steps:
            context["sections"] = [mark_safe(render_step(step)) for step in steps]
    except BadInput as error:
        context["problem"] = str(error)
    return render(request, "run/compare.html", context)


@require_safe
@cache_control(max_age=3600)
def stylesheet(request: HttpRequest) -> HttpResponse:
    return HttpResponse(STYLESHEET.read_bytes(), "text/css")


R = "runs/<uuid:run>/"
routes = [
    path("report.css", stylesheet, name="report-stylesheet"),
    page(R + "tables/<path:name>", "table", table, access.result_reader),
    page(R + "maps/<slug:step>/", "maps", maps, access.result_reader),
    page(R + "files/", "files", files, access.result_reader),
    page(R + "files/<path:name>", "file", downloads.result_file, access.result_reader),
    page(R + "compare/", "compare-choice", compare, access.result_reader),
    page(R + "compare/<uuid:other_run>/", "compare", compare, access.result_reader),
    page(R + "results.zip", "archive", downloads.result_archive, access.result_reader),
]
