"""Every endpoint under /api/v1/."""

from django.urls import path

from consortia import downloads, readiness, reading
from consortia.access import admin, mapper, member, result_reader, steward
from consortia.actions import consortia, discussion, integrations, joining, mappings, runs, sites, studies
from consortia.api import details, reference, shapes, study_shapes
from consortia.api.details import Search, itself
from consortia.api.endpoints import download, endpoint, listing, read, write
from consortia.api.study_shapes import Approval, Comment, RunDetail, SiteMapping, StudyDetail

C, SITE, STUDY, RUN = "consortia/<slug:consortium>/", "sites/<slug:site>/", "studies/<int:study>/", "runs/<uuid:run>/"
thread = {"get": listing(reading.comments, Comment), "post": write(discussion.comment, Comment, 201)}

personal = [
    endpoint("me/", "me", get=read(details.me, shapes.Person)),
    endpoint("notices/", "notices", get=listing(reading.notices, shapes.Notice)),
    endpoint("notices/read/", "notices-read", post=write(discussion.mark_read)),
    endpoint("approvals/", "approvals", get=listing(reading.approvals, Approval)),
    endpoint(
        "tokens/",
        "tokens",
        get=listing(reading.tokens, shapes.Token),
        post=write(integrations.create_token, shapes.NewToken, 201),
    ),
    endpoint("tokens/<int:token>/", "token", delete=write(integrations.revoke_token)),
    endpoint("invitations/accept/", "invitation-accept", post=write(joining.accept_invitation, shapes.Invitation)),
    endpoint("invitations/<int:invitation>/", "invitation", delete=write(joining.withdraw_invitation)),
    endpoint("requests/", "requests", get=listing(reading.requests, shapes.JoinRequest)),
    endpoint("requests/<int:join_request>/grant/", "request-grant", post=write(joining.grant)),
    endpoint("requests/<int:join_request>/refuse/", "request-refuse", post=write(joining.refuse)),
    endpoint("computations/", "computations", get=listing(reading.computations, study_shapes.Computation)),
    endpoint("templates/", "templates", get=listing(details.templates, study_shapes.StudyTemplate)),
    endpoint("datasets/", "datasets", get=listing(reading.datasets, shapes.Listing, query=Search)),
]
of_consortia = [
    endpoint(
        "consortia/",
        "consortia",
        get=listing(reading.consortia, shapes.Consortium, query=details.ConsortiumQuery),
        post=write(consortia.create, shapes.Consortium, 201),
    ),
    endpoint(C, "consortium", get=read(itself, shapes.Consortium), patch=write(consortia.edit, shapes.Consortium)),
    endpoint(C + "members/", "members", get=listing(reading.members, shapes.Membership, member)),
    endpoint(
        "members/<int:membership>/",
        "member",
        patch=write(consortia.set_role, shapes.Membership),
        delete=write(consortia.remove_member),
    ),
    endpoint(
        C + "invitations/",
        "invitations",
        get=listing(reading.invitations, shapes.Invitation, admin),
        post=write(joining.invite, shapes.NewInvitation, 201),
    ),
    endpoint(C + "join/", "join", post=write(joining.ask_to_join, shapes.JoinRequest, 201)),
    endpoint(C + "ask-site/", "ask-site", post=write(joining.ask_site, shapes.JoinRequest, 201)),
    endpoint(
        C + "sites/",
        "seats",
        get=listing(reading.seats, shapes.Seat, member, complete=reading.with_presence),
        post=write(sites.add, shapes.NewInvitation, 201),
    ),
    endpoint(C + SITE, "seat", patch=write(sites.record_papers, shapes.Seat), delete=write(sites.leave)),
    endpoint(C + "columns/", "columns", get=listing(reading.columns, shapes.HeldColumn, member, Search)),
    endpoint(
        C + "studies/",
        "studies",
        get=listing(reading.studies, study_shapes.Study, member, Search),
        post=write(studies.create, StudyDetail, 201),
    ),
    endpoint(C + "audit/", "audit", get=listing(reading.audit, shapes.AuditEntry, admin, Search)),
    endpoint(
        C + "webhooks/",
        "webhooks",
        get=listing(reading.webhooks, shapes.Webhook, admin),
        post=write(integrations.create_webhook, shapes.NewWebhook, 201),
    ),
    endpoint("webhooks/<int:webhook>/", "webhook", delete=write(integrations.delete_webhook)),
    endpoint("webhooks/<int:webhook>/deliveries/", "deliveries", get=listing(reading.deliveries, shapes.Delivery)),
]
of_sites = [
    endpoint("sites/", "sites", get=listing(reading.sites, shapes.Site), post=write(sites.register, shapes.Site, 201)),
    endpoint(SITE, "site", get=read(itself, shapes.SiteDetail), patch=write(sites.edit, shapes.SiteDetail)),
    endpoint(
        SITE + "enrolment/",
        "enrolment",
        post=write(sites.issue_code, shapes.EnrolmentCode, 201),
        delete=write(sites.revoke_worker),
    ),
    endpoint(
        SITE + "invitations/",
        "steward-invitations",
        get=listing(reading.invitations, shapes.Invitation, steward),
        post=write(joining.invite_steward, shapes.NewInvitation, 201),
    ),
    endpoint(SITE + "stewards/<int:steward>/", "steward", delete=write(sites.remove_steward)),
    endpoint(SITE + "audit/", "site-audit", get=listing(reading.audit, shapes.AuditEntry, steward, Search)),
]
of_studies = [
    endpoint(
        STUDY,
        "study",
        get=read(itself, StudyDetail),
        patch=write(studies.edit, StudyDetail),
        delete=write(studies.delete),
    ),
    endpoint(STUDY + "study.toml", "study-file", get=download(downloads.study_file)),
    endpoint(
        STUDY + "variables/<str:name>/",
        "variable",
        put=write(studies.put_variable, StudyDetail),
        delete=write(studies.remove_variable),
    ),
    endpoint(
        STUDY + "steps/<slug:name>/",
        "step",
        put=write(studies.put_step, StudyDetail),
        delete=write(studies.remove_step),
    ),
    endpoint(STUDY + "steps/<slug:name>/raise/", "step-raise", post=write(studies.raise_step, StudyDetail)),
    endpoint(STUDY + "attachments/", "attachments", post=write(studies.attach, study_shapes.Attachment, 201)),
    endpoint(
        STUDY + "attachments/<path:name>",
        "attachment",
        get=download(downloads.attachment),
        delete=write(studies.detach),
    ),
    endpoint(
        STUDY + "readiness/",
        "readiness",
        get=listing(
            details.readiness, study_shapes.Readiness, complete=lambda seats, study: readiness.of_study(study, seats)
        ),
    ),
    endpoint(
        STUDY + "mappings/<slug:site>/",
        "mapping",
        get=read(details.mapping, SiteMapping),
        put=write(mappings.save, SiteMapping),
    ),
    endpoint(
        STUDY + "mappings/<slug:site>/suggestion/",
        "suggestion",
        get=read(details.suggestion, study_shapes.Suggestion, mapper, details.DatasetQuery),
    ),
    endpoint(
        STUDY + "runs/",
        "study-runs",
        get=listing(reading.runs, study_shapes.Run, query=details.StateQuery),
        post=write(runs.start, RunDetail, 201, idempotent=True),
    ),
    endpoint(STUDY + "comments/", "study-comments", **thread),
]
of_runs = [
    endpoint("runs/", "runs", get=listing(reading.runs, study_shapes.Run, query=details.RunQuery)),
    endpoint(RUN, "run", get=read(itself, RunDetail)),
    endpoint(RUN + "study.toml", "run-study-file", get=download(downloads.study_file)),
    endpoint(RUN + "cancel/", "run-cancel", post=write(runs.cancel, RunDetail)),
    endpoint(RUN + "suspend/", "run-suspend", post=write(runs.suspend, RunDetail)),
    endpoint(RUN + "resume/", "run-resume", post=write(runs.resume, RunDetail)),
    endpoint(RUN + "repeat/", "run-repeat", post=write(runs.repeat, RunDetail, 201)),
    endpoint(
        RUN + "approvals/<slug:site>/",
        "approval",
        get=read(details.approval, Approval, steward),
        post=write(runs.approve, Approval),
    ),
    endpoint(RUN + "approvals/<slug:site>/decline/", "decline", post=write(runs.decline, RunDetail)),
    endpoint(RUN + "comments/", "run-comments", **thread),
    endpoint(RUN + "results/", "results", get=read(details.outcome, study_shapes.Results, result_reader)),
    endpoint(
        RUN + "compare/<uuid:other_run>/",
        "comparison",
        get=read(details.comparison, study_shapes.Summaries, result_reader),
    ),
    endpoint(RUN + "results.zip", "archive", get=download(downloads.result_archive, result_reader)),
    endpoint(RUN + "files/<path:name>", "file", get=download(downloads.result_file, result_reader)),
    endpoint(
        RUN + "tables/<path:name>", "table", get=read(details.rows, study_shapes.Rows, result_reader, details.RowQuery)
    ),
]
urlpatterns = [
    path("", reference.page, name="api-reference"),
    path("schema/", reference.schema, name="api-schema"),
    *personal,
    *of_consortia,
    *of_sites,
    *of_studies,
    *of_runs,
]
