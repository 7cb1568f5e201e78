"""What an aggregator needs to take up a step where another left it. It is deleted when the step ends.

Binary fields hold what `consortia.exchange.store.stow` returned.
"""

from django.db import models

from consortia.models.runs import Run


class Round(models.Model):
    """It has a request while it is awaited, and a total afterwards."""

    run = models.ForeignKey(Run, models.CASCADE, related_name="rounds", db_index=False)
    number = models.PositiveIntegerField()
    site_step = models.CharField(max_length=200)
    digest = models.CharField(max_length=64)
    request = models.BinaryField(null=True)
    total = models.BinaryField(null=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["run", "number"], name="one_round")]


class LoopCheckpoint(models.Model):
    run = models.ForeignKey(Run, models.CASCADE, related_name="checkpoints", db_index=False)
    loop = models.PositiveIntegerField()
    first_round = models.PositiveIntegerField()
    next_round = models.PositiveIntegerField()
    state = models.BinaryField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["run", "loop"], name="one_checkpoint")]
