"""What the API says of studies, mappings, runs and results."""

from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers as s

from consortia import models, readiness
from consortia.api.shapes import Person, message_field, site_name, slug
from workers.protocol.mapping import Mapping
from workers.protocol.messages import Checked
from workers.protocol.sheet import Sheet


class Computation(s.Serializer):
    name, title, summary, version = s.CharField(), s.CharField(), s.CharField(), s.IntegerField()
    parameters = s.DictField(source="parameters.model_json_schema", help_text="A JSON schema.")


class StudyTemplate(s.Serializer):
    name, document = s.CharField(), s.DictField()


class Attachment(s.ModelSerializer):
    class Meta:
        model = models.Attachment
        fields = ["name", "digest"]


class Study(s.ModelSerializer):
    consortium = slug()

    class Meta:
        model = models.Study
        fields = ["id", "consortium", "name", "created"]


class StudyDetail(Study):
    attachments = Attachment(many=True)

    class Meta(Study.Meta):
        fields = [*Study.Meta.fields, "protocol", "document", "attachments", "problem"]


class SiteMapping(s.Serializer):
    site = site_name()
    state = s.SerializerMethodField()
    mapping, checked = message_field(Mapping), message_field(Checked, allow_null=True)

    def get_state(self, saved: models.SiteMapping) -> str:
        """unchecked, checking, invalid or ready"""
        return readiness.mapping_state(saved)


class Suggestion(s.Serializer):
    mapping = message_field(Mapping, source="*")


class Readiness(s.Serializer):
    site, online, lapsed, approved = s.CharField(), s.BooleanField(), s.CharField(), s.BooleanField(allow_null=True)
    state = s.ChoiceField(["unmapped", "unchecked", "checking", "invalid", "ready"])
    variables = s.DictField(child=s.CharField())
    checked = message_field(Checked, allow_null=True)


class Comment(s.ModelSerializer):
    author = Person()

    class Meta:
        model = models.Comment
        fields = ["id", "author", "text", "created"]


class Run(s.ModelSerializer):
    started_by = Person()

    class Meta:
        model = models.Run
        fields = ["id", "study", "state", "started_by", "created", "ended"]


class Standing(s.Serializer):
    site, accepted, approved_by = s.CharField(), s.BooleanField(), s.CharField()
    waiting = s.CharField(help_text="Why the site is awaited, if it is.")


class RunDetail(Run):
    sites = s.SerializerMethodField()
    status = s.SerializerMethodField()
    document = s.DictField(source="plan.study", help_text="The frozen study.")
    seed = s.IntegerField(source="plan.seed")

    class Meta(Run.Meta):
        fields = [
            *Run.Meta.fields,
            *("deadline", "step", "steps_done", "round", "status", "problem_kind", "problem_code", "problem"),
            *("sites", "document", "protocol", "seed"),
        ]

    def get_status(self, run: models.Run) -> str:
        """The step's own words. They may hold a score, so they are left out where results are limited to admins."""
        return "" if run.study.consortium.admins_only_results else run.status

    @extend_schema_field(Standing(many=True))
    def get_sites(self, run: models.Run) -> object:
        return Standing(readiness.of_run(run), many=True).data


class Approval(s.Serializer):
    run, site = s.UUIDField(source="run_id"), site_name()
    sheet = message_field(Sheet, source="answer.sheet", allow_null=True)
    waiting = s.CharField(source="answer.waiting", allow_null=True, help_text="What must happen at the site itself.")
    sheet_digest, approved_by, accepted = s.CharField(), s.CharField(), s.BooleanField()


class Summaries(s.Serializer):
    steps = s.DictField(child=s.DictField(), help_text="Each step's result.json.")


class Results(Summaries):
    files = s.ListField(child=s.CharField())


class Rows(s.Serializer):
    columns, count = s.ListField(child=s.CharField()), s.IntegerField()
    rows = s.ListField(child=s.ListField(child=s.JSONField()), source="typed")
