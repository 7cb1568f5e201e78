"""Mapping a study's variables at a site. Only the site's own check makes a mapping ready."""

from typing import Any

from django.contrib.auth.models import User
from rest_framework import serializers

from computations.errors import BadInput
from consortia import access, audit, live
from consortia.actions.action import action
from consortia.exchange import lifecycle
from consortia.models import Site, SiteMapping, Study
from workers.protocol.mapping import Mapping


class MappingFields(serializers.Serializer):
    dataset = serializers.CharField(max_length=200, help_text="One that the site has published.")
    variables = serializers.DictField(
        child=serializers.DictField(),
        default=dict,
        help_text="For each variable: source, column, levels, multiply_by, divide_by, missing.",
    )


@action(access.mapper, "sites", MappingFields)
def save(user: User, study: Study, site: Site, **fields: Any) -> SiteMapping:
    """Save how a site supplies a study's variables, and have the site check it."""
    access.seat(study, site)
    mapping, profile = Mapping.parse(fields, "mapping"), site.profile
    if profile is None or mapping.dataset not in {dataset.name for dataset in profile.datasets}:
        raise BadInput(f'{site} has published no dataset "{mapping.dataset}".')
    if unknown := set(mapping.variables) - set(study.document["variables"]):
        raise BadInput(f'"{min(unknown)}" is not a variable of the study.')
    saved, _ = study.mappings.get_or_create(site=site, defaults={"mapping_json": ""})
    if saved.mapping_json != mapping.model_dump_json():
        audit.record(user, f"Mapped the study {study} at {site}", study, site)
    _store(saved, mapping, check=not study.problem)
    live.announce("study", study.pk)
    return saved


def recheck(study: Study) -> None:
    """After an edit of the study, no earlier check holds."""
    declared, sound = study.document["variables"], not study.problem
    for saved in study.mappings.select_related("site"):
        kept = {name: supply for name, supply in saved.mapping.variables.items() if name in declared}
        _store(saved, saved.mapping.model_copy(update={"variables": kept}), sound)
    live.announce("study", study.pk)


def _store(saved: SiteMapping, mapping: Mapping, check: bool) -> None:
    saved.mapping_json, saved.ticket, saved.checked_json = mapping.model_dump_json(), "", ""
    saved.save()
    if check:
        lifecycle.request_check(saved)
