"""Addresses are spelled out rather than reversed, so that the aggregator never has to load the pages."""

from consortia.models.activity import AuditEntry, Comment, Letter, Notice
from consortia.models.consortia import Consortium, Membership, Seat
from consortia.models.integrations import ApiToken, Delivery, Webhook
from consortia.models.joining import Invitation, JoinRequest
from consortia.models.rounds import LoopCheckpoint, Round
from consortia.models.runs import Participant, Run
from consortia.models.sites import Listing, Site
from consortia.models.studies import Attachment, SiteMapping, Study

__all__ = [
    "ApiToken",
    "Attachment",
    "AuditEntry",
    "Comment",
    "Consortium",
    "Delivery",
    "Invitation",
    "JoinRequest",
    "Letter",
    "Listing",
    "LoopCheckpoint",
    "Membership",
    "Notice",
    "Participant",
    "Round",
    "Run",
    "Seat",
    "Site",
    "SiteMapping",
    "Study",
    "Webhook",
]
