"""Building a study. Runs keep a frozen copy, so a study can be edited at any time."""

import json
from typing import Any

from django.contrib.auth.models import User
from django.core.files.uploadedfile import UploadedFile
from django.http import Http404
from django.shortcuts import get_object_or_404
from rest_framework import serializers

from computations.errors import BadInput
from consortia import access, audit, drafts
from consortia.actions.action import Conflict, action
from consortia.actions.mappings import recheck
from consortia.exchange.store import attachment_key, store
from consortia.models import Attachment, Consortium, Study
from workers.protocol.keys import sha256


class StudyFields(serializers.Serializer):
    name = serializers.CharField(max_length=200, required=False)
    description = serializers.CharField(max_length=20_000, required=False, allow_blank=True, style={"rows": 3})
    protocol = serializers.CharField(
        max_length=100_000,
        required=False,
        allow_blank=True,
        style={"rows": 10},
        help_text="Aims, hypotheses and the analysis plan. Stewards read it when they approve a run.",
    )
    template = serializers.ChoiceField(
        [(name, document["name"]) for name, document in drafts.templates().items()],
        required=False,
        allow_blank=True,
        help_text="Start from a template's variables and steps.",
    )
    toml = serializers.CharField(
        label="Study file",
        required=False,
        style={"upload": ".toml"},
        help_text="Take the variables and steps from a TOML study file.",
    )
    document = serializers.DictField(required=False, help_text="Or from the same content as JSON.")


class VariableFields(serializers.Serializer):
    settings = serializers.DictField(help_text="As in a study file: type, levels, unit and so on.")


class StepFields(serializers.Serializer):
    computation = serializers.CharField(max_length=100)
    parameters = serializers.DictField(default=dict, help_text="As the computation's schema describes them.")


class AttachmentFields(serializers.Serializer):
    file = serializers.FileField(help_text="A mask, atlas or template. Every site of a run receives it.")
    name = serializers.CharField(max_length=300, default="", allow_blank=True, help_text="By default, the file's own.")


def _revised(current: drafts.Document, fields: dict[str, Any]) -> drafts.Document:
    if sum(bool(fields.get(source)) for source in ("template", "toml", "document")) > 1:
        raise BadInput("Give a template or a study file, not both.")
    if fields.get("toml"):
        current = drafts.from_toml(fields["toml"])
    elif given := fields.get("document") or drafts.templates().get(fields.get("template", "")):
        current = drafts.checked(given)
    # A blank description beside an import leaves the imported one in place.
    imported = any(fields.get(source) for source in ("template", "toml", "document"))
    texts = {key: fields[key] for key in ("name", "description") if key in fields and (fields[key] or not imported)}
    return drafts.checked(current | texts, steps=0)


def _current(study: Study) -> drafts.Document:
    """Read under a lock, so that two people's edits do not undo each other."""
    return Study.objects.select_for_update().get(pk=study.pk).document


def _save(user: User, study: Study, document: drafts.Document, what: str) -> Study:
    earlier = study.document
    study.name, study.document_json = document["name"], json.dumps(document)
    study.save(update_fields=["name", "document_json"])
    if any(earlier.get(part) != document[part] for part in ("variables", "steps")):
        recheck(study)
    audit.record(user, f"{what} in the study {study}", study)
    return study


@action(access.analyst, "studies", StudyFields)
def create(user: User, consortium: Consortium, **fields: Any) -> Study:
    """Begin a study: empty, from a template, or from a study file."""
    document = _revised({}, fields)
    study = consortium.studies.create(
        name=document["name"], document_json=json.dumps(document), protocol=fields.get("protocol", "")
    )
    audit.record(user, f"Began the study {study}", study)
    return study


@action(access.analyst, "studies", StudyFields)
def edit(user: User, study: Study, **fields: Any) -> Study:
    """Change a study's texts, or replace its variables and steps."""
    document = _revised(_current(study), fields)
    study.protocol = fields.get("protocol", study.protocol)
    study.save(update_fields=["protocol"])
    return _save(user, study, document, f"Set the {', '.join(fields) or 'same'}")


@action(access.analyst, "studies")
def delete(user: User, study: Study) -> None:
    """Delete a study that has never run."""
    if study.runs.exists():
        raise Conflict("The study has runs, and stays as their record.")
    audit.record(user, f"Deleted the study {study}", study)
    study.delete()


@action(access.analyst, "studies", VariableFields)
def put_variable(user: User, study: Study, name: str, settings: dict[str, Any]) -> Study:
    """Declare a variable, or change it."""
    document = _current(study)
    document["variables"][name] = settings
    return _save(user, study, drafts.checked(document, steps=0), f"Declared {name}")


@action(access.analyst, "studies")
def remove_variable(user: User, study: Study, name: str) -> None:
    """Remove a variable."""
    document = _current(study)
    if document["variables"].pop(name, None) is None:
        raise Http404
    _save(user, study, document, f"Removed the variable {name}")


@action(access.analyst, "studies", StepFields)
def put_step(user: User, study: Study, name: str, computation: str, parameters: dict[str, Any]) -> Study:
    """Add a step at the end, or change it in its place."""
    settings = {"computation": computation} | {k: v for k, v in parameters.items() if k not in ("name", "computation")}
    return _save(user, study, drafts.with_step(_current(study), name, settings), f"Set the step {name}")


def _taken_out(study: Study, name: str) -> tuple[drafts.Document, int, dict[str, Any]]:
    document = _current(study)
    if (position := drafts.position_of(document, name)) == len(document["steps"]):
        raise Http404
    return document, position, document["steps"].pop(position)


@action(access.analyst, "studies")
def remove_step(user: User, study: Study, name: str) -> None:
    """Remove a step."""
    _save(user, study, _taken_out(study, name)[0], f"Removed the step {name}")


@action(access.analyst, "studies")
def raise_step(user: User, study: Study, name: str) -> Study:
    """Move a step one place earlier."""
    document, position, step = _taken_out(study, name)
    document["steps"].insert(max(position - 1, 0), step)
    return _save(user, study, document, f"Moved the step {name}")


@action(access.analyst, "studies", AttachmentFields)
def attach(user: User, study: Study, file: UploadedFile, name: str) -> Attachment:
    """Upload a file that steps can name. It replaces one of the same name."""
    name = name or str(file.name)
    if not name.isprintable() or {"", ".", ".."} & set(name.split("/")):
        raise BadInput("An attachment's name is a file name, or a path below the study file's folder.")
    content = file.read()
    store().save(attachment_key(digest := sha256(content)), content)
    attachment, _ = study.attachments.update_or_create(name=name, defaults={"digest": digest})
    audit.record(user, f"Attached {attachment.name} to the study {study}", study)
    return attachment


@action(access.analyst, "studies")
def detach(user: User, study: Study, name: str) -> None:
    """Remove an attachment. Earlier runs keep theirs."""
    get_object_or_404(study.attachments, name=name).delete()
    audit.record(user, f"Removed {name} from the study {study}", study)
