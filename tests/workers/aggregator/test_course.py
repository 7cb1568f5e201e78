import pytest
from django.contrib.auth.models import User
from django.utils import timezone

from consortia.exchange.store import INLINE_BYTES, fetch, stow
from consortia.models import Consortium, Run, Study
from workers.aggregator.course import _deleted


@pytest.mark.django_db
def test_deleting_rounds_finds_their_files_in_the_store():
    """Each database returns bytes in a type of its own."""
    study = Study.objects.create(consortium=Consortium.objects.create(slug="c"), document_json="{}")
    run = Run.objects.create(study=study, started_by=User.objects.create(username="u"), deadline=timezone.now())
    totals = [stow(run.pk.hex, content) for content in (b"small", bytes(INLINE_BYTES + 1))]
    for number, total in enumerate([*totals, None]):
        run.rounds.create(number=number, total=total)
    assert [len(fetch(one.total)) for one in run.rounds.order_by("number")[:2]] == [5, INLINE_BYTES + 1]
    assert _deleted(run.rounds.all(), "total") == totals[1:]
    assert not run.rounds.exists()
