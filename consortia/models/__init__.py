from consortia.models.consortia import Consortium, Membership, Seat
from consortia.models.rounds import LoopCheckpoint, Round
from consortia.models.runs import Participant, Run
from consortia.models.sites import Site
from consortia.models.studies import Attachment, SiteMapping, Study

__all__ = [
    "Attachment",
    "Consortium",
    "LoopCheckpoint",
    "Membership",
    "Participant",
    "Round",
    "Run",
    "Seat",
    "Site",
    "SiteMapping",
    "Study",
]
