import json
import uuid

from django.conf import settings
from django.db import models

from consortia.models.sites import Site
from consortia.models.studies import Study
from workers.protocol.keys import canonical, sha256
from workers.protocol.messages import Answer, Plan


class Run(models.Model):
    class State(models.TextChoices):
        APPROVING = "approving"
        RUNNING = "running"
        SUSPENDED = "suspended"
        DONE = "done"
        FAILED = "failed"
        CANCELLED = "cancelled"

    ACTIVE = (State.APPROVING, State.RUNNING, State.SUSPENDED)

    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    study = models.ForeignKey(Study, models.PROTECT, related_name="runs")
    started_by = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, related_name="runs")
    plan_json = models.TextField()
    protocol = models.TextField(blank=True, help_text="The study's protocol when the run began.")
    idempotency_key = models.CharField(max_length=200, blank=True)
    request_digest = models.CharField(max_length=64, blank=True, help_text="Of what was asked under that key.")
    state = models.CharField(max_length=10, choices=State, default=State.APPROVING, db_index=True)
    created = models.DateTimeField(auto_now_add=True)
    deadline = models.DateTimeField(help_text="When the present wait gives up.")
    ended = models.DateTimeField(null=True, blank=True)

    round = models.PositiveIntegerField(default=0, help_text="The round that is awaited, counted through all steps.")
    step = models.CharField(max_length=64, blank=True)
    step_first_round = models.PositiveIntegerField(default=1)
    finished_steps = models.JSONField(default=list, help_text="Their folders in the store, until the run ends.")
    status = models.CharField(max_length=200, blank=True)
    curves = models.JSONField(default=dict)

    result = models.CharField(max_length=200, blank=True, help_text="The folder of results in the store.")
    problem_kind = models.CharField(max_length=10, blank=True)
    problem_code = models.CharField(max_length=64, blank=True)
    problem = models.TextField(blank=True)

    class Meta:
        indexes = [models.Index(fields=["study", "-created", "state", "id"])]
        constraints = [
            models.UniqueConstraint(
                fields=["started_by", "idempotency_key"], condition=~models.Q(idempotency_key=""), name="one_run_a_key"
            )
        ]

    def __str__(self) -> str:
        return f"Run {self.pk.hex[:8]}"

    def get_absolute_url(self) -> str:
        return f"/runs/{self.pk}/"

    @property
    def steps_done(self) -> int:
        return len(self.steps if self.state == self.State.DONE else self.finished_steps)

    @property
    def steps(self) -> list[str]:
        return [step["name"] for step in json.loads(self.plan_json)["study"]["steps"]]

    @property
    def plan(self) -> Plan:
        return Plan.model_validate_json(self.plan_json)


class Participant(models.Model):
    """A site on a run's roster."""

    run = models.ForeignKey(Run, models.CASCADE, related_name="participants")
    site = models.ForeignKey(Site, models.PROTECT, related_name="participations")
    mapping_json = models.TextField()
    answer_json = models.TextField(blank=True)
    approval_json = models.TextField(blank=True, help_text="What a steward approved in the portal.")
    approved_by = models.CharField(max_length=254, blank=True)
    accepted = models.BooleanField(default=False)
    closing = models.BooleanField(default=False, db_index=True, help_text="The site has yet to hear of the end.")

    class Meta:
        ordering = ["id"]
        constraints = [models.UniqueConstraint(fields=["run", "site"], name="one_participant")]

    @property
    def answer(self) -> Answer | None:
        """The site's latest word on the proposal, with its approval sheet."""
        return Answer.model_validate_json(self.answer_json) if self.answer_json else None

    @property
    def sheet_digest(self) -> str:
        """An approval names this, and so holds only for the sheet that the steward read."""
        answer = self.answer
        return sha256(canonical([answer.run, answer.sheet.model_dump(mode="json")])) if answer else ""
