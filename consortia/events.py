"""What follows from a change: live updates and notices. Each is called after the change has committed."""

from uuid import UUID

from consortia.models import Participant, Run, Site, SiteMapping


def run_changed(run: UUID) -> None:
    """Its state, round or a site's progress moved. Rounds are reported a few times a second at most."""


def run_ended(run: Run) -> None:
    """It is done, failed or cancelled."""


def approval_needed(participant: Participant) -> None:
    """A site sent its sheet, or a sheet with new risks, and has not accepted."""


def mapping_checked(mapping: SiteMapping) -> None:
    """A site answered a check."""


def site_changed(site: Site) -> None:
    """It enrolled, or published a new profile."""


def periodic() -> None:
    """Called every few seconds by each aggregator, in a thread of its own."""
