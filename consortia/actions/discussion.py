"""Comments and notices."""

from django.contrib.auth.models import User
from django.db.models import QuerySet
from rest_framework import serializers

from consortia import access, live, notices
from consortia.actions.action import action
from consortia.models import Comment, Notice, Run, Study


class CommentFields(serializers.Serializer):
    text = serializers.CharField(max_length=10_000)


def thread(subject: Study | Run) -> QuerySet[Comment]:
    comments = subject.comments.all() if isinstance(subject, Run) else subject.comments.filter(run=None)
    return comments.select_related("author").order_by("-pk")


@action(access.member, "studies", CommentFields)
def comment(user: User, subject: Study | Run, text: str) -> Comment:
    """Add to the discussion. Members who wrote in it before are told."""
    study, run = (subject.study, subject) if isinstance(subject, Run) else (subject, None)
    earlier = User.objects.filter(pk__in=thread(subject).values("author")).exclude(pk=user.pk)
    told = [author for author in earlier if access.member(author, study)]
    notices.tell(told, f"{user.email} commented on {subject}", subject.get_absolute_url() + "#discussion", mail=False)
    live.announce("run" if run else "study", subject.pk)
    return Comment.objects.create(study=study, run=run, author=user, text=text)


@action(access.anyone, "studies")
def mark_read(user: User) -> None:
    """Mark all your notices as read."""
    Notice.objects.filter(user=user, read=False).update(read=True)
