"""What only the API reads, and the queries that its lists take. Docstrings are the API's summaries."""

from typing import Any

from django.contrib.auth.models import User
from django.db.models import QuerySet
from django.http import Http404
from django.shortcuts import get_object_or_404
from rest_framework import serializers as s

from consortia import access, drafts, listings, paging, reading, results, suggestions
from consortia.models import Participant, Run, Seat, Site, SiteMapping, Study
from workers.protocol.mapping import Mapping


class Search(s.Serializer):
    search = s.CharField(max_length=200, required=False)


class ConsortiumQuery(Search):
    public = s.BooleanField(default=False, help_text="List the public consortia instead of your own.")


class StateQuery(s.Serializer):
    state = s.ChoiceField(Run.State.values, required=False)


class RunQuery(StateQuery):
    consortium = s.SlugField(max_length=64, required=False)
    site = s.SlugField(max_length=64, required=False)


class DatasetQuery(s.Serializer):
    dataset = s.CharField(max_length=200, required=False, help_text="By default, the site's first.")


class RowQuery(Search):
    sort = s.CharField(max_length=400, required=False, help_text="A column, after a minus sign for descending order.")
    page = s.IntegerField(min_value=1, max_value=paging.LAST_PAGE, default=1)
    page_size = s.IntegerField(min_value=1, max_value=1000, default=100)


def itself(user: User, target: Any) -> Any:
    """Its details."""
    return target


def me(user: User) -> User:
    """Who you are."""
    return user


def templates(user: User) -> list[dict[str, Any]]:
    """The templates that a study can start from."""
    return [{"name": name, "document": document} for name, document in drafts.templates().items()]


def readiness(user: User, study: Study) -> QuerySet[Seat]:
    """How far each site is with the study."""
    return reading.seats(user, study)


def mapping(user: User, study: Study, site: Site) -> SiteMapping:
    """A site's mapping, with the outcome of its check."""
    return get_object_or_404(study.mappings, site=site)


def suggestion(user: User, study: Study, site: Site, dataset: str = "") -> Mapping:
    """A suggested mapping. Nothing is saved."""
    access.seat(study, site)
    for entry in listings.datasets(site):
        if dataset in ("", entry.name):
            return suggestions.suggest(study, site, entry)
    raise Http404


def approval(user: User, run: Run, site: Site) -> Participant:
    """The site's approval sheet, once the site has sent it."""
    return access.participant(run, site)


def outcome(user: User, run: Run) -> dict[str, Any]:
    """The summaries and the list of files of a run that is done."""
    return {"steps": results.summaries(run), "files": list(results.files(run))}


def rows(user: User, run: Run, name: str, page: int, page_size: int, search: str = "", sort: str = "") -> results.Rows:
    """Rows of a CSV file of the results, searched and sorted."""
    return results.rows(run, name, search, sort, (page - 1) * page_size, page_size)


def comparison(user: User, run: Run, other: Run) -> dict[str, Any]:
    """Two runs side by side: a summary, with its tables' first 1,000 rows, for each step that they share."""
    with results.comparison(run, other) as steps:
        return {"steps": {step.name: results.summary_with_rows(step) for step in steps}}
