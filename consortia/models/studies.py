import json
from typing import Any

from django.db import models

from computations.errors import BadInput
from computations.study import parse_study
from consortia.models.consortia import Consortium
from consortia.models.sites import Site
from workers.protocol.mapping import Mapping
from workers.protocol.messages import Checked


class Study(models.Model):
    consortium = models.ForeignKey(Consortium, models.CASCADE, related_name="studies")
    name = models.CharField(max_length=200)
    # Text, since PostgreSQL's jsonb would reorder the variables.
    document_json = models.TextField()
    protocol = models.TextField(
        blank=True,
        max_length=100_000,
        help_text="Aims, hypotheses and the analysis plan. Stewards read it when they approve.",
    )
    created = models.DateTimeField(auto_now_add=True)

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return f"/studies/{self.pk}/"

    @property
    def document(self) -> dict[str, Any]:
        return dict(json.loads(self.document_json))

    @property
    def problem(self) -> str:
        """Why the study cannot run as it stands, if it cannot."""
        document = self.document
        for part in ("variables", "steps"):
            if not document.get(part):
                return f"The study has no {part} yet."
        try:
            parse_study(document)
        except BadInput as error:
            return str(error).removeprefix("study: ")
        return ""


class Attachment(models.Model):
    """The file itself is in the store, under its digest."""

    study = models.ForeignKey(Study, models.CASCADE, related_name="attachments")
    name = models.CharField(max_length=300)
    digest = models.CharField(max_length=64)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["study", "name"], name="one_attachment")]


class SiteMapping(models.Model):
    study = models.ForeignKey(Study, models.CASCADE, related_name="mappings")
    site = models.ForeignKey(Site, models.CASCADE, related_name="mappings")
    mapping_json = models.TextField()
    ticket = models.CharField(max_length=32, blank=True, db_index=True, help_text="Set while a check is awaited.")
    checked_json = models.TextField(blank=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["study", "site"], name="one_mapping")]

    @property
    def mapping(self) -> Mapping:
        return Mapping.model_validate_json(self.mapping_json)

    @property
    def checked(self) -> Checked | None:
        return Checked.model_validate_json(self.checked_json) if self.checked_json else None
