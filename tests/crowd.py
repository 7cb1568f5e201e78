"""Fills the world of tests/cast.py with generated sites, consortia and runs."""

from django.contrib.auth.models import User

from consortia import models
from tests import cast


def fill(world, sites, consortia, runs):
    """The admin is in every consortium, and the steward has every site. A tenth of the runs are of the cast's study."""
    admin, steward, template = world.people["admin"], world.people["steward"], world.done
    made = models.Site.objects.bulk_create(
        models.Site(name=f"site-{n}", profile_json=cast.profile(f"site-{n}").model_dump_json(), identity="ab" * 32)
        for n in range(sites)
    )
    steward.sites.add(*made)
    groups = models.Consortium.objects.bulk_create(
        models.Consortium(slug=f"group-{n}", name=f"Group {n}", public=n % 2) for n in range(consortia)
    )
    people = User.objects.bulk_create(User(username=f"p{n}", email=f"p{n}@example.org") for n in range(sites))
    memberships = [(group, admin, "admin") for group in groups] + [(world.consortium, one, "viewer") for one in people]
    models.Membership.objects.bulk_create(models.Membership(consortium=c, user=u, role=r) for c, u, r in memberships)
    seats = [(world.consortium, site) for site in made]
    seats += [(group, made[(n + k) % sites]) for n, group in enumerate(groups) for k in range(3)]
    models.Seat.objects.bulk_create(models.Seat(consortium=group, site=site) for group, site in seats)
    document, mapping = world.study.document_json, world.participant.mapping_json
    studies = models.Study.objects.bulk_create(
        models.Study(consortium=group, name="Another study", document_json=document)
        for group in [*groups, *[world.consortium] * (consortia // 10)]
    )
    models.SiteMapping.objects.bulk_create(
        models.SiteMapping(study=world.study, site=s, mapping_json=mapping) for s in made
    )
    common = {
        "plan_json": template.plan_json,
        "deadline": template.deadline,
        "state": "done",
        "result": template.result,
    }
    history = models.Run.objects.bulk_create(
        models.Run(study=studies[n % len(studies)] if n % 10 else world.study, started_by=people[n % sites], **common)
        for n in range(runs)
    )
    models.Participant.objects.bulk_create(
        models.Participant(run=run, site=site, mapping_json=mapping, accepted=True)
        for n, run in enumerate(history)
        for site in (made[n % sites], made[(n + 1) % sites], made[(n + 2) % sites] if n % 10 else world.site)
    )
    models.AuditEntry.objects.bulk_create(
        models.AuditEntry(consortium=run.study.consortium, site=world.site, text=f"Started {run}") for run in history
    )
    models.Notice.objects.bulk_create(
        models.Notice(user=user, text=f"{run} is done", path="/") for run in history for user in (admin, steward)
    )
    models.Comment.objects.bulk_create(models.Comment(study=world.study, author=one, text="Agreed.") for one in people)
    models.Listing.objects.bulk_create(models.Listing(site=site, name="clinic", contents="age, sex") for site in made)
    models.Invitation.objects.bulk_create(
        models.Invitation(consortium=world.consortium, email=one.email, digest=one.email, expires=template.deadline)
        for one in people
    )
    models.JoinRequest.objects.bulk_create(
        models.JoinRequest(consortium=group, asked_by=one) for group, one in zip(groups, people, strict=False)
    )
