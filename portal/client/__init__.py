"""A client for the REST API. It loads no Django.

portal = Portal("https://portal.example.org", token)
run = portal.start(portal.submit("my-consortium", "study.toml")).wait()
estimates = run.table("volumes/estimates.csv")
"""

from portal.client.connection import PortalError
from portal.client.studies import Portal, Run, RunFailed

__all__ = ["Portal", "PortalError", "Run", "RunFailed"]
